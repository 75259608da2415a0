package ecitest

import (
	"encoding/json"
	"slices"
	"unicode/utf8"
)

const (
	maxExecWords      = 20
	maxExecWordLength = 256
)

// exec answers only the synchronous form. The other one gives a WebSocket whose framing
// ECI does not document.
func (s *Server) exec(p params) (answer, *apiError) {
	c, err := s.containerOf(p)
	if err != nil {
		return nil, err
	}
	var command []string
	tooLong := func(word string) bool { return utf8.RuneCountInString(word) > maxExecWordLength }
	switch {
	case json.Unmarshal([]byte(p["Command"]), &command) != nil || len(command) == 0:
		return nil, invalid("InvalidParameter", "The parameter Command is no JSON array of strings.")
	case len(command) > maxExecWords || slices.ContainsFunc(command, tooLong):
		return nil, invalid("InvalidParameter.LengthExceeded", "The parameter Command is too long.")
	case p["Sync"] != "true" || p["TTY"] == "true":
		return nil, invalid("InvalidParameter", "The stand-in needs Sync, and that takes no TTY.")
	case c.CurrentState.State != running:
		return nil, invalid("IncorrectStatus", "The container does not run.")
	case s.opts.Exec == nil:
		return answer{"SyncResponse": ""}, nil
	}
	// Other requests go on while the command runs.
	s.mu.Unlock()
	defer s.mu.Lock()
	return answer{"SyncResponse": s.opts.Exec(p["ContainerGroupId"], p["ContainerName"], command)}, nil
}
