package hyper

import (
	"cmp"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/units"
	"github.com/podbridge/podbridge/plan"
)

// A size is one of Hyper.sh's machines, with millicores and bytes.
type size struct {
	name        string
	cpu, memory int64
	text        string
}

// defaultMemory is that of s4, Hyper.sh's own default.
const defaultMemory = 512 * units.MiB

// sizes lists the machines, smallest first.
func sizes() [10]size {
	return [...]size{
		{"s1", 1000, 64 * units.MiB, "size s1 (1 core, 64Mi)"},
		{"s2", 1000, 128 * units.MiB, "size s2 (1 core, 128Mi)"},
		{"s3", 1000, 256 * units.MiB, "size s3 (1 core, 256Mi)"},
		{"s4", 1000, 512 * units.MiB, "size s4 (1 core, 512Mi)"},
		{"m1", 1000, 1 * units.GiB, "size m1 (1 core, 1Gi)"},
		{"m2", 2000, 2 * units.GiB, "size m2 (2 cores, 2Gi)"},
		{"m3", 2000, 4 * units.GiB, "size m3 (2 cores, 4Gi)"},
		{"l1", 4000, 4 * units.GiB, "size l1 (4 cores, 4Gi)"},
		{"l2", 4000, 8 * units.GiB, "size l2 (4 cores, 8Gi)"},
		{"l3", 8000, 16 * units.GiB, "size l3 (8 cores, 16Gi)"},
	}
}

func sizeNamed(name string) (size, bool) {
	for _, s := range sizes() {
		if s.name == name {
			return s, true
		}
	}
	return size{}, false
}

// smallest returns the first size that fits, or else the largest.
func smallest(cpu, memory int64) (s size) {
	for _, s = range sizes() {
		if s.cpu >= cpu && s.memory >= memory {
			break
		}
	}
	return s
}

// size returns the smallest size that holds a container's limits, else its requests.
func (x *translation) size(c *plan.Container) string {
	r := &c.Resources
	cpu, memory := limitElseRequest(r.CPULimit, r.CPURequest), limitElseRequest(r.MemoryLimit, r.MemoryRequest)
	wantCPU, wantMemory := cpu.Value, memory.Value
	if preset, ok := sizeNamed(x.cfg.DefaultSize); ok && !memory.Set() {
		wantCPU, wantMemory = cmp.Or(wantCPU, preset.cpu), preset.memory
	} else {
		wantCPU, wantMemory = cmp.Or(wantCPU, x.Plan.DefaultCPU), cmp.Or(wantMemory, x.Plan.DefaultMemory, defaultMemory)
	}
	s := smallest(wantCPU, wantMemory)
	x.fit(r.CPURequest, r.CPULimit, s.cpu, s)
	x.fit(r.MemoryRequest, r.MemoryLimit, s.memory, s)
	if !memory.Set() {
		x.Approximate(c.Field.Child("resources.limits[memory]"), podbridge.CodeDefaulted,
			"The container asks for no memory, so it is limited to "+s.text+". Set a limit.")
	}
	return s.name
}

func limitElseRequest(limit, request plan.Part[int64]) plan.Part[int64] {
	if limit.Set() {
		return limit
	}
	return request
}

// fit accounts for a request and a limit, given what the size has of that resource.
func (x *translation) fit(request, limit plan.Part[int64], has int64, s size) {
	x.Done(request.Field, limit.Field)
	switch {
	case request.Value > has:
		if request.Value == limit.Value {
			request = limit
		}
		x.Refuse(request.Field, podbridge.CodeUnsupported, "The container would get less than it asks for: the largest is "+s.text+". Ask for less, or run the pod on a real node.")
	case !limit.Set():
		x.Approximate(request.Field, podbridge.CodeRounded, "The container gets "+s.text+", and can't use more. Set a limit to choose a larger size.")
	case limit.Value != has:
		x.Approximate(limit.Field, podbridge.CodeRounded, "The container gets "+s.text+", the nearest that Hyper.sh has, and can use all of it.")
	}
}
