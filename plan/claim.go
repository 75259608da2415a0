package plan

import (
	"cmp"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Claim is the PersistentVolumeClaim through which a pod gets a volume.
//
// A claim or bound volume that was not given is a missing reference only if the adapter
// leaves the volume over, since an operator's settings may map it by name or class.
type Claim struct {
	Name string
	// Ephemeral is true for a claim that is made for the pod, and goes with it.
	Ephemeral bool
	// Spec is nil if the claim was not given and has no template.
	Spec *v1.PersistentVolumeClaimSpec
	// Volume is nil if the claim is not bound, or its volume was not given.
	Volume       *v1.PersistentVolume
	MountOptions Part[[]string]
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
	what := "PersistentVolumeClaim " + strconv.Quote(claim.Name)
	found := b.claims.find(claim.Name)
	if found == nil {
		v.Field.left = b.absence(what, outlook)
		return
	}
	claim.Spec = found.Spec.DeepCopy()
	if claim.Volume = b.boundVolume(found).DeepCopy(); claim.Volume == nil {
		v.Field.left = b.absence("A PersistentVolume bound to "+what, outlook)
		return
	}
	v.Field.left = leftClaimedVolume
	spec := &claim.Volume.Spec
	claim.MountOptions = partIf(b, len(spec.MountOptions) > 0, v.Field, "", leftMountOptions, spec.MountOptions)
	b.persistentSource(v, &spec.PersistentVolumeSource)
}

// boundVolume returns the volume that a claim names, or else one that is reserved for it.
func (b *builder) boundVolume(claim *v1.PersistentVolumeClaim) *v1.PersistentVolume {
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
	for _, pv := range b.disks.objects {
		if pv != nil && pv.Spec.ClaimRef != nil && reserved(pv) {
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
	case s.FlexVolume != nil:
		flex := s.FlexVolume
		b.driver(v, driverSpec{flex.Driver, "", flex.FSType, name(flex.SecretRef), flex.Options, flex.ReadOnly}, "", "", "")
	case s.Cinder != nil:
		b.driver(v, driverSpec{cinderDriver, s.Cinder.VolumeID, s.Cinder.FSType, name(s.Cinder.SecretRef), nil, s.Cinder.ReadOnly}, "", "", "")
	}
}
