package provider

import (
	"context"
	"errors"
	"reflect"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// minListPause is the least time between two lists that changes ask for.
const minListPause = 20 * time.Millisecond

// poll lists the back end at every interval, and when it may have changed.
func (p *Provider) poll(ctx context.Context, changed <-chan struct{}) {
	delays := p.delays()
	for {
		began := time.Now()
		if err := p.list(ctx); err != nil {
			if !p.pause(ctx, "listing the back end failed", err, delays.NextBackOff()) {
				return
			}
			continue
		}
		delays.Reset()
		// However much changes, lists keep the back end busy for half of the time at most.
		pause := min(max(time.Since(began), minListPause), p.cfg.PollInterval)
		if !sleep(ctx, pause) {
			return
		}
		select {
		case <-time.After(p.cfg.PollInterval - pause):
		case <-changed:
		case <-p.relist:
		case <-ctx.Done():
			return
		}
	}
}

// watch sends on changed whenever the back end may have changed.
func (p *Provider) watch(ctx context.Context, watcher backend.Watcher, changed chan<- struct{}) {
	delays := p.delays()
	for mark := ""; ; {
		next, err := watcher.WaitForChange(ctx, mark)
		if errors.Is(err, podbridge.ErrUnsupported) {
			return
		}
		if err != nil {
			if !p.pause(ctx, "watching the back end failed", err, delays.NextBackOff()) {
				return
			}
			continue
		}
		delays.Reset()
		select {
		case changed <- struct{}{}:
			mark = next
		case <-ctx.Done():
			return
		}
	}
}

// pause logs a failure and waits before the next try. It reports whether there is one.
func (p *Provider) pause(ctx context.Context, what string, err error, delay time.Duration) bool {
	if ctx.Err() != nil {
		return false
	}
	p.cfg.Logger.WarnContext(ctx, what, "error", err)
	return sleep(ctx, max(delay, retryAfter(err)))
}

func retryAfter(err error) time.Duration {
	if e, ok := errors.AsType[*podbridge.Error](err); ok {
		return min(e.RetryAfter, callLimit)
	}
	return 0
}

// list is one round: it reads all workloads, and works only on those that differ.
func (p *Provider) list(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	var began tick
	p.locked(func() { began = p.tick() })
	workloads, err := p.calls.List(ctx)

	p.mu.Lock()
	defer p.mu.Unlock()
	p.noteList(err)
	if err != nil {
		return err
	}
	for i := range workloads {
		w := &workloads[i]
		if !w.Identity.OwnedBy(p.cfg.Node.Cluster, p.cfg.Node.Name) {
			continue
		}
		e := p.entryFor(w.Identity)
		if heir := p.current(nameOf(e.id)); e.pod == nil && !e.deleted() && heir.pod != nil {
			p.promote(heir)
		}
		if e.fresh(began) {
			p.observe(e, w)
		} else if !e.creating && !reflect.DeepEqual(e.workload, w) {
			// Which of two overlapping reads is the later one, only a third can tell.
			p.relist.raise()
		}
	}
	for e := range p.entries {
		if e.fresh(began) {
			p.miss(e)
		}
	}
	return nil
}

// look reads one workload. Its error is podbridge.ErrNotFound if there is none.
func (p *Provider) look(ctx context.Context, e *entry) error {
	var began tick
	p.locked(func() { began = p.tick() })
	w, err := p.calls.Get(ctx, e.id)

	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case err == nil && (e.fresh(began) || e.workload == nil):
		p.observe(e, &w)
	case err == nil && !reflect.DeepEqual(e.workload, &w):
		p.relist.raise()
	case errors.Is(err, podbridge.ErrNotFound) && e.fresh(began):
		p.miss(e)
	}
	return err
}

// fresh reports whether a read that began then knows at least what the entry does.
func (e *entry) fresh(began tick) bool { return began > e.asOf && !e.creating }

// observe takes in what the back end holds.
func (p *Provider) observe(e *entry, w *backend.Workload) {
	e.asOf, e.absent = p.tick(), false
	if w.Incomplete {
		// What was whole once and is no longer has lost a part, and can't be mended
		// without running something twice.
		p.miss(e)
	} else {
		e.missingSince = time.Time{}
	}
	if e.goal == goalGone {
		p.setGoal(e, goalDelete)
		return
	}
	if reflect.DeepEqual(e.workload, w) {
		return
	}
	// The copy lets go of the list that w is a part of.
	e.workload = new(*w)
	if !w.Incomplete {
		p.markCreated(e)
	}
	p.showWorkload(e)
	p.steps.add(e)
}

// showWorkload brings the status and the goal in line with the workload.
func (p *Provider) showWorkload(e *entry) {
	if seen := e.workload.Observation; !e.workload.Incomplete {
		p.show(e, seen)
		if seen.Reason != v1.PodReasonUnschedulable || e.pod == nil || e.pod.Status.Phase != v1.PodPending {
			e.blockedSince = time.Time{}
		} else if e.blockedSince.IsZero() {
			e.blockedSince = time.Now()
		}
	}
	if e.goal == goalRun && e.finished() && !e.over() {
		p.setGoal(e, goalHalt)
	}
}

// markCreated notes that the pod has a workload, so nothing keeps it waiting now.
func (p *Provider) markCreated(e *entry) {
	if e.created {
		return
	}
	e.created, e.missingSince, e.delays, e.retryAt = true, time.Time{}, nil, time.Time{}
	if e.live() {
		p.show(e, waiting(e.pod, verdict{}))
	}
}

// miss notes that the back end showed no whole workload. Only if that lasts, and a
// Get agrees, is the workload taken for lost.
func (p *Provider) miss(e *entry) {
	expected := e.pod == nil && e.goal == goalRun || e.created && e.live()
	if expected && e.missingSince.IsZero() {
		e.missingSince = time.Now()
		p.steps.add(e)
	}
}

// confirmLoss asks for a workload that has been missing for a while.
func (p *Provider) confirmLoss(ctx context.Context, e *entry) error {
	err := p.look(ctx, e)
	if err != nil && !errors.Is(err, podbridge.ErrNotFound) {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case e.missingSince.IsZero() || e.goal != goalRun:
	case e.pod == nil && err != nil:
		e.workload = nil
		p.forget(e)
	case e.created && e.live():
		e.absent = err != nil
		p.fail(e, verdict{ReasonWorkloadLost, "The back end no longer has the pod's workload. It may have run, so it is not started again."})
	}
	e.missingSince = time.Time{}
	return nil
}
