package nomad

import (
	"cmp"
	"math"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/units"
	"github.com/podbridge/podbridge/plan"
)

const (
	// The amounts of a container that sets none, unless the node has its own.
	defaultMilliCPU = 100
	defaultMemory   = 300 * units.MiB

	minMemoryMB = 10
	// Standard output and standard error each keep this many files of this size.
	logFiles, logFileMB = 2, 10
)

func (k *task) resources() {
	*k.Resources.CPU, *k.Resources.MemoryMB = k.cpu(), k.memory()
	for _, e := range k.c.Resources.Extended {
		device, ok := k.cfg.Devices[e.Name]
		if !ok {
			k.t.Refuse(e.Field, podbridge.CodeNotConfigured, "The container would not get this resource. The operator can map it to a Nomad device in the setting devices.")
			continue
		}
		k.t.Done(e.Field)
		k.Resources.Devices = append(k.Resources.Devices, &api.RequestedDevice{Name: device, Count: new(uint64(max(e.Amount, 0)))})
	}
}

// cpu returns MHz. Nomad has one amount, which it reserves and can make the cap.
func (k *task) cpu() int {
	r := &k.c.Resources
	field, milli := r.CPURequest.Field, r.CPURequest.Take(k.t)
	if r.CPULimit.Set() && k.docker() {
		k.Config["cpu_hard_limit"] = true
		k.reservesLimit(r.CPURequest, r.CPULimit)
		field, milli = r.CPULimit.Field, r.CPULimit.Take(k.t)
	}
	if milli == 0 {
		milli = cmp.Or(k.p.DefaultCPU, defaultMilliCPU)
	}
	mhz, _ := units.Steps(min(milli, math.MaxInt64/maxMHzPerCore)*int64(k.cfg.MHzPerCore), 1000)
	return k.bounded(field, mhz)
}

// memory returns MiB. Nomad's one amount is a hard limit, unless the cluster has
// oversubscription on, so a container that may use its limit must reserve it.
func (k *task) memory() int {
	r := &k.c.Resources
	limit, confined := r.MemoryLimit, k.cfg.Driver != DriverRawExec
	bytes := r.MemoryRequest.Take(k.t)
	switch {
	case confined && limit.Set():
		k.reservesLimit(r.MemoryRequest, limit)
		bytes = limit.Take(k.t)
	case confined:
		bytes = max(bytes, cmp.Or(k.p.Resources.MemoryLimit.Value, k.p.DefaultMemory, defaultMemory))
	case bytes == 0:
		bytes = cmp.Or(k.p.DefaultMemory, defaultMemory)
	}
	mb, exact := units.Steps(bytes, units.MiB)
	if mb < minMemoryMB {
		mb, exact = minMemoryMB, false
	}
	switch {
	case confined && !limit.Set():
		k.t.Approximate(k.c.Field.Child("resources.limits[memory]"), podbridge.CodeDefaulted,
			"Nomad limits every task's memory, so the container is killed above "+strconv.FormatInt(mb, 10)+"Mi. Set a memory limit.")
	case confined && !exact:
		k.t.Approximate(limit.Field, podbridge.CodeRounded, "Nomad counts memory in whole Mi from 10Mi up, so the limit is "+strconv.FormatInt(mb, 10)+"Mi.")
	}
	return k.bounded(cmp.Or(limit.Field, r.MemoryRequest.Field, k.p.Resources.MemoryLimit.Field), mb)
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
// enforces no limit on it.
func (x *translator) ephemeralDisk() {
	var field *plan.Field
	requested, _ := units.Steps(x.p.Peak(func(c *plan.Container) int64 {
		field = cmp.Or(field, c.Resources.StorageRequest.Field)
		return c.Resources.StorageRequest.Take(x.t)
	}), units.MiB)
	logs := int64(len(x.all)) * 2 * logFiles * logFileMB
	*x.group.EphemeralDisk.SizeMB = x.bounded(field, requested+logs)
}
