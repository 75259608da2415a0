package provider

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge/backend"
)

// A subscriber is the callback of NotifyPods, with its context.
type subscriber struct {
	notify func(*v1.Pod)
	ctx    context.Context
}

func (s subscriber) listening() bool { return s.notify != nil && s.ctx.Err() == nil }

// NotifyPods has notify called with a pod whenever its status changes, and when its deletion is
// done, until ctx ends or NotifyPods is called again. It returns at once. The callback may block:
// calls for one name never overlap, and statuses that pile up are merged into the latest.
func (p *Provider) NotifyPods(ctx context.Context, notify func(*v1.Pod)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.subscriber = subscriber{notify, ctx}
	for _, e := range p.entries() {
		p.announce(e)
	}
}

// Changes names the pods for which [Provider.GetPod] may answer differently since the call
// that returned the mark, as [backend.ChangeReader] describes. When ctx ends it names none.
func (p *Provider) Changes(ctx context.Context, mark string) (backend.Changes, error) {
	return p.journal.Changes(ctx, mark)
}

// announce queues a pod whose status is unsent. Each name's queue has a goroutine until it is empty.
func (p *Provider) announce(e *entry) {
	queue, hasSender := p.outbox[e.name]
	if !e.unsent || slices.Contains(queue, e) || !p.working() || !p.subscriber.listening() {
		return
	}
	p.outbox[e.name] = append(queue, e)
	if !hasSender {
		p.callbacks.Go(func() {
			for more := true; more && p.ctx.Err() == nil; {
				p.notifiers.do(p.ctx, func() { more = p.notifyNext(e.name) })
			}
		})
	}
}

// notifyNext sends the status of the first pod in a name's queue, and reports whether more wait.
// It takes the lock.
func (p *Provider) notifyNext(name types.NamespacedName) (more bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	stored, _ := p.listerPod(name)
	e, to := p.outbox[name][0], p.subscriber
	if stored != nil && stored.UID == e.ID.UID && e.mergeIfNewer(stored) {
		p.sync(e)
	}
	p.outbox[name], e.unsent = p.outbox[name][1:], !to.listening()
	// virtual-kubelet files statuses by name, so that of an earlier pod would take the place of the right one.
	earlier := e.Replaced || e.deleted() && (p.holder(name) != nil || stored != nil && stored.UID != e.ID.UID)
	if pod := e.Object; !e.unsent && !earlier {
		p.unlocked(func() { to.notify(pod.DeepCopy()) })
	}
	if more = len(p.outbox[name]) > 0; !more {
		delete(p.outbox, name)
	}
	return more
}
