package provider

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/retry"
)

const (
	// minListPause is the least time between two lists that changes ask for.
	minListPause = 20 * time.Millisecond
	// firstListSilence is how long the first list may go without a sign of life.
	firstListSilence = 110 * time.Second
	// listPausePerPod keeps full lists to a thousandth of a core, at some microseconds a pod.
	listPausePerPod = 6 * time.Millisecond
	// batchSize is how many pods are handled before others get the lock.
	batchSize = 256
)

// poll lists the back end at every interval, and when asked to.
func (p *Provider) poll(ctx context.Context) {
	if _, ok := p.backend.(backend.ChangeReader); ok {
		// A list that begins before the first mark would have to be repeated.
		retry.Await(ctx, p.relist, min(p.cfg.PollInterval, time.Second))
	}
	delays, silence := p.delays(), firstListSilence
	for ctx.Err() == nil {
		began := time.Now()
		silence = max(silence, p.listSilence())
		stalled, err := p.list(ctx, silence)
		took := time.Since(began)
		if stalled {
			silence = min(2*silence, callLimit)
		}
		if err != nil {
			p.pause(ctx, "listing the back end failed", err, delays.NextBackOff())
			continue
		}
		delays.Reset()
		silence = 3 * took
		// However much changes, lists keep the back end busy for half of the time at most.
		pause := min(max(took, minListPause), p.cfg.PollInterval)
		retry.Sleep(ctx, pause)
		select {
		case <-time.After(p.listInterval(took) - pause):
		case <-p.watched:
		case <-p.relist:
		case <-ctx.Done():
		}
	}
}

// listSilence returns the least time that a list may go without a sign of life. It grows
// with the node, for back ends that list in small pages.
func (p *Provider) listSilence() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return min(50*time.Second+time.Duration(len(p.names))*6*time.Millisecond, firstListSilence)
}

// listInterval returns the time from one list to the next. While the back end names its
// changes, lists only make up for those that it leaves out, and a large node has them rarely.
func (p *Provider) listInterval(took time.Duration) time.Duration {
	if !p.readingChanges.Load() {
		return p.cfg.PollInterval
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return min(max(20*took, time.Duration(len(p.names))*listPausePerPod, 12*p.cfg.PollInterval), 120*p.cfg.PollInterval)
}

// pause logs a failure and waits before the next try.
func (p *Provider) pause(ctx context.Context, what string, err error, delay time.Duration) {
	if ctx.Err() == nil {
		p.cfg.Logger.WarnContext(ctx, what, "error", err)
		retry.Sleep(ctx, max(delay, retryAfter(err)))
	}
}

// list reads all workloads, and works only on those that differ. It gives up, and reports
// that it stalled, if the back end shows no sign of life for the time of silence.
func (p *Provider) list(ctx context.Context, silence time.Duration) (stalled bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	watchdog := make(chan bool)
	go func() {
		stalled := p.silentFor(ctx, silence)
		cancel()
		watchdog <- stalled
	}()
	var began tick
	p.locked(func() { began = p.tick() })
	workloads, err := p.calls.List(backend.WithTrace(ctx, backend.Trace{OnThrottle: p.signOfLife.raise}))
	cancel()

	failingSince := time.Now()
	stalled = <-watchdog && err != nil
	if stalled {
		failingSince = failingSince.Add(-silence)
		err = podbridge.Errorf(podbridge.ErrTransient, "the back end did not answer a list within %s", silence)
	}
	if err == nil {
		p.takeList(workloads, began)
	}
	p.locked(func() { p.noteList(err, failingSince) })
	return stalled, err
}

// silentFor reports whether d passed without a sign of life before ctx ended.
func (p *Provider) silentFor(ctx context.Context, d time.Duration) bool {
	for {
		select {
		case <-p.signOfLife:
		case <-time.After(d):
			return true
		case <-ctx.Done():
			return false
		}
	}
}

func (p *Provider) takeList(workloads []backend.Workload, began tick) {
	inBatches(p, workloads, func(w *backend.Workload) {
		if !w.Identity.OwnedBy(p.cfg.Node.Cluster, p.cfg.Node.Name) {
			p.warnOfOtherOwner(w.Identity)
			return
		}
		e := p.entryFor(w.Identity)
		if e.state() == stateUnclaimed && e.lister.held == nil {
			if successor := p.current(nameOf(e.id)); successor != nil && successor.claimed() && !successor.deleted() {
				p.replace(e)
			}
		}
		switch o := &e.observed; {
		case o.olderThan(began):
			if p.observe(e, w) {
				p.reconcile(e)
			}
		case !o.creating && !p.readingChanges.Load() && !reflect.DeepEqual(o.workload, w):
			// Which of two overlapping reads is the later one, only a third can tell.
			p.relist.raise()
		}
	})
	inBatches(p, p.snapshot(), func(each **entry) {
		e := *each
		if e.observed.olderThan(began) && (e.state() == stateRunning || e.state() == stateUnclaimed) {
			e.observed.miss()
			p.reconcile(e)
		}
	})
}

// inBatches calls do for each item with the lock held, and lets others have it in between.
func inBatches[T any](p *Provider, items []T, do func(*T)) {
	for batch := range slices.Chunk(items, batchSize) {
		p.locked(func() {
			for i := range batch {
				do(&batch[i])
			}
		})
	}
}
