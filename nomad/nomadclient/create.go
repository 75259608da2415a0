package nomadclient

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"

	"github.com/hashicorp/nomad/api"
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
	creation.Send = func(ctx context.Context, req *nomad.Request) error {
		if podjob.Duties(req.Job.Meta).Has(podbridge.DutyImages) {
			for _, task := range containerTasks(req.Job) {
				podjob.MakeImageReplaceable(task)
			}
		}
		return c.create(ctx, p.Identity, req, p.Scrub)
	}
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
		return nomad.Translate(p, cfg)
	}
	req, findings, err := nomad.Translate(p, c.cfg.Translate)
	if err != nil || !c.owns(p.Identity) {
		return req, findings, err
	}
	cfg, _, err := c.learnSettings(ctx)
	if err != nil {
		return nil, findings, err
	}
	return nomad.Translate(p, cfg)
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

func (c *Client) create(ctx context.Context, id podbridge.Identity, req *nomad.Request, clean func(string) string) error {
	jobID := podjob.JobID(id)
	c.cache.update(jobID, func(e *entry) { e.identity = &id })
	// The job is looked for first. Were it the gate, the job could be started by another
	// call and collected in between.
	job, err := c.job(ctx, jobID)
	if err != nil {
		return err
	}
	gate, err := c.variable(ctx, podjob.GatePath(jobID))
	if err != nil || gate != nil || job != nil && job.Stop {
		return err
	}
	var secrets *api.Variable
	for _, v := range req.Variables {
		if v.Path == podjob.GatePath(jobID) {
			gate = v
		} else {
			secrets = v
		}
	}
	if secrets != nil {
		// Once the job is there, the secrets that it was made for stay.
		write := putVariable(secrets, clean)
		if job != nil {
			write.query = unchangedSince(0)
		}
		if err := ignoreConflict(c.api.run(ctx, write)); err != nil {
			return err
		}
	}
	if job == nil {
		if err := c.register(ctx, jobID, req.Job, clean); err != nil {
			return err
		}
	} else {
		// The job has the files of an earlier call.
		podjob.ForgetDigests(gate.Items)
	}
	write := putVariable(gate, clean)
	write.query = unchangedSince(0)
	return ignoreConflict(c.api.run(ctx, write))
}

func (c *Client) register(ctx context.Context, jobID string, job *api.Job, clean func(string) string) error {
	_, err := do[api.JobRegisterResponse](ctx, c.api, call{
		method: http.MethodPut, path: "/v1/jobs", scrub: clean,
		body: &api.JobRegisterRequest{Job: job, EnforceIndex: true},
	})
	if errors.Is(err, errConflict) {
		return nil
	}
	if podbridge.KindOf(err) == podbridge.ErrInvalid {
		// If this fails too, List shows the pod as incomplete and Delete removes it.
		_ = c.deleteVariable(ctx, podjob.SecretsPath(jobID))
	}
	return err
}

func putVariable(v *api.Variable, clean func(string) string) call {
	return call{method: http.MethodPut, path: "/v1/var/" + v.Path, body: v, scrub: clean}
}

// unchangedSince makes a write of a Variable a check-and-set. Index 0 stands for one
// that does not exist.
func unchangedSince(index uint64) url.Values {
	return url.Values{"cas": {strconv.FormatUint(index, 10)}}
}

// variable returns nil if there is none at the path.
func (c *Client) variable(ctx context.Context, path string) (*api.Variable, error) {
	v, err := do[*api.Variable](ctx, c.api, call{method: http.MethodGet, path: "/v1/var/" + path})
	if err == nil && (v.Path != path || v.Items == nil) {
		return nil, podbridge.Errorf(podbridge.ErrTransient, "nomad: the answer is not the Variable %s", path)
	}
	return v, ignoreKind(err, podbridge.ErrNotFound)
}

func (c *Client) deleteVariable(ctx context.Context, path string) error {
	return ignoreKind(c.api.run(ctx, call{method: http.MethodDelete, path: "/v1/var/" + path}), podbridge.ErrNotFound)
}
