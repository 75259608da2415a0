package nomad

import (
	"cmp"
	"strings"

	"github.com/hashicorp/nomad/api"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// The variables that tell the docker driver where to mount Nomad's own directories.
const (
	envAllocDir   = "NOMAD_ALLOC_DIR"
	envTaskDir    = "NOMAD_TASK_DIR"
	envSecretsDir = "NOMAD_SECRETS_DIR"
)

func (k *task) mounts() {
	for i := range k.c.Mounts {
		m := &k.c.Mounts[i]
		v := m.Volume
		mapped, isMapped := k.claimed(v)
		switch {
		case !k.docker() && v.Field.IsNodeScope():
			continue // The token that every pod has is left over.
		case k.cfg.Driver == DriverRawExec, k.cfg.Driver == DriverExec && v.Claim == nil:
			k.t.Refuse(v.Field, podbridge.CodeUnsupported, "The "+k.cfg.Driver+" driver can't mount this volume. Pass values in env, or run the pod on a node with the docker driver.")
		case isMapped:
			k.mountClaim(m, mapped)
		case v.Files != nil:
			k.mountFiles(m)
		case v.EmptyDir != nil:
			k.mountEmptyDir(m)
		case (v.HostPath != nil || v.NFS != nil) && k.cfg.AllowVolumes && k.docker():
			k.mountFromMachine(m)
		case v.Claim != nil:
			k.t.Refuse(v.Field, podbridge.CodeNotConfigured, "The claim "+k.claimKey(v)+" has no Nomad volume, so its mounts would be missing. The operator can map it to one in the setting claims.")
		case v.HostPath != nil || v.NFS != nil:
			k.t.Refuse(v.Field, podbridge.CodeNotConfigured,
				"By default Nomad's docker driver mounts no host paths or NFS exports, so the mounts would be missing. The operator can enable its volumes, and set allowVolumes.")
		}
		k.makeWay(m.Path)
	}
}

// makeWay moves one of Nomad's own mounts aside if the pod wants its path.
func (k *task) makeWay(path string) {
	var name string
	switch path {
	case "/alloc":
		name = envAllocDir
	case "/local":
		name = envTaskDir
	case "/secrets":
		name = envSecretsDir
	}
	if name == "" || !k.docker() {
		return
	}
	if k.Env == nil {
		k.Env = map[string]string{}
	}
	k.Env[name] = "/.nomad" + path
}

// mount adds a mount of the docker driver, whose source must exist.
func (k *task) mount(m *plan.Mount, kind, source string) map[string]any {
	k.t.Done(m.Field, m.Volume.Field)
	mount := map[string]any{"type": kind, "target": k.hcl(m.Field, m.Path), "readonly": m.ReadOnly.Take(k.t)}
	if source != "" {
		mount["source"] = k.hcl(m.Field, source)
	}
	mounts, _ := k.Config["mount"].([]map[string]any)
	k.Config["mount"] = append(mounts, mount)
	return mount
}

// bind adds a mount in Docker's older form, which makes a source that does not exist.
func (k *task) bind(m *plan.Mount, source string) {
	k.t.Done(m.Field, m.Volume.Field)
	if strings.Contains(source+m.Path, ":") {
		k.t.Refuse(m.Field, podbridge.CodeUnsupported, "Docker can't make this mount where a path holds a colon. Choose another path.")
		return
	}
	bind := source + ":" + m.Path
	if m.ReadOnly.Take(k.t) {
		bind += ":ro"
	}
	binds, _ := k.Config["volumes"].([]string)
	k.Config["volumes"] = append(binds, k.hcl(m.Field, bind))
}

func (x *translator) claimKey(v *plan.Volume) string {
	return x.p.Identity.Namespace + "/" + v.Claim.Name
}

func (x *translator) claimed(v *plan.Volume) (Volume, bool) {
	if v.Claim == nil {
		return Volume{}, false
	}
	mapped, ok := x.cfg.Claims[x.claimKey(v)]
	return mapped, ok
}

// mountClaim mounts the Nomad volume that stands for a claim, whatever that is bound to.
// Nomad mounts no part of a volume, so a subPath is left over.
func (k *task) mountClaim(m *plan.Mount, mapped Volume) {
	v := m.Volume
	k.t.Done(m.Field, v.Field)
	if d := v.Driver; d != nil {
		k.t.Done(d.Attributes.Field, d.Secret.Field)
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
	mount := &api.VolumeMount{Volume: new(v.Name), Destination: new(k.uninterpolated(m.Path)), ReadOnly: new(m.ReadOnly.Take(k.t))}
	switch m.Propagation.Take(k.t) {
	case v1.MountPropagationHostToContainer:
		mount.PropagationMode = new(api.VolumeMountPropagationHostToTask)
	case v1.MountPropagationBidirectional:
		mount.PropagationMode = new(api.VolumeMountPropagationBidirectional)
	}
	k.VolumeMounts = append(k.VolumeMounts, mount)
}

// mountFromMachine mounts a hostPath or NFS volume.
func (k *task) mountFromMachine(m *plan.Mount) {
	if nfs := m.Volume.NFS; nfs != nil {
		k.mountNFS(m, nfs)
		return
	}
	host := m.Volume.HostPath
	if !strings.HasPrefix(host.Path, "/") {
		k.t.Refuse(m.Volume.Field, podbridge.CodeUnsupported, "Nomad would look for this path in the task's directory. Make it absolute.")
		return
	}
	k.t.Approximate(m.Volume.Field, podbridge.CodeDiffers, "The path is that of the Nomad machine that runs the pod, which may be another one for each pod.")
	if kind := host.Type.Value; !m.Propagation.Set() && (kind == v1.HostPathUnset || kind == v1.HostPathDirectoryOrCreate) {
		k.t.Done(host.Type.Field)
		k.bind(m, host.Path)
		return
	}
	mount := k.mount(m, "bind", host.Path)
	switch m.Propagation.Take(k.t) {
	case v1.MountPropagationHostToContainer:
		mount["bind_options"] = []map[string]any{{"propagation": "rslave"}}
	case v1.MountPropagationBidirectional:
		mount["bind_options"] = []map[string]any{{"propagation": "rshared"}}
	}
}

func (k *task) mountNFS(m *plan.Mount, nfs *plan.NFS) {
	v := m.Volume
	if strings.ContainsAny(nfs.Server, ",= ") {
		k.t.Refuse(v.Field, podbridge.CodeInvalid, "The NFS server is neither a name nor an address.")
		return
	}
	options := "addr=" + nfs.Server
	if v.Claim != nil && v.Claim.MountOptions.Set() {
		options += "," + strings.Join(v.Claim.MountOptions.Take(k.t), ",")
	}
	k.t.Approximate(v.Field, podbridge.CodeUnconfirmed,
		"Docker mounts the export with the kernel's default NFS version, and resolves the server's name outside the cluster. Use an address if that fails.")
	k.mount(m, "volume", "")["volume_options"] = []map[string]any{{
		"no_copy": true,
		"driver_config": []map[string]any{{
			"name":    "local",
			"options": []map[string]string{{"type": "nfs", "o": k.hcl(v.Field, options), "device": k.hcl(v.Field, ":"+nfs.Path)}},
		}},
	}}
}
