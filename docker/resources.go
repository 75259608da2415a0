package docker

import (
	"cmp"
	"math"

	"github.com/docker/docker/api/types/container"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/units"
	"github.com/podbridge/podbridge/plan"
)

const minMemory = 6 * units.MiB

func (x *translation) resources(out *container.Resources, c *plan.Container) {
	r := c.Resources
	r.CPULimit, r.MemoryLimit = x.limit(r.CPULimit, x.Plan.Resources.CPULimit), x.limit(r.MemoryLimit, x.Plan.Resources.MemoryLimit)
	if pod := &x.Plan.Resources; len(x.All) == 1 {
		x.Done(r.CPURequest.Field, r.MemoryRequest.Field)
		r.CPURequest, r.MemoryRequest = cmp.Or(pod.CPURequest, r.CPURequest), cmp.Or(pod.MemoryRequest, r.MemoryRequest)
	}
	x.Done(r.CPURequest.Field)
	// A quota, unlike NanoCpus, may be more than the engine's host has.
	out.CPUShares, out.CPUQuota = r.CPUShares(), r.CPUQuota()
	if out.CPUQuota > 0 {
		out.CPUPeriod = plan.CPUPeriod
	}
	out.Memory = x.memory(r.MemoryLimit)
	out.MemorySwap = out.Memory // Memory and swap together: no swap.
	if r.MemoryRequest.Value != r.MemoryLimit.Value {
		out.MemoryReservation = min(x.memory(r.MemoryRequest), cmp.Or(out.Memory, math.MaxInt64))
	} else {
		out.MemoryReservation = out.Memory
		x.Done(r.MemoryRequest.Field)
	}
	if x.Duties.Has(podbridge.DutyEviction) {
		for _, storage := range []*plan.Field{r.StorageRequest.Field, r.StorageLimit.Field} {
			x.Approximate(storage, podbridge.CodeDiffers,
				"Eviction counts what the container writes, and the pod's emptyDirs. The engine does not tell the size of logs, so those don't count.")
		}
	}
	for _, e := range r.Extended {
		if e.Name == "nvidia.com/gpu" {
			x.Done(e.Field)
			out.DeviceRequests = []container.DeviceRequest{{Driver: "nvidia", Count: int(min(e.Amount, 1<<16)), Capabilities: [][]string{{"gpu"}}}}
		}
	}
}

// limit returns a container's own limit, else the pod's.
func (x *translation) limit(own, pods plan.Part[int64]) plan.Part[int64] {
	x.Done(own.Field)
	switch {
	case own.Set() && (!pods.Set() || own.Value <= pods.Value):
		if len(x.All) == 1 {
			x.Done(pods.Field)
		}
		return own
	case len(x.All) > 1:
		x.Approximate(pods.Field, podbridge.CodeDiffers, "Each container without a limit of its own gets this one, so together they may use more. Set a limit on each.")
	default:
		x.Done(pods.Field)
	}
	return pods
}

func (x *translation) memory(amount plan.Part[int64]) int64 {
	x.Done(amount.Field)
	if amount.Set() && amount.Value < minMemory {
		x.Approximate(amount.Field, podbridge.CodeRounded, "The engine takes no less than 6Mi, so that is what is set.")
		return minMemory
	}
	return amount.Value
}
