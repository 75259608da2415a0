package hyperclient

import (
	"context"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/client"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/hyper/internal/layout"
	"github.com/podbridge/podbridge/hyper/internal/podstate"
	"github.com/podbridge/podbridge/internal/scrub"
	"github.com/podbridge/podbridge/plan"
)

// Update implements backend.Updater, on Docker. A container with a new image keeps running
// until that has been pulled. A change that fails holds up no other.
func (c *Client) Update(ctx context.Context, p *plan.Plan) error {
	if c.cfg.hyperSh() {
		return podbridge.Errorf(podbridge.ErrUnsupported, "a pod on Hyper.sh can't be changed")
	}
	e := c.engine().hiding(p.Scrub)
	state, err := e.loadExisting(ctx, p.Identity)
	if err != nil {
		return err
	}
	request, _, err := c.creation().Prepare(p)
	if err != nil {
		return err
	}
	labelImages(p, request)
	offered, _ := podbridge.ParseDuties(request.Containers[0].Create.Labels[layout.Duties]) // Translate has just written them.
	u := update{engine: e, plan: p, duties: offered & state.Duties()}
	if !u.duties.Has(podbridge.DutyUpdates) {
		return podbridge.Errorf(podbridge.ErrUnsupported, "pod %s was not made to be changed", p.Identity)
	}
	var failures []error
	for _, want := range slices.Concat(request.Containers[1:], request.Ephemeral) {
		if err := u.apply(ctx, state, &want); err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) == 0 {
		return nil
	}
	// The caller repeats the call unless the error is for good.
	i := slices.IndexFunc(failures, func(err error) bool { return podbridge.KindOf(err) == podbridge.ErrTransient })
	return scrub.Error(failures[max(0, i)], p.Scrub)
}

// An update is one call of Update.
type update struct {
	engine
	plan   *plan.Plan
	duties podbridge.Duties
}

// A remedy is what brings one container to what is wanted.
type remedy int

const (
	leave remedy = iota
	resizeInPlace
	replace
	addEphemeral
)

// apply pulls before it takes the pod's lock, so that a slow registry holds up no restart.
func (u update) apply(ctx context.Context, before podstate.State, want *hyper.Container) error {
	needed := u.remedy(before, want)
	if needed == leave {
		return nil
	}
	if needed != resizeInPlace {
		if err := u.fetchAll(ctx, []hyper.Container{*want}); err != nil {
			return err
		}
	}
	defer u.memory.changed(u.plan.Identity)
	return u.change(ctx, u.plan.Identity, func(e engine, state podstate.State) error {
		last, sandbox := state.Latest(want.Create.Labels[layout.Container]), state.Sandbox()
		switch now := u.remedy(state, want); {
		case now == leave:
			return nil
		case now != needed:
			return podbridge.Errorf(podbridge.ErrTransient, "pod %s changed during its update", u.plan.Identity)
		case now == resizeInPlace:
			return e.resize(ctx, last, u.limits(last, want))
		}
		if err := fillIn(want.Create.Config, layout.Addresses(sandbox)); err != nil {
			return err
		}
		var err error
		if needed == addEphemeral {
			err = e.addEphemeral(ctx, state, want)
		} else {
			u.limits(last, want).setIn(&last.HostConfig.Resources)
			want.Create.Healthcheck = last.Config.Healthcheck
			err = e.createSuccessor(ctx, state, last, want.Create.Config)
		}
		if err != nil {
			return err
		}
		return e.advance(ctx, u.plan.Identity)
	})
}

func (u update) remedy(state podstate.State, want *hyper.Container) remedy {
	name := want.Create.Labels[layout.Container]
	last, ephemeral := state.Latest(name), want.Create.Labels[layout.Ephemeral] != ""
	switch {
	case state.Over() || state.Incomplete() || state.Sandbox() == nil:
		return leave
	case ephemeral && last == nil && u.duties.Has(podbridge.DutyEphemeral):
		return addEphemeral
	case ephemeral || last == nil || last.HostConfig == nil || state.Done(name):
		return leave
	case u.duties.Has(podbridge.DutyImages) && last.Config.Labels[layout.Image] != want.Create.Labels[layout.Image]:
		return replace
	}
	present, wanted := limitsOf(&last.HostConfig.Resources), u.limits(last, want)
	all := u.plan.AllContainers()
	i := slices.IndexFunc(all, func(c *plan.Container) bool { return c.Name == name })
	switch {
	case i < 0 || present == wanted:
		return leave
	case !last.State.Running:
	case present.cpu != wanted.cpu && slices.Contains(all[i].RestartOnResize, v1.ResourceCPU),
		present.memory != wanted.memory && slices.Contains(all[i].RestartOnResize, v1.ResourceMemory):
		return replace
	}
	return resizeInPlace
}

// limits are the resources that a resize can change.
type limits struct {
	cpu    struct{ shares, quota, period int64 }
	memory struct{ limit, withSwap, reservation int64 }
}

func limitsOf(r *container.Resources) (l limits) {
	l.cpu.shares, l.cpu.quota, l.cpu.period = r.CPUShares, r.CPUQuota, r.CPUPeriod
	l.memory.limit, l.memory.withSwap, l.memory.reservation = r.Memory, r.MemorySwap, r.MemoryReservation
	return l
}

func (l limits) setIn(r *container.Resources) {
	r.CPUShares, r.CPUQuota, r.CPUPeriod = l.cpu.shares, l.cpu.quota, l.cpu.period
	r.Memory, r.MemorySwap, r.MemoryReservation = l.memory.limit, l.memory.withSwap, l.memory.reservation
}

// limits returns what a container should have. It leaves swap alone on a kernel that can't
// limit it, for which the engine notes -1.
func (u update) limits(last *container.InspectResponse, want *hyper.Container) limits {
	if !u.duties.Has(podbridge.DutyResize) {
		return limitsOf(&last.HostConfig.Resources)
	}
	wanted := limitsOf(&want.Create.HostConfig.Resources)
	if last.HostConfig.MemorySwap < 0 {
		wanted.memory.withSwap = last.HostConfig.MemorySwap
	}
	return wanted
}

// resize changes a container in place. As a kubelet does, it holds back a memory limit below
// what is in use, at which the kernel would kill a process.
func (e engine) resize(ctx context.Context, c *container.InspectResponse, wanted limits) error {
	name, present := c.Config.Labels[layout.Container], limitsOf(&c.HostConfig.Resources)
	if wanted.cpu.quota == 0 && present.cpu.quota != 0 || wanted.memory.limit == 0 && present.memory.limit != 0 {
		return podbridge.Errorf(podbridge.ErrUnsupported, "the engine can't take a limit away from container %q", name)
	}
	if limit := wanted.memory.limit; c.State.Running && limit > 0 && (limit < present.memory.limit || present.memory.limit == 0) {
		stats, err := e.stats(ctx, c)
		if err != nil {
			return vanished(err)
		}
		if stats.WorkingSetBytes >= uint64(limit) {
			return podbridge.Errorf(podbridge.ErrNoCapacity, "container %q uses %d bytes of memory, more than its new limit of %d", name, stats.WorkingSetBytes, limit)
		}
	}
	var change container.UpdateConfig
	wanted.setIn(&change.Resources)
	return vanished(e.run(ctx, "resize container", func(ctx context.Context, api *client.Client) error {
		_, err := api.ContainerUpdate(ctx, c.ID, change)
		return err
	}))
}

func (e engine) addEphemeral(ctx context.Context, state podstate.State, c *hyper.Container) error {
	sandbox, host, name := state.Sandbox(), c.Create.HostConfig, c.Create.Labels[layout.Container]
	pod := layout.ParseName(sandbox.Name).Base
	joinByID(host, pod, sandbox.ID)
	if member, ok := strings.CutPrefix(host.PidMode.Container(), pod+"-"); ok {
		target := state.Latest(member)
		if target == nil || target.State.Status != container.StateRunning {
			return because("CreateContainerError", podbridge.ErrTransient, "the target %q of ephemeral container %q is not running", member, name)
		}
		host.PidMode = container.PidMode("container:" + target.ID)
	}
	for _, m := range host.Mounts {
		// The engine would make an empty volume of that name, which nothing deletes.
		held := slices.ContainsFunc(sandbox.HostConfig.Mounts, func(held mount.Mount) bool { return held.Source == m.Source })
		if m.Type == mount.TypeVolume && !held {
			return podbridge.Errorf(podbridge.ErrUnsupported, "ephemeral container %q mounts at %s a volume that the pod did not start with", name, m.Target)
		}
	}
	return e.join(ctx, sandbox, c)
}
