package podjob

import (
	"cmp"

	"github.com/hashicorp/nomad/api"
)

// Allocation returns the one allocation in which a pod runs, or nil: the first of its
// job's latest launch. The job is nil if it was purged. Later allocations are replacements,
// which the gate fails. Earlier ones failed to launch, or belonged to a purged job.
func Allocation(job *api.JobListStub, all []*api.AllocationListStub) *api.AllocationListStub {
	var since uint64
	if job != nil {
		since = max(job.CreateIndex, number(job.Meta[metaLaunchIndex]))
	}
	var first *api.AllocationListStub
	for _, a := range all {
		if a != nil && a.CreateIndex >= since && (first == nil || a.CreateIndex < first.CreateIndex) {
			first = a
		}
	}
	return first
}

// Over reports whether nothing of an allocation runs, as far as Nomad will ever know.
func Over(a *api.AllocationListStub) bool {
	switch a.ClientStatus {
	case api.AllocClientStatusComplete, api.AllocClientStatusLost:
		return true
	case api.AllocClientStatusUnknown:
		return a.DesiredStatus != api.AllocDesiredStatusRun
	case api.AllocClientStatusFailed:
		for _, task := range a.TaskStates {
			if task != nil && task.State == TaskRunning {
				return false
			}
		}
		return true
	}
	return false
}

// Disruption says why Nomad, and not the job's owner, stops an allocation. It is empty
// if it does not.
func Disruption(job *api.JobListStub, a *api.AllocationListStub) string {
	switch {
	case a.ClientStatus == api.AllocClientStatusLost:
		return "Nomad lost the machine that ran the pod"
	case a.DesiredStatus == api.AllocDesiredStatusEvict:
		return "Nomad preempted the pod for a job of higher priority"
	case a.DesiredStatus == api.AllocDesiredStatusStop && job != nil && !job.Stop:
		if Over(a) && !killed(a) {
			return ""
		}
		return "Nomad stopped the pod's allocation: " + cmp.Or(a.DesiredDescription, "it gave no reason")
	}
	return ""
}

// killed reports whether the allocation's tasks were ended from outside it.
func killed(a *api.AllocationListStub) bool {
	found := len(a.TaskStates) == 0 || a.ClientStatus == api.AllocClientStatusUnknown
	for _, task := range a.TaskStates {
		if task == nil {
			continue
		}
		for _, event := range task.Events {
			switch {
			case event == nil:
			case event.Type == api.TaskSiblingFailed, event.Type == "Main Tasks Dead":
				return false
			case event.Type == api.TaskKilling:
				found = true
			}
		}
	}
	return found
}
