package nomad

import (
	"cmp"
	"strings"

	"github.com/hashicorp/nomad/api"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

func (x *translator) claimKey(v *plan.Volume) string {
	return x.p.Identity.Namespace + "/" + v.Claim.Name
}

// claimed returns the volume that the settings give a claim.
func (x *translator) claimed(v *plan.Volume) (Volume, bool) {
	if v.Claim == nil {
		return Volume{}, false
	}
	if mapped, ok := x.cfg.Claims[x.claimKey(v)]; ok || v.Claim.Spec == nil {
		return mapped, ok
	}
	spec := v.Claim.Spec
	mapped, ok := x.cfg.StorageClasses[ptr.Deref(spec.StorageClassName, "")]
	byName := !strings.Contains(mapped.Source, "{volume}")
	// Only a claim that is bound gets the volume that it names.
	if !ok || v.Claim.Volume == nil && !byName {
		return Volume{}, false
	}
	mapped.Source = strings.NewReplacer("{namespace}", x.p.Identity.Namespace, "{claim}", v.Claim.Name, "{volume}", spec.VolumeName).Replace(mapped.Source)
	if byName {
		x.job.Meta[podjob.MetaClaim+v.Name] = mapped.Type + "/" + mapped.Source
	}
	return mapped, true
}

// mountClaim mounts the Nomad volume that stands for a claim, whatever that is bound to.
// Nomad mounts no part of a volume, so a subPath is left over.
func (k *task) mountClaim(m *plan.Mount, mapped Volume) {
	v := m.Volume
	k.t.Done(m.Field, v.Field)
	if d := v.Driver; d != nil {
		k.t.Done(d.Attributes.Field, d.Secret.Field)
	}
	if mapped.Type == volumeDocker {
		k.t.Approximate(v.Field, podbridge.CodeDiffers,
			"The claim is a Docker volume of the machine that runs the pod, writable by root: a pod on another machine finds it empty. It outlives the claim, and its size is not limited.")
		k.mount(m, "volume", mapped.Source)["volume_options"] = []map[string]any{{"no_copy": true}}
		return
	}
	request := &api.VolumeRequest{Name: v.Name, Type: mapped.Type, Source: mapped.Source, ReadOnly: v.ReadOnly}
	if mapped.Type == volumeCSI {
		request.AccessMode = cmp.Or(mapped.AccessMode, string(api.CSIVolumeAccessModeSingleNodeWriter))
		request.AttachmentMode = string(api.CSIVolumeAttachmentModeFilesystem)
	}
	if k.group.Volumes == nil {
		k.group.Volumes = map[string]*api.VolumeRequest{}
	}
	k.group.Volumes[v.Name] = request
	mount := &api.VolumeMount{Volume: ptr.To(v.Name), Destination: ptr.To(k.uninterpolated(m.Path)), ReadOnly: ptr.To(m.ReadOnly.Take(k.t))}
	switch m.Propagation.Take(k.t) {
	case v1.MountPropagationHostToContainer:
		mount.PropagationMode = ptr.To(api.VolumeMountPropagationHostToTask)
	case v1.MountPropagationBidirectional:
		mount.PropagationMode = ptr.To(api.VolumeMountPropagationBidirectional)
	}
	k.VolumeMounts = append(k.VolumeMounts, mount)
}
