package hyper

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

func (x *translator) mounts(host *container.HostConfig, c *plan.Container) {
	if len(c.Mounts) == 0 {
		return
	}
	host.Mounts = make([]mount.Mount, 0, len(c.Mounts))
	for i := range c.Mounts {
		m := &c.Mounts[i]
		s := x.sources[m.Volume]
		if s == nil {
			continue
		}
		if m.Path == "/" {
			x.Refuse(m.Field, podbridge.CodeUnsupported, "The engine mounts nothing at /, so the volume would be missing. Choose another path.")
			continue
		}
		x.Done(m.Field)
		out := mount.Mount{Target: m.Path, ReadOnly: m.ReadOnly.Take(x.Tracker)}
		if s.hostPath != "" && !m.SubPath.Set() {
			out.Type, out.Source, out.BindOptions = mount.TypeBind, s.hostPath, x.bindOptions(m, s)
		} else {
			out.Type, out.Source, out.VolumeOptions = mount.TypeVolume, s.volume, x.volumeOptions(m, s)
		}
		host.Mounts = append(host.Mounts, out)
	}
	x.mountPoints(c)
}

func (x *translator) volumeOptions(m *plan.Mount, s *source) *mount.VolumeOptions {
	// NoCopy keeps the engine from filling an empty volume with the image's files.
	options := &mount.VolumeOptions{NoCopy: true}
	if x.cfg.lacks("1.45") {
		x.Refuse(m.SubPath.Field, podbridge.CodeUnsupported, "Before API 1.45 (Engine 26) the whole volume would be mounted, not this entry. Upgrade the engine, or use a volume of its own.")
	} else {
		options.Subpath = m.SubPath.Take(x.Tracker)
	}
	if m.SubPath.Set() && s.hostPath != "" {
		x.Approximate(m.SubPath.Field, podbridge.CodeDiffers, "With a subPath, the volume's directory must exist on the engine's host, file systems mounted below it are not seen, and an engine with SELinux relabels it. Give the volume the whole path instead.")
	}
	x.Approximate(m.RecursiveReadOnly.Field, podbridge.CodeIgnored, "This changes nothing, as no file system is mounted inside a volume of the engine.")
	return options
}

func (x *translator) bindOptions(m *plan.Mount, s *source) *mount.BindOptions {
	options := &mount.BindOptions{CreateMountpoint: s.create}
	switch m.Propagation.Take(x.Tracker) {
	case v1.MountPropagationHostToContainer:
		options.Propagation = mount.PropagationRSlave
	case v1.MountPropagationBidirectional:
		options.Propagation = mount.PropagationRShared
	}
	if m.ReadOnly.Value && !x.cfg.lacks("1.44") {
		// With neither option, the engine does so where the kernel can.
		mode := m.RecursiveReadOnly.Take(x.Tracker)
		options.ReadOnlyForceRecursive, options.ReadOnlyNonRecursive = mode == v1.RecursiveReadOnlyEnabled, mode == ""
	}
	return options
}

// mountPoints makes room for mounts inside a volume of files, as a kubelet does. The
// runtime can't, since that volume is read-only by then.
func (x *translator) mountPoints(c *plan.Container) {
	if len(c.Mounts) < 2 || !slices.ContainsFunc(c.Mounts, func(m plan.Mount) bool { return m.Volume.Files != nil }) {
		return
	}
	byPath := make(map[string]*plan.Mount, len(c.Mounts))
	for i := range c.Mounts {
		byPath[c.Mounts[i].Path] = &c.Mounts[i]
	}
	for i := range c.Mounts {
		inner := &c.Mounts[i]
		var outer *plan.Mount
		for dir := inner.Path; outer == nil && dir != "/"; outer = byPath[dir] {
			dir = dir[:max(1, strings.LastIndexByte(dir, '/'))]
		}
		if outer != nil && outer.Path != "/" && outer.Volume.Files != nil && x.sources[inner.Volume] != nil {
			x.mountPoint(outer.Volume, path.Join(outer.SubPath.Value, inner.Path[len(outer.Path)+1:]), inner)
		}
	}
}

func (x *translator) mountPoint(v *plan.Volume, at string, inner *plan.Mount) {
	s := x.sources[v]
	for name := at; name != "."; name = path.Dir(name) {
		if _, isFile := slices.BinarySearchFunc(v.Files.List, name, func(f plan.File, name string) int { return cmp.Compare(f.Path, name) }); isFile {
			return
		}
	}
	if s.mountPoints[at] {
		return
	}
	if s.mountPoints == nil {
		s.mountPoints = map[string]bool{}
	}
	s.mountPoints[at] = true
	point := File{Path: v.Name + "/" + at, Dir: true, Mode: plainDir}
	if files := inner.Files(); len(files) == 1 && files[0].Path == "." {
		point.Dir, point.Mode = false, 0o644
	}
	x.request.Files = append(x.request.Files, point)
}
