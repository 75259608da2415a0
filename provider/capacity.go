package provider

import (
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/units"
)

// defaultPods is a kubelet's default. A scheduler sends nothing to a node that states no number of pods.
const defaultPods = 110

// Capacity asks the back end what the node holds in all. The number of pods is Config.MaxPods, or
// else the back end's, or else 110. The call also renews [Provider.Allocatable].
func (p *Provider) Capacity(ctx context.Context) (v1.ResourceList, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	stated, err := call(ctx, p, "Capacity", func(ctx context.Context, b backend.Backend) (v1.ResourceList, error) { return b.Capacity(ctx) })
	if err != nil {
		return nil, err
	}
	machines, err := call(ctx, p, "MachineCapacities", func(ctx context.Context, b backend.MachineReader) ([]backend.MachineCapacity, error) {
		return b.MachineCapacities(ctx)
	})
	if podbridge.KindOf(err) == podbridge.ErrUnsupported {
		machines = []backend.MachineCapacity{{Capacity: stated, Reserved: slices.Collect(maps.Keys(stated))}}
	} else if err != nil {
		return nil, err
	}
	// A back end of whole pods makes those wait that it has no room for. Nothing else guards a runtime's machine.
	p.guarded = nil
	if err == nil && p.node.Runtime {
		p.guarded = []v1.ResourceName{v1.ResourcePods, v1.ResourceCPU, v1.ResourceMemory}
	}

	capacity := v1.ResourceList{v1.ResourcePods: *resource.NewQuantity(defaultPods, resource.DecimalSI)}
	maps.Copy(capacity, stated.DeepCopy())
	if p.cfg.MaxPods > 0 {
		capacity[v1.ResourcePods] = *resource.NewQuantity(int64(p.cfg.MaxPods), resource.DecimalSI)
		p.guarded = append(p.guarded, v1.ResourcePods)
	}
	p.allocatable = allocatable(capacity, machines, p.cfg.SystemReserved)
	p.node.Options.Node.Allocatable = p.allocatable.DeepCopy()
	maps.Copy(p.node.Options.Node.Allocatable, p.cfg.Node.Allocatable)
	return capacity, nil
}

// Allocatable returns how much of the latest [Provider.Capacity] is for pods, or nil before the
// first. It leaves out the system's share of each machine, and what other workloads hold there.
// It also stands in for what Config.Node.Allocatable lacks.
func (p *Provider) Allocatable() v1.ResourceList {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.allocatable.DeepCopy()
}

func allocatable(capacity v1.ResourceList, machines []backend.MachineCapacity, systemReserved v1.ResourceList) v1.ResourceList {
	left := capacity.DeepCopy()
	for name, amount := range left {
		for _, m := range machines {
			taken, set := systemReserved[name]
			size := m.Capacity[name]
			if !set && !slices.Contains(m.Reserved, name) {
				taken = systemShare(name, size)
			}
			taken = taken.DeepCopy()
			if taken.Add(m.Used[name]); taken.Cmp(size) > 0 {
				taken = size
			}
			amount.Sub(taken)
		}
		if amount.Sign() < 0 { // A machine has joined between the two calls.
			amount.Set(0)
		}
		left[name] = amount
	}
	return left
}

// systemShare returns what a machine of a size keeps for its operating system and its engine.
func systemShare(name v1.ResourceName, size resource.Quantity) resource.Quantity {
	switch name {
	case v1.ResourceCPU:
		return *resource.NewMilliQuantity(50+size.MilliValue()/200, resource.DecimalSI)
	case v1.ResourceMemory:
		mebibytes := size.Value() / units.MiB
		return *resource.NewQuantity(min(256+mebibytes/25, mebibytes/4)*units.MiB, resource.BinarySI)
	case v1.ResourceEphemeralStorage:
		return *resource.NewQuantity(size.Value()/10, resource.BinarySI) // Below this, pods are evicted.
	}
	return resource.Quantity{}
}
