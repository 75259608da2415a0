package provider

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/lifecycle"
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
	workloads, err := call(backend.WithTrace(ctx, backend.Trace{OnThrottle: p.signOfLife.raise}), p, "List",
		func(ctx context.Context, b backend.Backend) ([]backend.Workload, error) { return b.List(ctx) })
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
		if p.foreign(w.Identity) {
			p.warnOfForeign(w.Identity)
			return
		}
		e := p.entryFor(w.Identity)
		switch {
		case e.olderThan(began):
			if p.observe(e, w) {
				p.sync(e)
			}
		case !e.Creating && !p.readingChanges.Load() && !reflect.DeepEqual(e.Workload, w):
			// Which of two overlapping reads is the later one, only a third can tell.
			p.relist.raise()
		}
		if e.State() == lifecycle.Unclaimed && e.Held == nil {
			if successor := p.current(nameOf(e.ID)); successor != nil && successor.Claimed() && !successor.deleted() {
				p.replace(e)
			}
		}
	})
	inBatches(p, p.snapshot(), func(each **entry) {
		e := *each
		if e.olderThan(began) && (e.State() == lifecycle.Running || e.State() == lifecycle.Unclaimed) {
			e.Miss(time.Now())
			p.sync(e)
		}
	})
}

// foreign reports whether a workload is certainly not this node's.
func (p *Provider) foreign(id podbridge.Identity) bool {
	node := &p.cfg.Node
	return !id.OwnedBy(node.Cluster, node.Name) || id.ClusterUID != "" && node.ClusterUID != "" && id.ClusterUID != node.ClusterUID
}

// warnOfForeign tells the operator that the back end lists workloads that may be another's.
func (p *Provider) warnOfForeign(id podbridge.Identity) {
	node := &p.cfg.Node
	var message string
	switch {
	case !id.OwnedBy(node.Cluster, node.Name):
		message = fmt.Sprintf("The back end lists workloads of the cluster %q and the node %q, but the provider's are %q and %q.",
			cmp.Or(id.Cluster, podbridge.DefaultCluster), id.Node, node.Cluster, node.Name)
	case id.ClusterUID != "":
		message = fmt.Sprintf("The back end has workloads under this node's name from the cluster whose namespace kube-system has the UID %s.", id.ClusterUID)
	default:
		message = "The back end has workloads under this node's name that carry no cluster's stamp, and whose pods this cluster does not have."
	}
	p.emitForNode(message, Event{Type: v1.EventTypeWarning, Reason: ReasonClusterMismatch, Message: fmt.Sprintf("%s They are left as they are. One is %s.", message, id)})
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
