// Package prober runs a container's probes and hooks as a kubelet does, through a back end.
//
// The way to the container may be broken or slow. That is never the container's failure, so an
// action that got no answer counts only if the back end did answer.
package prober

import (
	"context"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// Prober runs one probe of one run.
type Prober struct {
	Target
	Probe *plan.Probe
	// Healthy is the verdict. It changes when the results reach a threshold.
	Healthy bool

	// streak is how many results in a row have been against the verdict.
	streak int32
}

// Run runs the probe once.
func (p *Prober) Run(ctx context.Context) Result {
	began := time.Now()
	res := p.attempt(ctx)
	res.Duration = time.Since(began)
	if res.Counts() {
		p.count(res.Passed())
	}
	return res
}

// attempt runs the probe, and makes sure that a failure that changes the verdict is the container's.
func (p *Prober) attempt(ctx context.Context) Result {
	res := p.do(ctx, &p.Probe.Action, "probe", p.Probe.Timeout.Value)
	decisive := p.Healthy && p.streak+1 >= p.Probe.FailureThreshold.Value
	if res.Outcome != Silent && (res.Outcome != Refused || !decisive) {
		return res
	}
	if decisive {
		// The back end may have been away, or slow, for just that moment.
		again := p.Target
		again.patient = true
		res = again.do(ctx, &p.Probe.Action, "probe", p.Probe.Timeout.Value)
	}
	if (res.Outcome == Silent || res.Outcome == Refused) && !p.Runs(ctx) {
		return Result{Outcome: NotRun, Err: errAway}
	}
	return res
}

// count changes the verdict once a threshold is reached.
func (p *Prober) count(passed bool) {
	threshold := p.Probe.FailureThreshold.Value
	if passed {
		threshold = p.Probe.SuccessThreshold.Value
	}
	if p.streak++; passed == p.Healthy {
		p.streak = 0
	} else if p.streak >= threshold {
		p.Healthy, p.streak = passed, 0
	}
}

// Hook runs a hook once. Only after the outcome NotRun is it safe to try again.
func (t Target) Hook(ctx context.Context, hook *plan.Hook) Result {
	res := t.do(ctx, &hook.Action, "lifecycle", 0)
	if kind := podbridge.KindOf(res.Err); res.Outcome == NotRun && (kind == podbridge.ErrInvalid || kind == podbridge.ErrUnsupported) {
		res.Outcome = Refused
	}
	switch {
	case res.Outcome == Silent && !t.Runs(ctx):
		res.Outcome = Unseen
	case res.Outcome == Refused && !t.Runs(ctx):
		res.Outcome, res.Err = NotRun, errAway
	}
	return res
}
