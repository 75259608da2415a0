package nomad

import (
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// Nearly every field of the SDK's types is a pointer. Each function here allocates a
// value together with what it always points to, to keep allocations few.

// newJob returns a job and its one group, which has one network and is never rescheduled.
// The type, the network's mode and the size of the disk are yet to be set.
func newJob(id string, tasks int) (*api.Job, *api.TaskGroup) {
	b := &struct {
		job        api.Job
		group      api.TaskGroup
		network    api.NetworkResource
		reschedule api.ReschedulePolicy
		disk       api.EphemeralDisk
		groups     [1]*api.TaskGroup
		networks   [1]*api.NetworkResource

		id, name, groupName, kind string
		count, attempts, diskMB   int
		unlimited                 bool
	}{id: id, name: id, groupName: podjob.Group, count: 1}
	b.groups[0], b.networks[0] = &b.group, &b.network
	b.reschedule, b.disk = api.ReschedulePolicy{Attempts: &b.attempts, Unlimited: &b.unlimited}, api.EphemeralDisk{SizeMB: &b.diskMB}
	b.job = api.Job{ID: &b.id, Name: &b.name, Type: &b.kind, TaskGroups: b.groups[:]}
	b.group = api.TaskGroup{
		Name: &b.groupName, Count: &b.count, Tasks: make([]*api.Task, 0, tasks),
		Networks: b.networks[:], ReschedulePolicy: &b.reschedule, EphemeralDisk: &b.disk,
	}
	return &b.job, &b.group
}

// newTask returns a task that restarts after restartDelay. Its resources and its kill
// timeout are yet to be set.
func newTask(name, driver string) *api.Task {
	b := &struct {
		task      api.Task
		logs      api.LogConfig
		resources api.Resources
		restart   api.RestartPolicy
		templates [2]*api.Template

		files, fileMB, cpu, memoryMB, attempts int
		killTimeout, delay, interval           time.Duration
		mode                                   string
	}{files: logFiles, fileMB: logFileMB, attempts: 1, delay: restartDelay, interval: restartDelay, mode: "delay"}
	b.logs, b.resources = api.LogConfig{MaxFiles: &b.files, MaxFileSizeMB: &b.fileMB}, api.Resources{CPU: &b.cpu, MemoryMB: &b.memoryMB}
	b.restart = api.RestartPolicy{Attempts: &b.attempts, Mode: &b.mode, Delay: &b.delay, Interval: &b.interval}
	b.task = api.Task{
		Name: name, Driver: driver, Config: map[string]any{}, Templates: b.templates[:0],
		LogConfig: &b.logs, Resources: &b.resources, RestartPolicy: &b.restart, KillTimeout: &b.killTimeout,
	}
	return &b.task
}

// newTemplate returns a template that fails on a missing key, and whose later changes
// don't disturb the task.
func newTemplate(path, text string) *api.Template {
	b := &struct {
		template         api.Template
		path, text, mode string
		strict           bool
	}{path: path, text: text, mode: "noop", strict: true}
	b.template = api.Template{DestPath: &b.path, EmbeddedTmpl: &b.text, ChangeMode: &b.mode, ErrMissingKey: &b.strict}
	return &b.template
}
