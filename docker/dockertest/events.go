package dockertest

import (
	"encoding/json"
	"maps"
	"net/http"
	"strconv"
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
	now, j, attributes := time.Now(), &s.journal, map[string]string{}
	maps.Copy(attributes, b.config.Labels)
	if action == events.ActionDie {
		attributes["exitCode"] = strconv.Itoa(b.exitCode)
	}
	j.recent = append(j.recent[max(0, len(j.recent)-keptEvents+1):], events.Message{
		Type: events.ContainerEventType, Action: action, Scope: "local", Time: now.Unix(), TimeNano: now.UnixNano(),
		Actor: events.Actor{ID: b.id, Attributes: attributes},
	})
	close(j.changed)
	j.changed = make(chan struct{})
}

func (s *Server) events(c call) reply {
	filter, err := filters.FromJSON(c.query("filters"))
	if err == nil {
		err = filter.Validate(map[string]bool{"type": true, "event": true, "label": true, "container": true})
	}
	since, sinceErr := timeParameter(c, "since")
	until, untilErr := timeParameter(c, "until")
	if err != nil || sinceErr != nil || untilErr != nil || until.After(time.Now()) {
		return s.fail(http.StatusBadRequest, "invalid filters, since or until (dockertest takes no until in the future)")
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
				if e.TimeNano >= from && (until.IsZero() || e.TimeNano <= until.UnixNano()) && passes(&e, filter) {
					_ = json.NewEncoder(w).Encode(e)
					from = e.TimeNano + 1
				}
			}
			_ = http.NewResponseController(w).Flush()
			if !until.IsZero() {
				return
			}
			select {
			case <-j.changed:
			case <-c.Context().Done():
				return
			}
		}
	}
}

func passes(e *events.Message, filter filters.Args) bool {
	action, _, _ := strings.Cut(string(e.Action), ":")
	return filter.ExactMatch("type", string(e.Type)) && filter.ExactMatch("event", action) &&
		filter.ExactMatch("container", e.Actor.ID) && filter.MatchKVList("label", e.Actor.Attributes)
}
