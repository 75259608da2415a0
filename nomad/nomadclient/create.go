package nomadclient

import (
	"context"
	"errors"
	"slices"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

// Create writes the pod's secrets, registers its job, and last writes the gate that
// lets the job start. So a pod without a gate has never run and can be completed, and
// one with a gate is never registered again, even if Nomad has forgotten its job.
func (c *Client) Create(ctx context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	creation := c.creation(ctx)
	creation.Send = func(ctx context.Context, req *nomad.Request) error { return c.create(ctx, p, req) }
	return creation.Run(ctx, p)
}

// creation returns the steps that make a plan's request.
func (c *Client) creation(ctx context.Context) clientkit.Creation[*nomad.Request] {
	return clientkit.Creation[*nomad.Request]{
		Backend: "nomad", Cluster: c.cfg.Cluster, Node: c.cfg.Node, Address: address,
		Translate: func(p *plan.Plan) (*nomad.Request, []podbridge.Finding, error) { return c.translate(ctx, p) },
		Mutate: func(id podbridge.Identity, req *nomad.Request) error {
			if c.cfg.Mutate == nil {
				return nil
			}
			variables := len(req.Variables)
			err := c.cfg.Mutate(id, req)
			if err == nil && len(req.Variables) > variables {
				return errors.New("it added a Variable, which nothing would delete")
			}
			return err
		},
	}
}

// translate asks Nomad about its machines only for a pod that is not refused anyway.
func (c *Client) translate(ctx context.Context, p *plan.Plan) (*nomad.Request, []podbridge.Finding, error) {
	if cfg, ok := c.recentSettings(); ok {
		return c.translateWith(p, cfg)
	}
	req, findings, err := c.translateWith(p, c.cfg.Translate)
	if err != nil || !c.owns(p.Identity) {
		return req, findings, err
	}
	cfg, _, err := c.learnSettings(ctx)
	if err != nil {
		return nil, findings, err
	}
	return c.translateWith(p, cfg)
}

// address returns all that the client finds a job by, or reads from it.
func address(req *nomad.Request) map[string]string {
	all := map[string]string{}
	for _, v := range req.Variables {
		if v != nil {
			all["the Variable "+v.Path] = v.Namespace
		}
	}
	if job := req.Job; job != nil {
		all["the job's ID"], all["the job's region"], all["the job's namespace"] = ptr.Deref(job.ID, ""), ptr.Deref(job.Region, ""), ptr.Deref(job.Namespace, "")
		for key, value := range job.Meta {
			all["the job's Meta "+key] = value
		}
	}
	return all
}

// containerTasks returns the tasks of a job that run the pod's containers.
func containerTasks(job *api.Job) (tasks []*api.Task) {
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			if job.Meta[podjob.MetaImage+task.Name] != "" {
				tasks = append(tasks, task)
			}
		}
	}
	return tasks
}

// taskOf returns a job's task, or an empty one.
func taskOf(job *api.Job, name string) *api.Task {
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			if task.Name == name {
				return task
			}
		}
	}
	return &api.Task{}
}

func (c *Client) create(ctx context.Context, p *plan.Plan, req *nomad.Request) error {
	id, jobID := p.Identity, podjob.JobID(p.Identity)
	found, err := c.lookBeforeCreate(ctx, id, req.Job)
	switch {
	case err != nil:
		return err
	case isForeign(id, found.labels):
		return podbridge.Errorf(podbridge.ErrInvalid, "nomad: the job %s is another cluster's", jobID)
	case found.started || found.job != nil && found.job.Stop:
		return nil
	case found.oldJob != nil && found.oldJob.Status != "dead":
		return waitFor("OldProviderJob", "nomad: virtual-kubelet's own Nomad provider may run this pod as the job %s, which is left alone; the pod starts once that job is stopped", found.oldJob.ID)
	}
	if err := c.reserveVolumes(ctx, p, req.Job); err != nil {
		return err
	}
	unlock, err := c.attachVolumes(ctx, req.Job)
	if err != nil {
		return err
	}
	defer unlock()
	var gate *api.Variable
	for _, v := range req.Variables {
		if v.Path == podjob.GatePath(jobID) {
			gate = v
			continue
		}
		write := putVariable(v, p.Scrub)
		if found.job != nil {
			// Once the job is there, the secrets that it was made for stay.
			write = putUnlessChanged(v, p.Scrub)
		}
		if err := ignoreConflict(c.api.run(ctx, write)); err != nil {
			return err
		}
	}
	if found.job != nil {
		// The job has the files of an earlier call.
		podjob.ForgetDigests(gate.Items)
	} else if err := c.register(ctx, id, req.Job, p.Scrub); err != nil {
		return err
	}
	return ignoreConflict(c.writeGate(ctx, gate, p.Scrub))
}

// A precedent is what Nomad holds of a pod before Create writes.
type precedent struct {
	job *api.JobListStub
	// started is set if the pod has a gate.
	started bool
	// labels are the job's, or else those of one of its Variables.
	labels map[string]string
	// oldJob is the job that virtual-kubelet's own provider makes for a pod of this name. It
	// tells neither the pod's namespace nor its UID, so it can't be adopted.
	oldJob *api.JobListStub
}

// lookBeforeCreate makes its calls side by side. It also has the job pull the images that it must.
func (c *Client) lookBeforeCreate(ctx context.Context, id podbridge.Identity, job *api.Job) (found precedent, _ error) {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		// The job is looked for first. Were it the gate, the job could be started by another
		// call and collected in between.
		if found.job, err = c.job(ctx, *job.ID); err != nil {
			return err
		}
		if found.job != nil {
			found.labels = found.job.Meta
		}
		variables, err := c.variables(ctx, podjob.SecretsPath(*job.ID))
		found.started = slices.ContainsFunc(variables, func(v *api.VariableMetadata) bool { return v.Path == podjob.GatePath(*job.ID) })
		if found.job != nil || len(variables) == 0 {
			return err
		}
		v, err := c.variable(ctx, variables[0].Path)
		if v != nil {
			found.labels = v.Items
		}
		return err
	})
	group.Go(func() (err error) {
		found.oldJob, err = c.job(ctx, "nomad-virtual-kubelet-"+id.Name)
		return err
	})
	for _, task := range containerTasks(job) {
		group.Go(func() error {
			must, err := c.mustPull(ctx, id, task)
			if must {
				task.Config["force_pull"] = true
			}
			return err
		})
	}
	err := group.Wait()
	return found, err
}

func (c *Client) register(ctx context.Context, id podbridge.Identity, job *api.Job, clean func(string) string) error {
	for _, name := range podjob.Containers(job.Meta) {
		if podjob.Duties(job.Meta).Has(podbridge.DutyImages) {
			podjob.MakeImageReplaceable(taskOf(job, name))
		}
		if podjob.Listed(job.Meta[podjob.MetaNever], name) {
			podjob.RunOnce(taskOf(job, name))
		}
	}
	// Changes names a pod by this.
	c.cache.update(*job.ID, func(e *entry) { e.identity = &id })
	_, err := do[api.JobRegisterResponse](ctx, c.api, putJobUnlessChanged(job, 0, clean))
	if err = ignoreConflict(err); podbridge.KindOf(err) == podbridge.ErrInvalid {
		// If this fails too, List shows the pod as incomplete and Delete removes it.
		_ = c.deleteVariables(ctx, podjob.SecretsPath(*job.ID))
	}
	return err
}
