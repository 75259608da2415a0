package nomad

import (
	"path"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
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
		case k.provisioned(v) != "":
			k.mountProvisioned(m)
		case v.Files != nil:
			k.mountFiles(m)
		case v.EmptyDir != nil:
			k.mountEmptyDir(m)
		case (v.HostPath != nil || v.NFS != nil) && k.cfg.AllowVolumes && k.docker():
			k.mountFromMachine(m)
		case v.Claim != nil && v.Claim.Spec == nil && len(k.cfg.StorageClasses) > 0:
			// The claim's class may have a rule, so the claim is left over as a missing reference.
		case v.Claim != nil:
			k.t.Refuse(v.Field, podbridge.CodeNotConfigured,
				"The claim "+k.claimKey(v)+" has no Nomad volume, so its mounts would be missing. The operator can give it one in the settings storageClasses or claims.")
		case v.HostPath != nil || v.NFS != nil:
			k.t.Refuse(v.Field, podbridge.CodeNotConfigured,
				"By default Nomad's docker driver mounts no host paths or NFS exports, so the mounts would be missing. The operator can enable its volumes, and set allowVolumes.")
		}
		k.makeWay(m.Path)
	}
	if k.docker() {
		k.t.Approximate(k.c.Field.NodeScope().Child("volumeMounts"), podbridge.CodeDiffers,
			"Nomad also mounts /alloc, /local and /secrets, or below /.nomad if the pod wants their paths. The first shows the logs of the whole pod.")
		k.messageFile()
	}
}

// messageFile mounts the file that takes the termination message.
func (k *task) messageFile() {
	at := k.c.MessagePath
	if !path.IsAbs(at.Value) || k.mountAt(path.Clean(at.Value)) != nil {
		return
	}
	template := k.render(podjob.MessageFile, "{{/* The container writes this file. */}}")
	template.Perms, template.Wait = ptr.To("0666"), neverAgain()
	k.addMount("bind", podjob.MessageFile, k.hcl(at.Field, path.Clean(at.Take(k.t))), false)
	k.addToList(podjob.MetaMessages, k.Name)
}

// mountAt returns the container's mount at a path, or nil.
func (k *task) mountAt(at string) *plan.Mount {
	if k.mountsByPath == nil {
		k.mountsByPath = make(map[string]*plan.Mount, len(k.c.Mounts))
		for i := range k.c.Mounts {
			k.mountsByPath[k.c.Mounts[i].Path] = &k.c.Mounts[i]
		}
	}
	return k.mountsByPath[at]
}

// mountAbove returns the container's innermost mount that a path lies inside, or nil.
func (k *task) mountAbove(at string) *plan.Mount {
	for dir := path.Dir(at); dir != "/"; dir = path.Dir(dir) {
		if m := k.mountAt(dir); m != nil {
			return m
		}
	}
	return nil
}

// makeWay moves one of Nomad's own mounts aside if the pod wants its path.
func (k *task) makeWay(at string) {
	var name string
	switch at {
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
	k.Env[name] = "/.nomad" + at
}

// mount adds a mount of the docker driver, whose source must exist.
func (k *task) mount(m *plan.Mount, kind, source string) map[string]any {
	k.t.Done(m.Field, m.Volume.Field)
	return k.addMount(kind, k.hcl(m.Field, source), k.hcl(m.Field, m.Path), m.ReadOnly.Take(k.t))
}

// addMount takes paths that are escaped already.
func (k *task) addMount(kind, source, target string, readOnly bool) map[string]any {
	mount := map[string]any{"type": kind, "target": target, "readonly": readOnly}
	if source != "" {
		mount["source"] = source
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
	k.t.Approximate(m.SubPath.Field, podbridge.CodeDiffers,
		"Docker follows links in this subPath, also out of the volume, and makes a missing one with mode 0755. Let nobody whom you distrust write to the volume.")
	source := path.Join(host.Path, m.SubPath.Value)
	creates := host.Type.Value == v1.HostPathUnset || host.Type.Value == v1.HostPathDirectoryOrCreate
	if creates && !m.Propagation.Set() {
		k.t.Done(host.Type.Field)
	}
	if (creates || m.SubPath.Set()) && !m.Propagation.Set() {
		k.bind(m, source)
		return
	}
	mount := k.mount(m, "bind", source)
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
