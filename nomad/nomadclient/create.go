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
	"github.com/podbridge/podbridge/internal/scrub"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

// Create writes the pod's secrets, registers its job, and last writes the gate that
// lets the job start. So a pod without a gate has never run and can be completed, and
// one with a gate is never registered again, even if Nomad has forgotten its job.
func (c *Client) Create(ctx context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	req, findings, err := nomad.Translate(p, c.cfg.Translate)
	if err != nil {
		return findings, err
	}
	if !c.owns(p.Identity) {
		return findings, podbridge.Errorf(podbridge.ErrInvalid, "nomad: pod %s was planned for node %q of cluster %q, which this client does not serve",
			p.Identity, p.Identity.Node, p.Identity.Cluster)
	}
	if c.cfg.Mutate != nil {
		if err := c.mutate(p.Identity, req); err != nil {
			return findings, scrub.Error(err, p.Scrub)
		}
	}
	return findings, c.create(ctx, podjob.JobID(p.Identity), req, p.Scrub)
}

func (c *Client) mutate(id podbridge.Identity, req *nomad.Request) error {
	jobID, before := podjob.JobID(id), address(req.Job)
	if err := c.cfg.Mutate(id, req); err != nil {
		return podbridge.Errorf(podbridge.ErrInvalid, "nomad: the operator's hook: %w", err)
	}
	hasGate := false
	for _, v := range req.Variables {
		if v == nil || v.Path != podjob.GatePath(jobID) && v.Path != podjob.SecretsPath(jobID) {
			return podbridge.Errorf(podbridge.ErrInvalid, "nomad: the operator's hook added a Variable, which nothing would delete")
		}
		hasGate = hasGate || v.Path == podjob.GatePath(jobID)
	}
	if !hasGate || address(req.Job) != before {
		return podbridge.Errorf(podbridge.ErrInvalid, "nomad: the operator's hook changed the job's ID, region, namespace or identity, or removed its gate")
	}
	return nil
}

// A jobAddress is all that the client finds a job by.
type jobAddress struct {
	id, region, namespace string
	pod                   podbridge.Identity
}

func address(job *api.Job) jobAddress {
	if job == nil {
		return jobAddress{}
	}
	pod, _ := podbridge.IdentityFromLabels(job.Meta)
	return jobAddress{ptr.Deref(job.ID, ""), ptr.Deref(job.Region, ""), ptr.Deref(job.Namespace, ""), pod}
}

func (c *Client) create(ctx context.Context, jobID string, req *nomad.Request, clean func(string) string) error {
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
		if err := ignoring(c.api.run(ctx, write), errConflict); err != nil {
			return err
		}
	}
	if job == nil {
		if err := c.register(ctx, jobID, req.Job, clean); err != nil {
			return err
		}
	}
	write := putVariable(gate, clean)
	write.query = unchangedSince(0)
	return ignoring(c.api.run(ctx, write), errConflict)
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
	return v, ignoring(err, podbridge.ErrNotFound)
}

func (c *Client) deleteVariable(ctx context.Context, path string) error {
	return ignoring(c.api.run(ctx, call{method: http.MethodDelete, path: "/v1/var/" + path}), podbridge.ErrNotFound)
}
