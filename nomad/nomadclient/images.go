package nomadclient

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// Update gives containers their new images, and Nomad restarts those that run. Any other change
// would replace the allocation, so the workload never has the duties to resize or to add containers.
func (c *Client) Update(ctx context.Context, p *plan.Plan) error {
	req, _, err := c.creation(ctx).Prepare(p)
	if err != nil {
		return err
	}
	_, err = c.editGate(ctx, p.Identity, func(r *record, items map[string]string) error {
		notes := r.notes
		if !podjob.Duties(r.job.Meta).Has(podbridge.DutyImages) {
			return nil
		}
		for _, task := range containerTasks(req.Job) {
			image := podjob.Image{Name: req.Job.Meta[podjob.MetaImage+task.Name], ID: req.Job.Meta[podjob.MetaImageID+task.Name]}
			if image.Name == latestImage(r.job.Meta, notes, task.Name).Name {
				continue
			}
			if err := c.checkLogin(ctx, p.Identity, task); err != nil {
				return err
			}
			image.Since = r.nextRun(task.Name)
			if notes.Images == nil {
				notes.Images = map[string]podjob.Image{}
			}
			notes.Images[task.Name] = image
			items[podjob.ImageItem(task.Name)], _ = task.Config["image"].(string)
		}
		return nil
	})
	return err
}

// checkLogin makes sure that a task pulls its new image as a new job would. Neither its login,
// which Docker would send to any registry, nor its pull policy can be changed.
func (c *Client) checkLogin(ctx context.Context, id podbridge.Identity, updated *api.Task) error {
	job, err := c.wholeJob(ctx, podjob.JobID(id))
	if err != nil {
		return err
	}
	task, container := taskOf(job, updated.Name), podjob.ContainerName(updated.Name)
	if loginRegistry(task) != loginRegistry(updated) {
		return podbridge.Errorf(podbridge.ErrUnsupported, "nomad: the new image of container %q needs another pull secret, which a running job can't be given", container)
	}
	must, err := c.mustPull(ctx, id, updated)
	if must && task.Config["force_pull"] != true {
		return podbridge.Errorf(podbridge.ErrUnsupported, "nomad: the machine may have the new image of container %q by another's login, and a running job can't be made to pull it", container)
	}
	return err
}

// loginRegistry returns the registry that a task has a login for, if it has one.
func loginRegistry(task *api.Task) string {
	var logins []struct {
		Registry string `json:"server_address"`
	}
	data, err := json.Marshal(task.Config["auth"])
	if err != nil || json.Unmarshal(data, &logins) != nil || len(logins) == 0 {
		return ""
	}
	return logins[0].Registry
}

// nextRun returns the restart count that a task's next run will have.
func (r *record) nextRun(name string) int32 {
	alloc := r.allocation()
	if alloc == nil || alloc.TaskStates[name] == nil {
		return podjob.ReadHistory(r.job.Meta, name, &api.TaskState{}).Restarts
	}
	h := podjob.ReadHistory(r.job.Meta, name, alloc.TaskStates[name])
	if h.Ran(alloc.TaskStates[name]) {
		return h.Restarts + 1
	}
	return h.FirstRun
}

func latestImage(meta map[string]string, notes *podjob.Notes, task string) podjob.Image {
	return cmp.Or(notes.Images[task], podjob.Image{Name: meta[podjob.MetaImage+task], ID: meta[podjob.MetaImageID+task]})
}

// setImage names the image of a container's run, or of the one that it waits for. Of a run
// that a new image is about to end, it says nothing new.
func setImage(seen *status.Container, meta map[string]string, notes *podjob.Notes) {
	image := latestImage(meta, notes, podjob.TaskName(seen.Name))
	seen.ImageID = ""
	if seen.Restarts >= image.Since || seen.State == status.Waiting {
		seen.Image = image.Name
	}
	if seen.Restarts >= image.Since && seen.ID != "" {
		seen.ImageID = image.ID
	}
}

// pulls returns the steps that the tasks' events tell of, oldest first.
func pulls(meta map[string]string, alloc *api.AllocationListStub, notes *podjob.Notes, clean func(string) string) []backend.Pull {
	type step struct {
		backend.Pull
		at int64
	}
	var steps []step
	for _, name := range slices.Sorted(maps.Keys(alloc.TaskStates)) {
		image, task := latestImage(meta, notes, name).Name, alloc.TaskStates[name]
		if image == "" || task == nil {
			continue
		}
		var began int64
		for _, event := range task.Events {
			pull := backend.Pull{Container: podjob.ContainerName(name), Image: image}
			switch {
			case event == nil:
				continue
			case event.DriverMessage == "Downloading image":
				pull.Stage, began = backend.PullStarted, event.Time
			case podjob.PullFailed(event):
				pull.Stage, pull.Message, began = backend.PullFailed, clean(event.DriverError), 0
			case event.Type != api.TaskStarted && event.Type != api.TaskDriverFailure:
				continue
			case began == 0:
				pull.Stage = backend.PullSkipped
			default:
				// No event tells when the image had arrived, so the container's start counts too.
				pull.Stage, pull.Took, began = backend.PullDone, time.Duration(event.Time-began), 0
			}
			steps = append(steps, step{pull, event.Time})
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	var all []backend.Pull
	for _, s := range steps {
		all = append(all, s.Pull)
	}
	return all
}
