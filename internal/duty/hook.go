package duty

import (
	"context"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/plan"
)

// maxHookRetryDelay is short, since a hook holds up a start or uses up a grace period.
const maxHookRetryDelay = 2 * time.Second

// hook runs a hook once. It tries until the back end has reached the container, or says
// that it never will.
func (p *Pod) hook(ctx context.Context, r *run, hook *plan.Hook) result {
	delays := retry.Delays(p.cfg.Retry)
	for {
		var t target
		p.locked(func() { t = p.target(r) })
		res := t.do(ctx, &hook.Action, "lifecycle", 0)
		kind := podbridge.KindOf(res.err)
		if res.outcome == notRun && (kind == podbridge.ErrInvalid || kind == podbridge.ErrUnsupported) {
			res.outcome = refused
		}
		switch {
		case res.outcome == silent && !p.stillRuns(ctx, r):
			res.outcome = unseen
		case res.outcome == refused && !p.stillRuns(ctx, r):
			// If the run has ended, Sync cancels the job.
			res.outcome = notRun
		}
		if res.outcome != notRun || !retry.Sleep(ctx, min(delays.NextBackOff(), maxHookRetryDelay)) {
			return res
		}
	}
}

func (p *Pod) postStart(ctx context.Context, r *run, hook *plan.Hook) {
	res := p.hook(ctx, r, hook)
	if res.output == "" && res.err != nil {
		res.output = res.err.Error()
	}
	detail := p.host.Scrub(ctx, res.output)
	p.report(ctx, func() {
		switch res.outcome {
		case passed:
			r.hooked = true
		case unseen:
			// It must not run twice, and an outage must not restart the container.
			r.hooked = true
			p.host.Tell(warning(ReasonFailedPostStartHook, r.Container, "PostStartHook was started, but its result is not known"))
		default:
			// As on a kubelet, the event leaves out the output, which may hold secrets.
			p.host.Tell(warning(ReasonFailedPostStartHook, r.Container, "PostStartHook failed"))
			r.kill = &kill{detail: detail}
		}
	})
}

// preStop starts the run's preStop hook unless it has been started, and waits for it. It
// reports false if the hook had not ended by the deadline. The hook goes on until the run ends.
func (p *Pod) preStop(ctx context.Context, c *container, r *run, deadline time.Time) bool {
	var done chan struct{}
	p.locked(func() {
		if r.preStopped == nil && r.running && c.run == r && c.hasPreStop() && time.Now().Before(deadline) {
			ended := make(chan struct{})
			r.preStopped = ended
			p.keep(&r.jobs[jobPreStop], true, func(ctx context.Context) {
				defer close(ended)
				if p.hook(ctx, r, c.actions.preStop).outcome != passed {
					p.tell(ctx, warning(ReasonFailedPreStopHook, c.name, "PreStopHook failed"))
				}
			})
		}
		done = r.preStopped
	})
	return done == nil || retry.Await(ctx, done, time.Until(deadline))
}

func (c *container) hasPreStop() bool { return c.actions != nil && c.actions.preStop != nil }
