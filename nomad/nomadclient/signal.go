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
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

const sigkill = "SIGKILL"

// StopContainer signals a task. Nomad can't keep one task from restarting, so Final is unsupported.
func (c *Client) StopContainer(ctx context.Context, id podbridge.Identity, run backend.Run, opts backend.StopOptions) error {
	if opts.Final {
		return podbridge.Errorf(podbridge.ErrUnsupported, "nomad: a task that is stopped alone would start again")
	}
	task, err := c.startedTask(ctx, id, run.Container)
	if err != nil || !task.runs(task.name) || task.history.Restarts != run.Restarts || task.history.Current.End != nil {
		return err
	}
	if meta := task.job.Meta; task.job.Type == api.JobTypeBatch && podjob.Listed(meta[podjob.MetaApps], task.name) && !podjob.Listed(meta[podjob.MetaNever], task.name) {
		return c.restartTask(ctx, task)
	}
	job, err := c.wholeJob(ctx, task.job.ID)
	if err != nil {
		return err
	}
	sent, killAt := signals{}, time.Now().Add(opts.GracePeriod)
	// Nomad waits ten seconds before the next run, so a signal that follows a read can't hit that one.
	return c.awaitEnd(ctx, task, func(ctx context.Context, alloc *api.AllocationListStub) error {
		signal := sigkill
		if time.Now().Before(killAt) {
			signal = stopSignal(job, task.name)
		}
		// A signal also fails if the task has just ended, which the servers learn a moment later.
		err := c.signalOnce(ctx, sent, alloc, task.name, signal)
		if podbridge.KindOf(err) == podbridge.ErrDenied || time.Since(killAt) > machineTimeout {
			return err
		}
		return nil
	})
}

// restartTask is for a container under OnFailure. A kubelet restarts one that it has stopped even
// if it exits with 0, which Nomad does only when it is asked for a restart.
func (c *Client) restartTask(ctx context.Context, task *startedTask) error {
	if !task.history.Signalled {
		// The answer comes once the task has ended.
		release, err := c.api.reserve(ctx, forDuty, 1)
		if err != nil {
			return err
		}
		defer release()
		resp, err := c.api.send(ctx, c.api.streams, call{
			method: http.MethodPut, path: "/v1/client/allocation/" + task.alloc.ID + "/restart", body: &api.AllocationRestartRequest{TaskName: task.name},
		})
		if err != nil {
			return err
		}
		resp.Body.Close()
	}
	return c.awaitEnd(ctx, task, nil)
}

// awaitEnd returns once the task's run has ended. Until then it calls meanwhile, if that is set,
// after each look.
func (c *Client) awaitEnd(ctx context.Context, task *startedTask, meanwhile func(context.Context, *api.AllocationListStub) error) error {
	return retry.Poll(ctx, polling, func(ctx context.Context) (bool, error) {
		allocations, err := c.allocationsOf(ctx, task.job.ID)
		for _, a := range allocations {
			if a.ID != task.alloc.ID || !(placement{alloc: a}).runs(task.name) || !a.TaskStates[task.name].StartedAt.Equal(task.state.StartedAt) {
				continue
			}
			if meanwhile != nil {
				err = meanwhile(ctx, a)
			}
			return false, err
		}
		return err == nil, err
	})
}

// signals holds what a call has sent. Nomad's events tell that only a second later.
type signals map[sentSignal]bool

type sentSignal struct {
	task, signal string
	started      int64
}

// signalOnce sends a run a signal that it has not had. Many programs take a second stop signal
// for a kill, and each signal pushes out one of the ten events by which a task's runs are counted.
func (c *Client) signalOnce(ctx context.Context, sent signals, alloc *api.AllocationListStub, task, signal string) error {
	state := alloc.TaskStates[task]
	key := sentSignal{task, signal, state.StartedAt.UnixNano()}
	if sent[key] || signal != sigkill && podjob.ReadHistory(nil, task, state).Signalled {
		return nil
	}
	err := c.signal(ctx, alloc.ID, task, signal)
	sent[key] = err == nil
	return err
}

func (c *Client) signal(ctx context.Context, allocID, task, signal string) error {
	ctx, cancel := context.WithTimeout(ctx, machineTimeout)
	defer cancel()
	_, _, err := c.api.fetch(ctx, call{method: http.MethodPut, path: "/v1/client/allocation/" + allocID + "/signal", body: &api.AllocSignalRequest{Task: task, Signal: signal}})
	return err
}

// stopSignal can't know the signal that a task's image names.
func stopSignal(job *api.Job, task string) string {
	return cmp.Or(taskOf(job, task).KillSignal, "SIGTERM")
}
