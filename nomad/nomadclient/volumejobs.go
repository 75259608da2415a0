package nomadclient

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/hashicorp/nomad/api"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/status"
)

// Nomad has no call that makes or removes a directory on a machine, so a short job does each.

const (
	volumeTask = "volume"
	// volumeJobWait bounds one wait for such a job. The job goes on, and the next call waits again.
	volumeJobWait = time.Minute
)

func makerID(name string) string { return "pb-make-" + name }

// maker returns the job that makes a volume's directory. It asks for all that the pod's job does,
// so Nomad chooses a machine that can run the pod.
func (c *Client) maker(name string, pod *api.Job) *api.Job {
	// The machine's own users are kept out.
	job := c.volumeJob(makerID(name), name, `mkdir -p "$1`+podjob.VolumeData+`" && chmod 700 "$1"`)
	job.Datacenters, job.NodePool, job.Priority = pod.Datacenters, pod.NodePool, pod.Priority
	job.Constraints, job.Affinities = pod.Constraints, pod.Affinities
	group, theirs := job.TaskGroups[0], pod.TaskGroups[0]
	group.Constraints, group.Affinities, group.Networks, group.EphemeralDisk = theirs.Constraints, theirs.Affinities, theirs.Networks, theirs.EphemeralDisk
	group.Volumes = maps.Clone(theirs.Volumes)
	maps.DeleteFunc(group.Volumes, func(_ string, v *api.VolumeRequest) bool { return v.Type != "host" })
	task := group.Tasks[0]
	var room groupRoom
	for _, t := range theirs.Tasks {
		asked := ptr.Deref(t.Resources, api.Resources{})
		room.add(ptr.Deref(t.Lifecycle, api.TaskLifecycle{}), amounts{mhz: int64(ptr.Deref(asked.CPU, 0)), memoryMB: int64(ptr.Deref(asked.MemoryMB, 0))})
		task.Constraints = append(task.Constraints, t.Constraints...)
		task.Resources.Devices = append(task.Resources.Devices, asked.Devices...)
	}
	task.Resources.CPU = ptr.To(max(*task.Resources.CPU, int(room.total().mhz)))
	task.Resources.MemoryMB = ptr.To(max(*task.Resources.MemoryMB, int(room.total().memoryMB)))
	return job
}

// remover returns the job that removes a volume's directory.
func (c *Client) remover(name string, machine *api.NodeListStub) *api.Job {
	job := c.volumeJob("pb-remove-"+name, name, `rm -rf "$1"`)
	job.Datacenters, job.NodePool = []string{machine.Datacenter}, ptr.To(cmp.Or(machine.NodePool, api.NodePoolDefault))
	return job.Constrain(api.NewConstraint(machineID, "=", machine.ID))
}

// volumeJob returns a job that runs a script once, with the volume's directory as $1.
func (c *Client) volumeJob(jobID, name, script string) *api.Job {
	return c.shortJob(jobID, podjob.Group, &api.Task{
		Name: volumeTask, User: "0", Resources: &api.Resources{CPU: ptr.To(podjob.MinMHz), MemoryMB: ptr.To(32)},
		Config: map[string]any{
			"entrypoint": []string{"sh", "-c", script, volumeTask, "/volumes/" + name}, "network_mode": "none",
			"volumes": []string{podjob.VolumeRoot + ":/volumes"}, "cap_add": []string{"dac_override", "fowner"},
		},
	})
}

// runVolumeJob registers a job unless it is there, waits for its end, and purges it. It returns the
// allocation in which it succeeded.
func (c *Client) runVolumeJob(ctx context.Context, job *api.Job) (*api.AllocationListStub, error) {
	if err := ignoreConflict(c.api.run(ctx, putJobUnlessChanged(job, 0, nil))); err != nil {
		return nil, err
	}
	var alloc *api.AllocationListStub
	var unplaced status.Observation
	began := time.Now()
	err := retry.Poll(ctx, polling, func(ctx context.Context) (bool, error) {
		r, err := c.readOne(ctx, *job.ID)
		if err != nil {
			return false, err
		}
		if alloc = r.allocation(); alloc == nil {
			unplaced = nomad.Observe(nomad.State{Job: r.job, Evaluation: r.evaluation})
		}
		ended := alloc != nil && podjob.Over(alloc) || alloc == nil && (unplaced.Reason != "" || r.job.Stop)
		if !ended && time.Since(began) > volumeJobWait {
			return false, waitFor("FailedMount", "nomad: the job %s has not ended yet", *job.ID)
		}
		return ended, nil
	})
	if err == nil {
		err = c.deregister(ctx, *job.ID, true)
	}
	switch {
	case err != nil:
		return nil, err
	case alloc == nil:
		return nil, waitFor("FailedMount", "nomad: the job %s did not run. %s", *job.ID, unplaced.Message)
	}
	h := podjob.ReadHistory(nil, volumeTask, cmp.Or(alloc.TaskStates[volumeTask], &api.TaskState{}))
	end := cmp.Or(h.Obstacle, h.Current.End, &api.TaskEvent{DisplayMessage: "its allocation is " + alloc.ClientStatus})
	if end.Type != api.TaskTerminated || end.ExitCode != 0 || alloc.ClientStatus != api.AllocClientStatusComplete {
		return nil, waitFor("FailedMount", "nomad: the job %s failed on the machine %s: %s", *job.ID, alloc.NodeName, cmp.Or(end.DriverError, end.DisplayMessage))
	}
	return alloc, nil
}
