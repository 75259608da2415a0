package hyperclient

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	"golang.org/x/sync/errgroup"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/hyper/internal/layout"
	"github.com/podbridge/podbridge/hyper/internal/podstate"
	"github.com/podbridge/podbridge/internal/retry"
)

const (
	// stopPatience is how long Advance waits for a container to stop. The engine
	// sees a stop through after its client has gone.
	stopPatience = 2 * time.Second
	// maxDelayFactor makes a kubelet's 10 s into its 5 min.
	maxDelayFactor = 30
)

// Advance implements backend.Advancer: it starts the containers whose turn has come,
// and stops those that failed their liveness probe or have outlived their pod.
func (c *Client) Advance(ctx context.Context, id podbridge.Identity) error {
	unlock, err := c.locks.lock(ctx, id)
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
			if last = nil; err != nil || len(state.Containers) == 0 {
				return false, cmp.Or(err, notFound(id))
			}
			steps := slices.DeleteFunc(e.pacer.due(podstate.Next(state)), func(s podstate.Step) bool { return taken[s] })
			if err := e.hidingState(state).take(ctx, state, steps); err != nil {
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

func (e engine) hidingState(state podstate.State) engine {
	return e.hiding(func(text string) string {
		var secrets []string
		for i := range state.Containers {
			secrets = append(secrets, layout.Secrets(state.Containers[i].Config)...)
		}
		return e.hidingValues(secrets...).clean(text)
	})
}

func (e engine) take(ctx context.Context, state podstate.State, steps []podstate.Step) error {
	var stops errgroup.Group
	for _, step := range steps {
		if step.Action == podstate.Stop {
			stops.Go(func() error { return e.beginStop(ctx, step) })
		} else if err := e.startOrSeal(ctx, state, step); err != nil {
			return err
		}
	}
	return stops.Wait()
}

func (e engine) startOrSeal(ctx context.Context, state podstate.State, step podstate.Step) error {
	if step.Action != podstate.Seal {
		if err := e.makeSubPaths(ctx, state, step.ID); err != nil {
			return err
		}
		started, err := e.start(ctx, step.ID)
		if err != nil {
			return err
		}
		if step.Action == podstate.Restart {
			e.pacer.restarted(step, cmp.Or(e.cfg.RestartDelay, 10*time.Second))
		}
		if !started {
			return nil
		}
	}
	if step.Rename == "" {
		return nil
	}
	return e.rename(ctx, step.ID, step.Rename)
}

// start asks for one start. A container that the engine can't start is no error
// here: the reason is in its state, and so reaches the pod's status.
func (e engine) start(ctx context.Context, id string) (started bool, err error) {
	single := e.cfg.Retry
	single.Attempts = 1
	_, err = retry.Do(ctx, single, func(ctx context.Context) (struct{}, error) {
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
	if errors.Is(err, podbridge.ErrInvalid) { // as it is after a rename whose answer was lost
		if c, inspectErr := e.inspect(ctx, id); inspectErr != nil || c.Name == "/"+name {
			return unlessGone(inspectErr)
		}
	}
	return unlessGone(err)
}

// stop waits for as long as ctx allows.
func (e engine) stop(ctx context.Context, id string, grace time.Duration) error {
	seconds := int((max(0, grace) + time.Second - 1) / time.Second)
	_, err := once(ctx, e, "stop container", noResult(func(ctx context.Context, api *client.Client) error {
		return api.ContainerStop(ctx, id, container.StopOptions{Timeout: &seconds})
	}))
	return unlessGone(err)
}

func (e engine) beginStop(ctx context.Context, step podstate.Step) error {
	patient, cancel := context.WithTimeout(ctx, stopPatience)
	defer cancel()
	err := e.stop(patient, step.ID, step.Grace)
	if err != nil && patient.Err() != nil && ctx.Err() == nil {
		e.pacer.stopping(step)
		return nil
	}
	return err
}

// A pacer holds back steps that were taken a moment ago. A host that loses it only
// repeats a step early.
type pacer struct {
	mu    sync.Mutex
	holds map[string]hold
}

type hold struct {
	until time.Time
	delay time.Duration
	// expires is when the container counts as having run well since.
	expires time.Time
}

func paceKey(s podstate.Step) string { return string(s.Action) + s.ID }

// due returns the steps that are not held back. A restart that is held back holds
// up no later step: Next lists those only if they don't depend on it.
func (p *pacer) due(steps []podstate.Step) []podstate.Step {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(steps, func(s podstate.Step) bool { return time.Now().Before(p.holds[paceKey(s)].until) })
}

func (p *pacer) restarted(s podstate.Step, first time.Duration) {
	p.set(s, func(last hold) hold {
		delay := min(max(2*last.delay, first), maxDelayFactor*first)
		return hold{time.Now().Add(delay), delay, time.Now().Add(2 * maxDelayFactor * first)}
	})
}

// stopping spares a container a second signal, which many take as an order to quit at once.
func (p *pacer) stopping(s podstate.Step) {
	end := time.Now().Add(s.Grace)
	p.set(s, func(hold) hold { return hold{until: end, expires: end} })
}

func (p *pacer) set(s podstate.Step, next func(last hold) hold) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(p.holds, func(_ string, h hold) bool { return now.After(h.expires) })
	p.holds[paceKey(s)] = next(p.holds[paceKey(s)])
}
