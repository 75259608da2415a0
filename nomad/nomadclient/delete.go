package nomadclient

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// polling paces the wait for tasks to end. Many pods may be stopping at once, and a
// blocking query for each would use up the connections.
var polling = backend.RetryPolicy{MinDelay: 100 * time.Millisecond, MaxDelay: time.Second}

// Stop ends the pod's tasks and keeps their exit codes and logs, for as long as Nomad does.
func (c *Client) Stop(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	if may, err := c.mayEnd(ctx, id); !may {
		return err
	}
	return c.stop(ctx, id, opts.GracePeriod)
}

// Delete stops the pod, purges its job and deletes its Variables. The gate goes last:
// while it is there, the pod is listed and can't be run again.
func (c *Client) Delete(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	if may, err := c.mayEnd(ctx, id); !may {
		return err
	}
	if err := c.stop(ctx, id, opts.GracePeriod); err != nil {
		return err
	}
	jobID := podjob.JobID(id)
	if err := cmp.Or(c.removeForwarder(ctx, id), c.deregister(ctx, jobID, true)); err != nil {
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
	if err := c.deleteVariables(ctx, append(paths, podjob.SecretsPath(jobID), podjob.GatePath(jobID))...); err != nil {
		return err
	}
	c.cache.forget(func(cached string) bool { return cached == jobID })
	return nil
}

// mayEnd reports whether whatever Nomad holds under a pod's job ID is this cluster's.
func (c *Client) mayEnd(ctx context.Context, id podbridge.Identity) (bool, error) {
	if !c.owns(id) {
		return false, nil
	}
	if known := c.cache.get(podjob.JobID(id)).identity; known != nil {
		return clientkit.SameCluster(id, *known), nil
	}
	r, err := c.readOne(ctx, podjob.JobID(id))
	if err != nil {
		return false, err
	}
	stored, _, err := c.identity(ctx, r)
	return err == nil && clientkit.SameCluster(id, stored), err
}

// stop takes a nil grace period for the pod's own.
func (c *Client) stop(ctx context.Context, id podbridge.Identity, grace *time.Duration) error {
	jobID, began := podjob.JobID(id), time.Now()
	// Nomad kills a task after this time, whatever its job says.
	most := time.Duration(cmp.Or(c.cfg.Translate.MaxKillTimeoutSeconds, podjob.DefaultMaxKillSeconds)) * time.Second
	if grace == nil || *grace > most {
		job, err := c.wholeJob(ctx, jobID)
		if err == nil && len(podjob.Containers(job.Meta)) > 0 {
			grace = cmp.Or(grace, taskOf(job, podjob.Containers(job.Meta)[0]).KillTimeout)
			if ptr.Deref(grace, 0) > most {
				err = c.stopContainers(ctx, id, job, began.Add(*grace))
			}
		}
		if clientkit.IgnoreNotFound(err) != nil {
			return err
		}
	}
	if err := c.deregister(ctx, jobID, false); err != nil {
		return err
	}
	sent := signals{}
	return retry.Poll(ctx, polling, func(ctx context.Context) (bool, error) {
		allocations, err := c.allocationsOf(ctx, jobID)
		allocations = slices.DeleteFunc(allocations, func(a *api.AllocationListStub) bool { return podjob.Over(a) || unstarted(a) })
		for _, a := range allocations {
			for task := range a.TaskStates {
				if grace != nil && time.Since(began) >= *grace && (placement{alloc: a}).runs(task) {
					_ = c.signalOnce(ctx, sent, a, task, sigkill) // The next round tries again, and Nomad's own kill follows.
				}
			}
		}
		return err == nil && len(allocations) == 0, err
	})
}

// stopContainers closes the gate, signals the containers, and waits for them until a time.
func (c *Client) stopContainers(ctx context.Context, id podbridge.Identity, job *api.Job, until time.Time) error {
	_, err := c.editGate(ctx, id, func(r *record, _ map[string]string) error {
		r.notes.Stopping = true
		return nil
	})
	if err != nil {
		return err
	}
	sent := signals{}
	return retry.Poll(ctx, polling, func(ctx context.Context) (bool, error) {
		p, err := c.placement(ctx, id)
		if err != nil || p.job.Stop || time.Now().After(until) {
			return true, err
		}
		tasks := p.nextToStop()
		for _, task := range tasks {
			// A token that may not signal leaves it to Nomad. After another failure the next round tries again.
			if podbridge.KindOf(c.signalOnce(ctx, sent, p.alloc, task, stopSignal(job, task))) == podbridge.ErrDenied {
				return true, nil
			}
		}
		return len(tasks) == 0, nil
	})
}

// nextToStop returns the running containers that are no sidecars, or else the last sidecar.
func (p placement) nextToStop() []string {
	running := slices.DeleteFunc(podjob.Containers(p.job.Meta), func(task string) bool { return !p.runs(task) })
	others := slices.DeleteFunc(slices.Clone(running), func(task string) bool {
		return slices.Contains(podjob.List(p.job.Meta[podjob.MetaInit]), podjob.SidecarMark+task)
	})
	if len(others) > 0 {
		return others
	}
	return running[max(0, len(running)-1):]
}

// unstarted reports whether an allocation was stopped before its machine took it up.
// The machine may never report on it.
func unstarted(a *api.AllocationListStub) bool {
	const patience = 10 * time.Second
	return a.DesiredStatus != api.AllocDesiredStatusRun && len(a.TaskStates) == 0 &&
		time.Since(time.Unix(0, max(a.CreateTime, a.ModifyTime))) > patience
}
