package nomad

import (
	"slices"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// limitDisk accounts for the limits that the host enforces by eviction, and reports whether
// there are any. The helper then measures the pod's emptyDirs.
func (x *translator) limitDisk(volumes []*plan.Volume) (limited bool) {
	if !x.duties.Has(podbridge.DutyEviction) {
		return false
	}
	for _, c := range x.all {
		x.t.Approximate(c.Resources.StorageLimit.Field, podbridge.CodeDiffers,
			"Logs and emptyDirs count towards the limit. Nomad does not tell what a container writes elsewhere, so that does not count.")
		limited = limited || c.Resources.StorageLimit.Set()
	}
	for _, v := range slices.DeleteFunc(slices.Clone(volumes), func(v *plan.Volume) bool { return v.EmptyDir.Memory.Set() }) {
		x.t.Done(v.EmptyDir.SizeLimit.Field)
		limited = limited || v.EmptyDir.SizeLimit.Value > 0
	}
	return limited
}
