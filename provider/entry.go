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

// An entry is one pod, with the jobs that work on it. Provider.mu guards all but its name.
type entry struct {
	lifecycle.Pod
	name types.NamespacedName
	jobs []*job
	// timer syncs the pod at the time that lifecycle.Actions has asked for.
	timer  *time.Timer
	lister listerView

	// readAt is when the workload was last read or written. A read that began earlier may be stale.
	readAt tick
	// changedAt is when the workload was last marked as stale.
	changedAt tick
	// volumes say what the workload's files hold. They are nil until that is known.
	volumes []*volume
	// admitted is set once the pod has been given its host ports and resources.
	admitted bool
	// unsent is set while the host has not been given the latest status.
	unsent bool
	// forgotten is set once the provider has dropped the entry.
	forgotten bool
}

// A tick puts calls of the back end in order. A clock could give two of them the same time.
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

func nameOf(id podbridge.Identity) types.NamespacedName {
	return types.NamespacedName{Namespace: id.Namespace, Name: id.Name}
}

func (p *Provider) entries() []*entry {
	all := make([]*entry, 0, len(p.names))
	for _, namesakes := range p.names {
		all = append(all, namesakes...)
	}
	return all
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
	p.names[name] = append(p.names[name], e)
	return e
}

// holder returns the pod that the host wants to run under a name, or nil.
func (p *Provider) holder(name types.NamespacedName) *entry {
	for _, e := range p.names[name] {
		if e.Claimed() && !e.deleted() {
			return e
		}
	}
	return nil
}

// current returns the entry that a name stands for, or nil. That is its holder, or else a
// workload that the host has not claimed, or else a pod that is being deleted.
func (p *Provider) current(name types.NamespacedName) (found *entry) {
	for _, e := range p.names[name] {
		if e.Visible() && (found == nil || found.deleted() && !e.deleted()) {
			found = e
		}
	}
	return cmp.Or(p.holder(name), found)
}

// replace deletes a pod whose name another has taken, unless it may be another cluster's.
func (p *Provider) replace(e *entry) {
	if e.Ours() {
		e.Replaced = true
		e.Delete(nil)
		p.sync(e)
	}
}

func (p *Provider) forget(e *entry) {
	e.forgotten = true
	p.names[e.name] = slices.DeleteFunc(p.names[e.name], func(other *entry) bool { return other == e })
	if len(p.names[e.name]) == 0 {
		delete(p.names, e.name)
	}
}
