// Package prober runs a container's probes and hooks as a kubelet does, through a back end.
//
// The way to the container may be broken or slow. That is never the container's failure, so an
// action that got no answer counts only if the back end did answer.
package prober

import (
	"context"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/plan"
)

// Prober runs one probe of one run. It only publishes what it finds.
type Prober struct {
	Target
	Probe *plan.Probe
	// Healthy is the verdict to begin with.
	Healthy bool
	// OnResult receives every result, and OnVerdict each change of the verdict.
	OnResult  func(Result)
	OnVerdict func(healthy bool)

	// streak is how many results in a row have been against the verdict.
	streak int32
}

// Run probes after the delay, and then at every period, until ctx ends.
func (p *Prober) Run(ctx context.Context, delay time.Duration) {
	if !retry.Sleep(ctx, delay) {
		return
	}
	ticker := time.NewTicker(p.Probe.Period.Value)
	defer ticker.Stop()
	for res := p.attempt(ctx); ctx.Err() == nil; res = p.attempt(ctx) {
		p.OnResult(res)
		p.count(res)
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// attempt runs the probe, and makes sure that a failure that changes the verdict is the container's.
func (p *Prober) attempt(ctx context.Context) (res Result) {
	began := time.Now()
	defer func() { res.Duration = time.Since(began) }()
	res = p.do(ctx, &p.Probe.Action, "probe", p.Probe.Timeout.Value)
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
func (p *Prober) count(res Result) {
	if res.Outcome == NotRun || res.Outcome == Unseen {
		return
	}
	passed, threshold := res.Outcome <= Warned, p.Probe.FailureThreshold.Value
	if passed {
		threshold = p.Probe.SuccessThreshold.Value
	}
	if p.streak++; passed == p.Healthy {
		p.streak = 0
	} else if p.streak >= threshold {
		p.Healthy, p.streak = passed, 0
		p.OnVerdict(passed)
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
