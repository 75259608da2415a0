package provider

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge/backend"
)

const (
	// notifiers is how many notifications are under way at once, not counting those that block.
	notifiers = 4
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
		e.announced = nil
		p.announce(e)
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

// announce has the pod's status sent, if it is new.
func (p *Provider) announce(e *entry) {
	if !e.Unsent || e.announced == e.Object {
		return
	}
	e.announced = e.Object
	p.journal.Add(e.ID)
	if !p.working() || !p.subscriber.listening() {
		return
	}
	// Calls for one name never overlap: the one that is under way looks again at its end.
	if _, underWay := p.notifying[e.name]; !underWay {
		p.callbacks.Go(func() {
			for again := true; again; {
				again = p.notify(e.name)
			}
		})
	}
	p.notifying[e.name] = true
}

// notify hands the host the status of the pod that has the name, and reports whether to look
// again. virtual-kubelet files statuses by name, so that of a namesake would take the place of
// the right one.
func (p *Provider) notify(name types.NamespacedName) (again bool) {
	leave, ok := p.limits.notify.enter(p.ctx)
	if !ok {
		return false
	}
	defer leave()
	p.locked(func() { p.notifying[name] = false })
	latest, _ := p.listerPod(name)

	p.mu.Lock()
	defer p.mu.Unlock()
	e, to := p.entryToNotify(name), p.subscriber
	if e != nil && e.Unsent && to.listening() && (latest == nil || latest.UID == e.ID.UID || !e.deleted()) {
		if latest != nil && latest.UID == e.ID.UID && e.mergeIfNewer(latest) {
			p.sync(e)
		}
		pod := e.Object
		e.Unsent = false
		if e.Overdue {
			p.sync(e)
		}
		p.mu.Unlock()
		to.notify(pod.DeepCopy())
		p.mu.Lock()
	}
	if again = p.notifying[name]; !again {
		delete(p.notifying, name)
	}
	return again
}

// entryToNotify returns the entry whose status the host gets under a name, or nil.
func (p *Provider) entryToNotify(name types.NamespacedName) *entry {
	var last *entry
	for _, e := range p.names[name] {
		if e.Claimed() && !e.deleted() {
			return e
		}
		if e.Unsent && !e.Replaced {
			last = e
		}
	}
	return last
}

// forgetUnlessAwaited forgets an entry, or keeps it until the host has taken its last status.
func (p *Provider) forgetUnlessAwaited(e *entry) {
	if e.Unsent && !e.Replaced && (p.cfg.Pods != nil || p.overdue < maxOverdue) {
		e.Overdue = true
		p.overdue++
		return
	}
	p.forget(e)
}
