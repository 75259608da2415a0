package nomad

import (
	"fmt"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge/internal/jsontext"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

// Request is what runs a pod on Nomad. Its fields hold secret values as they are, but
// its JSON and every fmt verb show them redacted.
type Request struct {
	Job *api.Job
	// Variables are the pod's secrets, if it has any, and last its gate.
	Variables []*api.Variable

	// exposed holds the strings of Job that a waived finding let a secret into.
	exposed  map[string]bool
	revealed bool
}

// Reveal returns a copy whose JSON shows secrets. It shares the job and the Variables.
func (r *Request) Reveal() *Request {
	revealed := *r
	revealed.revealed = true
	return &revealed
}

// MarshalJSON returns {"Job": ..., "Variables": [...]} with sorted keys and no nulls.
func (r Request) MarshalJSON() ([]byte, error) {
	tree, err := jsontext.Tree(map[string]any{"Job": r.Job, "Variables": r.Variables})
	if err != nil {
		return nil, err
	}
	return jsontext.Marshal(r.tidy("", tree))
}

// tidy drops nulls from the value that is found under a key, and redacts it.
func (r *Request) tidy(key string, value any) any {
	switch v := value.(type) {
	case map[string]any:
		for name, item := range v {
			secret := strings.HasPrefix(name, podjob.TextItem) || strings.HasPrefix(name, podjob.FileItem)
			switch {
			case item == nil:
				delete(v, name)
			case key == "Items" && secret && !r.revealed:
				v[name] = plan.Redacted
			default:
				v[name] = r.tidy(name, item)
			}
		}
	case []any:
		for i := range v {
			v[i] = r.tidy(key, v[i])
		}
	case string:
		if r.exposed[v] && !r.revealed {
			return plan.Redacted
		}
	}
	return value
}

// Format prints the redacted JSON, whatever the verb, and even after Reveal.
func (r Request) Format(f fmt.State, _ rune) {
	r.revealed = false
	jsontext.Format(f, r)
}
