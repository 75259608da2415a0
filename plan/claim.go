package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// Claim is the PersistentVolumeClaim through which a pod gets a volume.
//
// A claim or bound volume that was not given is a missing reference only if the adapter
// leaves the volume over, since an operator's settings may map it by name or class.
type Claim struct {
	Name string
	// UID tells the claim from an earlier one of its name. It is empty if it is not known.
	UID types.UID
	// Ephemeral is true for a claim that is made for the pod, and goes with it.
	Ephemeral bool
	// Spec is nil if the claim was not given and has no template.
	Spec *v1.PersistentVolumeClaimSpec
	// Volume is nil if the claim is not bound, or its volume was not given.
	Volume       *v1.PersistentVolume
	MountOptions Part[[]string]
	// Provisioned is the back end's name for the volume, if [Provisioner] made it.
	Provisioned string
}

func ephemeralClaimName(pod, volume string) string { return pod + "-" + volume }

func (b *builder) ephemeralClaim(v *Volume, spec *v1.EphemeralVolumeSource) {
	claim := &Claim{Name: ephemeralClaimName(b.plan.Identity.Name, v.Name), Ephemeral: true}
	if spec.VolumeClaimTemplate != nil {
		claim.Spec = spec.VolumeClaimTemplate.Spec.DeepCopy()
	}
	b.claim(v, claim)
}

// claim follows a claim to its volume.
func (b *builder) claim(v *Volume, claim *Claim) {
	const outlook = "The pod can start once the claim is bound to a kind of volume that the back end mounts."
	v.Claim, v.Kind = claim, ""
	what := "PersistentVolumeClaim " + quote(claim.Name)
	found := b.claims.find(claim.Name)
	if found != nil && claim.Ephemeral && !b.owns(found) {
		found, what = nil, "The pod's own "+what
	}
	if found == nil {
		v.Field.left = b.absence(what, outlook)
		return
	}
	claim.UID, claim.Spec = found.UID, found.Spec.DeepCopy()
	claim.Volume = b.boundVolume(found).DeepCopy()
	if claim.Volume == nil {
		v.Field.left = b.absence("A PersistentVolume bound to "+what, outlook)
		return
	}
	v.Field.left = leftClaimedVolume
	spec := &claim.Volume.Spec
	options := spec.MountOptions
	if text, ok := claim.Volume.Annotations[v1.MountOptionAnnotation]; ok {
		options = strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
	}
	claim.MountOptions = partIf(b, len(options) > 0, v.Field, "", leftMountOptions, options)
	b.joinVolumesGroup(v)
	b.persistentSource(v, &spec.PersistentVolumeSource)
}

// owns reports whether a claim was made for the pod. Without UIDs, its name must do.
func (b *builder) owns(claim *v1.PersistentVolumeClaim) bool {
	owner, pod := metav1.GetControllerOfNoCopy(claim), b.plan.Identity.UID
	return pod == "" || claim.UID == "" || owner != nil && owner.UID == pod
}

// groupAnnotation on a PersistentVolume names a group that the pods which use it are in.
const groupAnnotation = "pv.beta.kubernetes.io/gid"

func (b *builder) joinVolumesGroup(v *Volume) {
	text, ok := v.Claim.Volume.Annotations[groupAnnotation]
	if !ok {
		return
	}
	// A kubelet passes over a value that is no number.
	gid, err := strconv.ParseUint(text, 10, 31)
	groups := &b.plan.SupplementalGroups
	if err != nil || slices.Contains(groups.Value, int64(gid)) {
		return
	}
	if !groups.Set() {
		groups.Field = b.field(v.Field, "", leftVolumesGroup)
	}
	groups.Value = append(groups.Value, int64(gid))
}

// isBlock reports whether the claim is known to be for a raw block device.
func (c *Claim) isBlock() bool {
	block := func(mode *v1.PersistentVolumeMode) bool { return ptr.Deref(mode, "") == v1.PersistentVolumeBlock }
	return c != nil && (c.Spec != nil && block(c.Spec.VolumeMode) || c.Volume != nil && block(c.Volume.Spec.VolumeMode))
}

// boundVolume returns the volume that a claim names, or else one that is reserved for it.
func (b *builder) boundVolume(claim *v1.PersistentVolumeClaim) *v1.PersistentVolume {
	// Only a manifest has no phase. In a cluster, the control plane decides what a claim gets.
	if phase := claim.Status.Phase; phase != "" && phase != v1.ClaimBound {
		return nil
	}
	reserved := func(pv *v1.PersistentVolume) bool {
		ref := pv.Spec.ClaimRef
		namespace := b.plan.Identity.Namespace
		return ref.Name == claim.Name && cmp.Or(ref.Namespace, namespace) == namespace &&
			(ref.UID == "" || claim.UID == "" || ref.UID == claim.UID)
	}
	if claim.Spec.VolumeName != "" {
		// A claim can name any volume, but only gets one that is not another claim's.
		if pv := b.disks.find(claim.Spec.VolumeName); pv != nil && (pv.Spec.ClaimRef == nil || reserved(pv)) {
			return pv
		}
		return nil
	}
	if b.reservedDisks == nil {
		b.reservedDisks = map[string][]*v1.PersistentVolume{}
		for _, pv := range b.disks.objects {
			if pv != nil && pv.Spec.ClaimRef != nil {
				b.reservedDisks[pv.Spec.ClaimRef.Name] = append(b.reservedDisks[pv.Spec.ClaimRef.Name], pv)
			}
		}
	}
	for _, pv := range b.reservedDisks[claim.Name] {
		if reserved(pv) {
			return pv
		}
	}
	return nil
}

func (b *builder) persistentSource(v *Volume, s *v1.PersistentVolumeSource) {
	name := func(ref *v1.SecretReference) string { return ptr.Deref(ref, v1.SecretReference{}).Name }
	v.Kind, _ = kindOf(s, persistentKinds())
	switch {
	case s.NFS != nil:
		b.nfs(v, s.NFS)
	case s.HostPath != nil:
		b.hostPath(v, s.HostPath, "")
	case s.CSI != nil:
		secret := cmp.Or(name(s.CSI.NodePublishSecretRef), name(s.CSI.NodeStageSecretRef))
		b.driver(v, driverSpec{s.CSI.Driver, s.CSI.VolumeHandle, s.CSI.FSType, secret, s.CSI.VolumeAttributes, s.CSI.ReadOnly}, "", "", "")
		if s.CSI.Driver == Provisioner {
			b.provisioned(v, s.CSI)
		}
	case s.FlexVolume != nil:
		flex := s.FlexVolume
		b.driver(v, driverSpec{flex.Driver, "", flex.FSType, name(flex.SecretRef), flex.Options, flex.ReadOnly}, "", "", "")
	case s.Cinder != nil:
		b.driver(v, driverSpec{cinderDriver, s.Cinder.VolumeID, s.Cinder.FSType, name(s.Cinder.SecretRef), nil, s.Cinder.ReadOnly}, "", "", "")
	}
}
