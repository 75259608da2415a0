package lifecycle

import (
	"regexp"
	"slices"
	"unique"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/scrub"
	"github.com/podbridge/podbridge/plan"
)

const (
	withheld = "The message is withheld: it may quote a Secret of the pod's that is not known any more."
	// maxSecrets bounds the values that a pod keeps, however often its Secrets change.
	maxSecrets = 10_000
)

// webToken matches service-account tokens, which change too often to keep.
var webToken = regexp.MustCompile(`eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+`)

// Secrets are all the values that the back end has been sent for a pod. They must not pass from
// it into the pod's status or events. Pods that have the same value share one copy of it.
type Secrets struct {
	values map[unique.Handle[string]]bool
	// known is set once the values of the whole pod are there. An adopted pod's are fetched when
	// first needed. If that fails they are unreadable, until the workload changes.
	known, unreadable bool
}

// Add remembers the secrets of a plan, which is whole if it is that of the whole pod.
func (s *Secrets) Add(p *plan.Plan, whole bool) {
	s.known = s.known || whole
	for _, secret := range p.Secrets() {
		if value := secret.Reveal(); webToken.FindString(value) != value && len(s.values) < maxSecrets {
			if s.values == nil {
				s.values = map[unique.Handle[string]]bool{}
			}
			s.values[unique.Make(value)] = true
		}
	}
}

// Wanted reports whether the values have yet to be fetched.
func (s *Secrets) Wanted() bool { return !s.known && !s.unreadable }

// NoteFetch records whether the values could be fetched.
func (s *Secrets) NoteFetch(ok bool) { s.known, s.unreadable = s.known || ok, !ok }

// Remove returns the text without the values that are known.
func (s *Secrets) Remove(text string) string {
	if len(s.values) >= maxSecrets {
		return withheld
	}
	var values []string
	for secret := range s.values {
		values = append(values, secret.Value())
	}
	slices.Sort(values)
	return scrub.Text(webToken.ReplaceAllLiteralString(text, scrub.Redacted), values...)
}

// Clean returns a message without the values, or withholds it if they are not known.
func (s *Secrets) Clean(message string) string {
	switch {
	case message == "":
		return ""
	case !s.known:
		return withheld
	}
	return s.Remove(message)
}

// mapMessages returns the workload with each of the back end's messages passed through change.
func mapMessages(w *backend.Workload, change func(string) string) *backend.Workload {
	mapped := *w
	seen := &mapped.Observation
	seen.Message, seen.Containers, mapped.Pulls = change(seen.Message), slices.Clone(seen.Containers), slices.Clone(w.Pulls)
	for i := range seen.Containers {
		c := &seen.Containers[i]
		c.Message, c.Exit.Message = change(c.Message), change(c.Exit.Message)
		if c.Last != nil {
			last := *c.Last
			last.Message, c.Last = change(last.Message), &last
		}
	}
	for i := range mapped.Pulls {
		mapped.Pulls[i].Message = change(mapped.Pulls[i].Message)
	}
	return &mapped
}

// needsSecrets reports whether the pod's status waits for its secrets to be fetched.
func (p *Pod) needsSecrets() (needs bool) {
	if p.Secrets.Wanted() && p.Claimed() && !p.finished() && p.whole() != nil {
		mapMessages(p.Workload, func(message string) string {
			needs = needs || message != ""
			return message
		})
	}
	return needs
}
