package docker

import (
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/plan"
)

func (x *translation) mounts(host *container.HostConfig, c *plan.Container) {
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

func (x *translation) volumeOptions(m *plan.Mount, s *source) *mount.VolumeOptions {
	// NoCopy keeps the engine from filling an empty volume with the image's files.
	options := &mount.VolumeOptions{NoCopy: true}
	if x.cfg.lacks(subPathAPI) {
		x.Refuse(m.SubPath.Field, podbridge.CodeUnsupported, "Before API 1.45 (Engine 26) the whole volume would be mounted, not this entry. Upgrade the engine, or use a volume of its own.")
	} else {
		options.Subpath = m.SubPath.Take(x.Tracker)
	}
	if _, renewed := x.renewed[m.Volume.Name]; renewed && options.Subpath != "" {
		options.Subpath = layout.DataLink + "/" + options.Subpath
	}
	if m.SubPath.Set() && s.hostPath != "" {
		x.Approximate(m.SubPath.Field, podbridge.CodeDiffers, "With a subPath, the volume's directory must exist on the engine's host, file systems mounted below it are not seen, and an engine with SELinux relabels it. Give the volume the whole path instead.")
	}
	x.Approximate(m.RecursiveReadOnly.Field, podbridge.CodeIgnored, "This changes nothing, as no file system is mounted inside a volume of the engine.")
	return options
}

func (x *translation) bindOptions(m *plan.Mount, s *source) *mount.BindOptions {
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
