package provider

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/lifecycle"
)

// An entry is one pod with its worker. Provider.mu guards it, apart from its name. Functions
// that take an entry are called with that lock, unless they take a context too.
type entry struct {
	lifecycle.Pod
	worker
	name   types.NamespacedName
	lister listerView

	// asOf is when the workload was last read or changed. A read that began earlier may be stale.
	asOf tick
	// changedAt is when the workload may last have changed unseen.
	changedAt tick
	// announced is the version of the pod whose status was last queued for the host.
	announced *v1.Pod
	// volumes are what the workload's files were last made from. They are nil for an adopted one.
	volumes []volume
	// admitted is set once the pod has been given its host ports and extended resources.
	admitted bool
}

// A tick orders calls of the back end, which a clock can't do.
type tick uint64

func (p *Provider) tick() tick {
	p.ticks++
	return p.ticks
}

func (e *entry) deleted() bool { return e.Goal == lifecycle.GoalDelete }

// pod returns the host's pod, or else what the back end alone tells of it. That never equals
// the real pod, so virtual-kubelet follows it with UpdatePod.
func (e *entry) pod() *v1.Pod {
	if e.Claimed() {
		return e.Object
	}
	return e.Placeholder(time.Now())
}

// identity returns the workload's, whose stamp is known only once it has been seen. It is called
// without the lock.
func (e *entry) identity(p *Provider) (id podbridge.Identity) {
	p.locked(func() { id = e.ID })
	return id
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
		if e.ID.UID == id.UID {
			return e
		}
	}
	id.Cluster = cmp.Or(id.Cluster, p.cfg.Node.Cluster)
	e := &entry{Pod: lifecycle.New(&p.node, id), name: name}
	p.names[name] = slices.Insert(p.names[name], 0, e)
	return e
}

// current returns the entry that the name stands for, or nil.
func (p *Provider) current(name types.NamespacedName) *entry {
	var leaving *entry
	for _, e := range slices.Backward(p.names[name]) {
		switch {
		case !e.Visible():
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
	others := slices.DeleteFunc(slices.Clone(p.names[e.name]), func(other *entry) bool { return other == e })
	p.names[e.name] = append(slices.Clone(others), e)
	for _, other := range others {
		p.replace(other)
	}
}

// replace deletes a pod whose name another has taken, unless it may be another cluster's.
func (p *Provider) replace(e *entry) {
	if !e.Ours() {
		return
	}
	if e.Visible() {
		p.journal.Add(e.ID)
	}
	e.Replaced = true
	e.Delete(nil)
	p.sync(e)
}

func (p *Provider) forget(e *entry) {
	e.forgotten = true
	if e.Overdue {
		p.overdue--
	}
	p.names[e.name] = slices.DeleteFunc(p.names[e.name], func(other *entry) bool { return other == e })
	if len(p.names[e.name]) == 0 {
		delete(p.names, e.name)
	}
}
