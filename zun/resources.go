package zun

import (
	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/units"
	"github.com/podbridge/podbridge/plan"
)

// cpu returns the request in cores. Zun makes a weight of it, as a kubelet does.
func (b *builder) cpu(r *plan.Resources) float64 {
	b.Drop(r.CPULimit.Field, podbridge.CodeUnsupported,
		"Zun sets a CPU weight but no cap, so the container may use more while its host has CPU to spare. Limit the process's own threads if that matters.")
	milli := r.CPURequest.Take(b.Tracker)
	most := b.cfg.MaxCPUs * 1000
	switch {
	case milli == 0:
	case milli < minMilliCPU:
		milli = minMilliCPU
		b.Approximate(r.CPURequest.Field, podbridge.CodeRounded, "Zun reserves 100m, the least that it takes.")
	case milli > most:
		milli = most
		b.Approximate(r.CPURequest.Field, podbridge.CodeRounded,
			"Zun reserves only "+units.CPU(most)+" CPUs, the most that it takes. If the cloud takes more, the operator can set maxCPUs.")
	}
	return float64(milli) / 1000
}

// memory returns the limit in MiB. Zun enforces what it calls a request, so the pod's own
// request would get the container killed early.
func (b *builder) memory(r *plan.Resources) int64 {
	if !r.MemoryLimit.Set() {
		b.Drop(r.MemoryRequest.Field, podbridge.CodeUnsupported,
			"Zun can't reserve memory without making it a hard limit, so none is reserved. Set a memory limit.")
		return 0
	}
	mib, exact := units.Steps(r.MemoryLimit.Take(b.Tracker), units.MiB)
	if mib > b.cfg.MaxMemoryMiB {
		b.Done(r.MemoryRequest.Field)
		b.Refuse(r.MemoryLimit.Field, podbridge.CodeUnsupported,
			"Zun takes "+units.Bytes(b.cfg.MaxMemoryMiB*units.MiB)+" at most, so the memory would be neither reserved nor limited. Lower the limit; if the cloud takes more, the operator can set maxMemoryMiB.")
		return 0
	}
	if !exact || mib < minMemoryMiB {
		mib = max(mib, minMemoryMiB)
		b.Approximate(r.MemoryLimit.Field, podbridge.CodeRounded, "Zun takes whole MiB, and 4 at least, so the limit is "+units.Bytes(mib*units.MiB)+".")
	}
	if r.MemoryRequest.Value != r.MemoryLimit.Value {
		b.Approximate(r.MemoryRequest.Field, podbridge.CodeRounded, "Zun reserves the whole memory limit, not just this request. Lower the limit to reserve less.")
	}
	return mib
}
