package eci

import (
	"encoding/base64"
	"strconv"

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

// volumes puts the volumes that ECI has, and refuses the rest.
func (b *builder) volumes() {
	if len(b.p.Volumes) == 0 {
		return
	}
	b.provided = make(map[*plan.Volume]bool, len(b.p.Volumes))
	for _, v := range b.p.Volumes {
		outer := b.enterItem("Volume", len(b.provided)+1)
		if kind := b.source(v); kind != "" {
			b.provided[v] = true
			b.t.Done(v.Field)
			b.put("Name", v.Name)
			b.put("Type", kind)
		}
		b.leave(outer)
	}
	const list = "spec.volumes"
	b.checkLength(nil, list, len(b.provided), boundVolumes)
	b.checkLength(nil, list, b.disks, boundDisks)
	if b.encodedBytes > maxTotalBytes {
		b.t.Approximate(plan.At(list), podbridge.CodeUnconfirmed,
			"All files are sent, but in base64 they are more than the 60 KB in total that ECI's manual allows. If ECI rejects the pod, move files to the image or to NFS.")
	}
}

// source puts a volume's source and returns its type, or puts nothing and returns "".
func (b *builder) source(v *plan.Volume) string {
	switch {
	case v.Files != nil && len(v.Files.List) == 0:
		return "EmptyDirVolume" // A ConfigFileVolume needs a file.
	case v.Files != nil:
		b.files(v)
		return "ConfigFileVolume"
	case v.EmptyDir != nil:
		b.emptyDir(v.EmptyDir)
		return "EmptyDirVolume"
	case v.NFS != nil:
		return b.nfs(v, v.NFS.Server, v.NFS.Path)
	case v.HostPath != nil:
		return b.hostPath(v)
	case v.Driver != nil:
		return b.driver(v)
	case v.Kind != "":
		b.refuseVolume(v, "a volume of the kind "+v.Kind)
	}
	return "" // The tracker reports a claim that was not given.
}

func (b *builder) refuseVolume(v *plan.Volume, what string) {
	b.t.Refuse(v.Field, podbridge.CodeUnsupported, "ECI can't mount "+what+
		", so its mounts would be missing. Use NFS, or a claim that is bound to an Alibaba Cloud disk, NAS file system or OSS bucket.")
}

func (b *builder) files(v *plan.Volume) {
	b.checkLength(v.Field, "", len(v.Files.List), boundFiles)
	total, secret := 0, false
	for i := range v.Files.List {
		file := &v.Files.List[i]
		b.file(i+1, file)
		total, secret = total+len(file.Content.Reveal()), secret || file.Content.Secret()
	}
	if total > maxTotalBytes {
		b.t.Refuse(v.Field, podbridge.CodeTooLarge, "The files have "+strconv.Itoa(total)+" bytes, and ECI takes 60 KB in total. Move some to the image or to NFS.")
	}
	if secret {
		b.t.Approximate(v.Field, podbridge.CodeSecretExposed,
			"ECI may show a volume's files, secret ones too, to all who may describe the container group. Limit who has eci:DescribeContainerGroups.")
	}
}

func (b *builder) file(n int, file *plan.File) {
	defer b.leave(b.enterItem("ConfigFileVolume.ConfigFileToPath", n))
	content := file.Content.Reveal()
	if len(content) > maxFileBytes {
		b.t.Refuse(file.Field, podbridge.CodeTooLarge, "The file "+strconv.Quote(file.Path)+" has "+strconv.Itoa(len(content))+
			" bytes, and ECI takes 32 KB. Move it to the image or to NFS.")
		content = ""
	}
	encoded := base64.StdEncoding.EncodeToString([]byte(content))
	if b.encodedBytes += len(encoded); len(encoded) > maxFileBytes {
		b.t.Approximate(file.Field, podbridge.CodeUnconfirmed, "The file "+strconv.Quote(file.Path)+
			" is sent, but in base64 it is more than the 32 KB that ECI's manual allows. If ECI rejects the pod, move it to the image or to NFS.")
	}
	b.put("Path", file.Path)
	b.write("Content", encoded, file.Content.Secret())
	if mode := file.Mode.Take(b.t); mode != defaultFileMode {
		b.putInt("Mode", int64(mode))
		b.t.Approximate(file.Mode.Field, podbridge.CodeUnconfirmed,
			"The mode is sent as a decimal number, as in Kubernetes' own API, but ECI's manual writes modes in octal. Check a file's mode once in a running pod.")
	}
}

func (b *builder) emptyDir(dir *plan.EmptyDir) {
	if dir.Memory.Take(b.t) {
		b.put("EmptyDirVolume.Medium", "Memory")
	}
	if dir.SizeLimit.Set() {
		b.put("EmptyDirVolume.SizeLimit", units.Bytes(dir.SizeLimit.Value))
		b.t.Approximate(dir.SizeLimit.Field, podbridge.CodeUnconfirmed,
			"The limit is sent, but ECI does not say how it enforces one, so the directory may grow beyond it. Don't count on an eviction.")
	}
}

func (b *builder) nfs(v *plan.Volume, server, path string) string {
	b.put("NFSVolume.Server", server)
	b.put("NFSVolume.Path", path)
	if v.ReadOnly {
		b.put("NFSVolume.ReadOnly", "true")
	}
	return "NFSVolume"
}

func (b *builder) hostPath(v *plan.Volume) string {
	if !b.cfg.HostPath {
		b.t.Refuse(v.Field, podbridge.CodeNotConfigured,
			"ECI takes hostPath volumes only from accounts on its allow list, so the mounts would be missing. Use an emptyDir or NFS, or have the operator set hostPath.")
		return ""
	}
	b.put("HostPathVolume.Path", v.HostPath.Path)
	b.putIfSet("HostPathVolume.Type", string(v.HostPath.Type.Take(b.t)))
	b.t.Approximate(v.Field, podbridge.CodeDiffers,
		"The path is on the container group's own machine, which no other pod shares and which goes with the pod. Keep lasting data in a claim.")
	return "HostPathVolume"
}

func (b *builder) mounts(c *plan.Container) {
	n := 0
	for i := range c.Mounts {
		m := &c.Mounts[i]
		if !b.provided[m.Volume] {
			continue
		}
		n++
		outer := b.enterItem("VolumeMount", n)
		b.t.Done(m.Field)
		b.put("Name", m.Volume.Name)
		b.put("MountPath", m.Path)
		b.putFlag("ReadOnly", m.ReadOnly)
		b.putIfSet("SubPath", m.SubPath.Take(b.t))
		b.putIfSet("MountPropagation", string(m.Propagation.Take(b.t)))
		b.leave(outer)
	}
	b.checkLength(c.Field, "volumeMounts", n, boundMounts)
}
