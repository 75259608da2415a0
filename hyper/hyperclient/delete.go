package hyperclient

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	"golang.org/x/sync/errgroup"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/hyper/internal/layout"
	"github.com/podbridge/podbridge/hyper/internal/podstate"
	"github.com/podbridge/podbridge/internal/retry"
)

// sidecarGrace is what a kubelet leaves a sidecar once the pod's grace period is used up.
const sidecarGrace = 2 * time.Second

var errStuck = errors.New("the engine agrees, and nothing changes")

// Stop implements backend.Stopper. The app containers stop first, then the sidecars,
// last to first, all within one grace period.
func (c *Client) Stop(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	unlock, err := c.locks.Lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	return c.engine().shutDown(ctx, id, opts)
}

// Delete implements backend.Backend. It stops the pod as Stop does, and removes its
// containers and volumes. The data of claims, NFS shares and host paths stays.
func (c *Client) Delete(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	if !c.owns(id) {
		return nil
	}
	unlock, err := c.locks.Lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	e := c.engine()
	// A container that the engine can't rename or stop may still yield to force.
	if err := e.shutDown(ctx, id, opts); outOfReach(err) && !errors.Is(err, errStuck) {
		return err
	}
	return e.purge(ctx, id)
}

func (e engine) shutDown(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	began, taken := time.Now(), map[podstate.Step]int{}
	var (
		state podstate.State
		steps []podstate.Step
		err   error
	)
	for {
		state, err = e.after(ctx, id, state, steps)
		if err != nil {
			return err
		}
		steps = podstate.Shutdown(state)
		if len(steps) == 0 {
			return nil
		}
		taken[steps[0]]++
		if taken[steps[0]] > 3 {
			return podbridge.Errorf(podbridge.ErrTransient, "%s container %.12s of pod %s: %w", steps[0].Action, steps[0].ID, id, errStuck)
		}
		var group errgroup.Group
		for _, step := range steps {
			if sandbox := state.Sandbox(); opts.GracePeriod != nil && (sandbox == nil || step.ID != sandbox.ID) {
				step.Grace = *opts.GracePeriod
			}
			group.Go(func() error { return e.hidingState(state).finish(ctx, step, began) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
}

// finish takes a step of a shutdown whose grace period has been running since began.
func (e engine) finish(ctx context.Context, step podstate.Step, began time.Time) error {
	if step.Action == podstate.Mark {
		return e.rename(ctx, step.ID, step.Rename)
	}
	return e.stopWithin(ctx, step.ID, step.Grace, began, min(step.Grace, sidecarGrace))
}

// stopWithin stops a container, and waits for that. Each try gets what is left of the grace
// period, but no less than least.
func (e engine) stopWithin(ctx context.Context, id string, grace time.Duration, began time.Time, least time.Duration) error {
	policy := e.cfg.Retry
	policy.Timeout = cmp.Or(policy.Timeout, 30*time.Second) + grace
	return retry.Run(ctx, policy, func(ctx context.Context) error { return e.stop(ctx, id, max(grace-time.Since(began), least)) })
}

// purge removes a pod's containers and volumes. Earlier runs go before later ones and the
// anchor last, so that what a crash leaves behind still says that the pod is over.
func (e engine) purge(ctx context.Context, id podbridge.Identity) error {
	containers, err := e.containers(ctx, ofPod(id))
	if err != nil {
		return err
	}
	slices.SortStableFunc(containers, func(a, b container.Summary) int {
		return cmp.Or(cmp.Compare(len(a.Labels[layout.Members]), len(b.Labels[layout.Members])), layout.CompareNames(nameOf(a), nameOf(b)))
	})
	for _, c := range containers {
		if err := e.removeContainer(ctx, c.ID); err != nil {
			return err
		}
	}
	e.memory.forget(id)
	return e.removeVolumes(ctx, id)
}

func (e engine) removeContainer(ctx context.Context, id string) error {
	return e.remove(ctx, "remove container", func(ctx context.Context, api *client.Client) error {
		return api.ContainerRemove(ctx, id, container.RemoveOptions{Force: true, RemoveVolumes: true})
	})
}

func (e engine) removeVolumes(ctx context.Context, id podbridge.Identity) error {
	volumes, err := e.volumes(ctx, ofPod(id))
	if err != nil {
		return err
	}
	for _, v := range volumes {
		if err := e.remove(ctx, "remove volume", func(ctx context.Context, api *client.Client) error {
			return api.VolumeRemove(ctx, v.Name, false)
		}); err != nil {
			return err
		}
	}
	return nil
}

// remove waits out a conflict: a removal under way, or a volume not yet let go.
func (e engine) remove(ctx context.Context, op string, do func(context.Context, *client.Client) error) error {
	return retry.Run(ctx, e.cfg.Retry, func(ctx context.Context) error {
		_, err := once(ctx, e, op, noResult(do))
		if conflict(err) {
			return podbridge.Errorf(podbridge.ErrTransient, "%w", err)
		}
		return unlessGone(err)
	})
}
