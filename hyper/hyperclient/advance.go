package hyperclient

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	"golang.org/x/sync/errgroup"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/hyper/internal/podstate"
	"github.com/podbridge/podbridge/internal/retry"
)

// stopPatience is how long Advance waits for a container to stop. The engine
// sees a stop through after its client has gone.
const stopPatience = 2 * time.Second

// Advance implements backend.Advancer: it starts the containers whose turn has come,
// and stops those that failed a health check, are replaced, or have outlived their pod.
func (c *Client) Advance(ctx context.Context, id podbridge.Identity) error {
	unlock, err := c.locks.Lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	return c.engine().advance(ctx, id)
}

func (e engine) advance(ctx context.Context, id podbridge.Identity) error {
	// A start whose answer was lost must not be sent again blindly, as the container
	// may have run to its end. So what is tried again is the look at the state.
	taken := map[podstate.Step]bool{}
	var (
		state podstate.State
		last  []podstate.Step
	)
	for more := true; more; {
		var err error
		more, err = retry.Stream(ctx, e.cfg.Retry, func(ctx context.Context) (_ bool, err error) {
			state, err = e.after(ctx, id, state, last)
			last = nil
			if err != nil || len(state.Containers) == 0 {
				return false, cmp.Or(err, notFound(id))
			}
			steps := slices.DeleteFunc(e.memory.due(id, podstate.Next(state).Steps), func(s podstate.Step) bool { return taken[s] })
			if err := e.hidingState(state).take(ctx, id, state, steps); err != nil {
				return false, err
			}
			for _, s := range steps {
				taken[s] = true
			}
			last = steps
			return len(steps) > 0, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (e engine) take(ctx context.Context, id podbridge.Identity, state podstate.State, steps []podstate.Step) error {
	var stops errgroup.Group
	sandbox := state.Sandbox()
	staleHosts := e.making == nil && sandbox != nil && sandbox.State.Running && state.Unused()
	for _, step := range steps {
		if step.Action == podstate.Stop {
			stops.Go(func() error { return e.beginStop(ctx, id, step) })
			continue
		}
		if step.Action != podstate.Mark {
			if staleHosts {
				staleHosts = false
				if err := e.renewHostsFile(ctx, sandbox); outOfReach(err) {
					return err
				}
			}
			started, err := e.prepareAndStart(ctx, state, step.ID)
			if err != nil {
				return err
			}
			if !started {
				e.memory.failedToStart(id, step)
				continue
			}
		}
		if step.Rename != "" {
			if err := e.rename(ctx, step.ID, step.Rename); err != nil {
				return err
			}
		}
	}
	return stops.Wait()
}

func (e engine) prepareAndStart(ctx context.Context, state podstate.State, id string) (started bool, err error) {
	if sandbox := state.Sandbox(); sandbox != nil {
		i := slices.IndexFunc(state.Containers, func(c container.InspectResponse) bool { return c.ID == id })
		if err := e.makeSubPaths(ctx, sandbox, &state.Containers[i]); err != nil {
			return false, err
		}
	}
	return e.start(ctx, id)
}

// start asks for one start. A container that the engine can't start is no error
// here: the reason is in its state, and so reaches the pod's status.
func (e engine) start(ctx context.Context, id string) (started bool, err error) {
	_, err = retry.Do(ctx, e.singleTry(), func(ctx context.Context) (struct{}, error) {
		return once(ctx, e, "start container", noResult(func(ctx context.Context, api *client.Client) error {
			return api.ContainerStart(ctx, id, container.StartOptions{})
		}))
	})
	if err == nil {
		return true, nil
	}
	c, inspectErr := e.inspect(ctx, id)
	switch {
	case inspectErr != nil:
		return false, unlessGone(inspectErr)
	case c.State.Running:
		return true, nil
	case c.State.Error != "":
		return false, nil
	}
	return false, err
}

func (e engine) rename(ctx context.Context, id, name string) error {
	err := e.run(ctx, "rename container", func(ctx context.Context, api *client.Client) error {
		return api.ContainerRename(ctx, id, name)
	})
	if podbridge.KindOf(err) == podbridge.ErrInvalid { // So it is after a rename whose answer was lost.
		if c, inspectErr := e.inspect(ctx, id); inspectErr != nil || c.Name == "/"+name {
			return unlessGone(inspectErr)
		}
	}
	return unlessGone(err)
}

// stop waits for as long as ctx allows.
func (e engine) stop(ctx context.Context, id string, grace time.Duration) error {
	_, err := once(ctx, e, "stop container", noResult(func(ctx context.Context, api *client.Client) error {
		return api.ContainerStop(ctx, id, container.StopOptions{Timeout: ptr.To(wholeSeconds(grace))})
	}))
	return unlessGone(err)
}

// wholeSeconds rounds up.
func wholeSeconds(d time.Duration) int {
	return int(min(math.Ceil(max(0, d).Seconds()), math.MaxInt32))
}

func (e engine) beginStop(ctx context.Context, id podbridge.Identity, step podstate.Step) error {
	patient, cancel := context.WithTimeout(ctx, stopPatience)
	defer cancel()
	err := e.stop(patient, step.ID, step.Grace)
	if err != nil && patient.Err() != nil && ctx.Err() == nil {
		e.memory.stopping(id, step)
		return nil
	}
	return err
}
