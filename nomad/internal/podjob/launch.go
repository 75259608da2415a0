package podjob

import (
	"strconv"

	"github.com/hashicorp/nomad/api"
)

// Nomad gives up on a task whose command can't be launched, and on one under Never whose
// image can't be pulled. A kubelet keeps trying. So the client launches such a job again, in
// a new allocation, unless that would repeat a run that must not be repeated.

// Relaunches reports whether a job is to be launched again once its allocation has ended.
func Relaunches(job *api.JobListStub, a *api.AllocationListStub) bool {
	if job == nil || job.Stop || job.Meta[MetaLaunch] == "" ||
		a.DesiredStatus != api.AllocDesiredStatusRun || a.ClientStatus == api.AllocClientStatusLost {
		return false
	}
	gaveUp := false
	for name, task := range a.TaskStates {
		if task == nil {
			continue
		}
		h := ReadHistory(job.Meta, name, task)
		if h.Ran(task) && (Listed(job.Meta[MetaNever], name) || Listed(job.Meta[MetaApps], name) && succeeded(task)) {
			return false
		}
		unlaunched := PullFailed(h.Obstacle) || h.Current.End != nil && h.Current.End.Type == api.TaskDriverFailure
		gaveUp = gaveUp || unlaunched && (task.Failed || InEndlessBackOff(task))
	}
	return gaveUp
}

// Stalled reports whether an app container that could not start is in an endless back-off, and the
// others have ended. The host takes such a container for one that is still being tried.
func Stalled(meta map[string]string, a *api.AllocationListStub) (stalled bool) {
	for _, name := range List(meta[MetaApps]) {
		if task := a.TaskStates[name]; InEndlessBackOff(task) {
			stalled = stalled || !started(task)
		} else if task == nil || task.State != TaskDead {
			return false
		}
	}
	return stalled
}

// succeeded reports whether a task has ended well, and not because Nomad stopped it.
func succeeded(task *api.TaskState) bool {
	return task != nil && task.State == TaskDead && !task.Failed &&
		!hasEvent(task, func(event *api.TaskEvent) bool { return event.Type == api.TaskSiblingFailed })
}

// Launches returns how often a job has been launched again.
func Launches(meta map[string]string) uint64 { return number(meta[MetaLaunch]) }

// Relaunch changes a job's Meta for the launch after the given allocation's. Any change of
// Meta makes Nomad place a new allocation.
func Relaunch(meta map[string]string, ended *api.AllocationListStub, all []*api.AllocationListStub) {
	for name, task := range ended.TaskStates {
		if task == nil {
			continue
		}
		if h := ReadHistory(meta, name, task); h.Ran(task) {
			meta[metaRuns+name] = strconv.FormatInt(int64(h.Restarts)+1, 10)
		}
	}
	var last uint64
	for _, a := range all {
		last = max(last, a.CreateIndex)
	}
	meta[metaLaunchIndex] = strconv.FormatUint(last+1, 10)
	meta[MetaLaunch] = strconv.FormatUint(Launches(meta)+1, 10)
}
