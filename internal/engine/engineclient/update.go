package engineclient

import (
	"context"
	"slices"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/engine/podstate"
	"github.com/podbridge/podbridge/internal/scrub"
	"github.com/podbridge/podbridge/plan"
)

// Update implements backend.Updater, on Docker. It resizes the running containers that need no
// restart for that. A change that fails holds up no other.
func (c *Client) Update(ctx context.Context, p *plan.Plan) error {
	err := c.engine().hiding(p.Scrub).change(ctx, p.Identity, func(e engine, state podstate.State) error {
		if !state.Duties().Has(podbridge.DutyUpdates) {
			return podbridge.Errorf(podbridge.ErrUnsupported, "pod %s was not made to be changed", p.Identity)
		}
		request, _, err := e.prepareFor(p, state)
		if err != nil || !state.Duties().Has(podbridge.DutyResize) {
			return err
		}
		for _, planned := range p.AllContainers() {
			if last, _ := state.Runs(planned.Name); last != nil && last.Running() && last.HostConfig != nil {
				// The caller repeats the call unless the error is for good.
				failed := e.resize(ctx, last, limitsOf(&requestOf(request, planned.Name).Create.HostConfig.Resources), planned.RestartOnResize)
				if err == nil || podbridge.KindOf(failed) == podbridge.ErrTransient {
					err = failed
				}
			}
		}
		return err
	})
	return scrub.Error(err, p.Scrub)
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

// resize changes a container in place. As a kubelet does, it holds back a memory limit below
// what is in use, at which the kernel would kill a process.
func (e engine) resize(ctx context.Context, c *podstate.Container, wanted limits, needRestart []v1.ResourceName) error {
	name, present := c.Member(), limitsOf(&c.HostConfig.Resources)
	if present.memory.withSwap < 0 { // The kernel can't limit swap.
		wanted.memory.withSwap = present.memory.withSwap
	}
	if present == wanted || present.cpu != wanted.cpu && slices.Contains(needRestart, v1.ResourceCPU) ||
		present.memory != wanted.memory && slices.Contains(needRestart, v1.ResourceMemory) {
		return nil
	}
	if wanted.cpu.quota == 0 && present.cpu.quota != 0 || wanted.memory.limit == 0 && present.memory.limit != 0 {
		return podbridge.Errorf(podbridge.ErrUnsupported, "the engine can't take a limit away from container %q", name)
	}
	if limit := wanted.memory.limit; limit > 0 && (limit < present.memory.limit || present.memory.limit == 0) {
		measured, err := e.stats(ctx, c)
		if err != nil {
			return err
		}
		if stats := containerStats(c, &measured); stats.WorkingSetBytes >= uint64(limit) {
			return podbridge.Errorf(podbridge.ErrNoCapacity, "container %q uses %d bytes of memory, more than its new limit of %d", name, stats.WorkingSetBytes, limit)
		}
	}
	var change container.UpdateConfig
	wanted.setIn(&change.Resources)
	return e.update(ctx, c.ID, change)
}

func (e engine) update(ctx context.Context, id string, change container.UpdateConfig) error {
	return vanished(e.run(ctx, "update container", func(ctx context.Context, api *client.Client) error {
		_, err := api.ContainerUpdate(ctx, id, change)
		return err
	}))
}
