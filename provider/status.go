package provider

import (
	"cmp"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/status"
)

// These conditions are all that a provider leaves for the next one.
const (
	// conditionCreated is true on a pod that has had a workload, and tells it from one that
	// the back end never got. Its message is clusterPrefix and the cluster's name.
	conditionCreated v1.PodConditionType = "podbridge/WorkloadCreated"
	// conditionOverran is true while a pod is stopped for its deadline, so that it fails
	// even if its containers then exit with 0.
	conditionOverran v1.PodConditionType = "podbridge/DeadlineExceeded"
)

const clusterPrefix = "cluster="

// claim joins the host's pod to an entry that had none, and carries on from its status.
func (p *Provider) claim(e *entry, pod *v1.Pod) {
	st, o := ptr.To(pod.Status), &e.observed
	e.desired.pod, e.reported.status = storePod(pod), st
	o.created = o.created || hadWorkload(st)
	if created := podspec.Condition(st, conditionCreated); created != nil {
		o.cluster = strings.TrimPrefix(created.Message, clusterPrefix)
	}
	if podspec.Condition(st, conditionOverran) != nil && e.state() == stateRunning {
		e.desired.goal, e.desired.failure = goalStop, deadlineExceeded
	}
	if o.workload != nil {
		p.confirmCluster(e)
	} else if e.state() == stateRunning && p.health.listed {
		o.miss()
	}
	switch {
	case e.state() == stateDeleted:
		p.setStatus(e, status.Observation{Outcome: status.Deleted})
	case o.whole() != nil || st.StartTime == nil && !e.finished():
		p.updateStatus(e)
	}
}

// refreshStatus computes the pod's status again, and acts on the result.
func (p *Provider) refreshStatus(e *entry) {
	if !e.worker.forgotten {
		p.updateStatus(e)
		p.reconcile(e)
	}
}

// updateStatus computes the pod's status from its workload, if there is one to go by.
func (p *Provider) updateStatus(e *entry) {
	if !e.claimed() {
		return
	}
	w, st := e.observed.whole(), e.reported.status
	if w == nil || e.needsSecrets() {
		p.setStatus(e, status.Observation{Reason: st.Reason, Message: st.Message})
		return
	}
	w = mapMessages(w, e.secrets.clean)
	if e.finished() {
		p.setStatus(e, w.Observation)
		return
	}
	pod := e.pod()
	if p.rules.deadlines && e.state() == stateRunning && overran(pod, w) && e.hasEnded(w) {
		e.desired.failure = deadlineExceeded
	}
	p.setStatus(e, p.syncDuties(e, pod, w))
	if e.finished() && e.hasEnded(w) {
		p.dropDuties(e)
	}
	queued := w.Observation.Reason == v1.PodReasonUnschedulable && e.reported.status.Phase == v1.PodPending
	e.observed.block(queued)
	if queued && e.state() == stateRunning {
		p.warnOnce(e, cause{v1.PodReasonUnschedulable, w.Observation.Message}, nil)
	}
}

// setStatus computes the pod's status from an observation, and has it sent if it is new.
func (p *Provider) setStatus(e *entry, seen status.Observation) {
	if !e.claimed() {
		return
	}
	now, pod := time.Now(), e.pod()
	// The deadline counts from status.startTime, which must therefore be on this machine's clock.
	seen.HostIP, seen.StartedAt = cmp.Or(seen.HostIP, p.cfg.Node.IP), now
	if e.observed.pull != nil && !e.finished() {
		seen.Containers = e.observed.pull.overlay(seen.Containers)
	}
	st := status.Compute(pod, seen, now)
	switch why := e.desired.failure; {
	case !podspec.Terminal(st.Phase):
		e.leaveConditions(&st, now)
	case why != cause{} && !e.finished():
		st = failedStatus(pod, seen, why, now)
		st.Conditions = slices.DeleteFunc(st.Conditions, func(c v1.PodCondition) bool { return c.Type == conditionOverran })
	}
	e.setResizeCondition(&st, now)
	if !equality.Semantic.DeepEqual(&st, e.reported.status) {
		e.reported.status = &st
		p.sendStatus(e)
	}
}

// leaveConditions adds what the next provider needs to know of a pod that has a workload.
func (e *entry) leaveConditions(st *v1.PodStatus, now time.Time) {
	set := func(kind v1.PodConditionType) *v1.PodCondition {
		if podspec.Condition(st, kind) == nil {
			since := metav1.NewTime(now.UTC().Truncate(time.Second))
			st.Conditions = append(slices.Clip(st.Conditions), v1.PodCondition{Type: kind, Status: v1.ConditionTrue, LastTransitionTime: since})
		}
		return podspec.Condition(st, kind)
	}
	if e.observed.created && e.observed.cluster != "" {
		set(conditionCreated).Message = clusterPrefix + e.observed.cluster
	}
	if e.observed.created && e.desired.failure == deadlineExceeded {
		set(conditionOverran)
	}
}

// failedStatus returns the status of a pod that the provider fails, whatever its containers did.
func failedStatus(pod *v1.Pod, seen status.Observation, why cause, now time.Time) v1.PodStatus {
	if seen.Outcome == status.Deleted {
		failed := *pod
		failed.Status = status.Compute(pod, status.Observation{Outcome: status.Failed, Reason: why.reason, Message: why.message}, now)
		pod = &failed
	} else {
		seen.Outcome, seen.Reason, seen.Message = status.Failed, why.reason, why.message
	}
	return status.Compute(pod, seen, now)
}

// waiting returns the observation of a pod that has no workload yet.
func (e *entry) waiting(why cause) status.Observation {
	each := why
	switch {
	case e.observed.pull != nil:
		// Only the container whose image is missing shows the reason.
		each = cause{}
	case why.reason == ReasonMissingReference:
		each.reason = "CreateContainerConfigError"
	}
	seen := status.Observation{Reason: why.reason, Message: why.message}
	spec := e.desired.pod.spec()
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		seen.Containers = append(seen.Containers, status.Container{Name: c.Name, State: status.Waiting, Reason: each.reason, Message: each.message})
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

// overran reports whether the containers' own times show that the pod ran for longer than
// its deadline. They are all on one clock, which may be far from this machine's.
func overran(pod *v1.Pod, w *backend.Workload) bool {
	if pod.Spec.ActiveDeadlineSeconds == nil {
		return false
	}
	var first, last time.Time
	for _, c := range w.Observation.Containers {
		if started := c.Exit.StartedAt; started.Unix() > 0 && (first.IsZero() || started.Before(first)) {
			first = started
		}
		isApp := slices.ContainsFunc(pod.Spec.Containers, func(app v1.Container) bool { return app.Name == c.Name })
		if isApp && c.Exit.FinishedAt.After(last) {
			last = c.Exit.FinishedAt
		}
	}
	return !first.IsZero() && last.Sub(first) > podspec.Seconds(*pod.Spec.ActiveDeadlineSeconds)
}

// hasEnded reports whether the pod's workload is over, by w alone, which may be nil.
func (e *entry) hasEnded(w *backend.Workload) bool {
	if w == nil || w.Incomplete {
		return false
	}
	return w.Observation.Outcome != status.Active ||
		e.claimed() && podspec.Terminal(status.Compute(e.desired.pod.withStatus(v1.PodStatus{}), w.Observation, time.Time{}).Phase)
}
