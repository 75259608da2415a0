package nomadclient

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"github.com/hashicorp/nomad/api"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/units"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

var _ backend.MachineReader = (*Client)(nil)

// Capacity sums the machines that can take pods: those that are ready and eligible, in
// the configured datacenters and node pool, and whose driver is healthy. What a machine
// reserves for itself does not count.
func (c *Client) Capacity(ctx context.Context) (v1.ResourceList, error) {
	cfg, machines, err := c.learnSettings(ctx)
	if err != nil {
		return nil, err
	}
	var all amounts
	for _, m := range machines {
		all.add(amountsOf(m))
	}
	capacity := all.list(&cfg)
	capacity[v1.ResourcePods] = *resource.NewQuantity(int64(c.cfg.MaxPods), resource.DecimalSI)
	return capacity, nil
}

// MachineCapacities implements backend.MachineReader. It counts the other jobs of every namespace in which
// the token may read jobs.
func (c *Client) MachineCapacities(ctx context.Context) ([]backend.MachineCapacity, error) {
	cfg, stubs, err := c.learnSettings(ctx)
	if err != nil {
		return nil, err
	}
	// The filter leaves out this node's pods, and what Nomad no longer holds room for.
	others, err := list[holding](ctx, c.api, "/v1/allocations", url.Values{
		"namespace": {api.AllNamespacesNamespace}, "resources": {"true"}, "task_states": {"false"},
		"filter": {`JobID not matches "^` + c.prefix + `-" and ClientStatus not matches "^(complete|failed|lost)$"`},
	})
	if err != nil {
		return nil, err
	}
	used := map[string]amounts{}
	for _, alloc := range others {
		sum := used[alloc.NodeID]
		sum.add(alloc.amounts())
		used[alloc.NodeID] = sum
	}
	machines := make([]backend.MachineCapacity, len(stubs))
	for i, m := range stubs {
		machines[i] = backend.MachineCapacity{Capacity: amountsOf(m).list(&cfg), Used: used[m.ID].list(&cfg)}
		for name, amount := range reservedOf(m).list(&cfg) {
			if !amount.IsZero() {
				machines[i].Reserved = append(machines[i].Reserved, name)
			}
		}
	}
	return machines, nil
}

// amounts are resources in Nomad's units.
type amounts struct {
	mhz, memoryMB, diskMB int64
	devices               []device
}

type device struct{ vendor, kind, model string }

// is takes a name of the form "type", "vendor/type" or "vendor/type/model".
func (d device) is(name string) bool {
	return name == d.kind || name == d.vendor+"/"+d.kind || name == d.vendor+"/"+d.kind+"/"+d.model
}

func (a *amounts) add(b amounts) {
	a.mhz, a.memoryMB, a.diskMB, a.devices = a.mhz+b.mhz, a.memoryMB+b.memoryMB, a.diskMB+b.diskMB, append(a.devices, b.devices...)
}

func (a amounts) list(cfg *nomad.Config) v1.ResourceList {
	list := v1.ResourceList{
		v1.ResourceCPU:              *resource.NewMilliQuantity(a.mhz*1000/int64(cmp.Or(cfg.MHzPerCore, podjob.DefaultMHzPerCore)), resource.DecimalSI),
		v1.ResourceMemory:           *resource.NewQuantity(a.memoryMB*units.MiB, resource.BinarySI),
		v1.ResourceEphemeralStorage: *resource.NewQuantity(a.diskMB*units.MiB, resource.BinarySI),
	}
	for name, wanted := range cfg.Devices {
		matching := slices.DeleteFunc(slices.Clone(a.devices), func(d device) bool { return !d.is(wanted) })
		list[name] = *resource.NewQuantity(int64(len(matching)), resource.DecimalSI)
	}
	return list
}

func reservedOf(m *api.NodeListStub) amounts {
	r := cmp.Or(m.ReservedResources, &api.NodeReservedResources{})
	return amounts{mhz: int64(r.Cpu.CpuShares), memoryMB: int64(r.Memory.MemoryMB), diskMB: int64(r.Disk.DiskMB)}
}

// amountsOf returns what a machine has for jobs.
func amountsOf(m *api.NodeListStub) amounts {
	has, reserved := m.NodeResources, reservedOf(m)
	a := amounts{
		mhz: max(0, has.Cpu.CpuShares-reserved.mhz), memoryMB: max(0, has.Memory.MemoryMB-reserved.memoryMB), diskMB: max(0, has.Disk.DiskMB-reserved.diskMB),
	}
	for _, group := range has.Devices {
		for _, instance := range ptr.Deref(group, api.NodeDeviceResource{}).Instances {
			if instance != nil && instance.Healthy {
				a.devices = append(a.devices, device{group.Vendor, group.Type, group.Name})
			}
		}
	}
	return a
}

// A holding is an allocation in a list. The SDK's type lacks the tasks' lifecycles.
type holding struct {
	NodeID             string
	AllocatedResources struct {
		Tasks map[string]struct {
			CPU     api.AllocatedCpuResources
			Memory  api.AllocatedMemoryResources
			Devices []api.AllocatedDeviceResource
		}
		TaskLifecycles map[string]api.TaskLifecycle
		Shared         struct{ DiskMB int64 }
	}
}

// amounts returns what Nomad holds for it.
func (h *holding) amounts() amounts {
	r := &h.AllocatedResources
	var room groupRoom
	all := amounts{diskMB: r.Shared.DiskMB}
	for name, task := range r.Tasks {
		room.add(r.TaskLifecycles[name], amounts{mhz: task.CPU.CpuShares, memoryMB: task.Memory.MemoryMB})
		for _, d := range task.Devices {
			all.devices = append(all.devices, slices.Repeat([]device{{d.Vendor, d.Type, d.Name}}, len(d.DeviceIDs))...)
		}
	}
	all.add(room.total())
	return all
}

// A groupRoom adds up the CPU and memory that Nomad sets aside for a group. Tasks that end before
// the main ones start, or that start after those have ended, share their room.
type groupRoom struct{ sidecars, before, during, after amounts }

func (g *groupRoom) add(lifecycle api.TaskLifecycle, task amounts) {
	switch {
	case lifecycle.Sidecar:
		g.sidecars.add(task)
	case lifecycle.Hook == api.TaskLifecycleHookPrestart:
		g.before.add(task)
	case lifecycle.Hook == api.TaskLifecycleHookPoststop:
		g.after.add(task)
	default:
		g.during.add(task)
	}
}

func (g *groupRoom) total() amounts {
	return amounts{
		mhz:      g.sidecars.mhz + max(g.before.mhz, g.during.mhz, g.after.mhz),
		memoryMB: g.sidecars.memoryMB + max(g.before.memoryMB, g.during.memoryMB, g.after.memoryMB),
	}
}
