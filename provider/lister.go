package provider

import (
	"context"
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge/internal/podspec"
)

// A listerView is what Config.Pods last said of a pod.
type listerView struct {
	// version is the resourceVersion that was merged last.
	version string
	// finished is set if its phase there is final.
	finished bool
	// unknownSince is when the pod was first not found.
	unknownSince time.Time
	// differsSince is when its phase or readiness first was not the provider's.
	differsSince time.Time
}

// listerPod returns the lister's pod of a name, and whether that is known: nil and true
// mean that there is none. It releases the lock meanwhile.
func (p *Provider) listerPod(name types.NamespacedName) (pod *v1.Pod, known bool) {
	if p.cfg.Pods == nil {
		return nil, false
	}
	var err error
	if p.unlocked(func() { pod, err = p.cfg.Pods(name.Namespace, name.Name) }); err != nil {
		return nil, isNotFound(err)
	}
	return pod, true
}

// outdated reports whether the lister has a pod of the name with another UID. It releases the lock meanwhile.
func (p *Provider) outdated(name types.NamespacedName, uid types.UID) bool {
	pod, _ := p.listerPod(name)
	return pod != nil && pod.UID != uid
}

// followLister keeps up with what virtual-kubelet tells no provider of: changes that
// others make to a status, and pods that went while nobody was looking.
func (p *Provider) followLister(ctx context.Context) {
	for p.sleep(ctx, p.cfg.PollInterval) {
		for _, e := range p.entries() {
			if pod, known := p.listerPod(e.name); known && !e.forgotten && p.compare(e, pod) {
				p.sync(e)
			}
		}
	}
}

// compare acts on the lister's pod of the entry's name, which may be nil. It reports whether
// the entry has changed.
func (p *Provider) compare(e *entry, pod *v1.Pod) bool {
	same := pod != nil && pod.UID == e.ID.UID
	e.lister.finished = same && podspec.Terminal(pod.Status.Phase)
	switch gone := p.lasts(&e.lister.unknownSince, !same && p.hostReady); {
	case same && pod.DeletionTimestamp != nil:
		// virtual-kubelet deletes a pod that is not running only when its object is gone,
		// which a finalizer may put off until the pod has ended.
		if news := e.Delete(gracePeriod(pod)); e.Claimed() {
			return news
		}
		e.Claim(ownCopy(pod, e.ID), time.Now())
	case e.deleted(), !same && !gone:
		return false
	case gone && !e.Ours() && e.Workload != nil:
		p.warnOfForeign(e.ID)
	case gone:
		e.Delete(nil)
	case e.Held != nil:
		p.accept(e, e.Held)
	case e.Claimed():
		merged := e.mergeIfNewer(pod)
		return p.resendIfOverwritten(e, &pod.Status) || merged
	case e.lister.finished:
		// virtual-kubelet hands over no finished pod, whose workload must not run on.
		e.Claim(ownCopy(pod, e.ID), time.Now())
	}
	return e.Claimed() || e.deleted()
}

// resendIfOverwritten sends the status again if the API server's has differed for a while. The
// node controller marks pods unready while their node is, and leaves it to the kubelet to undo that.
func (p *Provider) resendIfOverwritten(e *entry, stored *v1.PodStatus) bool {
	ours := &e.Object.Status
	differs := !podspec.Terminal(stored.Phase) && p.health.err == nil && (stored.Phase != ours.Phase || ready(stored) != ready(ours))
	if !p.lasts(&e.lister.differsSince, differs) {
		return false
	}
	e.lister.differsSince, e.unsent = time.Time{}, true
	return true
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

// mergeIfNewer takes over what others have written to the lister's pod, since virtual-kubelet
// writes a notified pod whole. It reports whether that was a new version.
func (e *entry) mergeIfNewer(pod *v1.Pod) bool {
	if pod.ResourceVersion != "" && pod.ResourceVersion == e.lister.version {
		return false
	}
	stored := ownCopy(&v1.Pod{TypeMeta: e.Object.TypeMeta, ObjectMeta: pod.ObjectMeta, Status: pod.Status}, e.ID)
	stored.Spec = e.Object.Spec
	e.merge(stored)
	return true
}

// merge takes a newer copy of the pod. Its steps are taken again if what they depend on has changed.
func (e *entry) merge(stored *v1.Pod) {
	newSpec := !equality.Semantic.DeepEqual(&stored.Spec, &e.Object.Spec)
	if newSpec || !maps.Equal(stored.Labels, e.Object.Labels) || !maps.Equal(stored.Annotations, e.Object.Annotations) {
		e.wakeJobs(newSpec)
	}
	e.lister.version = stored.ResourceVersion
	e.Merge(stored)
}
