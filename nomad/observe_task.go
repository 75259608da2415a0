package nomad

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/status"
)

// How a kubelet reports a process that could not be launched.
const (
	reasonStartError   = "StartError"
	exitCodeStartError = 128
)

func (s *State) meta() map[string]string {
	if s.Job == nil {
		return nil
	}
	return s.Job.Meta
}

// container reads a task's state. If the job is to be launched again, only an init container's end is final.
func (s *State) container(alloc *api.AllocationListStub, name string, task *api.TaskState, relaunches bool) status.Container {
	meta := s.meta()
	h := podjob.ReadHistory(meta, name, task)
	c := status.Container{Name: podjob.ContainerName(name)}
	if h.Ran(task) {
		c.ID, c.Restarts, c.ImageID = "nomad://"+alloc.ID+"/"+name, h.Restarts, meta[podjob.MetaImageID+name]
	}
	last := h.Before
	initialized := task.State == podjob.TaskDead && !task.Failed && slices.Contains(podjob.List(meta[podjob.MetaInit]), name)
	final := initialized || !relaunches && (task.State == podjob.TaskDead || podjob.InEndlessBackOff(task))
	switch {
	case task.State == podjob.TaskRunning && h.Current.End == nil:
		c.State, c.StartedAt = status.Running, task.StartedAt
		s.probe(&c, name)
		if s.machineIsDown(alloc, name) {
			// The task may have ended unseen. Kubernetes marks the pods of such a node as not ready.
			c.State, c.Ready = status.Running, ptr.To(false)
		}
	case h.Current.End != nil && (final || task.State == podjob.TaskRunning && !relaunches):
		c.State, c.Exit = status.Exited, s.exit(h.Current)
	case final && !task.StartedAt.IsZero():
		c.State, c.Exit = status.Exited, status.Exit{StartedAt: task.StartedAt, FinishedAt: task.FinishedAt}
	default:
		c.State, last = status.Waiting, h.Current
		c.Reason, c.Message = s.waitingFor(h.Obstacle, final)
		if h.Requested && !h.NextRun.After(task.LastRestart) {
			c.Reason = cmp.Or(c.Reason, "ContainerCreating")
		}
	}
	if last.End != nil {
		c.Last = ptr.To(s.exit(last))
	}
	return c
}

// machineIsDown reports whether a task's machine is silent, or has lost its Docker.
func (s *State) machineIsDown(alloc *api.AllocationListStub, task string) bool {
	if s.Machine != nil && s.meta()[podjob.MetaImage+task] != "" {
		if docker := s.Machine.Drivers[DriverDocker]; docker != nil && !docker.Healthy {
			return true
		}
	}
	return alloc.ClientStatus == api.AllocClientStatusUnknown
}

// probe sets Ready from the task's check. A result from before this run is none.
func (s *State) probe(c *status.Container, task string) {
	if !podjob.Listed(s.meta()[podjob.MetaProbed], task) {
		return
	}
	if s.Checks == nil {
		c.State = status.Unknown
		return
	}
	c.Ready = ptr.To(false)
	for _, check := range s.Checks {
		if check.Check == podjob.ReadinessCheck(task) {
			*c.Ready = check.Status == "success" && check.Timestamp >= c.StartedAt.Unix()
		}
	}
}

func (s *State) waitingFor(obstacle *api.TaskEvent, final bool) (reason, message string) {
	switch {
	case obstacle == nil:
		return "", ""
	case !podjob.PullFailed(obstacle):
		reason = "CreateContainerError"
	case final:
		reason = "ErrImagePull"
	default:
		reason = "ImagePullBackOff"
	}
	return reason, s.clean(cmp.Or(obstacle.DriverError, obstacle.DisplayMessage))
}

func (s *State) exit(r podjob.Run) status.Exit {
	exit := status.Exit{StartedAt: r.Started, FinishedAt: time.Unix(0, r.End.Time)}
	switch code := r.End.ExitCode; {
	case r.End.Type == api.TaskDriverFailure:
		exit.Code, exit.Reason, exit.Message = ptr.To(int32(exitCodeStartError)), reasonStartError, s.clean(r.End.DriverError)
	case r.End.Type == podjob.TaskRestoreFailed, code < 0, code > math.MaxInt32, code == 0 && r.End.Message != "":
		// The driver lost track of the process, and the code is no real one.
	default:
		exit.Code = ptr.To(int32(code))
		if r.End.Details["oom_killed"] == "true" {
			exit.Reason = "OOMKilled"
		}
	}
	return exit
}
