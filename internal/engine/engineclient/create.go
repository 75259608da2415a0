package engineclient

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/internal/engine/podstate"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/internal/scrub"
	"github.com/podbridge/podbridge/plan"
)

// cleanupTime bounds the removal of what a failed Create made, which outlives its context.
const cleanupTime = 10 * time.Second

// Create implements backend.Runtime. It starts the pod's sandbox, and fills its volumes. If a
// new pod's Create fails, it removes what it made. Where even that fails, the workload is
// Incomplete, and the next Create makes it anew.
func (c *Client) Create(ctx context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	e := c.engine().hiding(p.Scrub)
	// This refuses before any I/O. What an older engine lacks is known only from its answer, below.
	_, findings, err := e.prepare(p, nil, e.joined())
	if err != nil {
		return findings, err
	}
	err = e.locked(ctx, p.Identity, func() error {
		state, volumes, err := e.loadForCreate(ctx, p.Identity)
		switch {
		case err != nil:
			return err
		case !state.Incomplete():
			return e.resume(ctx, p, state)
		case len(state.Containers)+len(volumes) > 0:
			if err := e.purge(ctx, p.Identity); err != nil {
				return err
			}
		}
		findings, err = e.makePod(ctx, p)
		return err
	})
	return findings, scrub.Error(err, p.Scrub)
}

// loadForCreate returns all that has the pod's name, and refuses if any of it is another cluster's.
func (e engine) loadForCreate(ctx context.Context, id podbridge.Identity) (state podstate.State, volumes []*volume.Volume, err error) {
	var summaries []container.Summary
	if err := together(
		func() (err error) { summaries, err = e.containers(ctx, ofPod(id)); return err },
		func() (err error) { volumes, err = e.volumes(ctx, ofPod(id)); return err },
	); err != nil {
		return state, nil, err
	}
	if len(summaries) > 0 && !clientkit.SameCluster(id, identityOf(summaries)) || slices.ContainsFunc(volumes, func(v *volume.Volume) bool { return !volumeFor(id, v) }) {
		return state, nil, podbridge.Errorf(podbridge.ErrInvalid, "pod %s has a workload on the engine that another cluster made", id)
	}
	state, err = e.read(ctx, summaries)
	return state, volumes, err
}

// makePod makes a new pod's sandbox, or nothing.
func (e engine) makePod(ctx context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	kept, err := e.keptClaims(ctx, p)
	if err != nil {
		return nil, err
	}
	request, findings, err := e.prepare(p, kept, e.joined())
	if err != nil {
		return findings, err
	}
	if e.cfg.hyperSh() {
		return findings, e.makeAnchor(ctx, request)
	}
	m, err := e.measure(ctx, false)
	if err != nil {
		return findings, err
	}
	if findings, err = m.admit(request, findings); err != nil {
		return findings, err
	}
	if err := e.findProvisioned(ctx, p, request); err != nil {
		return findings, err
	}
	if err := e.bindClaims(ctx, p); err != nil {
		return findings, err
	}
	if err = e.makeSandbox(ctx, p, podstate.State{}, request); err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTime)
		defer cancel()
		_ = e.purge(ctx, p.Identity) // The first error is the one to act on.
	}
	return findings, err
}

// resume gives a pod that exists a running sandbox with full volumes, unless the pod was stopped for good.
func (e engine) resume(ctx context.Context, p *plan.Plan, state podstate.State) error {
	sandbox := state.Sandbox
	if state.Seal() != "" || state.Anchor != nil && (sandbox == nil || sandbox.Running() && !e.needsFiles(p.Identity, state)) {
		return nil
	}
	request, _, err := e.prepareFor(p, state)
	switch {
	case err != nil:
		return err
	case e.cfg.hyperSh():
		return e.makeAnchor(ctx, request)
	case sandbox == nil:
		return e.makeSandbox(ctx, p, state, request)
	}
	return e.startSandbox(ctx, p.Identity, sandbox.ID, state, request)
}

// makeAnchor stands in for a sandbox on Hyper.sh. It makes a container that never runs, and
// holds the pod's labels and its seal.
func (e engine) makeAnchor(ctx context.Context, request *docker.Request) error {
	first := request.Containers[0]
	labels := maps.Clone(first.Create.Labels)
	labels[layout.Container], labels[layout.SecretEnv], labels[layout.Image], labels[layout.HyperSize] = "", "", "", "s1"
	_, err := e.createOwn(ctx, &docker.Container{Name: strings.TrimSuffix(first.Name, "-0"), Create: container.CreateRequest{
		Config: &container.Config{Image: layout.BusyBox, Cmd: []string{"true"}, Labels: labels}, HostConfig: &container.HostConfig{},
	}})
	return err
}

func (e engine) makeSandbox(ctx context.Context, p *plan.Plan, state podstate.State, request *docker.Request) error {
	sandbox := &request.Containers[0]
	labels := sandbox.Create.Labels
	if labels[layout.HostIP] = e.hostIP(p.NodeIP); sandbox.Create.HostConfig.NetworkMode.IsHost() {
		labels[layout.PodIP] = labels[layout.HostIP]
	}
	id, err := e.createWithGPUs(ctx, p, sandbox)
	if err != nil {
		return err
	}
	return e.startSandbox(ctx, p.Identity, id, state, request)
}

func (e engine) startSandbox(ctx context.Context, id podbridge.Identity, sandbox string, state podstate.State, request *docker.Request) error {
	if err := e.run(ctx, "start the sandbox", starting(sandbox)); err != nil {
		return vanished(err)
	}
	inspected, err := e.inspect(ctx, sandbox)
	if err != nil {
		return vanished(err)
	}
	if state.Sandbox = (&podstate.Container{InspectResponse: &inspected}); !state.Sandbox.Running() {
		return podbridge.Errorf(podbridge.ErrInvalid, "the sandbox exited at once with code %d: the settings sandboxImage and sandboxCommand must give a program that keeps running", state.Sandbox.State.ExitCode)
	}
	return e.fillVolumes(ctx, id, state, request)
}

// vanished is for something that this call made or found a moment ago.
func vanished(err error) error {
	if podbridge.KindOf(err) == podbridge.ErrNotFound {
		return podbridge.Errorf(podbridge.ErrTransient, "%s", err.Error())
	}
	return err
}

// createOwn creates a container that is not one of a pod's. Its image is nearly always there, so
// it is pulled only if the engine misses it.
func (e engine) createOwn(ctx context.Context, c *docker.Container) (string, error) {
	id, err := e.create(ctx, c)
	if podbridge.KindOf(err) == podbridge.ErrNotFound && strings.Contains(err.Error(), "No such image") {
		if _, err := e.pullAny(ctx, c.Create.Image, c.Credentials); err != nil {
			return "", pullFailed(c.Create.Image, err)
		}
		id, err = e.create(ctx, c)
	}
	return id, vanished(err)
}

// create returns the container's ID. Its name is what makes a repeat safe.
func (e engine) create(ctx context.Context, c *docker.Container) (string, error) {
	return retry.Do(ctx, e.cfg.Retry, func(ctx context.Context) (string, error) {
		made, err := once(ctx, e, "create container", func(ctx context.Context, api *client.Client) (container.CreateResponse, error) {
			made, err := api.ContainerCreate(ctx, c.Create.Config, c.Create.HostConfig, c.Create.NetworkingConfig, nil, c.Name)
			if err == nil && made.ID == "" {
				err = errMalformed
			}
			return made, err
		})
		if !conflict(err) {
			return made.ID, err
		}
		switch found, inspectErr := e.inspect(ctx, c.Name); {
		case inspectErr != nil: // Not found: the name is reserved by a create that is still under way.
			return "", vanished(inspectErr)
		case found.Config.Labels[layout.Workload] == c.Create.Labels[layout.Workload]:
			return found.ID, nil
		}
		return "", err
	})
}
