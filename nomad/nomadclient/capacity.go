package nomadclient

import (
	"cmp"
	"context"

	"github.com/hashicorp/nomad/api"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge/internal/units"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// Capacity sums the machines that can take pods: those that are ready and eligible, in
// the configured datacenters and node pool, and whose driver is healthy. What a machine
// reserves for itself does not count; what other jobs use does.
func (c *Client) Capacity(ctx context.Context) (v1.ResourceList, error) {
	cfg, machines, err := c.learnSettings(ctx)
	if err != nil {
		return nil, err
	}
	var mhz, memoryMB, diskMB int64
	devices := make(map[v1.ResourceName]int64, len(cfg.Devices))
	for _, m := range machines {
		has, reserved := m.NodeResources, cmp.Or(m.ReservedResources, &api.NodeReservedResources{})
		mhz += unreserved(has.Cpu.CpuShares, reserved.Cpu.CpuShares)
		memoryMB += unreserved(has.Memory.MemoryMB, reserved.Memory.MemoryMB)
		diskMB += unreserved(has.Disk.DiskMB, reserved.Disk.DiskMB)
		for name, device := range cfg.Devices {
			devices[name] += countDevices(has.Devices, device)
		}
	}
	capacity := v1.ResourceList{
		v1.ResourceCPU:              *resource.NewMilliQuantity(mhz*1000/int64(cmp.Or(cfg.MHzPerCore, podjob.DefaultMHzPerCore)), resource.DecimalSI),
		v1.ResourceMemory:           *resource.NewQuantity(memoryMB*units.MiB, resource.BinarySI),
		v1.ResourceEphemeralStorage: *resource.NewQuantity(diskMB*units.MiB, resource.BinarySI),
		v1.ResourcePods:             *resource.NewQuantity(int64(c.cfg.MaxPods), resource.DecimalSI),
	}
	for name := range cfg.Devices {
		capacity[name] = *resource.NewQuantity(devices[name], resource.DecimalSI)
	}
	return capacity, nil
}

func unreserved(has int64, reserved uint64) int64 { return max(0, has-int64(reserved)) }

// countDevices counts the healthy devices of a name: "type", "vendor/type" or
// "vendor/type/model".
func countDevices(groups []*api.NodeDeviceResource, name string) (count int64) {
	for _, g := range groups {
		if g == nil || name != g.Type && name != g.Vendor+"/"+g.Type && name != g.Vendor+"/"+g.Type+"/"+g.Name {
			continue
		}
		for _, device := range g.Instances {
			if device != nil && device.Healthy {
				count++
			}
		}
	}
	return count
}
