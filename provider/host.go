package provider

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podspec"
)

// A hostView is what Config.Pods last said of a pod.
type hostView struct {
	// version is the resourceVersion that was merged last.
	version string
	// unknownSince is when the pod was first not found, differsSince when its phase or
	// readiness first was not the provider's.
	unknownSince, differsSince time.Time
}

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
		if e.unsent {
			p.send(e)
		}
	}
}

func (s subscriber) listening() bool {
	select {
	case <-s.done:
		return false
	default:
		return s.notify != nil
	}
}

func (p *Provider) send(e *entry) {
	e.unsent = true
	if p.subscriber.listening() {
		p.notifications.add(nameOf(e.id))
	}
}

// notify hands the host the status of the pod that has the name. virtual-kubelet files
// statuses by name, so that of a namesake would take the place of the right one.
func (p *Provider) notify(_ context.Context, name types.NamespacedName) {
	var e *entry
	p.locked(func() { e = p.speaker(name) })
	if e == nil {
		return
	}
	latest, _ := p.hostPod(e.id)

	p.mu.Lock()
	to := p.subscriber
	if !e.unsent || e.replaced || !to.listening() || latest != nil && latest.UID != e.id.UID && e.deleted() {
		p.mu.Unlock()
		return
	}
	if latest != nil && latest.UID == e.id.UID {
		p.mergeIfNewer(e, latest)
	}
	pod := e.pod
	e.unsent = false
	p.mu.Unlock()
	to.notify(pod.DeepCopy())
}

// speaker returns the entry whose status the host gets under a name, or nil.
func (p *Provider) speaker(name types.NamespacedName) *entry {
	var last *entry
	for _, e := range p.names[name] {
		if e.pod != nil && !e.deleted() {
			return e
		}
		if e.unsent && !e.replaced {
			last = e
		}
	}
	return last
}

// hostPod returns the host's pod of the identity's name, and whether that is known: nil
// and true mean that there is none. It is called without the lock.
func (p *Provider) hostPod(id podbridge.Identity) (pod *v1.Pod, known bool) {
	if p.cfg.Pods == nil {
		return nil, false
	}
	pod, err := p.cfg.Pods(id.Namespace, id.Name)
	if err != nil {
		return nil, isNotFound(err)
	}
	return pod, true
}

// outdated reports whether the host has another pod of the identity's name.
func (p *Provider) outdated(id podbridge.Identity) bool {
	pod, _ := p.hostPod(id)
	return pod != nil && pod.UID != id.UID
}

// followHost keeps up with what virtual-kubelet tells no provider of: changes that
// others make to a status, and pods that went while nobody was looking.
func (p *Provider) followHost(ctx context.Context) {
	var entries []*entry
	for sleep(ctx, p.cfg.PollInterval) {
		p.locked(func() { entries = slices.AppendSeq(entries, p.entries) })
		for _, e := range entries {
			if pod, known := p.hostPod(e.id); known {
				p.locked(func() { p.compare(e, pod) })
			}
		}
		clear(entries)
		entries = entries[:0]
	}
}

// compare acts on the host's pod of the entry's name, which may be nil.
func (p *Provider) compare(e *entry, pod *v1.Pod) {
	same := pod != nil && pod.UID == e.id.UID
	switch {
	case same && pod.DeletionTimestamp != nil:
		// virtual-kubelet deletes a pod that is not running only when its object is gone,
		// which a finalizer may put off until the pod has ended.
		p.remove(e, gracePeriod(pod))
		if e.pod == nil {
			p.claim(e, ownCopy(pod, e.id))
		}
	case e.deleted():
	case p.lasts(&e.host.unknownSince, !same && p.hostReady):
		p.remove(e, nil)
	case !same:
	case e.pod == nil:
		// virtual-kubelet hands over no finished pod, whose workload must not run on.
		if podspec.Terminal(pod.Status.Phase) {
			p.claim(e, ownCopy(pod, e.id))
			p.steps.add(e)
		}
	default:
		p.mergeIfNewer(e, pod)
		// The node controller marks pods unready while their node is, and leaves it to
		// the kubelet to put that right.
		differs := !podspec.Terminal(pod.Status.Phase) && p.health.err == nil &&
			(pod.Status.Phase != e.pod.Status.Phase || ready(&pod.Status) != ready(&e.pod.Status))
		if p.lasts(&e.host.differsSince, differs) {
			e.host.differsSince = time.Time{}
			p.send(e)
		}
	}
}

// lasts reports whether something has held for the settle time, keeping track in since.
func (p *Provider) lasts(since *time.Time, holds bool) bool {
	if !holds {
		*since = time.Time{}
		return false
	}
	if since.IsZero() {
		*since = time.Now()
	}
	return time.Since(*since) >= p.cfg.SettleTime
}

func ready(st *v1.PodStatus) bool {
	c := podspec.Condition(st, v1.PodReady)
	return c != nil && c.Status == v1.ConditionTrue
}

func (p *Provider) mergeIfNewer(e *entry, pod *v1.Pod) {
	if pod.ResourceVersion == "" || pod.ResourceVersion != e.host.version {
		p.merge(e, ownCopy(&v1.Pod{ObjectMeta: pod.ObjectMeta, Status: pod.Status}, e.id))
	}
}

// merge takes over the parts of a pod that are others' to write, since virtual-kubelet
// writes a notified pod whole. It keeps parts of theirs.
func (p *Provider) merge(e *entry, theirs *v1.Pod) {
	e.host.version = theirs.ResourceVersion
	pod := *e.pod
	pod.ObjectMeta = theirs.ObjectMeta
	pod.Status.Conditions = mergeConditions(&pod.Status, &theirs.Status)
	pod.Status.ResourceClaimStatuses = theirs.Status.ResourceClaimStatuses
	pod.Status.ExtendedResourceClaimStatus = theirs.Status.ExtendedResourceClaimStatus
	endedByOthers := podspec.Terminal(theirs.Status.Phase) && !e.finished()
	if endedByOthers {
		pod.Status.Phase, pod.Status.Reason, pod.Status.Message = theirs.Status.Phase, theirs.Status.Reason, theirs.Status.Message
	}
	e.pod = &pod
	if endedByOthers && e.goal == goalRun && !e.over() {
		p.setGoal(e, goalHalt)
	}
	if !e.finished() {
		p.show(e, e.shown)
	}
}

// mergeConditions returns our conditions of a kubelet's, and their other ones.
func mergeConditions(ours, theirs *v1.PodStatus) []v1.PodCondition {
	merged := make([]v1.PodCondition, 0, len(ours.Conditions))
	for _, c := range ours.Conditions {
		if their := podspec.Condition(theirs, c.Type); their != nil && !kubelets(c.Type) {
			merged = append(merged, *their)
		} else if kubelets(c.Type) || c.Type == v1.DisruptionTarget {
			merged = append(merged, c)
		}
	}
	for _, c := range theirs.Conditions {
		if podspec.Condition(ours, c.Type) == nil && !kubelets(c.Type) {
			merged = append(merged, c)
		}
	}
	return merged
}

func kubelets(kind v1.PodConditionType) bool {
	switch kind {
	case v1.PodScheduled, v1.PodReadyToStartContainers, v1.PodInitialized, v1.ContainersReady, v1.PodReady, conditionCreated:
		return true
	}
	return false
}
