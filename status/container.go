package status

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/internal/podspec"
)

// How a kubelet reports a container whose end it did not see.
const (
	reasonLost   = "ContainerStatusUnknown"
	exitCodeLost = 137
)

// A role is the list of the pod that a container is in.
type role int

const (
	appRole role = iota
	initRole
	ephemeralRole
)

// containers returns a status for each of specs, in their order. It owns previous.
func (c *computation) containers(specs []v1.Container, r role, previous []v1.ContainerStatus, observed func(string) *Container) []v1.ContainerStatus {
	if len(specs) == 0 {
		return nil
	}
	before := lookup(previous, func(s *v1.ContainerStatus) string { return s.Name })
	all := make([]v1.ContainerStatus, len(specs))
	for i := range specs {
		spec, st := &specs[i], &all[i]
		if old := before(spec.Name); old != nil {
			*st = *old
		}
		st.Name, st.Image = spec.Name, cmp.Or(st.Image, spec.Image)
		if seen := observed(spec.Name); seen != nil && !c.settled(spec, r, st, seen) {
			c.observe(st, seen)
		}
		if st.State == (v1.ContainerState{}) {
			st.State.Waiting = &v1.ContainerStateWaiting{Reason: c.waitingReason(st)}
		}
		if c.seen.Outcome != Active {
			c.end(st)
		}
		if st.State.Running == nil {
			st.Started, st.Ready = ptr.To(false), false
		}
		if r == initRole && !podspec.IsSidecar(spec) {
			st.Ready = st.State.Terminated != nil && st.State.Terminated.ExitCode == 0
		}
	}
	return all
}

// settled reports whether a container's status must stay as it is, whatever was seen.
func (c *computation) settled(spec *v1.Container, r role, st *v1.ContainerStatus, seen *Container) bool {
	if ended := st.State.Terminated; ended != nil {
		return c.final || r == ephemeralRole || !podspec.Restarts(&c.pod.Spec, spec, r == initRole, ended.ExitCode)
	}
	return c.final && seen.State != Exited
}

// observe moves a status on to what was seen.
func (c *computation) observe(st *v1.ContainerStatus, seen *Container) {
	old, oldID, sameRun := st.State, st.ContainerID, seen.Restarts <= st.RestartCount
	st.ContainerID, st.ImageID = cmp.Or(seen.ID, st.ContainerID), cmp.Or(seen.ImageID, st.ImageID)
	st.Image = cmp.Or(seen.Image, st.Image)
	if seen.Resources != nil {
		st.Resources, st.AllocatedResources = seen.Resources.DeepCopy(), seen.Resources.Requests.DeepCopy()
	}
	if seen.User != nil {
		st.User = &v1.ContainerUser{Linux: seen.User.DeepCopy()}
	}
	if seen.State == Unknown {
		return
	}
	st.RestartCount = max(st.RestartCount, seen.Restarts)
	if old.Terminated != nil && (seen.State != Exited || !sameRun) {
		st.LastTerminationState = v1.ContainerState{Terminated: old.Terminated}
	}
	if old.Terminated != nil && seen.State == Running {
		st.RestartCount = max(st.RestartCount, 1) // Even if the back end counts no restarts.
	}
	if seen.Last != nil {
		if last := st.LastTerminationState.Terminated; last != nil && sameRun {
			oldID = last.ContainerID
		}
		st.LastTerminationState = v1.ContainerState{Terminated: c.terminated(seen.Last, cmp.Or(oldID, st.ContainerID), st.LastTerminationState)}
	}
	if !sameRun {
		old = v1.ContainerState{}
	}
	st.State = v1.ContainerState{}
	switch seen.State {
	case Running:
		since := c.now
		if old.Running != nil {
			since = old.Running.StartedAt
		}
		st.State.Running = &v1.ContainerStateRunning{StartedAt: stampOr(seen.StartedAt, since)}
		st.Started = ptr.To(seen.Started == nil || *seen.Started)
		st.Ready = *st.Started && (seen.Ready == nil || *seen.Ready)
	case Exited:
		st.State.Terminated = c.terminated(&seen.Exit, st.ContainerID, old)
	default:
		st.State.Waiting = &v1.ContainerStateWaiting{Reason: cmp.Or(seen.Reason, c.waitingReason(st)), Message: c.clip(seen.Message)}
	}
}

// clip cuts a container's message to its share.
func (c *computation) clip(message string) string {
	containers := len(c.pod.Spec.InitContainers) + len(c.pod.Spec.Containers)
	return clip(message, min(maxContainerMessage, maxContainerMessages/max(containers, 1)))
}

// ephemeral returns the statuses of the ephemeral containers, which are never ready. One that
// nobody has observed gets a reason, or kubectl debug would wait in silence.
func (c *computation) ephemeral(previous []v1.ContainerStatus, observed func(string) *Container) []v1.ContainerStatus {
	var specs []v1.Container
	for _, spec := range c.pod.Spec.EphemeralContainers {
		specs = append(specs, v1.Container(spec.EphemeralContainerCommon))
	}
	all := c.containers(specs, ephemeralRole, previous, observed)
	for i := range all {
		st := &all[i]
		st.Ready, st.Started = false, nil
		switch waiting := st.State.Waiting; {
		case waiting != nil && observed(st.Name) == nil:
			waiting.Reason, waiting.Message = "CreateContainerError", "The back end has not started this ephemeral container."
		case waiting != nil && waiting.Reason == "PodInitializing":
			waiting.Reason = "ContainerCreating"
		}
	}
	slices.SortFunc(all, byName)
	return all
}

func byName(a, b v1.ContainerStatus) int { return cmp.Compare(a.Name, b.Name) }

func (c *computation) waitingReason(st *v1.ContainerStatus) string {
	switch {
	case st.LastTerminationState.Terminated != nil:
		return "CrashLoopBackOff"
	case len(c.pod.Spec.InitContainers) > 0:
		return "PodInitializing"
	}
	return "ContainerCreating"
}

// terminated describes an exit. Times that are not known come from old, the previous
// report on the same run.
func (c *computation) terminated(exit *Exit, id string, old v1.ContainerState) *v1.ContainerStateTerminated {
	t := &v1.ContainerStateTerminated{Signal: exit.Signal, Reason: exit.Reason, Message: c.clip(cmp.Or(exit.Message, exit.TerminationMessage)), ContainerID: id}
	switch {
	case exit.Code == nil:
		t.ExitCode, t.Reason = exitCodeLost, reasonLost
		t.Message = cmp.Or(t.Message, "The back end did not report an exit code.")
	case *exit.Code == 0:
		t.Reason = cmp.Or(t.Reason, "Completed")
	default:
		t.ExitCode, t.Reason = *exit.Code, cmp.Or(t.Reason, "Error")
	}
	started, finished := metav1.Time{}, c.now
	if old.Running != nil {
		started = old.Running.StartedAt
	} else if old.Terminated != nil && old.Terminated.ExitCode == t.ExitCode {
		started, finished = old.Terminated.StartedAt, old.Terminated.FinishedAt
	}
	t.StartedAt, t.FinishedAt = stampOr(exit.StartedAt, started), stampOr(exit.FinishedAt, finished)
	return t
}

// end closes the status of a container whose workload is over.
func (c *computation) end(st *v1.ContainerStatus) {
	switch last := st.LastTerminationState.Terminated; {
	case st.State.Terminated != nil:
	case st.State.Waiting != nil && last != nil:
		st.State, st.LastTerminationState = v1.ContainerState{Terminated: last}, v1.ContainerState{}
	case st.State.Running != nil || c.seen.Outcome == Deleted:
		st.State = v1.ContainerState{Terminated: c.terminated(&Exit{}, st.ContainerID, st.State)}
	}
}
