package podjob

import (
	"math"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
)

// Forever is the restart delay of a task that must not run again and must not fail
// either, since Nomad kills the siblings of a failed task.
const Forever = 100 * 365 * 24 * time.Hour

// States of a task.
const (
	TaskPending = "pending"
	TaskRunning = "running"
	TaskDead    = "dead"
)

// TaskRestoreFailed is the event of a task whose process an agent did not find again, as after a reboot.
const TaskRestoreFailed = "Failed Restoring Task"

// A History is what a task's last ten events tell.
type History struct {
	// Current is the latest run, and Before the one before it.
	Current, Before Run
	// Obstacle is what kept the task from its next run, if anything did.
	Obstacle *api.TaskEvent
	// Restarts is how many runs came before Current, as a kubelet counts them. FirstRun is how
	// many of those were in earlier launches.
	Restarts, FirstRun int32
	// NextRun is the earliest start of the run after Current, if Nomad has planned one.
	NextRun time.Time
	// Requested is set if that run was asked for, as for a new image, and follows no crash.
	Requested bool
	// Signalled is set if Current has been told to stop.
	Signalled bool
}

// A Run is one run of a task. Its times are those of the task's machine.
type Run struct {
	// Started is when Nomad saw the process run, a moment after it began. It had not begun
	// by NotBefore. Both are zero if their events are gone.
	NotBefore, Started time.Time
	// End is nil while the run lasts. It is a driver's failure if the process could not be launched.
	End *api.TaskEvent
}

// ReadHistory reads the events of a job's task.
func ReadHistory(meta map[string]string, name string, task *api.TaskState) History {
	var h History
	// Nomad also counts the restart that it still waits for, and each further try to pull.
	var waiting, pulls uint64
	var idleAt time.Time
	begin := func(r Run) {
		if h.Current.End != nil {
			h.Before = h.Current
		}
		h.Current, h.Obstacle, h.NextRun, h.Requested, h.Signalled, waiting = r, nil, time.Time{}, false, false, 0
	}
	for _, event := range task.Events {
		if event == nil {
			continue
		}
		at := time.Unix(0, event.Time)
		switch {
		case event.Type == api.TaskReceived, event.Type == api.TaskSetup:
			idleAt = at
		case event.Type == api.TaskStarted:
			begin(Run{NotBefore: idleAt, Started: at})
		case event.Type == api.TaskRestartSignal:
			h.Requested, h.Signalled = true, true
		case event.Type == api.TaskSignaling && event.Details["signal"] != "SIGCONT", event.Type == api.TaskKilling && !event.FailsTask:
			h.Signalled = true
		case event.Type == api.TaskTerminated, event.Type == TaskRestoreFailed:
			h.Current.End = event
		case event.Type == api.TaskDriverFailure && h.Current.End != nil && h.Current.End.Type == TaskRestoreFailed && runsOnce(meta, name):
			// RunOnce has kept the task from a second run.
		case event.Type == api.TaskRestarting && h.Obstacle != nil:
			pulls++
			idleAt = at
		case event.Type == api.TaskRestarting:
			waiting, idleAt, h.NextRun = 1, at, at.Add(time.Duration(event.StartDelay))
		case event.Type == api.TaskDriverFailure && !PullFailed(event):
			begin(Run{End: event})
		case event.Type == api.TaskDriverFailure, event.Type == api.TaskSetupFailure, event.Type == api.TaskFailedValidation,
			event.Type == "Task hook failed" && task.State != TaskRunning && task.StartedAt.IsZero(),
			event.Type == api.TaskKilling && event.FailsTask:
			h.Obstacle = event
		}
	}
	earlier := number(meta[metaRuns+name])
	h.FirstRun = int32(min(earlier, math.MaxInt32))
	h.Restarts = int32(min(earlier+task.Restarts-min(task.Restarts, waiting+pulls), math.MaxInt32))
	return h
}

// Ran reports whether the task has had a run, if only one that could not be launched.
func (h *History) Ran(task *api.TaskState) bool {
	return !task.StartedAt.IsZero() || h.Current.End != nil
}

// PullFailed reports whether an event tells of an image that could not be pulled.
func PullFailed(event *api.TaskEvent) bool {
	return event != nil && (strings.Contains(event.DriverError, "Failed to pull") || strings.Contains(event.DriverError, "Failed to find docker auth"))
}

// InEndlessBackOff reports whether a task waits out a delay of Forever.
func InEndlessBackOff(task *api.TaskState) bool {
	return task != nil && task.State != TaskRunning && hasEvent(task, func(event *api.TaskEvent) bool {
		return event.Type == api.TaskRestarting && time.Duration(event.StartDelay) > Forever/2
	})
}

func hasEvent(task *api.TaskState, matches func(*api.TaskEvent) bool) bool {
	for _, event := range task.Events {
		if event != nil && matches(event) {
			return true
		}
	}
	return false
}
