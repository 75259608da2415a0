package nomadclient

import (
	"context"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// A forwarder is a job whose one container joins a pod's network, so that the client can dial from
// there. It is started for a pod's first forwarded connection, so other pods pay nothing for it.
const (
	forwarderTask = "forwarder"
	// metaJoins names the run of the container whose network a forwarder is in.
	metaJoins = "podbridge.joins"
	// forwarderScript ends after ten minutes in which it has seen no connection.
	forwarderScript = `idle=0; while [ $idle -lt 120 ]; do sleep 5; idle=$((idle+1)); if pidof dd >/dev/null; then idle=0; fi; done`

	// These bound the time that a forwarder takes to start. It may have to pull its image.
	forwarderSoonest, forwarderLatest = 2 * time.Second, 2 * time.Minute
)

func forwarderID(id podbridge.Identity) string { return "pb-fwd-" + podjob.Digest(podjob.JobID(id)) }

func (c *Client) dialForwarded(ctx context.Context, id podbridge.Identity, pod placement, opts backend.DialOptions) (net.Conn, error) {
	allocID, err := c.awaitForwarder(ctx, id, pod)
	if err != nil {
		return nil, err
	}
	return c.tunnel(ctx, allocID, forwarderTask, opts)
}

// awaitForwarder returns the allocation of a forwarder that runs in the pod's network.
func (c *Client) awaitForwarder(ctx context.Context, id podbridge.Identity, pod placement) (allocID string, _ error) {
	containers := podjob.Containers(pod.job.Meta)
	at := slices.IndexFunc(containers, pod.runs)
	if at < 0 {
		return "", podbridge.Errorf(podbridge.ErrTransient, "nomad: no container of pod %s is running", id)
	}
	// This is the docker driver's name for a task's container.
	target := containers[at] + "-" + pod.alloc.ID
	joins := target + "/" + strconv.FormatUint(pod.alloc.TaskStates[containers[at]].Restarts, 10)

	ctx, cancel := context.WithTimeout(ctx, forwarderLatest)
	defer cancel()
	unlock, err := c.forwarderLocks.Lock(ctx, id)
	if err != nil {
		return "", err
	}
	defer unlock()
	jobID, started, why := forwarderID(id), false, "it is not placed; `nomad job status` says why"
	err = retry.Poll(ctx, polling, func(ctx context.Context) (bool, error) {
		own, err := c.placementOf(ctx, jobID)
		deadline, _ := ctx.Deadline()
		switch fits := own.job != nil && !own.job.Stop && own.job.Meta[metaJoins] == joins; {
		case err != nil:
			return false, err
		case fits && own.runs(forwarderTask):
			allocID = own.alloc.ID
			return true, nil
		case fits && own.alloc == nil:
			return false, nil
		case fits && !podjob.Over(own.alloc):
			why = whyNotRunning(own.alloc.TaskStates[forwarderTask])
			return false, nil
		case started && own.alloc != nil:
			return false, podbridge.Errorf(podbridge.ErrTransient, "%s", whyNotRunning(own.alloc.TaskStates[forwarderTask]))
		case started || time.Until(deadline) < forwarderSoonest:
			return false, podbridge.Errorf(podbridge.ErrTransient, "it has not been started")
		}
		started = true
		c.forwarders.Store(jobID, true)
		// Nomad runs a batch job that has ended again only if it is new.
		if err := c.deregister(ctx, jobID, true); err != nil {
			return false, err
		}
		return false, c.api.run(ctx, putJob(c.forwarderJob(jobID, pod, target, joins)))
	})
	if ctx.Err() == nil && err != nil {
		why = err.Error()
	}
	if err != nil {
		return "", podbridge.Errorf(podbridge.KindOf(err), "nomad: the job %s, which forwards the ports of pod %s, does not run: %s", jobID, id, why)
	}
	return allocID, nil
}

func (c *Client) forwarderJob(jobID string, pod placement, target, joins string) *api.Job {
	job := c.shortJob(jobID, forwarderTask, &api.Task{
		Name: forwarderTask, User: "65535", KillSignal: sigkill, Resources: &api.Resources{CPU: ptr.To(20), MemoryMB: ptr.To(64)},
		Config: map[string]any{"entrypoint": []string{"sh", "-c", forwarderScript}, "network_mode": "container:" + target},
	})
	job.Datacenters, job.Meta = pod.job.Datacenters, map[string]string{metaJoins: joins}
	return c.onMachine(job, pod.alloc.NodeID)
}

// removeForwarder removes one that this client has started. Any other ends by itself.
func (c *Client) removeForwarder(ctx context.Context, id podbridge.Identity) error {
	jobID := forwarderID(id)
	if _, started := c.forwarders.Load(jobID); !started {
		return nil
	}
	err := c.deregister(ctx, jobID, true)
	if err == nil {
		c.forwarders.Delete(jobID)
	}
	return err
}
