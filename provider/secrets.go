package provider

import (
	"context"
	"regexp"
	"slices"
	"unique"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/scrub"
	"github.com/podbridge/podbridge/plan"
)

const withheld = "The message is withheld: it may quote a Secret of the pod's that can't be read."

// webToken matches service-account tokens, whose values are known only while they are current.
var webToken = regexp.MustCompile(`eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+`)

// podSecrets are the values that must not pass from the back end into a pod's status or
// events. Pods that have the same value share one copy of it.
type podSecrets struct {
	// original is what the workload was created with, and renewed what its files got last.
	original, renewed []unique.Handle[string]
	// known is set once original is filled. An adopted pod's are fetched when first needed.
	known bool
	// unreadable is set if that fetch failed. It is tried again when the workload changes.
	unreadable bool
}

func secretsOf(pl *plan.Plan) []unique.Handle[string] {
	var values []unique.Handle[string]
	for _, secret := range pl.Secrets() {
		if value := secret.Reveal(); webToken.FindString(value) != value {
			values = append(values, unique.Make(value))
		}
	}
	return values
}

// remove returns the text without the secrets that are known.
func (s *podSecrets) remove(text string) string {
	var values []string
	for _, secret := range slices.Concat(s.original, s.renewed) {
		values = append(values, secret.Value())
	}
	return scrub.Text(webToken.ReplaceAllLiteralString(text, scrub.Redacted), values...)
}

// clean returns a message without the secrets, or withholds it if they are not known.
func (s *podSecrets) clean(message string) string {
	switch {
	case message == "":
		return ""
	case !s.known:
		return withheld
	}
	return s.remove(message)
}

// mapMessages returns the workload with each of its messages passed through change. That
// is w itself if it has none.
func mapMessages(w *backend.Workload, change func(string) string) *backend.Workload {
	if !hasMessages(w) {
		return w
	}
	mapped := *w
	seen := &mapped.Observation
	seen.Message, seen.Containers, mapped.Pulls = change(seen.Message), slices.Clone(seen.Containers), slices.Clone(w.Pulls)
	for i := range seen.Containers {
		c := &seen.Containers[i]
		c.Message, c.Exit.Message = change(c.Message), change(c.Exit.Message)
		if c.Last != nil {
			c.Last = ptr.To(*c.Last)
			c.Last.Message = change(c.Last.Message)
		}
	}
	for i := range mapped.Pulls {
		mapped.Pulls[i].Message = change(mapped.Pulls[i].Message)
	}
	return &mapped
}

func hasMessages(w *backend.Workload) bool {
	for i := range w.Observation.Containers {
		if c := &w.Observation.Containers[i]; c.Message != "" || c.Exit.Message != "" || c.Last != nil && c.Last.Message != "" {
			return true
		}
	}
	return w.Observation.Message != "" || slices.ContainsFunc(w.Pulls, func(pull backend.Pull) bool { return pull.Message != "" })
}

// needsSecrets reports whether the pod's status waits for its secrets to be fetched.
func (e *entry) needsSecrets() bool {
	w := e.observed.whole()
	return !e.secrets.known && !e.secrets.unreadable && e.claimed() && !e.finished() && w != nil && hasMessages(w)
}

// fetchSecrets learns an adopted pod's secrets by planning it again, unless that has been tried.
func (p *Provider) fetchSecrets(ctx context.Context, e *entry) {
	var pod *v1.Pod
	p.locked(func() {
		if e.claimed() && !e.secrets.known && !e.secrets.unreadable {
			pod = e.pod()
		}
	})
	if pod == nil {
		return
	}
	var values []unique.Handle[string]
	known := !isPlaceholder(pod)
	if needs := plan.Needs(pod); known && (len(needs.Secrets) > 0 || p.cfg.EnvResolved) {
		pl, _, err := p.planWithoutTokens(ctx, pod, needs)
		known = err == nil
		if known {
			values = secretsOf(pl)
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if e.secrets.known || !known && interrupted(ctx) {
		return
	}
	waited := e.needsSecrets()
	e.secrets.original, e.secrets.known, e.secrets.unreadable = values, known, !known
	if waited {
		p.refreshStatus(e)
	}
}

// scrub returns text that came from the pod or the back end, fit for a status or an event.
func (p *Provider) scrub(ctx context.Context, e *entry, text string) string {
	if text == "" {
		return ""
	}
	p.fetchSecrets(ctx, e)
	var secrets podSecrets
	p.locked(func() { secrets = e.secrets })
	return secrets.clean(text)
}

// noteSecrets remembers the secrets of a plan that renews a running pod's files.
func (p *Provider) noteSecrets(e *entry, pl *plan.Plan) { e.secrets.renewed = secretsOf(pl) }
