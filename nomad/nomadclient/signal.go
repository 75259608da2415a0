package nomadclient

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/retry"
)

// StopContainer signals a task. Nomad's own restart of a task is not used, since it ignores the
// restart policy. Nomad can't keep one task from restarting, so Final is unsupported.
func (c *Client) StopContainer(ctx context.Context, id podbridge.Identity, run backend.Run, opts backend.StopOptions) error {
	if opts.Final {
		return podbridge.Errorf(podbridge.ErrUnsupported, "nomad: a task that is stopped alone would start again")
	}
	task, err := c.startedTask(ctx, id, run.Container)
	if err != nil || !task.runs(task.name) || task.history.Restarts != run.Restarts || task.history.Current.End != nil {
		return err
	}
	signal, err := c.stopSignal(ctx, task)
	if err != nil {
		return err
	}
	// Nomad waits ten seconds before the next run, so a signal that follows a read can't hit that one.
	killAt := time.Now().Add(opts.GracePeriod)
	return retry.Poll(ctx, polling, func(ctx context.Context) (bool, error) {
		if !time.Now().Before(killAt) {
			signal = "SIGKILL"
		}
		var failure error
		if signal != "" {
			_, _, failure = c.api.fetch(ctx, signalCall(task.alloc.ID, task.name, signal))
		}
		if failure == nil {
			signal = ""
		}
		ended, err := c.runEnded(ctx, task.job.ID, task.alloc.ID, task.name, task.state.StartedAt)
		// A signal also fails if the task has just ended, which the servers learn a moment later.
		if !ended && failure != nil && (podbridge.KindOf(failure) == podbridge.ErrDenied || time.Since(killAt) > machineTimeout) {
			return false, failure
		}
		return ended, err
	})
}

func (c *Client) stopSignal(ctx context.Context, task *startedTask) (string, error) {
	job, err := c.wholeJob(ctx, task.job.ID)
	if err != nil {
		return "", err
	}
	var signal string
	for _, group := range job.TaskGroups {
		for _, t := range group.Tasks {
			if t.Name == task.name {
				signal = t.KillSignal
			}
		}
	}
	return cmp.Or(signal, "SIGTERM"), nil
}

func signalCall(allocID, task, signal string) call {
	return call{method: http.MethodPut, path: "/v1/client/allocation/" + allocID + "/signal", body: &api.AllocSignalRequest{Task: task, Signal: signal}}
}

// runEnded reports whether the run of a task that began at a time has ended.
func (c *Client) runEnded(ctx context.Context, jobID, allocID, task string, started time.Time) (bool, error) {
	allocations, err := c.allocationsOf(ctx, jobID)
	for _, a := range allocations {
		if a.ID == allocID && (placement{alloc: a}).runs(task) && a.TaskStates[task].StartedAt.Equal(started) {
			return false, nil
		}
	}
	return err == nil, err
}
