package hyper

import (
	"cmp"
	"maps"
	"strconv"

	"github.com/docker/docker/api/types/mount"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// labelClaim holds "namespace/claim" on a volume that was made by a storage class's rule, so
// that the operator can find it.
const labelClaim = "podbridge.claim"

// claimed returns the operator's volume for a claim, if there is one.
func (x *translator) claimed(v *plan.Volume) string {
	if v.Claim == nil {
		return ""
	}
	return x.cfg.Claims[x.claimKey(v)]
}

func (x *translator) claimKey(v *plan.Volume) string {
	return x.plan.Identity.Namespace + "/" + v.Claim.Name
}

// storageClass returns the name of the claim's class, which is empty if it has none.
func storageClass(claim *plan.Claim) string {
	if claim.Spec == nil {
		return ""
	}
	return ptr.Deref(claim.Spec.StorageClassName, "")
}

// rule returns the operator's rule for a claim's storage class. A claim that names its
// volume and no class has asked for that volume alone.
func (x *translator) rule(v *plan.Volume) (StorageClass, bool) {
	if v.Claim == nil || v.Claim.Spec == nil {
		return StorageClass{}, false
	}
	class := storageClass(v.Claim)
	rule, ok := x.cfg.StorageClasses[class]
	return rule, ok && (class != "" || v.Claim.Spec.VolumeName == "" && v.Claim.Volume == nil)
}

// provision has the engine make the claim's volume on first use. It is named after the
// claim, so later pods find it, unless the claim goes with the pod.
func (x *translator) provision(v *plan.Volume, s *source, rule StorageClass) {
	if !v.Claim.Ephemeral {
		id := podbridge.Identity{Cluster: x.plan.Identity.Cluster, Namespace: x.plan.Identity.Namespace, Name: v.Claim.Name, UID: v.Claim.UID}
		s.volume, s.options.Labels = "claim-"+id.WorkloadName(maxPodName), map[string]string{labelClaim: x.claimKey(v)}
	}
	if rule.Driver != "" || len(rule.Options) > 0 {
		s.options.DriverConfig = &mount.Driver{Name: cmp.Or(rule.Driver, "local"), Options: maps.Clone(rule.Options)}
	}
	x.replacedByOperator(v)
	x.Done(v.Claim.MountOptions.Field)
	x.Approximate(v.Field.NodeScope(), podbridge.CodeDiffers,
		"A claim of a class in storageClasses is a volume of the engine, which starts empty and, unless it is ephemeral, stays when the claim is deleted. Its size, access modes and PersistentVolume have no effect.")
	if spec := v.Claim.Spec; spec.DataSource != nil || spec.DataSourceRef != nil {
		x.Refuse(v.Field, podbridge.CodeUnsupported, "The volume would start empty, without the data that the claim asks for. Copy the data in an init container.")
	}
	if group := x.plan.FSGroup; v.Claim.Ephemeral {
		x.emptyDir(v.Name, &plan.EmptyDir{})
	} else if group.Set() && !v.ReadOnly {
		x.request.Files = append(x.request.Files, File{Path: v.Name, Dir: true, GID: group.Value, Mode: setgid | 0o775})
		x.Approximate(group.Field.NodeScope(), podbridge.CodeDiffers, "A storage class's volume is given to the fsGroup, but files that are in it already keep their owners.")
	}
}

// replacedByOperator accounts for the parts of a claim's own volume, which is not used.
func (x *translator) replacedByOperator(v *plan.Volume) {
	if d := v.Driver; d != nil {
		x.Done(d.FSType.Field, d.Attributes.Field, d.Secret.Field)
	}
	if v.HostPath != nil {
		x.Done(v.HostPath.Type.Field)
	}
}

// unmapped reports a claim that only the operator can give a volume.
func (x *translator) unmapped(v *plan.Volume) {
	x.Refuse(v.Field, podbridge.CodeNotConfigured, "The back end has no volume for this claim, so its mounts would be missing."+x.howToMap(v))
}

func (x *translator) howToMap(v *plan.Volume) string {
	advice := " The operator can map " + strconv.Quote(x.claimKey(v)) + " to a volume in the setting claims"
	if x.cfg.Dialect == Docker && v.Claim.Spec != nil {
		advice += ", or add its class " + strconv.Quote(storageClass(v.Claim)) + " to storageClasses"
	}
	return advice + "."
}

// adviseOnClaims adds to the plan's findings on absent claims, which an error of Finish
// shares. Only the plan knows whether such a claim is missing or assumed to exist.
func (x *translator) adviseOnClaims(findings []podbridge.Finding) {
	advice := make(map[string]string, len(x.absentClaims))
	for _, v := range x.absentClaims {
		advice[v.Field.String()] = x.howToMap(v)
	}
	for i := range findings {
		findings[i].Message += advice[findings[i].Field]
	}
}
