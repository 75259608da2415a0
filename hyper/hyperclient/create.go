package hyperclient

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/hyper/internal/layout"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/plan"
)

// cleanupTime bounds the removal of what a failed Create made, which outlives its context.
const cleanupTime = 10 * time.Second

// Create implements backend.Backend. It pulls the images, creates all containers, and
// starts those that are due. If it fails before all exist, it removes what it made.
// Where even that fails, the workload is Incomplete, and the next Create makes it anew.
func (c *Client) Create(ctx context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	request, findings, err := hyper.Translate(p, c.cfg.Translate)
	if err != nil {
		return findings, err
	}
	if !c.owns(p.Identity) {
		return findings, podbridge.Errorf(podbridge.ErrInvalid, "pod %s was planned for node %q of cluster %q, which is not this client's", p.Identity, p.Identity.Node, p.Identity.Cluster)
	}
	unlock, err := c.locks.lock(ctx, p.Identity)
	if err != nil {
		return findings, err
	}
	defer unlock()
	e := c.engine().hiding(p.Scrub)
	state, err := e.load(ctx, p.Identity)
	if err != nil {
		return findings, err
	}
	// What an older engine lacks is known only now.
	if api := c.negotiated.Load(); api != nil && c.cfg.pinnedVersion() == "" {
		cfg := c.cfg.Translate
		cfg.APIVersion = api.ClientVersion()
		if request, findings, err = hyper.Translate(p, cfg); err != nil {
			return findings, err
		}
	}
	if state.Incomplete() {
		e.warnings = new([]string)
		if err := e.make(ctx, p.Identity, request); err != nil {
			return findings, err
		}
		findings = append(findings, e.warned()...)
	}
	// The workload exists now. Steps that fail here stay due, and Advance tells why.
	_ = e.advance(ctx, p.Identity)
	return findings, nil
}

// warned returns the engine's warnings as findings. They are all that tells of a limit
// which its kernel can't enforce.
func (e engine) warned() []podbridge.Finding {
	var findings []podbridge.Finding
	for _, text := range slices.Compact(slices.Sorted(slices.Values(*e.warnings))) {
		findings = append(findings, podbridge.Finding{
			Field: "spec.containers", Code: podbridge.CodeDiffers, Severity: podbridge.Approximated, Scope: podbridge.ScopeNode,
			Message: "The engine warns: " + strconv.Quote(e.clean(text)) + ". The operator can see what its host lacks in docker info.",
		})
	}
	return findings
}

// make creates the whole pod, or nothing.
func (e engine) make(ctx context.Context, id podbridge.Identity, request *hyper.Request) error {
	if mutate := e.cfg.Mutate; mutate != nil {
		if err := mutate(id, request); err != nil {
			return podbridge.Errorf(cmp.Or(podbridge.KindOf(err), podbridge.ErrInvalid), "Mutate: %s", e.clean(err.Error()))
		}
	}
	if err := e.purge(ctx, id); err != nil {
		return err
	}
	if err := e.fetchAll(ctx, request); err != nil {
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

// fetchAll gets every image, and settles whom each container runs as.
func (e engine) fetchAll(ctx context.Context, request *hyper.Request) error {
	users := map[[2]string]string{}
	for i := range request.Containers {
		c := &request.Containers[i]
		key := [2]string{c.Create.Image, string(c.PullPolicy)}
		user, fetched := users[key]
		if !fetched {
			var err error
			if user, err = e.fetch(ctx, c); err != nil {
				return err
			}
			users[key] = user
		}
		if err := settleUser(c, user); err != nil {
			return err
		}
	}
	return nil
}

func settleUser(c *hyper.Container, imageUser string) error {
	user, _, _ := strings.Cut(c.Create.User, ":")
	if user == "" {
		user, _, _ = strings.Cut(imageUser, ":")
		if c.Create.User != "" {
			c.Create.User = cmp.Or(user, "0") + c.Create.User
		}
	}
	if uid, err := strconv.ParseUint(cmp.Or(user, "0"), 10, 32); c.NonRoot && (err != nil || uid == 0) {
		return because("CreateContainerConfigError", podbridge.ErrInvalid, "container %q has runAsNonRoot, and its image's user %q is root or not a number; set runAsUser",
			c.Create.Labels[layout.Container], cmp.Or(user, "root"))
	}
	return nil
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
		if err := e.upload(ctx, sandbox.ID, request.Files); err != nil {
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
	if errors.Is(err, podbridge.ErrNotFound) {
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
			*e.warnings = append(*e.warnings, made.Warnings...)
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
