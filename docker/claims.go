package docker

import (
	"cmp"
	"maps"
	"strconv"

	"github.com/docker/docker/api/types/mount"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/plan"
)

// storageClass returns the name of the claim's class, which is empty if it has none.
func storageClass(claim *plan.Claim) string {
	if claim.Spec == nil {
		return ""
	}
	return ptr.Deref(claim.Spec.StorageClassName, "")
}

// rule returns the operator's rule for a claim's storage class. A claim that is bound to a volume
// which the engine can mount gets that. One that names its volume and no class has asked for that alone.
func (x *translation) rule(v *plan.Volume) (StorageClass, bool) {
	if v.Claim == nil || v.Claim.Spec == nil || v.NFS != nil || v.HostPath != nil || v.Kind == "local" {
		return StorageClass{}, false
	}
	class := storageClass(v.Claim)
	rule, ok := x.cfg.StorageClasses[class]
	return rule, ok && (class != "" || v.Claim.Spec.VolumeName == "" && v.Claim.Volume == nil)
}

// classVolume has the engine make the claim's volume on first use. It is named after the
// claim, so later pods find it, unless the claim goes with the pod.
func (x *translation) classVolume(v *plan.Volume, s *source, rule StorageClass) {
	if !v.Claim.Ephemeral {
		s.volume, s.options.Labels = layout.ClassVolume(x.Plan, v.Claim), map[string]string{layout.Claim: layout.ClaimKey(x.Plan, v)}
	}
	if rule.Driver != "" || len(rule.Options) > 0 {
		s.options.DriverConfig = &mount.Driver{Name: cmp.Or(rule.Driver, "local"), Options: maps.Clone(rule.Options)}
	}
	x.ReplacedByOperator(v)
	x.Done(v.Claim.MountOptions.Field)
	x.Approximate(v.Field.NodeScope(), podbridge.CodeDiffers,
		"A claim of a class in storageClasses is a volume of the engine, which starts empty and, unless it is ephemeral, stays when the claim is deleted. Its size, access modes and PersistentVolume have no effect.")
	if spec := v.Claim.Spec; spec.DataSource != nil || spec.DataSourceRef != nil {
		x.Refuse(v.Field, podbridge.CodeUnsupported, "The volume would start empty, without the data that the claim asks for. Copy the data in an init container.")
	}
	if v.Claim.Ephemeral {
		x.emptyDir(v.Name, &plan.EmptyDir{})
	} else if x.Plan.FSGroup.Set() && !v.ReadOnly {
		x.giveRootToGroup(v)
	}
}

func (x *translation) howToMap(v *plan.Volume) string {
	if v.Claim.Spec == nil {
		return x.HowToMap(v)
	}
	return x.HowToMap(v) + ", or add its class " + strconv.Quote(storageClass(v.Claim)) + " to storageClasses"
}

// adviseOnClaims adds to the plan's findings on absent claims, which an error of Finish
// shares. Only the plan knows whether such a claim is missing or assumed to exist.
func (x *translation) adviseOnClaims(findings []podbridge.Finding) {
	advice := make(map[string]string, len(x.absentClaims))
	for _, v := range x.absentClaims {
		advice[v.Field.String()] = x.howToMap(v) + "."
	}
	for i := range findings {
		findings[i].Message += advice[findings[i].Field]
	}
}
