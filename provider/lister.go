package provider

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/internal/retry"
)

// listerPace is the most pods that are compared with the lister's in one PollInterval.
const listerPace = 5_000

// A listerView is what Config.Pods last said of a pod.
type listerView struct {
	// version is the resourceVersion that was merged last.
	version string
	// held is a pod that the host gave while the lister had another of its name. It is
	// taken up if the lister catches up with it.
	held *v1.Pod
	// unknownSince is when the pod was first not found.
	unknownSince time.Time
	// differsSince is when its phase or readiness first was not the provider's.
	differsSince time.Time
}

// listerPod returns the lister's pod of a name, and whether that is known: nil and true
// mean that there is none. It is called without the lock.
func (p *Provider) listerPod(name types.NamespacedName) (pod *v1.Pod, known bool) {
	if p.cfg.Pods == nil {
		return nil, false
	}
	pod, err := p.cfg.Pods(name.Namespace, name.Name)
	if err != nil {
		return nil, isNotFound(err)
	}
	return pod, true
}

// outdated reports whether the lister has a pod of the name with another UID. It is called
// without the lock.
func (p *Provider) outdated(name types.NamespacedName, uid types.UID) bool {
	pod, _ := p.listerPod(name)
	return pod != nil && pod.UID != uid
}

// followLister keeps up with what virtual-kubelet tells no provider of: changes that
// others make to a status, and pods that went while nobody was looking.
func (p *Provider) followLister(ctx context.Context) {
	var pending []*entry
	for retry.Sleep(ctx, p.cfg.PollInterval) {
		if len(pending) == 0 {
			pending = p.snapshot()
		}
		n := min(len(pending), listerPace)
		for _, e := range pending[:n] {
			if pod, known := p.listerPod(nameOf(e.id)); known {
				p.locked(func() { p.compare(e, pod) })
			}
		}
		clear(pending[:n])
		pending = pending[n:]
	}
}

// compare acts on the lister's pod of the entry's name, which may be nil.
func (p *Provider) compare(e *entry, pod *v1.Pod) {
	same := pod != nil && pod.UID == e.id.UID
	switch {
	case e.worker.forgotten:
		return
	case same && pod.DeletionTimestamp != nil:
		// virtual-kubelet deletes a pod that is not running only when its object is gone,
		// which a finalizer may put off until the pod has ended.
		e.requestDeletion(gracePeriod(pod))
		if !e.claimed() {
			p.claim(e, ownCopy(pod, e.id))
		}
	case e.deleted():
		if e.reported.overdue && !same {
			e.reported.unsent = false
		}
	case p.lasts(&e.lister.unknownSince, !same && p.hostReady):
		e.requestDeletion(nil)
	case !same:
		return
	case e.lister.held != nil:
		p.accept(e, e.lister.held)
	case !e.claimed():
		// virtual-kubelet hands over no finished pod, whose workload must not run on.
		if podspec.Terminal(pod.Status.Phase) {
			p.claim(e, ownCopy(pod, e.id))
		}
	default:
		changed := p.mergeIfNewer(e, pod)
		p.resendIfOverwritten(e, &pod.Status)
		if !changed {
			return
		}
	}
	p.reconcile(e)
}

// resendIfOverwritten sends the status again if the API server's has differed for a while. The
// node controller marks pods unready while their node is, and leaves it to the kubelet to undo that.
func (p *Provider) resendIfOverwritten(e *entry, stored *v1.PodStatus) {
	ours := e.reported.status
	differs := !podspec.Terminal(stored.Phase) && p.health.err == nil && (stored.Phase != ours.Phase || ready(stored) != ready(ours))
	if p.lasts(&e.lister.differsSince, differs) {
		e.lister.differsSince = time.Time{}
		p.sendStatus(e)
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

// mergeIfNewer merges the lister's pod, and reports whether it was a new version.
func (p *Provider) mergeIfNewer(e *entry, pod *v1.Pod) bool {
	if pod.ResourceVersion != "" && pod.ResourceVersion == e.lister.version {
		return false
	}
	p.merge(e, ownCopy(&v1.Pod{ObjectMeta: pod.ObjectMeta, Status: pod.Status}, e.id))
	return true
}

// merge takes over the parts of the API server's pod that others write, since
// virtual-kubelet writes a notified pod whole. It keeps references into that pod.
func (p *Provider) merge(e *entry, stored *v1.Pod) {
	e.lister.version, e.desired.pod = stored.ResourceVersion, e.desired.pod.withMeta(stored.ObjectMeta)
	st := *e.reported.status
	st.Conditions = mergeConditions(&st, &stored.Status)
	st.ResourceClaimStatuses, st.ExtendedResourceClaimStatus = stored.Status.ResourceClaimStatuses, stored.Status.ExtendedResourceClaimStatus
	if podspec.Terminal(stored.Status.Phase) && !e.finished() {
		st.Phase, st.Reason, st.Message = stored.Status.Phase, stored.Status.Reason, stored.Status.Message
		if e.desired.goal == goalRun && !e.hasEnded(e.observed.workload) {
			e.desired.goal = goalStop
		}
	}
	e.reported.status = &st
	if !e.finished() {
		p.updateStatus(e)
	}
}

// mergeConditions takes the kubelet-owned conditions from our status, and all others from
// the API server's.
func mergeConditions(ours, stored *v1.PodStatus) []v1.PodCondition {
	merged := make([]v1.PodCondition, 0, len(ours.Conditions))
	for _, c := range ours.Conditions {
		if theirs := podspec.Condition(stored, c.Type); theirs != nil && !ownedByKubelet(c.Type) {
			merged = append(merged, *theirs)
		} else if ownedByKubelet(c.Type) || c.Type == v1.DisruptionTarget {
			merged = append(merged, c)
		}
	}
	for _, c := range stored.Conditions {
		if podspec.Condition(ours, c.Type) == nil && !ownedByKubelet(c.Type) {
			merged = append(merged, c)
		}
	}
	return merged
}

func ownedByKubelet(kind v1.PodConditionType) bool {
	switch kind {
	case v1.PodScheduled, v1.PodReadyToStartContainers, v1.PodInitialized, v1.ContainersReady, v1.PodReady,
		v1.PodResizePending, v1.PodResizeInProgress, conditionCreated, conditionOverran:
		return true
	}
	return false
}
