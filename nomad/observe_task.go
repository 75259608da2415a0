package nomad

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/status"
)

// How a kubelet reports a process that could not be launched.
const (
	reasonStartError   = "StartError"
	exitCodeStartError = 128
)

// A history is what a task's last ten events tell.
type history struct {
	// current is the end of the latest run, if that has ended; before is the end of
	// the run before it.
	current, before run
	// obstacle is what kept the task from its next run, if anything did.
	obstacle *api.TaskEvent
	// uncounted is how many of Nomad's restarts were none to a kubelet: the one that
	// is still being waited for, and further tries to pull the image.
	uncounted uint64
}

type run struct {
	started time.Time
	end     *api.TaskEvent
}

func readHistory(task *api.TaskState) history {
	var h history
	var waiting uint64
	begin := func(r run) {
		if h.current.end != nil {
			h.before = h.current
		}
		h.current, h.obstacle, waiting = r, nil, 0
	}
	for _, event := range task.Events {
		switch {
		case event == nil:
		case event.Type == api.TaskStarted:
			begin(run{started: time.Unix(0, event.Time)})
		case event.Type == api.TaskTerminated:
			h.current.end = event
		case event.Type == api.TaskRestarting && h.obstacle != nil:
			h.uncounted++
		case event.Type == api.TaskRestarting:
			waiting = 1
		case event.Type == api.TaskDriverFailure && !pullFailed(event):
			begin(run{end: event})
		case event.Type == api.TaskDriverFailure, event.Type == api.TaskSetupFailure, event.Type == api.TaskFailedValidation,
			event.Type == "Task hook failed" && task.State != podjob.TaskRunning && task.StartedAt.IsZero(),
			event.Type == api.TaskKilling && event.FailsTask:
			h.obstacle = event
		}
	}
	h.uncounted += waiting
	return h
}

func pullFailed(event *api.TaskEvent) bool {
	return strings.Contains(event.DriverError, "Failed to pull") || strings.Contains(event.DriverError, "Failed to find docker auth")
}

func (s *State) container(allocID, name string, task *api.TaskState) status.Container {
	h := readHistory(task)
	c := status.Container{Name: podjob.ContainerName(name)}
	if !task.StartedAt.IsZero() || h.current.end != nil {
		c.ID = "nomad://" + allocID + "/" + name
		c.Restarts = int32(min(task.Restarts-min(task.Restarts, h.uncounted), math.MaxInt32))
	}
	last := h.before
	final := task.State == podjob.TaskDead || podjob.Parked(task)
	switch {
	case task.State == podjob.TaskRunning && h.current.end == nil:
		c.State, c.StartedAt = status.Running, task.StartedAt
		s.probe(&c, name)
	case h.current.end != nil && (final || task.State == podjob.TaskRunning):
		c.State, c.Exit = status.Exited, s.exit(h.current)
	case final && !task.StartedAt.IsZero():
		c.State, c.Exit = status.Exited, status.Exit{StartedAt: task.StartedAt, FinishedAt: task.FinishedAt}
	default:
		c.State, last = status.Waiting, h.current
		c.Reason, c.Message = s.waitingFor(h.obstacle, final)
	}
	if last.end != nil {
		c.Last = new(s.exit(last))
	}
	return c
}

// probe sets Ready from the task's check. A result from before this run is none.
func (s *State) probe(c *status.Container, task string) {
	if s.Job == nil || !podjob.Listed(s.Job.Meta[podjob.MetaProbed], task) {
		return
	}
	if s.Checks == nil {
		c.State = status.Unknown
		return
	}
	c.Ready = new(false)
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
	case !pullFailed(obstacle):
		reason = "CreateContainerError"
	case final:
		reason = "ErrImagePull"
	default:
		reason = "ImagePullBackOff"
	}
	return reason, s.clean(cmp.Or(obstacle.DriverError, obstacle.DisplayMessage))
}

func (s *State) exit(r run) status.Exit {
	exit := status.Exit{StartedAt: r.started, FinishedAt: time.Unix(0, r.end.Time)}
	switch code := r.end.ExitCode; {
	case r.end.Type == api.TaskDriverFailure:
		exit.Code, exit.Reason, exit.Message = new(int32(exitCodeStartError)), reasonStartError, s.clean(r.end.DriverError)
	case code < 0, code > math.MaxInt32, code == 0 && r.end.Message != "":
		// The driver lost track of the process, and the code is no real one.
	default:
		exit.Code = new(int32(code))
		if r.end.Details["oom_killed"] == "true" {
			exit.Reason = "OOMKilled"
		}
	}
	return exit
}
