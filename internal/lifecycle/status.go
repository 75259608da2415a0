package lifecycle

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/status"
)

// These conditions are all that a provider leaves for the next one.
const (
	// conditionCreated is true on a pod that has had a workload, and tells it from one that
	// the back end never got. Its message is clusterPrefix and the cluster's name.
	conditionCreated v1.PodConditionType = "podbridge/WorkloadCreated"
	// conditionDeadline is true while a pod is stopped for its deadline, so that it fails
	// even if its containers then exit with 0.
	conditionDeadline v1.PodConditionType = "podbridge/DeadlineExceeded"
)

const clusterPrefix = "cluster="

// Claim joins the host's pod to a workload that had none, and carries on from its status.
func (p *Pod) Claim(pod *v1.Pod, now time.Time) {
	st := &pod.Status
	p.Object, p.waiting, p.Created = pod, Cause{st.Reason, st.Message}, p.Created || hadWorkload(st)
	if created := podspec.Condition(st, conditionCreated); created != nil {
		p.cluster = strings.TrimPrefix(created.Message, clusterPrefix)
	}
	if podspec.Condition(st, conditionDeadline) != nil && p.State() == Running {
		p.Goal, p.failure = GoalStop, deadlineExceeded
	}
	if p.Workload != nil {
		p.confirmCluster()
	} else if p.State() == Running && p.Node.Listed {
		p.NoteMissing(now)
	}
}

// hadWorkload reports whether a status shows that the pod has been on a back end.
func hadWorkload(st *v1.PodStatus) bool {
	return podspec.Condition(st, conditionCreated) != nil || anyRan(st)
}

func anyRan(st *v1.PodStatus) bool {
	ran := func(c v1.ContainerStatus) bool {
		return c.State.Running != nil || c.State.Terminated != nil || c.LastTerminationState.Terminated != nil
	}
	return st.Phase == v1.PodRunning || slices.ContainsFunc(st.InitContainerStatuses, ran) || slices.ContainsFunc(st.ContainerStatuses, ran)
}

// Merge takes a newer copy of the pod, with the parts of its status that others write. It keeps
// references into that copy.
func (p *Pod) Merge(stored *v1.Pod) {
	pod := *stored
	pod.Status = p.Object.Status
	st, theirs := &pod.Status, &stored.Status
	st.Conditions = mergeConditions(st, theirs)
	// The scheduler writes these, and older versions of the API lack some.
	for _, name := range []string{"ResourceClaimStatuses", "ExtendedResourceClaimStatus"} {
		if field := reflect.ValueOf(st).Elem().FieldByName(name); field.IsValid() {
			field.Set(reflect.ValueOf(theirs).Elem().FieldByName(name))
		}
	}
	if podspec.Terminal(theirs.Phase) && !p.finished() {
		st.Phase, st.Reason, st.Message = theirs.Phase, theirs.Reason, theirs.Message
		if p.Goal == GoalRun && !p.HasEnded(p.Workload) {
			p.Goal = GoalStop
		}
	}
	p.Object = &pod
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
		v1.PodResizePending, v1.PodResizeInProgress, conditionCreated, conditionDeadline:
		return true
	}
	return false
}

// setStatus computes the pod's status from an observation. It replaces Object only if the status is new.
func (p *Pod) setStatus(seen status.Observation, now time.Time) {
	pod := *p.Object
	// The deadline counts from status.startTime, which must therefore be on this machine's clock.
	seen.HostIP, seen.StartedAt = cmp.Or(seen.HostIP, pod.Status.HostIP, p.Node.Options.Node.IP), now
	st := status.Compute(&pod, seen, now)
	switch ends := podspec.Terminal(st.Phase) && !p.finished(); {
	case ends && seen.Outcome == status.Active && p.Node.Runtime && slices.ContainsFunc(p.containers, (*Container).running):
		// A pod has finished only once nothing of it runs.
		st.Phase = cmp.Or(pod.Status.Phase, v1.PodPending)
	case ends && p.failure != Cause{}:
		st = failedStatus(&pod, seen, p.failure, now)
		st.Conditions = slices.DeleteFunc(st.Conditions, func(c v1.PodCondition) bool { return c.Type == conditionDeadline })
	}
	p.setConditions(&st, now)
	p.hideAddresses(&st)
	if !equality.Semantic.DeepEqual(&st, &pod.Status) {
		pod.Status = st
		p.Object = &pod
	}
}

// setConditions adds what the next provider needs to know, and the resize that is not done.
func (p *Pod) setConditions(st *v1.PodStatus, now time.Time) {
	var resize v1.PodCondition
	set := func(c v1.PodCondition) {
		c.Status, c.LastTransitionTime = v1.ConditionTrue, metav1.NewTime(now.UTC().Truncate(time.Second))
		if old := podspec.Condition(st, c.Type); old != nil {
			c.LastTransitionTime = old.LastTransitionTime
			*old = c
		} else {
			st.Conditions = append(st.Conditions, c)
		}
	}
	if !podspec.Terminal(st.Phase) && p.Created {
		if p.cluster != "" {
			set(v1.PodCondition{Type: conditionCreated, Message: clusterPrefix + p.cluster})
		}
		if p.failure == deadlineExceeded {
			set(v1.PodCondition{Type: conditionDeadline})
		}
		if !p.followed {
			return // Nothing is known of a resize yet.
		}
		resize = p.resizeCondition()
	}
	st.Conditions = slices.DeleteFunc(st.Conditions, func(c v1.PodCondition) bool {
		return (c.Type == v1.PodResizePending || c.Type == v1.PodResizeInProgress) && c.Type != resize.Type
	})
	if resize.Type != "" {
		resize.ObservedGeneration = st.ObservedGeneration
		set(resize)
	}
}

// failedStatus returns the status of a pod that the provider fails, whatever its containers did.
func failedStatus(pod *v1.Pod, seen status.Observation, why Cause, now time.Time) v1.PodStatus {
	if seen.Outcome == status.Deleted {
		failed := *pod
		failed.Status = status.Compute(pod, status.Observation{Outcome: status.Failed, Reason: why.Reason, Message: why.Message}, now)
		pod = &failed
	} else {
		seen.Outcome, seen.Reason, seen.Message = status.Failed, why.Reason, why.Message
	}
	return status.Compute(pod, seen, now)
}
