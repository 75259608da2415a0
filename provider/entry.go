package provider

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/duty"
	"github.com/podbridge/podbridge/internal/podspec"
)

// An entry is all that the provider knows of one identity. Provider.mu guards it. Methods
// of Provider that take an entry are called with that lock, unless they take a context too.
//
// The pods, statuses and workloads in an entry are replaced, never changed, so they can
// be read after the lock is released.
type entry struct {
	id podbridge.Identity

	desired  desired
	observed observed
	reported reported

	worker  podWorker
	lister  listerView
	secrets podSecrets
	duties  *duty.Pod
}

// desired is what the host and the provider want to become of a pod.
type desired struct {
	// pod is the host's pod. It is nil until the host claims the workload.
	pod  *storedPod
	goal goal
	// failure is why the provider ends the pod, if it does.
	failure cause
	grace   *time.Duration
	// replaced is set when another pod has taken the name.
	replaced bool
}

type goal uint8

const (
	// goalRun creates the workload if the pod has never had one, and then follows it.
	goalRun goal = iota
	// goalStop ends the workload, keeps its logs if it can, and goes back to goalRun.
	goalStop
	goalDelete
)

// observed is what the back end has said of a pod's workload.
type observed struct {
	// workload is the back end's last word, or nil.
	workload *backend.Workload
	// asOf is when the workload was last read or changed. A read that began earlier may be stale.
	asOf tick
	// changedAt, if set, is when the workload may have changed unseen. A later Get clears it.
	changedAt tick
	// verifiedAt is when the last Get began, unless a list has shown a change since.
	verifiedAt time.Time
	// missingSince is when the workload was first missed.
	missingSince time.Time
	// blockedSince is when the back end first had no room for the pod, or was away.
	blockedSince time.Time
	// deletedAt is when Delete last succeeded for a deleted pod.
	deletedAt time.Time
	// cluster is the one that the workload was created for. It is empty if the pod's status
	// is from a release that did not record it.
	cluster string
	// pull is set while an image can't be pulled.
	pull *pullFailure

	// created is set once a whole workload has existed. It is never created again.
	created bool
	// creating is set during a Create, whose half-done work is no news.
	creating bool
	// absent is set while it is certain that the back end holds nothing.
	absent bool
	// stopped is set if the workload has not changed since Stop succeeded.
	stopped bool
}

// reported is what the host has been told of a pod, or is about to be.
type reported struct {
	// status is nil until the host claims the workload.
	status *v1.PodStatus
	// unsent is set while the host has not been given the status.
	unsent bool
	// overdue is set on a deleted pod that is only remembered for its unsent status.
	overdue bool
	// events holds the reasons of the events that are sent only once.
	events []string
}

// A cause is the reason and message of a status or an event.
type cause struct{ reason, message string }

// A tick orders calls of the back end, which a clock can't do.
type tick uint64

func (p *Provider) tick() tick {
	p.ticks++
	return p.ticks
}

// pod returns the claimed pod with its status.
func (e *entry) pod() *v1.Pod { return e.desired.pod.withStatus(*e.reported.status) }

func (e *entry) claimed() bool { return e.desired.pod != nil }

func (e *entry) deleted() bool { return e.desired.goal == goalDelete }

func (e *entry) finished() bool { return e.claimed() && podspec.Terminal(e.reported.status.Phase) }

// visible reports whether the host can find the pod.
func (e *entry) visible() bool {
	return (e.claimed() || e.observed.workload != nil) && e.observed.deletedAt.IsZero() && !e.desired.replaced
}

// whole returns the workload, or nil if there is none or it is incomplete.
func (o *observed) whole() *backend.Workload {
	if o.workload == nil || o.workload.Incomplete {
		return nil
	}
	return o.workload
}

func nameOf(id podbridge.Identity) types.NamespacedName {
	return types.NamespacedName{Namespace: id.Namespace, Name: id.Name}
}

func (p *Provider) entries(yield func(*entry) bool) {
	for _, namesakes := range p.names {
		for _, e := range namesakes {
			if !yield(e) {
				return
			}
		}
	}
}

// snapshot returns all entries. It is called without the lock.
func (p *Provider) snapshot() []*entry {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.AppendSeq(make([]*entry, 0, len(p.names)), p.entries)
}

// entryFor returns the identity's entry, which it adds if there is none.
func (p *Provider) entryFor(id podbridge.Identity) *entry {
	name := nameOf(id)
	for _, e := range p.names[name] {
		if e.id.UID == id.UID {
			return e
		}
	}
	id.Cluster = cmp.Or(id.Cluster, p.cfg.Node.Cluster)
	e := &entry{id: id, observed: observed{cluster: id.Cluster}}
	p.names[name] = slices.Insert(p.names[name], 0, e)
	return e
}

// current returns the entry that the name stands for, or nil.
func (p *Provider) current(name types.NamespacedName) *entry {
	var leaving *entry
	for _, e := range slices.Backward(p.names[name]) {
		switch {
		case !e.visible():
		case !e.deleted():
			return e
		case leaving == nil:
			leaving = e
		}
	}
	return leaving
}

// promote gives the name to e, and deletes the workloads that had it before.
func (p *Provider) promote(e *entry) {
	name := nameOf(e.id)
	others := slices.DeleteFunc(slices.Clone(p.names[name]), func(other *entry) bool { return other == e })
	p.names[name] = append(slices.Clone(others), e)
	for _, other := range others {
		p.replace(other)
	}
}

// replace deletes a pod whose name another has taken.
func (p *Provider) replace(e *entry) {
	if e.visible() {
		p.journal.Add(e.id)
	}
	e.desired.replaced = true
	e.requestDeletion(nil)
	p.reconcile(e)
}

func (p *Provider) forget(e *entry) {
	e.worker.forgotten = true
	p.dropDuties(e)
	for _, q := range p.lanes {
		q.remove(e)
	}
	if e.reported.overdue {
		p.overdue--
	}
	name := nameOf(e.id)
	p.names[name] = slices.DeleteFunc(p.names[name], func(other *entry) bool { return other == e })
	if len(p.names[name]) == 0 {
		delete(p.names, name)
		p.notifications.remove(name)
	}
}
