package lifecycle

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podspec"
)

// sizeLimit returns that of an emptyDir on disk, or nil. One in memory can't outgrow its own.
func sizeLimit(v *v1.Volume) *resource.Quantity {
	if dir := v.EmptyDir; dir != nil && dir.Medium == v1.StorageMediumDefault && dir.SizeLimit != nil && dir.SizeLimit.Sign() > 0 {
		return dir.SizeLimit
	}
	return nil
}

func hasDiskLimits(spec *v1.PodSpec) bool {
	return storageLimit(spec) > 0 || slices.ContainsFunc(spec.Volumes, func(v v1.Volume) bool { return sizeLimit(&v) != nil })
}

// storageLimit returns the limit on a pod's ephemeral storage, or 0.
func storageLimit(spec *v1.PodSpec) int64 {
	return podspec.Peak(spec, func(c *v1.Container) int64 { return c.Resources.Limits.StorageEphemeral().Value() })
}

func total(usage backend.DiskUsage) (bytes int64) {
	for _, sizes := range []map[string]int64{usage.Volumes, usage.Containers} {
		for _, size := range sizes {
			bytes += size
		}
	}
	return bytes
}

// overDiskLimit returns what a kubelet says when it evicts a pod for its limits, or "".
func (p *Pod) overDiskLimit() string {
	used, spec := total(p.Disk), &p.Object.Spec
	if used == 0 {
		return ""
	}
	for i := range spec.Volumes {
		v := &spec.Volumes[i]
		if limit := sizeLimit(v); limit != nil && p.Disk.Volumes[v.Name] > limit.Value() {
			return fmt.Sprintf("Usage of EmptyDir volume %q exceeds the limit %q. ", v.Name, limit)
		}
	}
	if limit := storageLimit(spec); limit > 0 && used > limit {
		return fmt.Sprintf("Pod ephemeral local storage usage exceeds the total limit of containers %s. ", resource.NewQuantity(limit, resource.BinarySI))
	}
	for _, c := range podspec.Containers(spec) {
		if limit := c.Resources.Limits.StorageEphemeral(); limit.Sign() > 0 && p.Disk.Containers[c.Name] > limit.Value() {
			return fmt.Sprintf("Container %s exceeded its local ephemeral storage limit %q. ", c.Name, limit)
		}
	}
	return ""
}

// Evictable reports whether the pod may be ended to make room on the disk. As on a kubelet,
// critical pods may not.
func (p *Pod) Evictable() bool {
	return p.active() && p.does(podbridge.DutyEviction) && !podspec.Critical(&p.Object.Spec)
}

// DiskExcess returns how many bytes a pod has written beyond what it requests.
func DiskExcess(pod *v1.Pod, usage backend.DiskUsage) int64 {
	return total(usage) - podspec.Requested(&pod.Spec, v1.ResourceEphemeralStorage)
}
