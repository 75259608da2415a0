package provider

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/status"
)

// conditionCreated is true on a pod that has had a workload. It is how the next
// provider tells a pod that the back end has forgotten from one that it never got.
const conditionCreated v1.PodConditionType = "podbridge/WorkloadCreated"

var deadlineExceeded = verdict{ReasonDeadlineExceeded, "The pod was active for longer than its activeDeadlineSeconds."}

// claim joins the host's pod to an entry that had none.
func (p *Provider) claim(e *entry, pod *v1.Pod) {
	e.pod = pod
	e.shown = status.Observation{Reason: pod.Status.Reason, Message: pod.Status.Message}
	e.created = e.created || hadWorkload(&pod.Status)
	switch {
	case e.goal == goalGone:
		p.show(e, status.Observation{Outcome: status.Deleted})
	case e.workload != nil:
		p.showWorkload(e)
	case pod.Status.StartTime == nil && !e.finished():
		p.show(e, e.shown)
	}
}

// show computes the pod's status from an observation, and has it sent if it is new.
func (p *Provider) show(e *entry, seen status.Observation) {
	if e.pod == nil {
		return
	}
	now := time.Now()
	seen.HostIP = cmp.Or(seen.HostIP, p.cfg.Node.IP)
	st := status.Compute(e.pod, seen, now)
	if !e.finished() && podspec.Terminal(st.Phase) {
		if e.verdict == (verdict{}) && !e.deleted() && overran(e.pod, &st) {
			e.verdict = deadlineExceeded
		}
		if e.verdict != (verdict{}) {
			st = e.verdict.compute(e.pod, seen, now)
		}
	}
	if e.created && !podspec.Terminal(st.Phase) && podspec.Condition(&st, conditionCreated) == nil {
		st.Conditions = append(st.Conditions, v1.PodCondition{
			Type: conditionCreated, Status: v1.ConditionTrue, LastTransitionTime: metav1.NewTime(now.UTC().Truncate(time.Second)),
		})
	}
	e.shown = seen
	if equality.Semantic.DeepEqual(&st, &e.pod.Status) {
		return
	}
	e.pod = withStatus(e.pod, st)
	p.send(e)
}

// compute returns the status of a pod that fails by this verdict, whatever its
// containers did.
func (v verdict) compute(pod *v1.Pod, seen status.Observation, now time.Time) v1.PodStatus {
	if seen.Outcome == status.Deleted {
		pod = withStatus(pod, status.Compute(pod, status.Observation{Outcome: status.Failed, Reason: v.reason, Message: v.message}, now))
	} else {
		seen.Outcome, seen.Reason, seen.Message = status.Failed, v.reason, v.message
	}
	return status.Compute(pod, seen, now)
}

func withStatus(pod *v1.Pod, st v1.PodStatus) *v1.Pod {
	next := *pod
	next.Status = st
	return &next
}

// waiting returns the observation of a pod that has no workload yet.
func waiting(pod *v1.Pod, why verdict) status.Observation {
	reason := why.reason
	if reason == ReasonMissingReference {
		reason = "CreateContainerConfigError"
	}
	seen := status.Observation{Reason: why.reason, Message: why.message}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		seen.Containers = append(seen.Containers, status.Container{Name: c.Name, State: status.Waiting, Reason: reason, Message: why.message})
	}
	return seen
}

// hadWorkload reports whether a status shows that the pod has been on a back end.
func hadWorkload(st *v1.PodStatus) bool {
	ran := func(c v1.ContainerStatus) bool {
		return c.State.Running != nil || c.State.Terminated != nil || c.LastTerminationState.Terminated != nil
	}
	return st.Phase == v1.PodRunning || podspec.Condition(st, conditionCreated) != nil ||
		slices.ContainsFunc(st.InitContainerStatuses, ran) || slices.ContainsFunc(st.ContainerStatuses, ran)
}

// deadline returns when the pod's activeDeadlineSeconds end, or the zero time.
func deadline(pod *v1.Pod, st *v1.PodStatus) time.Time {
	if pod.Spec.ActiveDeadlineSeconds == nil || st.StartTime == nil {
		return time.Time{}
	}
	return st.StartTime.Add(seconds(*pod.Spec.ActiveDeadlineSeconds))
}

// overran reports whether an app container of a finished pod outlived the deadline,
// as when an earlier provider stopped the pod and died before it could say why.
func overran(pod *v1.Pod, st *v1.PodStatus) bool {
	limit := deadline(pod, st)
	return !limit.IsZero() && slices.ContainsFunc(st.ContainerStatuses, func(c v1.ContainerStatus) bool {
		return c.State.Terminated != nil && !c.State.Terminated.FinishedAt.Time.Before(limit)
	})
}

// over reports whether the workload has ended, by the back end's word alone.
func (e *entry) over() bool {
	if e.workload == nil || e.workload.Incomplete {
		return false
	}
	seen := e.workload.Observation
	return seen.Outcome != status.Active ||
		e.pod != nil && podspec.Terminal(status.Compute(&v1.Pod{Spec: e.pod.Spec}, seen, time.Time{}).Phase)
}
