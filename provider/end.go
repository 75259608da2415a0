package provider

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/status"
)

// fail ends the pod for the given reason. It is reported as failed once nothing runs.
func (p *Provider) fail(e *entry, why verdict) {
	e.verdict = why
	p.setGoal(e, goalHalt)
}

// remove has the workload deleted, or deleted sooner.
func (p *Provider) remove(e *entry, grace *time.Duration) {
	sooner := grace != nil && (e.grace == nil || *grace < *e.grace)
	if sooner {
		e.grace = grace
	}
	if !e.deleted() || sooner && e.goal == goalDelete {
		p.setGoal(e, goalDelete)
	}
}

// end carries out goalHalt or goalDelete.
func (p *Provider) end(ctx context.Context, e *entry) error {
	err := p.tryToEnd(ctx, e)
	if err != nil {
		p.tellIfRepeated(ctx, e, verdict{ReasonFailedKillPod, "The workload may still run. The node keeps trying to end it: " + err.Error()})
	}
	return err
}

func (p *Provider) tryToEnd(ctx context.Context, e *entry) error {
	p.mu.Lock()
	g, opts := e.goal, backend.DeleteOptions{GracePeriod: e.grace}
	nothingToHalt := g == goalHalt && e.absent
	whole := e.created && !e.absent && (e.workload == nil || !e.workload.Incomplete)
	// Before a deletion, stopping only serves to learn the exit codes.
	worthStopping := whole && (g == goalHalt || e.pod != nil && e.visible() && !e.over())
	p.mu.Unlock()

	var kept bool
	if worthStopping {
		err := p.stop(ctx, e, opts)
		impossible := errors.Is(err, podbridge.ErrUnsupported) || errors.Is(err, podbridge.ErrNotFound)
		if err != nil && g == goalHalt && !impossible {
			return err
		}
		kept = err == nil && g == goalHalt
	}
	if !kept && !nothingToHalt {
		if err := p.calls.Delete(ctx, e.id, opts); err != nil && !errors.Is(err, podbridge.ErrNotFound) {
			return err
		}
	}
	if pod, why := p.ended(e, g, kept); pod != nil {
		p.tell(pod, why, nil)
	}
	return nil
}

// stop ends the workload without deleting it, and reads how it ended.
func (p *Provider) stop(ctx context.Context, e *entry, opts backend.DeleteOptions) error {
	stopper, ok := p.backend.(backend.Stopper)
	if !ok {
		return podbridge.ErrUnsupported
	}
	if err := stopper.Stop(ctx, e.id, opts); err != nil {
		return err
	}
	w, err := p.calls.Get(ctx, e.id)
	if err == nil {
		// Nothing moves any more, so no other read can be newer.
		p.locked(func() { p.observe(e, &w) })
	}
	return err
}

// ended gives the pod its last status. It returns the pod if its user is yet to be
// told why it was ended.
func (p *Provider) ended(e *entry, reached goal, kept bool) (*v1.Pod, verdict) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e.asOf, e.missingSince = p.tick(), time.Time{}
	if !kept {
		e.workload, e.absent = nil, true
	}
	if reached == goalDelete {
		e.goal, e.goneAt = goalGone, time.Now()
		p.show(e, status.Observation{Outcome: status.Deleted})
		return nil, verdict{}
	}
	if e.goal == goalHalt {
		e.goal = goalRun
	}
	p.show(e, status.Observation{Outcome: status.Failed})
	if e.verdict == (verdict{}) || !e.tellOnce(e.verdict.reason) {
		return nil, verdict{}
	}
	return e.pod, e.verdict
}
