package engineclient

import (
	"context"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/internal/engine/podstate"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/internal/scrub"
	"github.com/podbridge/podbridge/plan"
)

// RunContainer implements backend.Runtime. As on a kubelet, each run gets a new container, and
// the one before is kept for its status and log.
func (c *Client) RunContainer(ctx context.Context, p *plan.Plan, run backend.Run) error {
	e := c.engine().hiding(p.Scrub)
	toPull, err := e.tryRun(ctx, p, run, nil)
	if toPull != nil {
		// The pod is not locked meanwhile, so a slow registry holds up no other container.
		var pulled *engineImage
		if pulled, err = e.pullImage(ctx, toPull); err == nil {
			_, err = e.tryRun(ctx, p, run, pulled)
		}
	}
	return scrub.Error(err, p.Scrub)
}

// tryRun starts a run if it is due. If its image must be pulled first, it returns the container instead.
func (e engine) tryRun(ctx context.Context, p *plan.Plan, run backend.Run, image *engineImage) (toPull *docker.Container, err error) {
	err = e.change(ctx, p.Identity, func(e engine, state podstate.State) error {
		last, _ := state.Runs(run.Container)
		switch {
		case state.Seal() != "", last != nil && last.Restarts() >= run.Restarts:
			return nil
		case last != nil && last.Alive():
			return podbridge.Errorf(podbridge.ErrTransient, "container %q of pod %s still runs", run.Container, p.Identity)
		case state.Anchor == nil, state.Sandbox != nil && !state.Sandbox.Running():
			return sandboxStopped(p.Identity)
		}
		if err := e.checkGuarded(ctx, state.Sandbox); err != nil {
			return err
		}
		if reused := reusable(state, run.Container); reused != nil {
			return e.runAgain(ctx, reused, run)
		}
		request, _, err := e.prepareFor(p, state)
		if err != nil {
			return err
		}
		want := requestOf(request, run.Container)
		if want == nil {
			return noSuchContainer(p.Identity, run.Container)
		}
		if image == nil {
			if image, err = e.localImage(ctx, want); err != nil {
				return err
			} else if image == nil {
				toPull = want
				return nil
			}
		}
		r := newRun{engine: e, plan: p, state: state, request: request, want: want, number: int(run.Restarts)}
		return r.start(ctx, image)
	})
	return toPull, err
}

func sandboxStopped(id podbridge.Identity) error {
	return podbridge.Errorf(podbridge.ErrTransient, "the sandbox of pod %s is not running", id)
}

// reusable returns the container on Hyper.sh that can't be replaced by a new one: it has run
// with volumes, which belong to it, or an earlier release made it the anchor.
func reusable(state podstate.State, member string) *podstate.Container {
	last, _ := state.Runs(member)
	switch {
	case !state.HyperSh || member == "":
	case last == nil && state.Anchor.Member() == member:
		return state.Anchor
	case last != nil && last.HostConfig != nil && len(last.Config.Volumes)+len(last.HostConfig.Binds) > 0:
		return last
	}
	return nil
}

// runAgain starts a container as it is, and then notes the run in its name.
func (e engine) runAgain(ctx context.Context, c *podstate.Container, run backend.Run) error {
	if err := e.start(ctx, c.ID, c.Ran()); err != nil || run.Restarts == 0 {
		return err
	}
	return e.rename(ctx, c.ID, layout.Name{Base: layout.ParseName(c.Name).Base, Restarts: int(run.Restarts)})
}

// A newRun is a container that is about to be made.
type newRun struct {
	engine
	plan    *plan.Plan
	state   podstate.State
	request *docker.Request
	want    *docker.Container
	number  int
}

func (r newRun) member() string { return r.want.Create.Labels[layout.Container] }

func (r newRun) start(ctx context.Context, image *engineImage) error {
	if err := r.fit(image); err != nil {
		return err
	}
	if err := r.prepareMounts(ctx); err != nil {
		return err
	}
	if err := r.clearAway(ctx); err != nil {
		return err
	}
	id, err := r.create(ctx, r.want)
	if err == nil {
		err = r.engine.start(ctx, id, false)
	}
	if err != nil && !outOfReach(err) {
		return clientkit.Because("CreateContainerError", podbridge.KindOf(vanished(err)), "%s", err.Error())
	}
	return err
}

// clearAway removes the member's containers but its last run, and keeps the engine from restarting that.
func (r newRun) clearAway(ctx context.Context) error {
	last, _ := r.state.Runs(r.member())
	return each(r.state.Containers, func(_ int, c *podstate.Container) error {
		switch {
		case c == last && engineRestarts(c) && !r.state.HyperSh:
			return r.update(ctx, c.ID, container.UpdateConfig{RestartPolicy: container.RestartPolicy{Name: container.RestartPolicyDisabled}})
		case c == last, c == r.state.Anchor, c.Member() != r.member():
			return nil
		}
		// Without force, since one that was only created may be starting for a call that was given up.
		return r.removeContainer(ctx, c.ID, false)
	})
}

// start asks for one start: a repeat could run a container again that has ended meanwhile. A
// process that can't be started is no error, since the container's state tells of it.
func (e engine) start(ctx context.Context, id string, ranBefore bool) error {
	err := retry.Run(ctx, e.singleTry(), func(ctx context.Context) error {
		_, err := once(ctx, e, "start container", noResult(starting(id)))
		return err
	})
	if err == nil {
		return nil
	}
	inspected, inspectErr := e.inspect(ctx, id)
	if c := (podstate.Container{InspectResponse: &inspected}); inspectErr == nil && (c.Running() || c.Ran() && !ranBefore) {
		return nil
	}
	return err
}

// starting returns the request that starts a container.
func starting(id string) func(context.Context, *client.Client) error {
	return func(ctx context.Context, api *client.Client) error {
		return api.ContainerStart(ctx, id, container.StartOptions{})
	}
}

func (e engine) rename(ctx context.Context, id string, name layout.Name) error {
	err := e.run(ctx, "rename container", func(ctx context.Context, api *client.Client) error {
		return api.ContainerRename(ctx, id, name.String())
	})
	if podbridge.KindOf(err) == podbridge.ErrInvalid { // So it is after a rename whose answer was lost.
		if c, inspectErr := e.inspect(ctx, id); inspectErr != nil || c.Name == "/"+name.String() {
			return clientkit.IgnoreNotFound(inspectErr)
		}
	}
	return clientkit.IgnoreNotFound(err)
}
