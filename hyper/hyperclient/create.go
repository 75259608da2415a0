package hyperclient

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/hyper/internal/layout"
	"github.com/podbridge/podbridge/hyper/internal/podstate"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/plan"
)

// cleanupTime bounds the removal of what a failed Create made, which outlives its context.
const cleanupTime = 10 * time.Second

// Create implements backend.Backend. It pulls the images, creates all containers, and
// starts those that are due. If it fails before all exist, it removes what it made.
// Where even that fails, the workload is Incomplete, and the next Create makes it anew.
func (c *Client) Create(ctx context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	e, creation := c.engine().hiding(p.Scrub), c.creation()
	if c.negotiated.Load() == nil {
		// What an older engine lacks is known only from its answer. Other refusals need none.
		trial := creation
		trial.Mutate = nil
		_, findings, err := trial.Prepare(p)
		if err == nil {
			err = retry.Run(ctx, c.cfg.Retry, e.ping)
		}
		if err != nil {
			return findings, err
		}
	}
	made := &making{}
	creation.Send = func(ctx context.Context, request *hyper.Request) error {
		state, err := e.load(ctx, p.Identity)
		if err != nil {
			return err
		}
		if state.Incomplete() {
			e.making = made
			labelImages(p, request)
			if err := e.make(ctx, p.Identity, state, request); err != nil {
				return err
			}
		}
		// The workload exists now. Steps that fail here stay due, and Advance tells why.
		_ = e.advance(ctx, p.Identity)
		return nil
	}
	findings, err := creation.Run(ctx, p)
	return append(findings, e.warned(made)...), err
}

// making is what a Create learns while it makes a pod.
type making struct {
	// warnings are what the engine says of the containers.
	warnings []string
}

// creation returns the steps of a Create but for Send. It translates for the negotiated version.
func (c *Client) creation() clientkit.Creation[*hyper.Request] {
	return clientkit.Creation[*hyper.Request]{
		Backend: "hyper", Cluster: c.cfg.Cluster, Node: c.cfg.Node, Mutate: c.cfg.Mutate, Address: reliedOn, Locks: &c.locks,
		Translate: func(p *plan.Plan) (*hyper.Request, []podbridge.Finding, error) {
			cfg := c.cfg.Translate
			if api := c.negotiated.Load(); api != nil && c.cfg.pinnedVersion() == "" {
				cfg.APIVersion = api.ClientVersion()
			}
			return hyper.Translate(p, cfg)
		},
	}
}

// reliedOn returns all of a request that Mutate must leave alone.
func reliedOn(request *hyper.Request) map[string]string {
	parts := map[string]string{"the number of containers": strconv.Itoa(len(request.Containers) + len(request.Ephemeral))}
	for i, c := range slices.Concat(request.Containers, request.Ephemeral) {
		of := " of container " + strconv.Itoa(i)
		if c.Create.Config == nil || c.Create.HostConfig == nil {
			continue
		}
		parts["the name"+of] = c.Name
		for key, value := range c.Create.Labels {
			if strings.HasPrefix(key, "podbridge.") {
				parts["the label "+key+of] = value
			}
		}
		for _, m := range c.Create.HostConfig.Mounts {
			if m.VolumeOptions != nil && m.VolumeOptions.Labels[layout.Workload] != "" {
				for key, value := range m.VolumeOptions.Labels {
					parts["the label "+key+" of volume "+m.Source] = value
				}
			}
		}
	}
	return parts
}

// labelImages notes each container's image as the pod names it, whatever Mutate made of that.
func labelImages(p *plan.Plan, request *hyper.Request) {
	images := map[string]string{}
	for _, c := range slices.Concat(p.AllContainers(), p.EphemeralContainers) {
		images[c.Name] = c.Image.Value
	}
	for _, c := range slices.Concat(request.Containers, request.Ephemeral) {
		layout.Reserve(c.Create.Labels)
		c.Create.Labels[layout.Image] = images[c.Create.Labels[layout.Container]]
	}
}

// warned returns the engine's warnings as findings. They are all that tells of a limit
// which its kernel can't enforce.
func (e engine) warned(made *making) []podbridge.Finding {
	var findings []podbridge.Finding
	for _, text := range slices.Compact(slices.Sorted(slices.Values(made.warnings))) {
		findings = append(findings, podbridge.Finding{
			Field: "spec.containers", Code: podbridge.CodeDiffers, Severity: podbridge.Approximated, Scope: podbridge.ScopeNode,
			Message: "The engine warns: " + strconv.Quote(e.clean(text)) + ". The operator can see what its host lacks in docker info.",
		})
	}
	return findings
}

// make creates the whole pod, or nothing.
func (e engine) make(ctx context.Context, id podbridge.Identity, left podstate.State, request *hyper.Request) error {
	if err := e.transport.refusePodman(); err != nil {
		return err
	}
	// Volumes go last, so they may be all that is left of an earlier try.
	removeLeftovers := e.removeVolumes
	if len(left.Containers) > 0 {
		removeLeftovers = e.purge
	}
	if err := removeLeftovers(ctx, id); err != nil {
		return err
	}
	if err := e.fetchAll(ctx, request.Containers); err != nil {
		return err
	}
	err := e.createAll(ctx, request)
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTime)
		defer cancel()
		_ = e.purge(ctx, id) // The first error is the one to act on.
	}
	return err
}

// createAll creates the pod's own containers last, so that a pod that has them all has
// its files too.
func (e engine) createAll(ctx context.Context, request *hyper.Request) error {
	members := request.Containers
	var ips []string
	if !e.cfg.hyperSh() {
		sandbox, err := e.runSandbox(ctx, &members[0])
		if err != nil {
			return err
		}
		if err := e.fillVolumes(ctx, &sandbox, request); err != nil {
			return vanished(err)
		}
		members, ips = members[1:], layout.Addresses(&sandbox)
		for i := range members {
			joinByID(members[i].Create.HostConfig, request.Containers[0].Name, sandbox.ID)
		}
	}
	for i := range members {
		if err := fillIn(members[i].Create.Config, ips); err != nil {
			return err
		}
		if _, err := e.create(ctx, &members[i]); err != nil {
			return err
		}
	}
	return nil
}

// vanished is for something that this Create made or pulled a moment ago.
func vanished(err error) error {
	if podbridge.KindOf(err) == podbridge.ErrNotFound {
		return podbridge.Errorf(podbridge.ErrTransient, "%s", err.Error())
	}
	return err
}

func (e engine) runSandbox(ctx context.Context, c *hyper.Container) (container.InspectResponse, error) {
	id, err := e.create(ctx, c)
	if err != nil {
		return container.InspectResponse{}, err
	}
	if err := e.run(ctx, "start the sandbox", func(ctx context.Context, api *client.Client) error {
		return api.ContainerStart(ctx, id, container.StartOptions{})
	}); err != nil {
		return container.InspectResponse{}, vanished(err)
	}
	sandbox, err := e.inspect(ctx, id)
	if err == nil && !sandbox.State.Running {
		err = podbridge.Errorf(podbridge.ErrInvalid, "the sandbox exited at once with code %d: the settings sandboxImage and sandboxCommand must give a program that keeps running", sandbox.State.ExitCode)
	}
	return sandbox, vanished(err)
}

// joinByID makes a container's way to the sandbox outlast a rename.
func joinByID(host *container.HostConfig, name, id string) {
	for _, mode := range []*string{(*string)(&host.NetworkMode), (*string)(&host.IpcMode), (*string)(&host.PidMode)} {
		if *mode == "container:"+name {
			*mode = "container:" + id
		}
	}
}

// fillIn writes the pod's addresses where env and argv ask for them.
func fillIn(cfg *container.Config, ips []string) (err error) {
	value := func(fieldPath string) string {
		switch {
		case len(ips) == 0:
			err = podbridge.Errorf(podbridge.ErrInvalid, "container %q needs %s, and the engine's network gave the pod no address", cfg.Labels[layout.Container], fieldPath)
			return ""
		case fieldPath == "status.podIP":
			return ips[0]
		}
		return strings.Join(ips, ",")
	}
	for _, list := range [][]string{cfg.Env, cfg.Entrypoint, cfg.Cmd} {
		for i, text := range list {
			list[i] = layout.FillGaps(text, value)
		}
	}
	return err
}

// create returns the container's ID. Its name is what makes a repeat safe.
func (e engine) create(ctx context.Context, c *hyper.Container) (string, error) {
	id, err := retry.Do(ctx, e.cfg.Retry, func(ctx context.Context) (string, error) {
		made, err := once(ctx, e, "create container", func(ctx context.Context, api *client.Client) (container.CreateResponse, error) {
			made, err := api.ContainerCreate(ctx, c.Create.Config, c.Create.HostConfig, c.Create.NetworkingConfig, nil, c.Name)
			if err == nil && made.ID == "" {
				err = errMalformed
			}
			return made, err
		})
		if !conflict(err) {
			if e.making != nil {
				e.making.warnings = append(e.making.warnings, made.Warnings...)
			}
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
	return id, vanished(err)
}
