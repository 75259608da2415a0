package provider

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/lifecycle"
)

const (
	// minListPause is the least time between two lists that changes ask for.
	minListPause = 20 * time.Millisecond
	// minListTimeout is the least time that a list gets. After a slow one, the next gets twice as long as that took.
	minListTimeout = 50 * time.Second
)

// poll lists the back end at every interval, and when asked to.
func (p *Provider) poll(ctx context.Context) {
	if has[backend.ChangeReader](p.backend) {
		// A list that begins before the first mark would have to be repeated.
		p.await(ctx, p.relist, min(p.cfg.PollInterval, time.Second))
	}
	for delays, timeout := p.delays(), minListTimeout; ctx.Err() == nil; {
		began := time.Now()
		err := p.list(ctx, timeout)
		took := time.Since(began)
		if err != nil {
			timeout = max(timeout, 2*took)
			p.pauseAfter(ctx, "listing the back end failed", err, delays.NextBackOff())
			continue
		}
		delays.Reset()
		timeout = max(minListTimeout, 2*took)
		interval := p.cfg.PollInterval
		if p.readingChanges {
			// Lists then only make up for the changes that the back end does not name.
			interval = min(max(20*took, 12*interval), 120*interval)
		}
		// However much changes, lists keep the back end busy for half of the time at most.
		rest := min(max(took, minListPause), p.cfg.PollInterval)
		p.sleep(ctx, rest)
		p.await(ctx, p.relist, interval-rest)
	}
}

// pauseAfter logs a failure and waits before the next try.
func (p *Provider) pauseAfter(ctx context.Context, what string, err error, delay time.Duration) {
	if ctx.Err() == nil {
		p.unlocked(func() { p.cfg.Logger.WarnContext(ctx, what, "error", err) })
		p.sleep(ctx, max(delay, retryAfter(err)))
	}
}

// list reads all workloads. The timeout starts again whenever the back end asks the client to
// slow down, since the back end is then known to be up.
func (p *Provider) list(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	began, timer := p.tick(), time.AfterFunc(timeout, cancel)
	ctx = backend.WithTrace(ctx, backend.Trace{OnThrottle: func() { timer.Reset(timeout) }})
	workloads, err := call(ctx, p, "List", func(ctx context.Context, b backend.Backend) ([]backend.Workload, error) { return b.List(ctx) })
	failingSince := time.Now()
	if timedOut := !timer.Stop(); err == nil {
		p.takeList(workloads, began)
	} else if timedOut {
		failingSince = failingSince.Add(-timeout)
		err = podbridge.Errorf(podbridge.ErrTransient, "the back end did not answer a list within %s", timeout)
	}
	p.noteList(err, failingSince)
	return err
}

// takeList syncs the pods whose workloads have changed or are missing.
func (p *Provider) takeList(workloads []backend.Workload, began tick) {
	for i := range workloads {
		w := &workloads[i]
		if p.foreign(w.Identity) {
			p.warnOfForeign(w.Identity)
			continue
		}
		e := p.entryFor(w.Identity)
		if e.olderThan(began) && p.observe(e, w) {
			p.sync(e)
		}
		if e.State() == lifecycle.Unclaimed && e.Held == nil && p.holder(e.name) != nil {
			p.replace(e)
		}
	}
	for _, e := range p.entries() {
		if e.olderThan(began) && (e.State() == lifecycle.Running || e.State() == lifecycle.Unclaimed) {
			e.NoteMissing(time.Now())
			p.sync(e)
		}
	}
}

// foreign reports whether a workload is certainly not this node's.
func (p *Provider) foreign(id podbridge.Identity) bool {
	node := &p.cfg.Node
	return !id.OwnedBy(node.Cluster, node.Name) || id.ClusterUID != "" && node.ClusterUID != "" && id.ClusterUID != node.ClusterUID
}

// warnOfForeign tells the operator that the back end lists workloads that may be another's.
func (p *Provider) warnOfForeign(id podbridge.Identity) {
	node := &p.cfg.Node
	message := "The back end has workloads under this node's name that carry no cluster's stamp, and whose pods this cluster does not have."
	if !id.OwnedBy(node.Cluster, node.Name) {
		message = fmt.Sprintf("The back end lists workloads of the cluster %q and the node %q, but the provider's are %q and %q.",
			cmp.Or(id.Cluster, podbridge.DefaultCluster), id.Node, node.Cluster, node.Name)
	} else if id.ClusterUID != "" {
		message = fmt.Sprintf("The back end has workloads under this node's name from the cluster whose namespace kube-system has the UID %s.", id.ClusterUID)
	}
	p.emitForNode(message, lifecycle.Warning(ReasonClusterMismatch, "", "%s They are left as they are. One is %s.", message, id))
}
