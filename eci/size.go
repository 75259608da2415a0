package eci

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/units"
	"github.com/podbridge/podbridge/plan"
)

const (
	resourceGPU = "nvidia.com/gpu"
	// defaultMemoryGiB is what a group gets that asks for no size.
	defaultMemoryGiB = 4
	// scratch is the disk that every group has.
	scratch = 30 * units.GiB
)

// A size is millicores and bytes of memory.
type size struct{ cpu, memory int64 }

func (s size) holds(other size) bool { return s.cpu >= other.cpu && s.memory >= other.memory }

func (s size) String() string {
	return decimal(vCPUs(s.cpu)) + " vCPU and " + decimal(gibibytes(s.memory)) + " GiB"
}

func vCPUs(milli int64) float64 { return float64(milli) / 1000 }

func gibibytes(bytes int64) float64 { return float64(bytes) / float64(units.GiB) }

// sold lists the sizes that ECI sells in every region: for so many millicores, memory
// from the least to the most MiB, doubling.
var sold = [...]struct{ cpu, least, most int64 }{
	{250, 512, 1 << 10}, {500, 1 << 10, 2 << 10}, {1000, 2 << 10, 8 << 10}, {2000, 1 << 10, 16 << 10},
	{4000, 2 << 10, 32 << 10}, {8000, 4 << 10, 64 << 10}, {12_000, 12 << 10, 96 << 10}, {16_000, 16 << 10, 128 << 10},
	{24_000, 24 << 10, 192 << 10}, {32_000, 32 << 10, 256 << 10}, {52_000, 96 << 10, 384 << 10}, {64_000, 128 << 10, 512 << 10},
}

// smallestSold returns the size with the fewest vCPUs, and then the least memory, that
// holds need. If none does, it returns the largest.
func smallestSold(need size) (s size, ok bool) {
	for _, row := range sold {
		for mib := row.least; mib <= row.most; mib *= 2 {
			s = size{row.cpu, mib * units.MiB}
			if s.holds(need) {
				return s, true
			}
		}
	}
	return s, false
}

// A demand is what a pod needs of one resource.
type demand struct {
	amount int64
	// field is the first that asks for any, and limit the pod's own.
	field *plan.Field
	limit plan.Part[int64]
	// unlimited is the first container that nothing limits.
	unlimited *plan.Container
}

// demandFor counts each container's limit, else its request, else the default. A group
// has its machine to itself, so that meets every request.
func (b *builder) demandFor(byDefault int64, of func(*plan.Resources) (request, limit plan.Part[int64])) demand {
	request, limit := of(&b.p.Resources)
	b.t.Done(request.Field)
	d := demand{amount: max(request.Value, limit.Value), field: cmp.Or(limit.Field, request.Field), limit: limit}
	if d.field != nil {
		byDefault = 0
	}
	peak := b.p.Peak(func(c *plan.Container) int64 {
		request, limit := of(&c.Resources)
		d.field = cmp.Or(d.field, limit.Field, request.Field)
		if !limit.Set() && !d.limit.Set() && d.unlimited == nil {
			d.unlimited = c
		}
		return cmp.Or(limit.Value, request.Take(b.t), byDefault)
	})
	d.amount = max(d.amount, peak)
	return d
}

// size chooses the group's machine and disk.
func (b *builder) size() {
	cpu := b.demandFor(b.p.DefaultCPU, func(r *plan.Resources) (_, _ plan.Part[int64]) { return r.CPURequest, r.CPULimit })
	memory := b.demandFor(b.p.DefaultMemory, func(r *plan.Resources) (_, _ plan.Part[int64]) { return r.MemoryRequest, r.MemoryLimit })
	need := size{cpu.amount, memory.amount}
	if b.spec.InstanceType == "" && b.needsGPU() {
		b.spec.InstanceType = b.gpuInstanceType()
	}
	switch {
	case b.spec.InstanceType != "":
		b.t.Approximate(cmp.Or(memory.field, cpu.field), podbridge.CodeUnconfirmed,
			"The instance type sets the container group's size, and nothing checks that it holds the pod's CPU and memory. Choose a type that does.")
	case b.annotatedSize != size{}:
		b.setSize(b.annotatedSize, &cpu, &memory)
		if !b.annotatedSize.holds(need) {
			b.t.Approximate(annotationField(annotationSpecs), podbridge.CodeDiffers,
				"The pod's containers ask for "+need.String()+", which is more. ECI may enlarge the group and bill for that, or reject it. Raise this size.")
		}
	case need == size{}:
		b.t.Approximate(b.p.Containers[0].Field.Child("resources").NodeScope(), podbridge.CodeDefaulted,
			"A pod that asks for no CPU or memory gets ECI's default of 2 vCPU and 4 GiB, and is billed for that. Set resources, or the node's defaultResources.")
		cpu.unlimited, memory.unlimited = nil, nil
	default:
		b.roundUp(need, &cpu, &memory)
	}
	if c := cmp.Or(memory.unlimited, cpu.unlimited); c != nil {
		b.t.Approximate(c.Field.Child("resources.limits").NodeScope(), podbridge.CodeDiffers,
			"A container without a CPU or memory limit can use no more than its container group has, which may be little more than its request. Set limits for what it needs.")
	}
	b.storage()
}

func (b *builder) roundUp(need size, cpu, memory *demand) {
	got, ok := smallestSold(need)
	b.setSize(got, cpu, memory)
	for _, c := range b.p.Containers {
		if !c.Resources.MemoryRequest.Set() && !b.p.Resources.MemoryRequest.Set() && b.p.DefaultMemory == 0 {
			b.t.Approximate(c.Field.Child("resources.requests").Key("memory"), podbridge.CodeDefaulted, "The container asks for no memory, so it gets only what is left of the container group's "+
				decimal(gibibytes(got.memory))+" GiB. Ask for what it needs.")
		}
	}
	switch {
	case !ok:
		f := memory.field
		if need.cpu > got.cpu {
			f = cpu.field
		}
		b.t.Refuse(cmp.Or(f, plan.At("spec.containers")), podbridge.CodeNotConfigured, "The pod needs "+need.String()+", and would get ECI's largest size, "+got.String()+
			". Name a larger instance type in the annotation "+annotationPrefix+annotationSpecs+".")
	case got != need:
		f := cmp.Or(cpu.field, memory.field)
		if got.memory != need.memory {
			f = cmp.Or(memory.field, f)
		}
		b.t.Approximate(f, podbridge.CodeRounded, "The container group gets "+got.String()+
			", the smallest size that ECI sells everywhere and that holds the pod, and is billed for that. Ask for that much to use it all.")
	}
}

// setSize sends the group's size, which is all that enforces a limit on the whole pod.
func (b *builder) setSize(s size, cpu, memory *demand) {
	b.spec.CPU, b.spec.Memory = vCPUs(s.cpu), gibibytes(s.memory)
	if cpu.limit.Value == s.cpu {
		b.t.Done(cpu.limit.Field)
	}
	if memory.limit.Value == s.memory {
		b.t.Done(memory.limit.Field)
	}
}

// storage asks for what the pod needs beyond the disk that every group has.
func (b *builder) storage() {
	need := b.demandFor(0, func(r *plan.Resources) (_, _ plan.Part[int64]) { return r.StorageRequest, r.StorageLimit })
	var dirs int64
	for _, v := range b.p.Volumes {
		if v.EmptyDir != nil && !v.EmptyDir.Memory.Value {
			dirs = units.Add(dirs, v.EmptyDir.SizeLimit.Value)
		}
	}
	extra, _ := units.Steps(max(need.amount, dirs, scratch)-scratch, units.GiB)
	field := plan.At("spec.volumes")
	switch {
	case b.spec.EphemeralStorage > extra:
		extra, field = b.spec.EphemeralStorage, annotationField(annotationStorage)
	case need.amount >= dirs:
		field = need.field
	}
	if extra > maxExtraDiskGiB {
		b.t.Refuse(field, podbridge.CodeTooLarge, "The pod needs "+strconv.FormatInt(extra, 10)+
			" GiB beyond the 30 that every container group has, and would get ECI's most, 5000. Keep the data in a claim.")
	}
	b.spec.EphemeralStorage = min(extra, maxExtraDiskGiB)
}

// gpuInstanceType returns the operator's types for a pod that has GPUs and names none.
func (b *builder) gpuInstanceType() string {
	if b.annotatedSize != (size{}) {
		b.annotatedSize = size{}
		b.ignore(annotationSpecs, "A pod with GPUs gets its size from an instance type. Name one here.")
	}
	for _, entry := range sortedKeys(b.cfg.GPUInstanceTypes) {
		key, want, _ := strings.Cut(entry, "=")
		if value, ok := b.p.NodeSelector[key]; ok && value == want {
			return b.cfg.GPUInstanceTypes[entry]
		}
	}
	return b.cfg.DefaultGPUInstanceType
}

func (b *builder) needsGPU() bool {
	return slices.ContainsFunc(b.all, func(c *plan.Container) bool {
		return slices.ContainsFunc(c.Resources.Extended, func(e plan.Extended) bool { return e.Name == resourceGPU })
	})
}

// resources sets a container's limits. Its requests went into the group's size.
func (b *builder) resources(spec *ContainerSpec, r *plan.Resources) {
	spec.CPU, spec.Memory = vCPUs(r.CPULimit.Take(b.t)), gibibytes(r.MemoryLimit.Take(b.t))
	b.t.Approximate(r.StorageLimit.Field, podbridge.CodeDiffers,
		"The container group's disk is made large enough for this, but the container is not evicted if it uses more.")
	for _, e := range r.Extended {
		if e.Name != resourceGPU {
			continue
		}
		if b.spec.InstanceType == "" {
			b.t.Refuse(e.Field, podbridge.CodeNotConfigured, "ECI gives GPUs only with an instance type, so the container would get none. Name a type in the annotation "+
				annotationPrefix+annotationSpecs+", or have the operator set gpuInstanceTypes or defaultGPUInstanceType.")
			continue
		}
		b.t.Done(e.Field)
		spec.GPU = e.Amount
	}
}

// useSpecs reads a list of sizes ("2-4Gi") and instance types, in order of preference.
// The API takes one size, or up to five types.
func (b *builder) useSpecs(specs []string) (problem string) {
	const format = `a list of instance types such as "ecs.c6.xlarge", or of vCPUs and memory such as "2-4Gi"`
	var types []string
	for i, spec := range specs {
		if strings.HasPrefix(spec, "ecs.") {
			types = append(types, spec)
			continue
		}
		cpuText, memoryText, _ := strings.Cut(spec, "-")
		cpu, cpuOK := parseAmount(cpuText)
		memory, memoryOK := parseBytes(memoryText)
		if !cpuOK || !memoryOK {
			return format
		}
		if i == 0 {
			b.annotatedSize = size{cpu.MilliValue(), memory}
		}
	}
	used := specs[:min(1, len(specs))]
	if b.annotatedSize == (size{}) {
		used = types[:min(len(types), maxInstanceTypes)]
		b.spec.InstanceType = strings.Join(used, ",")
	}
	if len(used) == 0 {
		return format
	}
	if len(used) < len(specs) {
		b.t.Approximate(annotationField(annotationSpecs), podbridge.CodeDiffers,
			"ECI's API takes one size or up to 5 instance types, so only "+strings.Join(used, ", ")+" is tried. To have alternatives, list instance types alone.")
	}
	return ""
}
