package hypertest

import (
	"encoding/json"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
)

// keptEvents is how many past events an engine keeps.
const keptEvents = 256

type journal struct {
	recent  []events.Message
	changed chan struct{} // closed, and replaced, on a new event
}

func (s *Server) emit(b *box, action events.Action) {
	now, j := time.Now(), &s.journal
	j.recent = append(j.recent[max(0, len(j.recent)-keptEvents+1):], events.Message{
		Type: events.ContainerEventType, Action: action, Scope: "local", Time: now.Unix(), TimeNano: now.UnixNano(),
		Actor: events.Actor{ID: b.id, Attributes: maps.Clone(b.config.Labels)},
	})
	close(j.changed)
	j.changed = make(chan struct{})
}

func (s *Server) events(c call) reply {
	filter, err := filters.FromJSON(c.query("filters"))
	if err == nil {
		err = filter.Validate(map[string]bool{"type": true, "event": true, "label": true})
	}
	since, timeErr := timeParameter(c, "since")
	if err != nil || timeErr != nil {
		return s.fail(http.StatusBadRequest, "invalid filters or since")
	}
	if since.IsZero() {
		since = time.Now()
	}
	return func(w http.ResponseWriter) {
		w.Header().Set("Content-Type", "application/x-ndjson")
		for from := since.UnixNano(); ; {
			s.mu.Lock()
			j := s.journal
			s.mu.Unlock()
			for _, e := range j.recent {
				action, _, _ := strings.Cut(string(e.Action), ":")
				if e.TimeNano >= from && filter.ExactMatch("type", string(e.Type)) && filter.ExactMatch("event", action) && filter.MatchKVList("label", e.Actor.Attributes) {
					_ = json.NewEncoder(w).Encode(e)
					from = e.TimeNano + 1
				}
			}
			_ = http.NewResponseController(w).Flush()
			select {
			case <-j.changed:
			case <-c.Context().Done():
				return
			}
		}
	}
}
