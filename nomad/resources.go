package nomad

import (
	"cmp"
	"math"
	"strconv"

	"github.com/hashicorp/nomad/api"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/units"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

const (
	// defaultMemory is for a container that sets none, unless the node has its own.
	defaultMemory = 300 * units.MiB

	minMemoryMB = 10
	// unlimitedMB is more than any machine has. Only recent versions of Nomad know of no limit.
	unlimitedMB = 1 << 24
	// A kubelet raises a CPU limit to minMilliCPU, since the kernel takes no smaller quota.
	minMilliCPU = 10
	// Standard output and standard error each keep this many files of this size.
	logFiles, logFileMB = 2, 10
)

func (k *task) resources() {
	k.Resources = &api.Resources{CPU: ptr.To(k.cpu())}
	if k.cfg.MemoryOversubscription && k.cfg.Driver != DriverRawExec {
		k.oversubscribeMemory()
	} else {
		k.Resources.MemoryMB = ptr.To(k.memory())
	}
	for _, e := range k.c.Resources.Extended {
		device, ok := k.cfg.Devices[e.Name]
		if !ok && e.Counted {
			continue
		} else if !ok {
			k.t.Refuse(e.Field, podbridge.CodeNotConfigured, "The container would not get this resource. The operator can map it to a Nomad device in the setting devices.")
			continue
		}
		k.t.Done(e.Field)
		k.Resources.Devices = append(k.Resources.Devices, &api.RequestedDevice{Name: device, Count: ptr.To(uint64(max(e.Amount, 0)))})
	}
}

// cpu returns MHz. Nomad has one amount, which it reserves and can make the cap.
// A container that asks for none gets the least, since Kubernetes' scheduler counts none for it.
func (k *task) cpu() int {
	r := &k.c.Resources
	field, milli := r.CPURequest.Field, r.CPURequest.Take(k.t)
	switch {
	case !r.CPULimit.Set() || !k.docker():
	case k.cfg.MaxCores > 0 && r.CPULimit.Value/1000 >= int64(k.cfg.MaxCores):
		// No machine could reserve this limit, and no container could pass it.
		k.t.Approximate(r.CPULimit.Field, podbridge.CodeDiffers, "No machine has more cores than this limit, so the container's cgroup shows none.")
	default:
		k.Config["cpu_hard_limit"] = true
		k.reservesLimit(r.CPURequest, r.CPULimit)
		field, milli = r.CPULimit.Field, max(r.CPULimit.Take(k.t), minMilliCPU)
		if milli < 2*minMilliCPU {
			// The driver rounds each core's share down, which could bring the quota below the least.
			k.Config["cpu_cfs_period"] = 2 * plan.CPUPeriod
		}
	}
	mhz, _ := units.Steps(min(cmp.Or(milli, k.p.DefaultCPU), math.MaxInt64/podjob.MaxMHzPerCore)*int64(k.cfg.MHzPerCore), 1000)
	return k.bounded(field, max(mhz, podjob.MinMHz))
}

// oversubscribeMemory reserves the request, and enforces the limit.
func (k *task) oversubscribeMemory() {
	r := &k.c.Resources
	most := int64(unlimitedMB)
	if r.MemoryLimit.Set() {
		most = k.memoryLimit(r.MemoryLimit.Take(k.t))
	} else if shared := k.p.Resources.MemoryLimit; shared.Set() {
		most = k.memoryLimit(shared.Value)
	}
	reserved, _ := units.Steps(cmp.Or(r.MemoryRequest.Take(k.t), k.p.DefaultMemory), units.MiB)
	reserved = max(reserved, minMemoryMB)
	k.Resources.MemoryMB = ptr.To(k.bounded(r.MemoryRequest.Field, reserved))
	k.Resources.MemoryMaxMB = ptr.To(k.bounded(cmp.Or(r.MemoryLimit.Field, k.p.Resources.MemoryLimit.Field), max(most, reserved)))
}

// memoryLimit returns a limit in MiB.
func (k *task) memoryLimit(bytes int64) int64 {
	mb, exact := units.Steps(bytes, units.MiB)
	if !exact || mb < minMemoryMB {
		mb = max(mb, minMemoryMB)
		k.t.Approximate(k.c.Resources.MemoryLimit.Field, podbridge.CodeRounded,
			"Nomad counts memory in whole Mi from 10Mi up, so the limit is "+strconv.FormatInt(mb, 10)+"Mi.")
	}
	return mb
}

// memory returns MiB. Without oversubscription, Nomad's one amount is a hard limit, so a
// container that may use its limit must reserve it.
func (k *task) memory() int {
	r := &k.c.Resources
	request := r.MemoryRequest.Take(k.t)
	var mb int64
	switch {
	case k.cfg.Driver == DriverRawExec:
		mb, _ = units.Steps(cmp.Or(request, k.p.DefaultMemory, defaultMemory), units.MiB)
	case r.MemoryLimit.Set():
		k.reservesLimit(r.MemoryRequest, r.MemoryLimit)
		mb = k.memoryLimit(r.MemoryLimit.Take(k.t))
	case k.docker() && !k.p.Resources.MemoryLimit.Set():
		// With this, the driver takes Nomad's amount for a reservation alone.
		k.Config["memory_hard_limit"] = unlimitedMB
		k.t.Approximate(k.c.Field.Child("resources.limits[memory]").NodeScope(), podbridge.CodeDiffers,
			"A container without a memory limit can use all of the machine's memory, but its cgroup shows a limit of 16Ti.")
		mb, _ = units.Steps(cmp.Or(request, k.p.DefaultMemory, defaultMemory), units.MiB)
	case k.docker():
		mb = k.memoryLimit(max(request, k.p.Resources.MemoryLimit.Value))
	default:
		mb = k.memoryLimit(max(request, cmp.Or(k.p.Resources.MemoryLimit.Value, k.p.DefaultMemory, defaultMemory)))
		k.t.Approximate(k.c.Field.Child("resources.limits[memory]").NodeScope(), podbridge.CodeDefaulted,
			"The exec driver limits every task's memory, so a container without a limit is killed above its request or the node's default (else 300Mi), whichever is more. "+
				"Set a memory limit, or have the operator turn on memory oversubscription.")
	}
	return k.bounded(cmp.Or(r.MemoryLimit.Field, r.MemoryRequest.Field, k.p.Resources.MemoryLimit.Field), max(mb, minMemoryMB))
}

func (k *task) reservesLimit(request, limit plan.Part[int64]) {
	if request.Value < limit.Value {
		k.t.Approximate(request.Field, podbridge.CodeRounded, "Nomad reserves the whole limit, not just this request. Lower the limit to fit more pods on a machine.")
	}
}

// bounded refuses an amount that no machine has, and that Nomad's sums might overflow on.
func (x *translator) bounded(f *plan.Field, amount int64) int {
	if amount > math.MaxInt32 {
		x.t.Refuse(f, podbridge.CodeTooLarge, "The amount is more than Nomad can count. Ask for less.")
	}
	return int(min(amount, math.MaxInt32))
}

// ephemeralDisk reserves room for the logs and for what the containers request. Nomad
// itself enforces no limit on it.
func (x *translator) ephemeralDisk() {
	var field *plan.Field
	requested, _ := units.Steps(x.p.Peak(func(c *plan.Container) int64 {
		field = cmp.Or(field, c.Resources.StorageRequest.Field)
		return c.Resources.StorageRequest.Take(x.t)
	}), units.MiB)
	logs := int64(len(x.all)) * 2 * logFiles * logFileMB
	x.group.EphemeralDisk = &api.EphemeralDisk{SizeMB: ptr.To(x.bounded(field, requested+logs))}
}
