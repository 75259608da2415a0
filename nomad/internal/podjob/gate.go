package podjob

import (
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
)

// Forever is the restart delay of a task that must not run again and must not fail
// either, since Nomad kills the siblings of a failed task. Such a task is parked.
const Forever = 100 * 365 * 24 * time.Hour

// States of a task.
const (
	TaskRunning = "running"
	TaskDead    = "dead"
)

// A Gate says which tasks may start. Every task has a template that reads it, so
// nothing starts before its Variable exists, and that Variable proves that the pod
// was started long after Nomad has forgotten the job.
type Gate struct {
	// Allocation, once set, is the only one whose tasks start. Nomad replaces an
	// allocation whose machine is lost or drained, whatever the job says.
	Allocation string
	// Held lists the tasks that wait, each between bars: init containers whose turn
	// has not come, and parked tasks, which an agent forgets to delay when it restarts.
	Held string
}

const itemAllocation, itemHeld = "allocation", "held"

// ReadGate returns the gate among a Variable's items.
func ReadGate(items map[string]string) Gate {
	return Gate{Allocation: items[itemAllocation], Held: items[itemHeld]}
}

// Write puts the gate among a Variable's items.
func (g Gate) Write(items map[string]string) {
	items[itemAllocation], items[itemHeld] = g.Allocation, g.Held
}

// GateTemplate returns the template that holds a task to its job's gate. It needs
// ErrMissingKey: it fails by naming a key that is absent.
func GateTemplate(jobID, task string) string {
	return `{{ with nomadVar "` + variableRoot + jobID + "/" + Group + `" }}` +
		`{{ if and .allocation.Value (ne .allocation.Value (env "NOMAD_ALLOC_ID")) }}{{ .thePodRanInAnotherAllocation }}{{ end }}` +
		`{{ if in .held.Value "|` + task + `|" }}` + waitStart + jobID + waitMiddle + task + waitEnd + `{{ end }}{{ end }}`
}

// WaitTemplate returns template text that keeps a task from starting for as long as it
// is reached. It reads the task's own Variable, which is never written.
func WaitTemplate(jobID, task string) string {
	return waitStart + jobID + waitMiddle + task + waitEnd
}

const waitStart, waitMiddle, waitEnd = `{{ with nomadVar "` + variableRoot, "/" + Group + "/", `" }}{{ end }}`

// A Step is what an allocation needs from outside.
type Step struct {
	// Gate is what the gate should be.
	Gate Gate
	// Due is set if the gate may have to change although it names the allocation:
	// an init container's turn has come, or a task is parked.
	Due bool
	// Finished is set if only parked tasks keep the app containers from being dead.
	// Nomad does not end such an allocation by itself.
	Finished bool
}

// Next returns the step for a job's allocation, whose ID is empty and whose tasks are
// nil before it is placed.
func Next(meta map[string]string, allocation string, tasks map[string]*api.TaskState) Step {
	var step Step
	var held strings.Builder
	hold := func(task string) { held.WriteString("|" + task + "|") }
	waits, first := false, true
	for entry := range strings.SplitSeq(meta[MetaInit], ",") {
		name, sidecar := strings.CutPrefix(entry, SidecarMark)
		task := tasks[name]
		switch {
		case waits:
			hold(name)
		case task == nil || task.StartedAt.IsZero():
			waits, step.Due = true, !first
		case !sidecar:
			waits = task.State != TaskDead || task.Failed
		}
		first = false
	}
	anyParked, allOver := false, true
	for name := range strings.SplitSeq(meta[MetaApps], ",") {
		if task := tasks[name]; Parked(task) {
			hold(name)
			anyParked = true
		} else if task == nil || task.State != TaskDead {
			allOver = false
		}
	}
	step.Gate = Gate{Allocation: allocation, Held: held.String()}
	step.Due, step.Finished = step.Due || anyParked, anyParked && allOver
	return step
}

// Parked reports whether a task has ended, and waits out a delay of Forever.
func Parked(task *api.TaskState) bool {
	if task == nil || task.State == TaskRunning {
		return false
	}
	for _, event := range task.Events {
		if event != nil && event.Type == api.TaskRestarting && time.Duration(event.StartDelay) > Forever/2 {
			return true
		}
	}
	return false
}
