package provider

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// start creates the pod's workload, unless the back end has it already.
func (p *Provider) start(ctx context.Context, e *entry) error {
	pod, err := p.clearToCreate(ctx, e)
	if err != nil {
		return p.blocked(ctx, e, ReasonBackendUnavailable, err)
	}
	if pod == nil {
		return nil
	}
	pl, err := p.plan(ctx, pod)
	if errors.Is(err, podbridge.ErrTransient) {
		return p.blocked(ctx, e, ReasonMissingReference, err)
	}
	if err == nil {
		err = p.create(ctx, e, pl)
	}
	if err != nil {
		return p.blocked(ctx, e, reasonFor(err), err)
	}
	if err := p.look(ctx, e); err != nil {
		p.relist.raise()
	}
	return nil
}

// plan fetches what the pod refers to, and plans it. The error is transient if a fetch failed.
func (p *Provider) plan(ctx context.Context, pod *v1.Pod) (_ *plan.Plan, err error) {
	needs, opts := plan.Needs(pod), p.cfg.planOptions()
	if opts.Sources, err = fetchObjects(ctx, p.cfg.Source, pod.Namespace, needs); err != nil {
		return nil, err
	}
	if len(needs.Tokens) == 0 {
		return plan.New(pod, opts)
	}
	// Tokens come from the API server, not from a cache. Pods that wait for something
	// else would use up the host's rate limit, so they are found out by a trial first.
	opts.Sources.Tokens = map[string]string{}
	for _, token := range needs.Tokens {
		opts.Sources.Tokens[token.Audience] = "not yet requested"
	}
	if _, err := plan.New(pod, opts); err != nil {
		return nil, err
	}
	if opts.Sources.Tokens, err = fetchTokens(ctx, p.cfg.Source, pod, needs.Tokens); err != nil {
		return nil, err
	}
	return plan.New(pod, opts)
}

// clearToCreate returns the pod to create, or nil if its workload turns out to exist.
func (p *Provider) clearToCreate(ctx context.Context, e *entry) (*v1.Pod, error) {
	var absent bool
	p.locked(func() { absent = e.absent })
	if !absent {
		err := p.look(ctx, e)
		if absent = errors.Is(err, podbridge.ErrNotFound); err != nil && !absent {
			return nil, err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.created || !e.live() {
		return nil, nil
	}
	e.absent, e.applied = absent, nil
	return e.pod, nil
}

func (p *Provider) create(ctx context.Context, e *entry, pl *plan.Plan) error {
	p.mu.Lock()
	if e.created || !e.live() {
		p.mu.Unlock()
		return nil
	}
	e.creating = true
	p.mu.Unlock()

	findings, err := p.calls.Create(ctx, pl)
	// Findings are decided before any I/O.
	untouched := errors.Is(err, podbridge.ErrRefused) || errors.Is(err, podbridge.ErrMissingReference)
	p.locked(func() {
		e.creating, e.asOf, e.absent = false, p.tick(), e.absent && untouched
		if err == nil {
			e.blockedSince = time.Time{}
			p.markCreated(e)
		}
	})
	if !untouched {
		p.tellFindings(e, findings)
	}
	if err != nil {
		return scrubbed(pl, err)
	}
	return nil
}

// scrubbed guards the pod's status against a back end that quotes a secret.
func scrubbed(pl *plan.Plan, err error) error {
	clean := podbridge.Errorf(podbridge.KindOf(err), "%w", err)
	clean.Message, clean.Err = pl.Scrub(clean.Message), nil
	return clean
}

func reasonFor(err error) string {
	switch podbridge.KindOf(err) {
	case podbridge.ErrRefused, podbridge.ErrInvalid, podbridge.ErrUnsupported:
		return ReasonRefused
	case podbridge.ErrMissingReference:
		return ReasonMissingReference
	case podbridge.ErrNoCapacity:
		return ReasonNoCapacity
	}
	if e, ok := errors.AsType[*podbridge.Error](err); ok && e.Reason != "" {
		return e.Reason
	}
	return ReasonBackendUnavailable
}

// blocked shows why the pod can't start, and returns err if it is to be tried again.
func (p *Provider) blocked(ctx context.Context, e *entry, reason string, err error) error {
	why := verdict{reason, clip(err.Error())}
	p.mu.Lock()
	if e.created || !e.live() || interrupted(ctx) {
		p.mu.Unlock()
		return nil
	}
	pod, first := e.pod, e.tellOnce(reason)
	if reason != ReasonBackendUnavailable && reason != ReasonNoCapacity {
		e.blockedSince = time.Time{}
	} else if e.blockedSince.IsZero() {
		e.blockedSince = time.Now()
	}
	p.show(e, waiting(pod, why))
	// A controller replaces a failed pod that should always run, at once and for ever.
	if policy := pod.Spec.RestartPolicy; reason == ReasonRefused && policy != v1.RestartPolicyAlways && policy != "" {
		p.fail(e, why)
	}
	p.mu.Unlock()

	if first {
		p.tell(pod, why, findingsOf(err))
	}
	return err
}

func findingsOf(err error) []podbridge.Finding {
	if e, ok := errors.AsType[*podbridge.Error](err); ok {
		return e.Findings
	}
	return nil
}
