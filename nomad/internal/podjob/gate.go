package podjob

import (
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// A Gate says which tasks may start. Every task has a template that reads it, so
// nothing starts before its Variable exists, and that Variable proves that the pod
// was started long after Nomad has forgotten the job.
type Gate struct {
	// Allocation, once set, is the only one whose tasks start. Nomad replaces an
	// allocation whose machine is lost or drained, whatever the job says.
	Allocation string
	// Held lists the tasks that wait, each between bars: those whose turn has not come,
	// and parked tasks, which an agent forgets to delay when it restarts.
	Held string
}

const (
	itemAllocation, itemHeld = "allocation", "held"
	// AddressItem holds the pod's IP in a ticket.
	AddressItem = "address"
)

// ReadGate returns the gate among a Variable's items.
func ReadGate(items map[string]string) Gate {
	return Gate{Allocation: items[itemAllocation], Held: items[itemHeld]}
}

// Write puts the gate among a Variable's items.
func (g Gate) Write(items map[string]string) {
	items[itemAllocation], items[itemHeld] = g.Allocation, g.Held
}

// Holds reports whether a task waits.
func (g Gate) Holds(task string) bool { return strings.Contains(g.Held, "|"+task+"|") }

// GateTemplate returns the template that holds a task to its job's gate. A held task waits
// for its ticket, or for the gate to change. The template needs ErrMissingKey: it fails by
// naming a key that is absent.
func GateTemplate(jobID, task string) string {
	return `{{ with nomadVar "` + GatePath(jobID) + `" }}` +
		`{{ if and .allocation.Value (ne .allocation.Value (env "NOMAD_ALLOC_ID")) }}{{ .thePodRanInAnotherAllocation }}{{ end }}` +
		`{{ if in .held.Value "|` + task + `|" }}{{ with nomadVar "` + TicketPath(jobID, task) + `" }}{{ end }}{{ end }}{{ end }}`
}

// A Step is what an allocation needs from outside.
type Step struct {
	// Gate is what the gate should be.
	Gate Gate
	// Due is set if the gate may have to change although it names the allocation:
	// a task's turn has come, or one is parked.
	Due bool
	// Finished is set if only parked tasks keep the app containers from being dead.
	// Nomad does not end such an allocation by itself.
	Finished bool
	// Awaited is the task that holds up those after it until the host releases it.
	Awaited string
	// Tickets lists the tasks that may start, but wait for their own Variable. A task that reads
	// each Variable once does not see the gate change, but does see a Variable appear.
	Tickets []string
}

// Next returns the step for a job's allocation, whose ID is empty and whose tasks are
// nil before it is placed.
func Next(meta map[string]string, allocation string, tasks map[string]*api.TaskState, notes *Notes) Step {
	step := Step{Gate: Gate{Allocation: allocation}}
	hold := func(task string) { step.Gate.Held += "|" + task + "|" }
	inits, apps := List(meta[MetaInit]), List(meta[MetaApps])
	order := slices.Concat(inits, apps)
	// Nomad itself holds the app containers until the init containers are through.
	initsWait, allWait, queued := false, false, false
	for i, entry := range order {
		name, sidecar := strings.CutPrefix(entry, SidecarMark)
		task, isInit := tasks[name], i < len(inits)
		awaited := Listed(meta[MetaAwaited], name)
		switch {
		case allWait, initsWait && isInit:
			hold(name)
		case !started(task):
			initsWait = true
			step.Due = step.Due || queued || isInit && i > 0
			step.giveTicket(meta, name, task, queued || isInit && i > 0)
		case isInit && !sidecar:
			initsWait = task.State != TaskDead || task.Failed
		}
		queued = queued || awaited
		if awaited && !allWait && !released(order[i:], tasks, notes) {
			allWait = true
			if task != nil && task.State == TaskRunning {
				step.Awaited = name
			}
		}
	}
	if meta[MetaHelper] == HelperWaits && !notes.HelperWanted {
		hold(Helper)
	}
	anyParked, allOver := false, true
	for _, name := range apps {
		if task := tasks[name]; Parked(task) {
			hold(name)
			anyParked = true
		} else if task == nil || task.State != TaskDead {
			allOver = false
		}
	}
	step.Due, step.Finished = step.Due || anyParked, anyParked && allOver
	return step
}

func started(task *api.TaskState) bool { return task != nil && !task.StartedAt.IsZero() }

// released reports whether the first task of a queue no longer holds up the others. An app
// container that has ended for good holds up none.
func released(queue []string, tasks map[string]*api.TaskState, notes *Notes) bool {
	name := strings.TrimPrefix(queue[0], SidecarMark)
	if task := tasks[name]; len(queue) == 1 || Parked(task) || task != nil && task.State == TaskDead {
		return true
	}
	return slices.Contains(notes.Released, name) || started(tasks[strings.TrimPrefix(queue[1], SidecarMark)])
}

// giveTicket adds a task that was held, or whose templates say that they still wait.
func (s *Step) giveTicket(meta map[string]string, name string, task *api.TaskState, wasHeld bool) {
	if meta[MetaTickets] == "" || task == nil || Parked(task) {
		return
	}
	if wasHeld || hasEvent(task, func(event *api.TaskEvent) bool { return event.Type == "Template" }) {
		s.Tickets = append(s.Tickets, name)
	}
}
