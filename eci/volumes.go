package eci

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/units"
	"github.com/podbridge/podbridge/plan"
)

// ECI's manual does not say whether these count the files' bytes or their base64, nor
// whether the total is a volume's or the group's. What passes them in every reading is
// refused, and what passes them in some is reported.
const (
	maxFileBytes  = 32 << 10
	maxTotalBytes = 60 << 10
)

const defaultFileMode = 0o644

// volumes sends the volumes that ECI has, and refuses the rest.
func (b *builder) volumes() {
	b.provided = make(map[*plan.Volume]bool, len(b.p.Volumes))
	for _, v := range b.p.Volumes {
		if b.running != nil {
			b.provided[v] = slices.Contains(b.running.Volumes, VolumeName{v.Name})
			continue
		}
		volume := b.source(v)
		if volume.Type == "" {
			continue
		}
		b.t.Done(v.Field)
		volume.Name = v.Name
		b.provided[v] = true
		b.spec.Volume = append(b.spec.Volume, volume)
	}
	const list = "spec.volumes"
	b.checkLength(nil, list, len(b.spec.Volume), boundVolumes)
	b.checkLength(nil, list, b.disks, boundDisks)
	if b.encodedBytes > maxTotalBytes {
		b.t.Approximate(plan.At(list), podbridge.CodeUnconfirmed,
			"All files are sent, but in base64 they are more than the 60 KB in total that ECI's manual allows. If ECI rejects the pod, move files to the image or to NFS.")
	}
}

// source returns a volume's type and source. The type is empty if ECI can't mount it.
func (b *builder) source(v *plan.Volume) Volume {
	switch {
	case v.Field.IsNodeScope() && !b.t.Waives(v.Field, podbridge.CodeSecretExposed):
		b.t.Drop(v.Field, podbridge.CodeSecretExposed,
			"The service-account token is not mounted, since ECI may show it to all who may describe the container group. For pods to reach the API server, the operator can allow SecretExposed.")
	case v.Files != nil && len(v.Files.List) == 0:
		return Volume{Type: "EmptyDirVolume"} // A ConfigFileVolume needs a file.
	case v.Files != nil:
		return Volume{Type: "ConfigFileVolume", ConfigFileVolume: ConfigFileVolume{ConfigFileToPath: b.files(v)}}
	case v.EmptyDir != nil:
		return Volume{Type: "EmptyDirVolume", EmptyDirVolume: b.emptyDir(v.EmptyDir)}
	case v.NFS != nil:
		return nfs(v, v.NFS.Server, v.NFS.Path)
	case v.HostPath != nil:
		return b.hostPath(v)
	case v.Driver != nil:
		return b.driver(v)
	case v.Kind != "":
		b.refuseVolume(v, "a volume of the kind "+v.Kind)
	}
	return Volume{} // The tracker reports a claim that was not given.
}

// nextVolume returns the number that the volume being built will have in the request.
func (b *builder) nextVolume() int { return len(b.spec.Volume) + 1 }

func (b *builder) refuseVolume(v *plan.Volume, what string) {
	b.t.Refuse(v.Field, podbridge.CodeUnsupported, "ECI can't mount "+what+
		", so its mounts would be missing. Use NFS, or a claim that is bound to an Alibaba Cloud disk, NAS file system or OSS bucket.")
}

func (b *builder) files(v *plan.Volume) []ConfigFile {
	b.checkLength(v.Field, "", len(v.Files.List), boundFiles)
	files := make([]ConfigFile, len(v.Files.List))
	total, secret := 0, false
	for i := range v.Files.List {
		file := &v.Files.List[i]
		files[i] = b.file(file)
		total += len(file.Content.Reveal())
		if file.Content.Secret() {
			secret = true
			b.markSecret("Volume.%d.ConfigFileVolume.ConfigFileToPath.%d.Content", b.nextVolume(), i+1)
		}
	}
	if total > maxTotalBytes {
		b.t.Refuse(v.Field, podbridge.CodeTooLarge, "The files have "+strconv.Itoa(total)+" bytes, and ECI takes 60 KB in total. Move some to the image or to NFS.")
	}
	if secret {
		b.expose(v.Field, "ECI may show a volume's files, secret ones too, to all who may describe the container group. It does hide a container's env.")
	}
	return files
}

func (b *builder) file(file *plan.File) ConfigFile {
	content := file.Content.Reveal()
	if len(content) > maxFileBytes {
		b.t.Refuse(file.Field, podbridge.CodeTooLarge, "The file "+strconv.Quote(file.Path)+" has "+strconv.Itoa(len(content))+
			" bytes, and ECI takes 32 KB. Move it to the image or to NFS.")
		content = ""
	}
	encoded := base64.StdEncoding.EncodeToString([]byte(content))
	b.encodedBytes += len(encoded)
	if len(encoded) > maxFileBytes {
		b.t.Approximate(file.Field, podbridge.CodeUnconfirmed, "The file "+strconv.Quote(file.Path)+
			" is sent, but in base64 it is more than the 32 KB that ECI's manual allows. If ECI rejects the pod, move it to the image or to NFS.")
	}
	sent := ConfigFile{Path: file.Path, Content: encoded}
	if mode := file.Mode.Take(b.t); mode != defaultFileMode {
		sent.Mode = ptr.To(int64(mode))
		b.t.Approximate(file.Mode.Field, podbridge.CodeUnconfirmed,
			"The mode is sent as a decimal number, as in Kubernetes' own API, but ECI's manual writes modes in octal. Check a file's mode once in a running pod.")
	}
	return sent
}

// emptyDir writes the medium and the limit as ECI's user guide does. Its API definition has
// "memory" and a bare number of GiB.
func (b *builder) emptyDir(dir *plan.EmptyDir) (sent EmptyDirVolume) {
	limit := dir.SizeLimit.Value
	if dir.Memory.Take(b.t) {
		sent.Medium = "Memory"
		// The group is the pod's machine, so its memory takes the place of the node's.
		if b.spec.InstanceType == "" {
			limit = min(limit, int64(cmp.Or(b.spec.Memory, defaultMemoryGiB)*float64(units.GiB)))
		}
	}
	if dir.SizeLimit.Set() {
		mib, _ := units.Steps(limit, units.MiB)
		sent.SizeLimit = strconv.FormatInt(mib, 10) + "Mi"
		if mib%1024 == 0 {
			sent.SizeLimit = strconv.FormatInt(mib/1024, 10) + "Gi"
		}
		b.t.Approximate(dir.SizeLimit.Field, podbridge.CodeUnconfirmed,
			"The directory's size is sent, but ECI does not say how it enforces one, so the directory may grow beyond it. Don't count on an eviction.")
	}
	return sent
}

func nfs(v *plan.Volume, server, path string) Volume {
	return Volume{Type: "NFSVolume", NFSVolume: NFSVolume{server, path, v.ReadOnly}}
}

func (b *builder) hostPath(v *plan.Volume) Volume {
	if !b.cfg.HostPath {
		b.t.Refuse(v.Field, podbridge.CodeNotConfigured,
			"ECI takes hostPath volumes only from accounts on its allow list, so the mounts would be missing. Use an emptyDir or NFS, or have the operator set hostPath.")
		return Volume{}
	}
	b.t.Approximate(v.Field, podbridge.CodeDiffers,
		"The path is on the container group's own machine, which no other pod shares and which goes with the pod. Keep lasting data in a claim.")
	return Volume{Type: "HostPathVolume", HostPathVolume: HostPathVolume{v.HostPath.Path, b.hostPathType(v.HostPath.Type)}}
}

func (b *builder) hostPathType(kind plan.Part[v1.HostPathType]) string {
	const only = "ECI knows only the types Directory and File, "
	switch kind.Value {
	case v1.HostPathUnset, v1.HostPathDirectory, v1.HostPathFile:
		return string(kind.Take(b.t))
	case v1.HostPathDirectoryOrCreate:
		b.t.Approximate(kind.Field, podbridge.CodeUnconfirmed, only+"so none is sent, and it does not say that a missing directory is then made. Use an emptyDir if you can.")
	case v1.HostPathFileOrCreate:
		b.t.Refuse(kind.Field, podbridge.CodeUnsupported, only+"so a missing file would not be made. Use File, or an emptyDir.")
	default:
		b.t.Drop(kind.Field, podbridge.CodeUnsupported, only+"so nothing checks what is at the path. Remove the type.")
	}
	return ""
}

func (b *builder) mounts(c *plan.Container) (mounts []VolumeMount) {
	for i := range c.Mounts {
		m := &c.Mounts[i]
		if !b.provided[m.Volume] {
			continue
		}
		b.t.Done(m.Field)
		mounts = append(mounts, VolumeMount{
			Name: m.Volume.Name, MountPath: m.Path, SubPath: m.SubPath.Take(b.t),
			ReadOnly: m.ReadOnly.Take(b.t), MountPropagation: string(m.Propagation.Take(b.t)),
		})
	}
	return mounts
}
