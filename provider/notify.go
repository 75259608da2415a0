package provider

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge/backend"
)

const (
	// notifiers is how many notifications are under way at once, and maxNotifiers how many
	// with those whose callback blocks.
	notifiers, maxNotifiers = 4, 64
	// maxOverdue is how many deleted pods are kept for a last status that the host has not
	// taken, where no lister tells which of them still exist.
	maxOverdue = 10_000
)

// A subscriber is the callback of NotifyPods, with the end of its context.
type subscriber struct {
	notify func(*v1.Pod)
	done   <-chan struct{}
}

// NotifyPods has notify called with a pod whenever its status changes, until ctx ends
// or NotifyPods is called again. It returns at once. The callback may block: calls for
// one name never overlap, and statuses that pile up are merged into the latest.
func (p *Provider) NotifyPods(ctx context.Context, notify func(*v1.Pod)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.subscriber = subscriber{notify, ctx.Done()}
	for e := range p.entries {
		if e.reported.unsent {
			p.sendStatus(e)
		}
	}
}

// Changes names the pods for which [Provider.GetPod] may answer differently since the call
// that returned the mark, as [backend.ChangeReader] describes. When ctx ends it names none.
func (p *Provider) Changes(ctx context.Context, mark string) (backend.Changes, error) {
	return p.journal.Changes(ctx, mark)
}

func (s subscriber) listening() bool {
	select {
	case <-s.done:
		return false
	default:
		return s.notify != nil
	}
}

func (p *Provider) sendStatus(e *entry) {
	e.reported.unsent = true
	p.journal.Add(e.id)
	if p.subscriber.listening() {
		p.notifications.add(nameOf(e.id))
	}
}

// notify hands the host the status of the pod that has the name. virtual-kubelet files
// statuses by name, so that of a namesake would take the place of the right one.
func (p *Provider) notify(_ context.Context, name types.NamespacedName) {
	latest, _ := p.listerPod(name)

	p.mu.Lock()
	e, to := p.entryToNotify(name), p.subscriber
	if e == nil || !e.reported.unsent || !to.listening() || latest != nil && latest.UID != e.id.UID && e.deleted() {
		p.mu.Unlock()
		return
	}
	if latest != nil && latest.UID == e.id.UID {
		p.mergeIfNewer(e, latest)
	}
	pod := e.pod()
	e.reported.unsent = false
	p.reconcile(e)
	p.mu.Unlock()
	to.notify(pod.DeepCopy())
}

// entryToNotify returns the entry whose status the host gets under a name, or nil.
func (p *Provider) entryToNotify(name types.NamespacedName) *entry {
	var last *entry
	for _, e := range p.names[name] {
		if e.claimed() && !e.deleted() {
			return e
		}
		if e.reported.unsent && !e.desired.replaced {
			last = e
		}
	}
	return last
}

// forgetUnlessAwaited forgets an entry, or keeps it until the host has taken its last status.
func (p *Provider) forgetUnlessAwaited(e *entry) {
	if e.reported.unsent && !e.desired.replaced && (p.cfg.Pods != nil || p.overdue < maxOverdue) {
		e.reported.overdue = true
		p.overdue++
		return
	}
	p.forget(e)
}
