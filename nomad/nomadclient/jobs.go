package nomadclient

import (
	"context"
	"net/http"
	"net/url"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge/internal/clientkit"
)

func (c *Client) jobs(ctx context.Context, prefix string) ([]*api.JobListStub, error) {
	return list[api.JobListStub](ctx, c.api, "/v1/jobs", url.Values{"prefix": {prefix}, "meta": {"true"}})
}

// job returns nil if there is none. A stub is read since a whole job holds its files.
func (c *Client) job(ctx context.Context, jobID string) (*api.JobListStub, error) {
	jobs, err := c.jobs(ctx, jobID)
	for _, job := range jobs {
		if job.ID == jobID {
			return job, nil
		}
	}
	return nil, err
}

// wholeJob returns a job with its tasks, and so with its files.
func (c *Client) wholeJob(ctx context.Context, jobID string) (*api.Job, error) {
	return do[*api.Job](ctx, c.api, call{method: http.MethodGet, path: "/v1/job/" + jobID})
}

func (c *Client) allocationsOf(ctx context.Context, jobID string) ([]*api.AllocationListStub, error) {
	return list[api.AllocationListStub](ctx, c.api, "/v1/job/"+jobID+"/allocations", url.Values{"all": {"true"}})
}

func putJob(job *api.Job) call {
	return call{method: http.MethodPut, path: "/v1/jobs", body: &api.JobRegisterRequest{Job: job}}
}

// putJobUnlessChanged is a check-and-set. With the index 0 the job must not exist.
func putJobUnlessChanged(job *api.Job, index uint64, clean func(string) string) call {
	return call{method: http.MethodPut, path: "/v1/jobs", body: &api.JobRegisterRequest{Job: job, EnforceIndex: true, JobModifyIndex: index}, scrub: clean}
}

func (c *Client) deregister(ctx context.Context, jobID string, purge bool) error {
	r := call{method: http.MethodDelete, path: "/v1/job/" + jobID}
	if purge {
		r.query = url.Values{"purge": {"true"}}
	}
	return clientkit.IgnoreNotFound(c.api.run(ctx, r))
}
