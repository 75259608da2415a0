package podjob

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
)

// A Gate says which tasks may start. Every task has a template that reads it, so
// nothing starts before its Variable exists, and that Variable proves that the pod
// was started long after Nomad has forgotten the job.
//
// Its lists have each task between bars.
type Gate struct {
	// Allocation, once set, is the only one whose tasks start. Nomad replaces an
	// allocation whose machine is lost or drained, whatever the job says.
	Allocation string
	// Held lists the tasks that wait.
	Held string
	// Ran lists the tasks under Never that have started. See [RunOnce].
	Ran string
	// Pull lists the tasks whose last pull failed. See [PullTemplate].
	Pull string
}

const (
	itemAllocation, itemHeld, itemRan, itemPull = "allocation", "held", "ran", "pull"
	// AddressItem holds the pod's IP in a ticket.
	AddressItem = "address"
)

// ReadGate returns the gate among a Variable's items.
func ReadGate(items map[string]string) Gate {
	return Gate{Allocation: items[itemAllocation], Held: items[itemHeld], Ran: items[itemRan], Pull: items[itemPull]}
}

// Write puts the gate among a Variable's items.
func (g Gate) Write(items map[string]string) {
	items[itemAllocation], items[itemHeld], items[itemRan], items[itemPull] = g.Allocation, g.Held, g.Ran, g.Pull
	maps.DeleteFunc(items, func(name, list string) bool { return list == "" && (name == itemRan || name == itemPull) })
}

func barred(task string) string { return "|" + task + "|" }

// Holds reports whether a task waits.
func (g Gate) Holds(task string) bool { return strings.Contains(g.Held, barred(task)) }

// GateTemplate returns the template that holds a task to its job's gate. A held task waits
// for its ticket, or for the gate to change. The template needs ErrMissingKey: it fails by
// naming a key that is absent.
func GateTemplate(jobID, task string) string {
	return `{{ with nomadVar "` + GatePath(jobID) + `" }}` +
		`{{ if and .allocation.Value (ne .allocation.Value (env "NOMAD_ALLOC_ID")) }}{{ .thePodRanInAnotherAllocation }}{{ end }}` +
		`{{ if in .held.Value "` + barred(task) + `" }}{{ with nomadVar "` + TicketPath(jobID, task) + `" }}{{ end }}{{ end }}{{ end }}`
}

// listTemplate returns an env template that has a line while a task is in one of the gate's lists.
func listTemplate(jobID, item, task, line string) string {
	return `{{ with nomadVar "` + GatePath(jobID) + `" }}{{ if in (index . "` + item + `").Value "` + barred(task) + `" }}` + line + "\n{{ end }}{{ end }}"
}

// FirstGate returns the gate of a job that has yet to start. Nomad starts all init containers at
// once, and all app containers when those are through. So the gate holds the init containers
// after the first, and any container that follows one of MetaAwaited.
func FirstGate(meta map[string]string) Gate {
	var gate Gate
	awaits := false
	for i, name := range Containers(meta) {
		if i > 0 && (awaits || Listed(meta[MetaInit], name)) {
			gate.Held += barred(name)
		}
		awaits = awaits || Listed(meta[MetaAwaited], name)
	}
	return gate.Next(meta, &api.AllocationListStub{}, &Notes{})
}

// AwaitsHost reports whether a container's task is held until the host starts it.
func (g Gate) AwaitsHost(meta map[string]string, name string, task *api.TaskState, notes *Notes) bool {
	return g.Holds(name) && !started(task) && !InEndlessBackOff(task) &&
		!slices.Contains(notes.Started, name) && slices.Index(Containers(meta), name) > 0
}

// Next returns what the gate should be for a live allocation. The host decides when a container
// may start. This only fits the setup tasks in between.
func (g Gate) Next(meta map[string]string, alloc *api.AllocationListStub, notes *Notes) Gate {
	next := Gate{Allocation: alloc.ID, Ran: g.Ran}
	previous, settingUp := "", false
	for _, name := range Tasks(meta) {
		task, isSetup := alloc.TaskStates[name], strings.HasPrefix(name, Setup)
		switch {
		// An agent that restarts forgets the delay of a back-off.
		case InEndlessBackOff(task), notes.Stopping && !IsOwnTask(name):
			next.Held += barred(name)
		case started(task):
		case g.AwaitsHost(meta, name, task, notes),
			isSetup && previous != "" && !succeeded(alloc.TaskStates[previous]),
			settingUp && Listed(meta[MetaInit], name):
			next.Held += barred(name)
		}
		if started(task) && task.State != TaskDead && runsOnce(meta, name) && !strings.Contains(g.Ran, barred(name)) {
			next.Ran += barred(name)
		}
		if task != nil && task.State == TaskPending && PullFailed(ReadHistory(meta, name, task).Obstacle) {
			next.Pull += barred(name)
		}
		previous, settingUp = name, settingUp || isSetup && !succeeded(task)
	}
	if meta[MetaHelper] == HelperWaits && !notes.HelperWanted {
		next.Held += barred(Helper)
	}
	return next
}

// runsOnce reports whether a task was made with RunOnce. Jobs from before DutyOrder have none.
func runsOnce(meta map[string]string, task string) bool {
	return Listed(meta[MetaNever], task) && Duties(meta).Has(podbridge.DutyOrder)
}

func started(task *api.TaskState) bool { return task != nil && !task.StartedAt.IsZero() }

// Tickets returns the tasks that may start, but wait for their own Variable. A task that reads
// each Variable once does not see the gate change, but does see a Variable appear.
func (g Gate) Tickets(meta map[string]string, alloc *api.AllocationListStub) (tickets []string) {
	if meta[MetaTickets] == "" {
		return nil
	}
	stillWaits := func(event *api.TaskEvent) bool { return event.Type == "Template" }
	for _, name := range Tasks(meta) {
		task := alloc.TaskStates[name]
		if task != nil && !started(task) && !g.Holds(name) && (FirstGate(meta).Holds(name) || hasEvent(task, stillWaits)) {
			tickets = append(tickets, name)
		}
	}
	return tickets
}
