package nomad

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/status"
)

// State is what Nomad says of a pod that was started.
type State struct {
	// Job is the job as listed with meta=true, or nil if it was purged or collected.
	Job *api.JobListStub `json:",omitempty"`
	// Allocations are the job's, with their task states.
	Allocations []*api.AllocationListStub `json:",omitempty"`
	// Evaluation is the job's latest one that failed to place it, if any.
	Evaluation *api.Evaluation `json:",omitempty"`
	// Address is the one under which the allocation registered its service.
	Address string `json:",omitempty"`
	// Machine is the node that has the allocation, as listed with resources=true, if it is known.
	Machine *api.NodeListStub `json:",omitempty"`
	// Routed says that the cluster reaches a pod whose address is not its machine's.
	Routed bool `json:",omitempty"`
	// Checks are the allocation's, if an earlier release gave the job any. While they are nil, a
	// running container that has a readiness check keeps its previous status.
	Checks api.AllocCheckStatuses `json:",omitempty"`
	// Scrub takes the pod's secrets out of Nomad's messages, as plan.Plan.Scrub does:
	// a failed launch prints its arguments. If it is nil, such messages are withheld
	// for a pod that has secrets.
	Scrub func(string) string `json:"-"`
}

// Observe reads a State.
func Observe(s State) status.Observation {
	var seen status.Observation
	if s.Job != nil && s.Job.SubmitTime > 0 {
		seen.StartedAt = time.Unix(0, s.Job.SubmitTime)
	}
	alloc := podjob.Allocation(s.Job, s.Allocations)
	if alloc == nil {
		s.observeUnplaced(&seen)
		return seen
	}
	seen.HostIP = hostIP(s.Machine)
	if s.Address != "" {
		seen.IPs, seen.Unrouted = []string{s.Address}, !s.Routed && s.Address != seen.HostIP
	}
	relaunches := podjob.Relaunches(s.Job, alloc)
	seen.Containers = make([]status.Container, 0, len(alloc.TaskStates))
	for name, task := range alloc.TaskStates {
		if task != nil && !podjob.IsOwnTask(name) {
			seen.Containers = append(seen.Containers, s.container(alloc, name, task, relaunches))
		}
	}
	slices.SortFunc(seen.Containers, func(a, b status.Container) int { return cmp.Compare(a.Name, b.Name) })

	s.explainOwnTasks(&seen, alloc)

	over := podjob.Over(alloc) && !relaunches
	if why := podjob.Disruption(s.Job, alloc); why != "" {
		seen.Disruption, seen.Reason, seen.Message = "TerminationByNomad", "Evicted", why+". The pod is not run again."
		if over {
			seen.Outcome = status.Failed
		}
	} else if over {
		seen.Outcome = status.Ended
		explainFailure(&seen)
	}
	return seen
}

// hostIP returns the address that tasks know as machineIP.
func hostIP(machine *api.NodeListStub) string {
	if machine == nil {
		return ""
	}
	if machine.NodeResources != nil {
		for _, network := range machine.NodeResources.Networks {
			if network != nil && network.IP != "" {
				return network.IP
			}
		}
	}
	return machine.Address
}

func (s *State) observeUnplaced(seen *status.Observation) {
	switch {
	// A job that is launched again is dead for a moment, and still has its earlier allocations.
	case s.Job == nil, s.Job.Status == "dead" && !s.Job.Stop && (podjob.Launches(s.Job.Meta) == 0 || len(s.Allocations) == 0):
		seen.Outcome, seen.Reason = status.Ended, "JobForgotten"
		seen.Message = "Nomad no longer knows how the pod ended: its job was purged or collected. The pod is not run again."
	case s.Job.Stop:
		seen.Outcome = status.Ended
	case s.Evaluation != nil && s.Evaluation.FailedTGAllocs[podjob.Group] != nil:
		seen.Reason = v1.PodReasonUnschedulable
		seen.Message = "Nomad can't place the pod: " + whyUnplaced(s.Evaluation.FailedTGAllocs[podjob.Group]) + "."
	}
}

// explainOwnTasks tells the containers that have yet to start why a task of the adapter's holds them up.
func (s *State) explainOwnTasks(seen *status.Observation, alloc *api.AllocationListStub) {
	var why string
	for _, name := range slices.Sorted(maps.Keys(alloc.TaskStates)) {
		task := alloc.TaskStates[name]
		if task == nil || !podjob.IsOwnTask(name) || task.State != podjob.TaskPending && !task.Failed {
			continue
		}
		h := podjob.ReadHistory(nil, name, task)
		switch failure := cmp.Or(h.Obstacle, h.Current.End); {
		case failure == nil:
		case failure.Type == api.TaskTerminated && failure.ExitCode == exitCodeLink:
			why = "A subPath of an emptyDir or a claim leads through a symbolic link, which Nomad would follow on its machine."
		case failure.Type == api.TaskTerminated && failure.ExitCode == exitCodeGone:
			why = "A claim's volume is gone from " + podjob.VolumeRoot + " on the machine " + alloc.NodeName + ". Restore it, or delete the claim to start afresh."
		default:
			why = "The task " + name + ", which runs the setting helperImage, failed: " + s.clean(cmp.Or(failure.DriverError, failure.DisplayMessage))
		}
	}
	for i := range seen.Containers {
		if c := &seen.Containers[i]; why != "" && c.State == status.Waiting && c.ID == "" && c.Reason == "" {
			c.Reason, c.Message = "CreateContainerConfigError", why
		}
	}
}

// explainFailure gives a pod the reason of a container that Nomad gave up starting.
func explainFailure(seen *status.Observation) {
	for i := range seen.Containers {
		if c := &seen.Containers[i]; c.State == status.Waiting && c.Reason != "" {
			seen.Reason, seen.Message = c.Reason, "Nomad gave up starting container "+c.Name+": "+c.Message
		}
	}
}

func whyUnplaced(m *api.AllocationMetric) string {
	var reasons []string
	add := func(counts map[string]int, before, after string) {
		for _, what := range slices.Sorted(maps.Keys(counts)) {
			reasons = append(reasons, strconv.Itoa(counts[what])+" node(s) "+before+what+after)
		}
	}
	add(m.DimensionExhausted, "ran out of ", "")
	add(m.ConstraintFiltered, `failed the constraint "`, `"`)
	add(m.ClassFiltered, `are of the class "`, `"`)
	for _, quota := range m.QuotaExhausted {
		reasons = append(reasons, "the quota is used up ("+quota+")")
	}
	if len(reasons) == 0 {
		return "no node is ready in the job's datacenters and node pool"
	}
	return strings.Join(reasons, "; ")
}

// clean returns one of Nomad's messages with no secret in it.
func (s *State) clean(text string) string {
	switch {
	case text == "", s.Job != nil && s.Job.Meta[podjob.MetaSecrets] == "":
		return text
	case s.Scrub != nil:
		return s.Scrub(text)
	}
	return podjob.Withheld
}
