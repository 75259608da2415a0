package plan

import (
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/internal/units"
)

// Resources are the requests and limits of a container or a pod. An amount of 0 is not
// set. A request that is absent copies its limit, and one that equals its limit needs
// no mark of its own.
type Resources struct {
	// CPURequest and CPULimit are in millicores.
	CPURequest, CPULimit Part[int64]
	// MemoryRequest and MemoryLimit are in bytes.
	MemoryRequest, MemoryLimit Part[int64]
	// StorageRequest and StorageLimit are ephemeral storage, in bytes.
	StorageRequest, StorageLimit Part[int64]
	// Extended holds all other resources, such as GPUs and huge pages, sorted by name.
	Extended []Extended
}

// Extended is an amount of a resource, such as nvidia.com/gpu, whose request equals its limit.
type Extended struct {
	Field  *Field
	Name   v1.ResourceName
	Amount int64
	// Counted is set if the node has the resource. If the back end knows no such device, the
	// resource is only a number for the scheduler, and the adapter leaves it over.
	Counted bool
}

// CPUPeriod is the period of [Resources.CPUQuota], in microseconds.
const CPUPeriod = 100_000

// CPUQuota returns the CFS quota that a kubelet sets, in microseconds per [CPUPeriod],
// or 0 without a CPU limit.
func (r *Resources) CPUQuota() int64 {
	const perMilli, least = CPUPeriod / 1000, 1000
	if r.CPULimit.Value == 0 {
		return 0
	}
	return max(least, min(r.CPULimit.Value, math.MaxInt64/perMilli)*perMilli)
}

// CPUShares returns the CPU weight that a kubelet sets for the CPU request.
func (r *Resources) CPUShares() int64 {
	const perCore, least, most = 1024, 2, 262144
	return max(least, min(min(r.CPURequest.Value, most)*perCore/1000, most))
}

// Peak returns the most that the containers that run at one time need together, given
// what each needs. It is for a back end that rounds or defaults each container's amount
// before it sizes the pod.
func (p *Plan) Peak(need func(*Container) int64) int64 {
	var running, peak int64
	for _, c := range p.InitContainers {
		with := units.Add(running, need(c))
		peak = max(peak, with)
		if c.Sidecar.Value {
			running = with
		}
	}
	for _, c := range p.Containers {
		running = units.Add(running, need(c))
	}
	return max(peak, running)
}

// podMemoryLimit returns the limit that a kubelet sets for the pod as a whole, or 0 if one of
// its containers may use any amount.
func (b *builder) podMemoryLimit() int64 {
	limitOf := func(c *Container) int64 { return c.Resources.MemoryLimit.Value }
	limit := b.plan.Resources.MemoryLimit.Value
	if limit == 0 {
		if slices.ContainsFunc(b.plan.AllContainers(), func(c *Container) bool { return limitOf(c) <= 0 }) {
			return 0
		}
		limit = b.plan.Peak(limitOf)
	}
	return units.Add(limit, max(0, amountOf(v1.ResourceMemory, b.spec.Overhead[v1.ResourceMemory])))
}

func (b *builder) podResources() {
	if b.spec.Resources != nil {
		b.plan.Resources = b.resources(b.root, b.spec.Resources)
	}
	for i := range b.spec.ResourceClaims {
		b.item(b.root, "resourceClaims", i, leftResourceClaim)
	}
}

func (b *builder) resources(owner *Field, spec *v1.ResourceRequirements) (r Resources) {
	for i := range spec.Claims {
		b.item(owner, "resources.claims", i, leftResourceClaim)
	}
	if len(spec.Requests)+len(spec.Limits) == 0 {
		return r
	}
	r.CPURequest, r.CPULimit = b.amounts(owner, spec, v1.ResourceCPU, "resources.requests[cpu]", "resources.limits[cpu]")
	r.MemoryRequest, r.MemoryLimit = b.amounts(owner, spec, v1.ResourceMemory, "resources.requests[memory]", "resources.limits[memory]")
	r.StorageRequest, r.StorageLimit = b.amounts(owner, spec, v1.ResourceEphemeralStorage,
		"resources.requests[ephemeral-storage]", "resources.limits[ephemeral-storage]")
	var others []v1.ResourceName
	for _, list := range [...]v1.ResourceList{spec.Requests, spec.Limits} {
		for name := range list {
			if name != v1.ResourceCPU && name != v1.ResourceMemory && name != v1.ResourceEphemeralStorage {
				others = append(others, name)
			}
		}
	}
	slices.Sort(others)
	for _, name := range slices.Compact(others) {
		request, limit := b.amounts(owner, spec, name, "resources.requests["+string(name)+"]", "resources.limits["+string(name)+"]")
		if request.Set() {
			request.Field.left = nil
		}
		if !limit.Set() {
			limit = request
		}
		if limit.Set() {
			_, onNode := b.opts.Node.Allocatable[name]
			counted := onNode && podspec.IsExtended(name)
			if limit.Field.left = leftExtended; counted {
				limit.Field.left = leftCounted
			}
			b.checkExtended(limit.Field, name, podspec.Request(spec, name).DeepCopy())
			r.Extended = append(r.Extended, Extended{limit.Field, name, limit.Value, counted})
		}
	}
	return r
}

// amounts returns the request and limit for one resource.
func (b *builder) amounts(owner *Field, spec *v1.ResourceRequirements, name v1.ResourceName, requestField, limitField string) (request, limit Part[int64]) {
	limit = part(b, owner, limitField, leftLimit, amountOf(name, spec.Limits[name]))
	request = part(b, owner, requestField, leftRequest, amountOf(name, podspec.Request(spec, name)))
	switch {
	case limit.Value < 0:
		b.invalid(limit.Field, "The amount is negative.")
	case request.Value < 0:
		b.invalid(request.Field, "The amount is negative.")
	case limit.Set() && request.Value > limit.Value:
		b.invalid(request.Field, "The request is larger than its limit.")
	case request.Set() && request.Value == limit.Value:
		request.Field.left = nil
	}
	return request, limit
}

func amountOf(name v1.ResourceName, q resource.Quantity) int64 { return podspec.Amount(name, q) }
