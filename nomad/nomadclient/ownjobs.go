package nomadclient

import (
	"cmp"
	"maps"

	"github.com/hashicorp/nomad/api"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

const machineID = "${node.unique.id}"

// shortJob returns a job of the client's own, which runs a task once in the helper's image. The
// task gets no privileges but those that it adds, and no log.
func (c *Client) shortJob(jobID, group string, task *api.Task) *api.Job {
	task.Driver = nomad.DriverDocker
	task.LogConfig = &api.LogConfig{Disabled: ptr.To(true), MaxFiles: ptr.To(1), MaxFileSizeMB: ptr.To(1)}
	maps.Copy(task.Config, map[string]any{
		"image": cmp.Or(c.cfg.Translate.HelperImage, podjob.DefaultHelperImage), "image_pull_timeout": podjob.PullTimeout,
		"readonly_rootfs": true, "security_opt": []string{"no-new-privileges"}, "cap_drop": []string{"all"},
	})
	return &api.Job{ID: &jobID, Name: &jobID, Type: ptr.To(api.JobTypeBatch), TaskGroups: []*api.TaskGroup{{
		Name: &group, Tasks: []*api.Task{task}, EphemeralDisk: &api.EphemeralDisk{SizeMB: ptr.To(10)},
		RestartPolicy:    &api.RestartPolicy{Attempts: ptr.To(0), Mode: ptr.To("fail")},
		ReschedulePolicy: &api.ReschedulePolicy{Attempts: ptr.To(0), Unlimited: ptr.To(false)},
	}}}
}

// onMachine keeps a job to one machine of the settings' node pool.
func (c *Client) onMachine(job *api.Job, machine string) *api.Job {
	if pool := c.cfg.Translate.NodePool; pool != "" {
		job.NodePool = &pool
	}
	return job.Constrain(api.NewConstraint(machineID, "=", machine))
}
