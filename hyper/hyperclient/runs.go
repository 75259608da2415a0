package hyperclient

import (
	"context"
	"slices"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/hyper/internal/layout"
	"github.com/podbridge/podbridge/hyper/internal/podstate"
)

// StopContainer implements backend.ContainerStopper. Other calls on the pod go on while it waits.
func (c *Client) StopContainer(ctx context.Context, id podbridge.Identity, run backend.Run, opts backend.StopOptions) error {
	var target string
	err := c.change(ctx, id, func(e engine, state podstate.State) error {
		if run.Container == "" || state.Latest(run.Container) == nil {
			return noSuchContainer(id, run.Container)
		}
		var marks []podstate.Step
		marks, target = podstate.StopRun(state, run, opts.Final)
		return e.take(ctx, id, state, marks)
	})
	if err != nil || target == "" {
		return err
	}
	return c.engine().stopWithin(ctx, target, opts.GracePeriod, time.Now(), 0)
}

// Release implements backend.Releaser.
func (c *Client) Release(ctx context.Context, id podbridge.Identity, started backend.Run) error {
	return c.change(ctx, id, func(e engine, state podstate.State) error {
		if err := e.take(ctx, id, state, podstate.Release(state, started)); err != nil {
			return err
		}
		return e.advance(ctx, id)
	})
}

// RestartContainer implements backend.ContainerRestarter. As on a kubelet, the next run gets
// a new container, and the one that ended is kept for its status and log.
func (c *Client) RestartContainer(ctx context.Context, id podbridge.Identity, ended backend.Run) error {
	return c.change(ctx, id, func(e engine, state podstate.State) error {
		if !state.Duties().Has(podbridge.DutyRestarts) {
			return podbridge.Errorf(podbridge.ErrUnsupported, "pod %s does not leave its restarts to the host", id)
		}
		if slices.Contains(podstate.Next(state).Restarts, ended) {
			last := state.Latest(ended.Container)
			cfg := *last.Config
			// The engine has filled these in, and refuses them for a container that joins a network.
			cfg.Hostname, cfg.Domainname, cfg.ExposedPorts = "", "", nil
			// The image's name may stand for another by now, whose defaults are not those in cfg.
			cfg.Image = last.Image
			if err := e.createSuccessor(ctx, state, last, &cfg); err != nil {
				return err
			}
		}
		return e.advance(ctx, id)
	})
}

// createSuccessor creates the container that follows last, with last's HostConfig. Advance then
// stops last if it runs, and starts the successor. No moment shows the pod without either.
func (e engine) createSuccessor(ctx context.Context, state podstate.State, last *container.InspectResponse, cfg *container.Config) error {
	member, name := last.Config.Labels[layout.Container], layout.ParseName(last.Name)
	untried := last.State.Status == container.StateCreated && last.State.Error == ""
	next := layout.Name{Base: name.Base, Restarts: layout.Restarts(last) + 1}
	if untried {
		next.Restarts, name.Mark = name.Restarts, layout.Superseded
		if err := e.rename(ctx, last.ID, name.String()); err != nil {
			return err
		}
	}
	for _, older := range state.Runs(member) {
		if older != last && !untried {
			if err := e.removeContainer(ctx, older.ID); err != nil {
				return err
			}
		}
	}
	if file := layout.MessageMount(last.HostConfig.Mounts); file != nil {
		file.Subpath = layout.MessageFile(member, next.Restarts)
	}
	err := e.join(ctx, state.Sandbox(), &hyper.Container{Name: next.String(), Create: container.CreateRequest{Config: cfg, HostConfig: last.HostConfig}})
	if err != nil || !untried {
		return err
	}
	return e.removeContainer(ctx, last.ID)
}

// join creates a container in a pod that exists, and the file for its termination message.
func (e engine) join(ctx context.Context, sandbox *container.InspectResponse, c *hyper.Container) error {
	var a archive
	a.addMessageFile(c.Create.HostConfig)
	if err := e.upload(ctx, sandbox.ID, &a); err != nil {
		return vanished(err)
	}
	_, err := e.create(ctx, c)
	return err
}
