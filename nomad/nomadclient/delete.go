package nomadclient

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// polling paces the wait for tasks to end. Many pods may be stopping at once, and a
// blocking query for each would use up the connections.
var polling = backend.RetryPolicy{MinDelay: 100 * time.Millisecond, MaxDelay: time.Second}

// Stop ends the pod's tasks and keeps their exit codes and logs, for as long as Nomad
// does. A grace period can be shortened, but not made longer than the pod's own.
func (c *Client) Stop(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	if !c.owns(id) {
		return nil
	}
	jobID, began := podjob.JobID(id), time.Now()
	if err := c.deregister(ctx, jobID, false); err != nil {
		return err
	}
	killed := map[string]time.Time{}
	return retry.Poll(ctx, polling, func(ctx context.Context) (bool, error) {
		allocations, err := c.allocationsOf(ctx, jobID)
		if err != nil {
			return false, err
		}
		over := true
		for _, a := range allocations {
			if podjob.Over(a) || unstarted(a) {
				continue
			}
			over = false
			if opts.GracePeriod != nil && time.Since(began) >= *opts.GracePeriod {
				c.kill(ctx, a, killed)
			}
		}
		return over, nil
	})
}

// unstarted reports whether an allocation was stopped before its machine took it up.
// The machine may never report on it.
func unstarted(a *api.AllocationListStub) bool {
	const patience = 10 * time.Second
	return a.DesiredStatus != api.AllocDesiredStatusRun && len(a.TaskStates) == 0 &&
		time.Since(time.Unix(0, max(a.CreateTime, a.ModifyTime))) > patience
}

// kill cuts the grace period short. Each signal is an event, of which a task keeps ten, so a run
// that has got one gets no more. If it fails, the next round tries again, and the pod's own grace
// period still ends the tasks.
func (c *Client) kill(ctx context.Context, a *api.AllocationListStub, killed map[string]time.Time) {
	ctx, cancel := context.WithTimeout(ctx, machineTimeout)
	defer cancel()
	for name, task := range a.TaskStates {
		if task == nil || task.State != podjob.TaskRunning || killed[name].Equal(task.StartedAt) {
			continue
		}
		if _, _, err := c.api.fetch(ctx, signalCall(a.ID, name, "SIGKILL")); err == nil {
			killed[name] = task.StartedAt
		}
	}
}

// Delete stops the pod, purges its job and deletes its Variables. The gate goes last:
// while it is there, the pod is listed and can't be run again.
func (c *Client) Delete(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	if !c.owns(id) {
		return nil
	}
	if err := c.Stop(ctx, id, opts); err != nil {
		return err
	}
	jobID := podjob.JobID(id)
	if err := c.deregister(ctx, jobID, true); err != nil {
		return err
	}
	tickets, err := c.variables(ctx, podjob.TicketPath(jobID, ""))
	if err != nil {
		return err
	}
	var paths []string
	for _, ticket := range tickets {
		paths = append(paths, ticket.Path)
	}
	for _, path := range append(paths, podjob.SecretsPath(jobID), podjob.GatePath(jobID)) {
		if err := c.deleteVariable(ctx, path); err != nil {
			return err
		}
	}
	c.cache.forget(func(cached string) bool { return cached == jobID })
	return nil
}

func (c *Client) deregister(ctx context.Context, jobID string, purge bool) error {
	r := call{method: http.MethodDelete, path: "/v1/job/" + jobID}
	if purge {
		r.query = url.Values{"purge": {"true"}}
	}
	return ignoreKind(c.api.run(ctx, r), podbridge.ErrNotFound)
}
