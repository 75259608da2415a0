package provider

import (
	"context"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/status"
)

var (
	deadlineExceeded = cause{ReasonDeadlineExceeded, "The pod was active for longer than its activeDeadlineSeconds."}
	workloadLost     = cause{ReasonWorkloadLost, "The back end no longer has the pod's workload. It may have run, so it is not started again."}
)

// fail ends the pod for the given reason. It is reported as failed once nothing runs.
func (p *Provider) fail(e *entry, why cause) {
	e.desired.goal, e.desired.failure = goalStop, why
	if why == deadlineExceeded && e.observed.created {
		p.updateStatus(e)
	}
}

// requestDeletion has the workload deleted, or deleted sooner.
func (e *entry) requestDeletion(grace *time.Duration) {
	sooner := grace != nil && (e.desired.grace == nil || *grace < *e.desired.grace)
	if sooner {
		e.desired.grace = grace
	}
	if sooner || !e.deleted() {
		e.desired.goal = goalDelete
		e.worker.interrupt()
		e.worker.retryNow()
	}
}

// stop ends the workload. Unless the pod is being deleted, the workload is kept for its
// logs where the back end can do that.
func (p *Provider) stop(ctx context.Context, e *entry, deleting bool) error {
	p.mu.Lock()
	o, opts := e.observed, backend.DeleteOptions{GracePeriod: e.desired.grace}
	whole := o.created && !o.absent && (o.workload == nil || !o.workload.Incomplete)
	// Before a deletion, Stop only serves to learn the exit codes.
	worthStopping := whole && (!deleting || e.claimed() && e.visible() && !e.hasEnded(o.workload))
	p.mu.Unlock()

	if whole {
		var err error
		opts, err = p.stopContainers(ctx, e, opts)
		if err != nil {
			return err
		}
	}
	var kept bool
	if worthStopping {
		err := p.stopAndRead(ctx, e, opts)
		impossible := podbridge.KindOf(err) == podbridge.ErrUnsupported || podbridge.KindOf(err) == podbridge.ErrNotFound
		if err != nil && !deleting && !impossible {
			return err
		}
		kept = err == nil && !deleting
	}
	if deleting || !kept && !o.absent {
		err := p.calls.Delete(ctx, e.id, opts)
		if err != nil && podbridge.KindOf(err) != podbridge.ErrNotFound {
			return err
		}
	}
	var needsSecrets bool
	p.locked(func() { needsSecrets = e.needsSecrets() })
	if needsSecrets {
		p.fetchSecrets(ctx, e)
	}
	p.locked(func() { p.markStopped(e, deleting, kept) })
	return nil
}

// stopAndRead ends the workload without deleting it, and reads how it ended.
func (p *Provider) stopAndRead(ctx context.Context, e *entry, opts backend.DeleteOptions) error {
	if err := p.calls.Stop(ctx, e.id, opts); err != nil {
		return err
	}
	w, err := p.get(ctx, e.id)
	if err == nil {
		// Nothing moves any more, so no other read can be newer.
		p.locked(func() { p.observe(e, &w) })
		p.awaitMessages(ctx, e)
	}
	return err
}

// markStopped gives the pod its last status, and tells its user why it was ended.
func (p *Provider) markStopped(e *entry, deleting, kept bool) {
	p.dropDuties(e)
	o := &e.observed
	o.asOf, o.changedAt, o.missingSince, o.stopped = p.tick(), 0, time.Time{}, kept
	if !kept {
		o.workload, o.absent = nil, true
	}
	if deleting {
		p.warnIfLeftBehind(e)
		o.deletedAt = time.Now()
		p.journal.Add(e.id)
		p.setStatus(e, status.Observation{Outcome: status.Deleted})
		return
	}
	if e.desired.goal == goalStop {
		e.desired.goal = goalRun
	}
	p.setStatus(e, status.Observation{Outcome: status.Failed})
	if e.desired.failure != (cause{}) {
		p.warnOnce(e, e.desired.failure, nil)
	}
}
