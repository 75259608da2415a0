package nomadclient

import (
	"context"
	"net/url"
	"strconv"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// A record is what Nomad holds for one job ID. Any of it may be absent.
type record struct {
	jobID                 string
	secrets, gateVariable *api.VariableMetadata
	// gate and notes are empty until they are read. Only editGate may change the notes.
	gate  podjob.Gate
	notes *podjob.Notes
	// tickets holds the paths of the tasks' own Variables.
	tickets     []string
	job         *api.JobListStub
	allocations []*api.AllocationListStub
	evaluation  *api.Evaluation
	address     string
}

type records map[string]*record

func (rs records) of(jobID string) *record {
	if rs[jobID] == nil {
		rs[jobID] = &record{jobID: jobID, notes: &podjob.Notes{}}
	}
	return rs[jobID]
}

// read returns the records of all the node's jobs, or of just one, in three to five
// calls. Their order matters. A gate is written after its job, so a job that is
// absent after its gate was seen is gone for good. And an allocation that was told to
// stop is seen with the job that may have told it to.
func (c *Client) read(ctx context.Context, only string) (records, error) {
	prefix, filter := c.prefix+"-", "JobID matches "+strconv.Quote("^"+c.prefix+"-")
	if only != "" {
		prefix, filter = only, jobFilter(only)
	}
	var variables []*api.VariableMetadata
	var allocations []*api.AllocationListStub
	var group errgroup.Group
	group.Go(func() (err error) {
		variables, err = c.variables(ctx, podjob.SecretsPath(prefix))
		return err
	})
	group.Go(func() (err error) {
		if only != "" {
			allocations, err = c.allocationsOf(ctx, only)
		} else {
			allocations, err = list[api.AllocationListStub](ctx, c.api, "/v1/allocations", url.Values{"filter": {filter}, "task_states": {"true"}})
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	jobs, err := c.jobs(ctx, prefix)
	if err != nil {
		return nil, err
	}
	rs := collate(variables, allocations, jobs)
	if err := c.readDetails(ctx, rs, url.Values{"filter": {filter}}); err != nil {
		return nil, err
	}
	return rs, nil
}

func collate(variables []*api.VariableMetadata, allocations []*api.AllocationListStub, jobs []*api.JobListStub) records {
	rs := make(records, len(jobs))
	for _, job := range jobs {
		rs.of(job.ID).job = job
	}
	for _, v := range variables {
		switch jobID := podjob.JobOfPath(v.Path); v.Path {
		case podjob.GatePath(jobID):
			rs.of(jobID).gateVariable = v
		case podjob.SecretsPath(jobID):
			rs.of(jobID).secrets = v
		default:
			rs.of(jobID).tickets = append(rs.of(jobID).tickets, v.Path)
		}
	}
	for _, a := range allocations {
		// Allocations outlive a pod that was deleted.
		if r := rs[a.JobID]; r != nil && (r.job != nil || r.gateVariable != nil) {
			r.allocations = append(r.allocations, a)
		}
	}
	return rs
}

// readDetails adds the addresses of the jobs that a machine has taken up, and why jobs are not placed.
func (c *Client) readDetails(ctx context.Context, rs records, query url.Values) error {
	live, unplaced := map[string]*record{}, false
	for _, r := range rs {
		if alloc := r.allocation(); alloc == nil {
			unplaced = unplaced || r.job != nil && !r.job.Stop
		} else if len(alloc.TaskStates) > 0 && !podjob.Over(alloc) {
			live[alloc.ID] = r
		}
	}
	if len(live) > 0 {
		services, err := c.addresses(ctx, query)
		if err != nil {
			return err
		}
		for _, s := range services {
			if r := live[s.AllocID]; r != nil {
				r.address = s.Address
			}
		}
	}
	if !unplaced {
		return nil
	}
	evaluations, err := list[api.Evaluation](ctx, c.api, "/v1/evaluations", url.Values{"filter": {query.Get("filter") + " and FailedTGAllocs is not empty"}})
	for _, e := range evaluations {
		r := rs[e.JobID]
		if r != nil && r.job != nil && e.CreateIndex >= r.job.CreateIndex && (r.evaluation == nil || e.ModifyIndex > r.evaluation.ModifyIndex) {
			r.evaluation = e
		}
	}
	return err
}

// readOne returns the record of one job, which may be empty.
func (c *Client) readOne(ctx context.Context, jobID string) (*record, error) {
	rs, err := c.read(ctx, jobID)
	if err != nil {
		return nil, err
	}
	return rs.of(jobID), nil
}

// allocation returns the one in which the pod runs, or nil.
func (r *record) allocation() *api.AllocationListStub { return podjob.Allocation(r.job, r.allocations) }

func jobFilter(jobID string) string { return "JobID == " + strconv.Quote(jobID) }

func (c *Client) addresses(ctx context.Context, query url.Values) ([]*api.ServiceRegistration, error) {
	return list[api.ServiceRegistration](ctx, c.api, "/v1/service/"+c.prefix, query)
}
