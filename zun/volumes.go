package zun

import (
	"slices"
	"strconv"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/units"
	"github.com/podbridge/podbridge/plan"
)

const (
	cinderDriver   = "cinder.csi.openstack.org"
	volumeIDLength = 36

	mountedTwice = "Zun's Docker driver mounts a volume once in each container, so this mount would be missing. Use a symbolic link in the image."
)

func (b *builder) volumes(containers []*plan.Container) []Volume {
	var list []Volume
	byID := map[string]string{}
	for _, v := range b.plan.Volumes {
		cinder, ok := b.volume(v)
		// Zun rejects a volume that nothing mounts, and can't attach one twice.
		if !ok || !mounted(v, containers) {
			continue
		}
		name, again := byID[cinder.VolumeID]
		if !again || cinder.VolumeID == "" {
			name = volumeName(v.Name)
			byID[cinder.VolumeID] = name
			list = append(list, Volume{Cinder: cinder, Name: name})
		}
		if b.attached == nil {
			b.attached = map[*plan.Volume]string{}
		}
		b.attached[v] = name
	}
	return list
}

// volumeName lengthens a name that is too short, with a character that no pod's has.
func volumeName(name string) string {
	if len(name) < minName {
		return name + "_"
	}
	return name
}

func mounted(v *plan.Volume, containers []*plan.Container) bool {
	return slices.ContainsFunc(containers, func(c *plan.Container) bool {
		return slices.ContainsFunc(c.Mounts, func(m plan.Mount) bool { return m.Volume == v })
	})
}

// volume reports whether the capsule gets the volume.
func (b *builder) volume(v *plan.Volume) (Cinder, bool) {
	switch {
	case v.EmptyDir != nil:
		return b.emptyDir(v)
	case v.Files == nil:
		return b.existingVolume(v)
	case !v.Field.IsNodeScope(): // The service-account token has a message of its own.
		b.Refuse(v.Field, podbridge.CodeUnsupported,
			"A capsule can't hold files, so these would be missing. Pass the values in env, or build the files into the image.")
	}
	return Cinder{}, false
}

// existingVolume reports whether Zun can attach a volume that outlives the pod.
func (b *builder) existingVolume(v *plan.Volume) (Cinder, bool) {
	switch {
	case v.Driver != nil && v.Driver.Name == cinderDriver && (v.Driver.Handle != "" || v.Kind == "cinder"):
		return b.cinder(v)
	case v.Claim == nil:
		b.Refuse(v.Field, podbridge.CodeUnsupported,
			"A "+b.kind+" mounts only existing Cinder volumes, so this one would be missing. Use a claim that is bound to one, or run the pod on another node.")
	case v.Claim.Volume == nil:
		// The volume itself stays unmarked, so that it is reported as missing too.
		b.Approximate(plan.At(v.Field.String()), podbridge.CodeUnconfirmed,
			"The claim's volume is not known, and a "+b.kind+" mounts only Cinder volumes. Use a storage class that makes those.")
	}
	return Cinder{}, false
}

func (b *builder) cinder(v *plan.Volume) (Cinder, bool) {
	d := v.Driver
	if len(d.Handle) != volumeIDLength {
		b.Refuse(v.Field, podbridge.CodeUnsupported, "Zun finds a Cinder volume only by its UUID, so this one would be missing. Give the UUID.")
		return Cinder{}, false
	}
	// No waiver may cost the data, so a volume that Zun might format is left out.
	switch fs := d.FSType.Take(b.Tracker); {
	case fs == "" && !b.cfg.AssumeFSType:
		b.Refuse(v.Field, podbridge.CodeNotConfigured, "Zun formats a volume that it can't mount as "+b.cfg.FSType+
			", so this one, which states no fsType, would be left out. State its fsType; if all such volumes are "+b.cfg.FSType+", the operator can set assumeFSType.")
		return Cinder{}, false
	case fs != "" && fs != b.cfg.FSType:
		b.Refuse(v.Field, podbridge.CodeUnsupported, "Zun formats a volume that it can't mount as "+b.cfg.FSType+", so this one, whose fsType is "+
			strconv.Quote(fs)+", would be left out. If the cloud mounts that type, the operator can set fsType.")
		return Cinder{}, false
	}
	b.Done(v.Field)
	if onlyBookkeeping(d.Attributes.Value) {
		b.Done(d.Attributes.Field)
	}
	return Cinder{VolumeID: d.Handle}, true
}

// onlyBookkeeping reports whether the attributes are just the note that Kubernetes'
// provisioner leaves on every volume.
func onlyBookkeeping(attributes map[string]string) bool {
	_, noted := attributes["storage.kubernetes.io/csiProvisionerIdentity"]
	return noted && len(attributes) == 1
}

func (b *builder) emptyDir(v *plan.Volume) (Cinder, bool) {
	size := b.cfg.EmptyDirGiB
	if size == 0 {
		b.Refuse(v.Field, podbridge.CodeNotConfigured,
			"A capsule has no emptyDir, so the containers would see their images' own files here, and share none. The operator can set emptyDirGiB to give it a Cinder volume.")
		return Cinder{}, false
	}
	if limit := v.EmptyDir.SizeLimit; limit.Set() {
		var exact bool
		size, exact = units.Steps(limit.Take(b.Tracker), units.GiB)
		if !exact {
			b.Approximate(limit.Field, podbridge.CodeRounded, "Cinder takes whole GiB, so the volume has "+strconv.FormatInt(size, 10)+"Gi.")
		}
	}
	b.Approximate(v.Field, podbridge.CodeDiffers, "The directory is a new Cinder volume of "+strconv.FormatInt(size, 10)+
		"Gi. It belongs to root and may hold lost+found, so a process that is not root needs an init container to open it up.")
	return Cinder{SizeGiB: size, AutoRemove: true}, true
}

// mounts leaves over readOnly and subPath: Zun ignores the one and lacks the other.
func (b *builder) mounts(c *plan.Container) []Mount {
	if len(b.attached) == 0 {
		return nil
	}
	var mounts []Mount
	used := map[string]bool{}
	for i := range c.Mounts {
		m := &c.Mounts[i]
		name, ok := b.attached[m.Volume]
		switch {
		case !ok:
		case used[name] && b.cfg.Driver == Docker:
			b.Refuse(m.Field, podbridge.CodeUnsupported, mountedTwice)
		default:
			b.Done(m.Field)
			used[name] = true
			mounts = append(mounts, Mount{MountPath: m.Path, Name: name})
		}
	}
	return mounts
}
