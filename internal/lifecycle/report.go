package lifecycle

import (
	"cmp"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/internal/restart"
	"github.com/podbridge/podbridge/status"
)

// Refresh follows the containers' runs, and computes the pod's status from all that is known.
func (p *Pod) Refresh(now time.Time) {
	if !p.Claimed() {
		return
	}
	p.requeue(now)
	p.backOffPulls(now)
	st := &p.Object.Status
	switch w := p.whole(); {
	case p.State() == Deleted:
		p.setStatus(status.Observation{Outcome: status.Deleted}, now)
	case w == nil && !p.finished() && (!p.Created || !hadWorkload(st)):
		p.setStatus(p.pending(), now)
	case w == nil || p.needsSecrets():
		p.setStatus(status.Observation{Reason: st.Reason, Message: st.Message}, now)
	default:
		p.report(mapMessages(w, p.Secrets.Clean), now)
	}
}

// pending returns the observation of a pod that has no workload yet.
func (p *Pod) pending() status.Observation {
	seen := status.Observation{Reason: p.waiting.Reason, Message: p.waiting.Message}
	for _, c := range podspec.Containers(&p.Object.Spec) {
		why := p.waiting
		switch f := p.failures[c.Name]; {
		case f != nil:
			why = f.Cause
		case len(p.failures) > 0:
			why = Cause{} // Only the container whose image is missing shows the reason.
		case why.Reason == ReasonMissingReference:
			why.Reason = ReasonCreateConfigError
		}
		seen.Containers = append(seen.Containers, status.Container{Name: c.Name, Image: c.Image, State: status.Waiting, Reason: why.Reason, Message: why.Message})
	}
	return seen
}

// report computes the status of a pod that has a workload, whose messages hold no secret.
func (p *Pod) report(w *backend.Workload, now time.Time) {
	p.waiting = Cause{}
	p.follow(w, now)
	if p.State() == Running && !p.deadline().IsZero() && p.ranPastDeadline() && p.HasEnded(w) {
		p.failure = deadlineExceeded
	}
	seen := p.observation(w)
	if !p.workDone && p.State() == Running && p.workIsDone(seen) {
		p.workDone = true
		seen = p.observation(w)
	}
	p.setStatus(seen, now)

	queued := seen.Reason == v1.PodReasonUnschedulable && p.Object.Status.Phase == v1.PodPending
	p.setBlocked(queued, now)
	if queued && p.State() == Running {
		p.WarnOnce(Cause{seen.Reason, seen.Message}, nil)
	}
}

// observation returns the back end's observation, with what only the host knows added.
func (p *Pod) observation(w *backend.Workload) status.Observation {
	seen := w.Observation
	seen.Containers = make([]status.Container, 0, len(p.containers))
	for _, c := range p.containers {
		shown := p.containerState(c)
		if _, unread := p.UnreadMessage(c); unread && !p.finished() {
			// A terminated status is final, so it waits for its message.
			shown.State, seen.Outcome = status.Unknown, status.Active
		}
		if shown.State != status.Unknown || c.role != ephemeral {
			seen.Containers = append(seen.Containers, shown)
		}
	}
	if seen.Unrouted && (p.Services == nil || len(p.Services) > 0) {
		seen.IPs = nil
	}
	return seen
}

// containerState returns what the status is to say of a container.
func (p *Pod) containerState(c *Container) status.Container {
	seen, r := c.seen, c.Run
	seen.Image, seen.Exit = cmp.Or(seen.Image, c.image), c.withMessage(seen.Exit)
	if seen.Last != nil {
		seen.Last = ptr.To(c.withMessage(*seen.Last))
	}
	wait := func(why Cause) {
		if seen.State == status.Exited {
			seen.Last = ptr.To(seen.Exit)
		}
		seen.State, seen.Reason, seen.Message = status.Waiting, why.Reason, why.Message
	}
	update, updating := p.awaitedUpdate(c)
	switch failure := p.failures[c.spec.Name]; {
	case c.running() && !c.hooked() && r.Failed == PostStart:
		wait(Cause{"PostStartHookError", r.Output})
	case c.running() && !c.hooked():
		wait(Cause{Reason: reasonCreating})
	case c.running():
		seen.Started = ptr.To(c.started())
		seen.Ready = ptr.To((r.Ready || c.Readiness == nil) && ptr.Deref(seen.Ready, true) && !p.lostSandbox(c))
	case failure != nil && p.active() && (!c.exited() || p.restarts(c)):
		wait(failure.Cause)
	case updating:
		wait(update)
	case p.restarts(c) && r.delay > 0:
		wait(Cause{"CrashLoopBackOff", restart.Message(r.delay, p.ID, c.spec.Name)})
	case p.restarts(c) && r.mustRestart:
		wait(Cause{Reason: reasonCreating})
	}
	return seen
}

// workIsDone reports whether the pod would have finished if it had no sidecars: all its app
// containers have ended, or an init container has failed, for good.
func (p *Pod) workIsDone(seen status.Observation) bool {
	if !slices.ContainsFunc(p.containers, (*Container).exited) {
		return false
	}
	pod := *p.Object
	pod.Spec.InitContainers = slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c v1.Container) bool { return podspec.IsSidecar(&c) })
	return podspec.Terminal(status.Compute(&pod, seen, time.Time{}).Phase)
}

// HasEnded reports whether the pod's workload is over, by w alone, which may be nil.
func (p *Pod) HasEnded(w *backend.Workload) bool {
	if w == nil || w.Incomplete {
		return false
	}
	return w.Observation.Outcome != status.Active ||
		p.Claimed() && podspec.Terminal(status.Compute(&v1.Pod{Spec: p.Object.Spec}, w.Observation, time.Time{}).Phase)
}

// ranPastDeadline reports whether the containers' own times show that the pod ran for longer than
// its deadline. They are all on one clock, which may be far from this machine's.
func (p *Pod) ranPastDeadline() bool {
	var first, last time.Time
	for _, c := range p.containers {
		exit := &c.seen.Exit
		if exit.StartedAt.Unix() > 0 && (first.IsZero() || exit.StartedAt.Before(first)) {
			first = exit.StartedAt
		}
		if c.role == app && exit.FinishedAt.After(last) {
			last = exit.FinishedAt
		}
	}
	return !first.IsZero() && last.Sub(first) > podspec.Seconds(*p.Object.Spec.ActiveDeadlineSeconds)
}

// hideAddresses keeps a pod that the cluster can't reach out of the Services that select it.
// They take in every pod that has an address, some even if it is not ready.
func (p *Pod) hideAddresses(st *v1.PodStatus) {
	if w := p.Workload; w != nil && w.Observation.Unrouted && len(p.Services) > 0 {
		st.PodIP, st.PodIPs = "", nil
		p.WarnOnce(Cause{ReasonUnrouted, "The cluster can't reach the pod's address, so the status leaves it out and these Services send it nothing: " +
			strings.Join(p.Services, ", ") + ". The back end's page in the manual says how to route to pods."}, nil)
	}
}

// Placeholder returns what the back end alone tells of a pod. Its containers have no images.
func (p *Pod) Placeholder(now time.Time) *v1.Pod {
	pod := &v1.Pod{Spec: v1.PodSpec{NodeName: p.ID.Node}}
	pod.Namespace, pod.Name, pod.UID = p.ID.Namespace, p.ID.Name, p.ID.UID
	var seen status.Observation
	if w := p.whole(); w != nil {
		// Without the pod, it is not known which secrets a message may quote.
		seen = mapMessages(w, func(string) string { return "" }).Observation
	}
	for i := range seen.Containers {
		pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Name: seen.Containers[i].Name})
	}
	pod.Status = status.Compute(pod, seen, now)
	return pod
}
