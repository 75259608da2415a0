package engineclient

import (
	"context"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/internal/retry"
)

// StopContainer implements backend.ContainerStopper. Other calls on the pod go on while it waits.
func (c *Client) StopContainer(ctx context.Context, id podbridge.Identity, run backend.Run, opts backend.StopOptions) error {
	e := c.engine()
	state, err := e.load(ctx, id)
	if err != nil {
		return err
	}
	switch last, _ := state.Runs(run.Container); {
	case last == nil && !slices.ContainsFunc(layout.ParseMembers(state.Label(layout.Members)), func(m layout.Member) bool { return m.Name == run.Container }):
		return noSuchContainer(id, run.Container)
	case last == nil || !last.Alive() || last.Restarts() != run.Restarts:
		return nil
	default:
		return e.stop(ctx, last.ID, opts.GracePeriod)
	}
}

// Stop implements backend.Stopper. It stops the containers that still run, all at once, and then the sandbox.
func (c *Client) Stop(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	e := c.engine()
	return e.locked(ctx, id, func() error {
		summaries, err := e.stopMembers(ctx, id, opts)
		if i := slices.IndexFunc(summaries, isAnchor); err == nil && i >= 0 && mayRun(summaries[i]) {
			err = e.stop(ctx, summaries[i].ID, 0)
		}
		return err
	})
}

// Delete implements backend.Backend. It stops the pod's containers, and removes them and its
// volumes. The data of claims, NFS shares and host paths stays.
func (c *Client) Delete(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	e := c.engine()
	return e.locked(ctx, id, func() error {
		// A container that the engine can't rename or stop may still yield to force.
		if _, err := e.stopMembers(ctx, id, opts); outOfReach(err) {
			return err
		}
		return e.purge(ctx, id)
	})
}

// stopMembers seals the pod, so that it is never taken for one that a reboot has stopped. Then it
// stops all but the sandbox. It returns the containers as they were before.
func (e engine) stopMembers(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) ([]container.Summary, error) {
	summaries, err := e.containersOf(ctx, id)
	if i := slices.IndexFunc(summaries, isAnchor); i >= 0 {
		if name := layout.ParseName(nameOf(summaries[i])); name.Seal == "" {
			name.Seal = layout.Ended
			err = e.rename(ctx, summaries[i].ID, name)
		}
	}
	if err != nil {
		return nil, err
	}
	return summaries, each(summaries, func(_ int, s container.Summary) error {
		if s.Labels[layout.Container] == "" || !mayRun(s) {
			return nil
		}
		seconds, _ := strconv.ParseInt(s.Labels[layout.Grace], 10, 32) // Out of range gives the largest.
		return e.stop(ctx, s.ID, ptr.Deref(opts.GracePeriod, time.Duration(seconds)*time.Second))
	})
}

// mayRun is true on Hyper.sh, whose list has no states.
func mayRun(s container.Summary) bool {
	return s.State != container.StateExited && s.State != container.StateCreated && s.State != container.StateDead
}

// stop stops a container, and waits for that. Each try gets what is left of the grace period.
func (e engine) stop(ctx context.Context, id string, grace time.Duration) error {
	began, policy := time.Now(), e.cfg.Retry
	policy.Timeout = retry.Timeout(policy) + grace
	return retry.Run(ctx, policy, func(ctx context.Context) error {
		seconds := int(min(math.Ceil(max(0, grace-time.Since(began)).Seconds()), math.MaxInt32))
		_, err := once(ctx, e, "stop container", noResult(func(ctx context.Context, api *client.Client) error {
			return api.ContainerStop(ctx, id, container.StopOptions{Timeout: &seconds})
		}))
		return clientkit.IgnoreNotFound(err)
	})
}

// purge removes a pod's containers and volumes. The anchor goes after the other containers, so
// that what a crash leaves behind still says that the pod is over.
func (e engine) purge(ctx context.Context, id podbridge.Identity) error {
	summaries, err := e.containersOf(ctx, id)
	if err != nil {
		return err
	}
	for _, anchors := range [...]bool{false, true} {
		if err := each(summaries, func(_ int, s container.Summary) error {
			if isAnchor(s) != anchors {
				return nil
			}
			return e.removeContainer(ctx, s.ID, true)
		}); err != nil {
			return err
		}
	}
	volumes, err := e.volumesOf(ctx, id)
	if err != nil {
		return err
	}
	return each(volumes, func(_ int, v *volume.Volume) error {
		return e.removeVolume(ctx, v.Name)
	})
}

func (e engine) removeContainer(ctx context.Context, id string, force bool) error {
	return e.remove(ctx, "remove container", func(ctx context.Context, api *client.Client) error {
		return api.ContainerRemove(ctx, id, container.RemoveOptions{Force: force, RemoveVolumes: true})
	})
}

func (e engine) removeVolume(ctx context.Context, name string) error {
	return e.remove(ctx, "remove volume", func(ctx context.Context, api *client.Client) error { return api.VolumeRemove(ctx, name, false) })
}

// remove waits out a conflict: a removal under way, or a volume not yet let go.
func (e engine) remove(ctx context.Context, op string, do func(context.Context, *client.Client) error) error {
	return retry.Run(ctx, e.cfg.Retry, func(ctx context.Context) error {
		_, err := once(ctx, e, op, noResult(do))
		if conflict(err) {
			return podbridge.Errorf(podbridge.ErrTransient, "%w", err)
		}
		return clientkit.IgnoreNotFound(err)
	})
}
