package docker

import (
	"cmp"
	"path"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/plan"
)

// mountPoints makes room for mounts inside a volume of files, as a kubelet does. The
// runtime can't, since that volume is read-only by then.
func (x *translation) mountPoints(c *plan.Container) {
	byPath := make(map[string]*plan.Mount, len(c.Mounts))
	for i := range c.Mounts {
		if m := &c.Mounts[i]; x.sources[m.Volume] != nil && m.Path != "/" {
			byPath[m.Path] = m
		}
	}
	makeRoom := func(f *plan.Field, target string, dir bool) {
		var outer *plan.Mount
		for at := target; outer == nil && at != "/"; outer = byPath[at] {
			at = path.Dir(at)
		}
		if outer != nil && outer.Volume.Files != nil {
			x.mountPoint(f, outer, layout.MountPoint{Path: path.Join(outer.SubPath.Value, target[len(outer.Path)+1:]), Dir: dir})
		}
	}
	for i := range c.Mounts {
		if m := &c.Mounts[i]; byPath[m.Path] != nil {
			makeRoom(m.Field, m.Path, mountsDirectory(m))
		}
	}
	for _, file := range [...]string{etcHosts, "/etc/hostname", etcResolv, messagePath(c)} {
		if byPath[file] == nil {
			makeRoom(c.Field, file, false)
		}
	}
}

// mountsDirectory is true where it is not known that the mount is of a file.
func mountsDirectory(m *plan.Mount) bool {
	if at := m.Volume.HostPath; at != nil && !m.SubPath.Set() {
		return slices.Contains([]v1.HostPathType{v1.HostPathUnset, v1.HostPathDirectory, v1.HostPathDirectoryOrCreate}, at.Type.Value)
	}
	files := m.Files()
	return len(files) != 1 || files[0].Path != "."
}

// mountPoint adds a point, given by its path in the volume, for the mount that f stands for.
func (x *translation) mountPoint(f *plan.Field, outer *plan.Mount, point layout.MountPoint) {
	v := outer.Volume
	isFile := func(name string) bool {
		_, found := slices.BinarySearchFunc(v.Files.List, name, func(f plan.File, name string) int { return cmp.Compare(f.Path, name) })
		return found
	}
	for dir := path.Dir(point.Path); dir != "."; dir = path.Dir(dir) {
		if isFile(dir) {
			return
		}
	}
	_, renewed := x.renewed[v.Name]
	covers := isFile(point.Path)
	switch {
	case renewed && outer.SubPath.Set():
		point.Path = layout.DataLink + "/" + point.Path
	case renewed && covers:
		point.Dir = false
		x.Approximate(f.NodeScope(), podbridge.CodeDiffers,
			"A file of a ConfigMap, Secret or projected volume that another mount covers is not renewed, also where it is mounted in another place. Mount it in one place only.")
	case covers:
		return
	}
	s := x.sources[v]
	if s.mountPoints[point.Path] {
		return
	}
	if s.mountPoints == nil {
		s.mountPoints = map[string]bool{}
	}
	s.mountPoints[point.Path] = true
	switch {
	case renewed:
		x.renewed[v.Name] = append(x.renewed[v.Name], point)
	case point.Dir:
		x.request.Files = append(x.request.Files, File{Path: v.Name + "/" + point.Path, Dir: true, Mode: plainDir})
	default:
		x.request.Files = append(x.request.Files, File{Path: v.Name + "/" + point.Path, Mode: plainFile})
	}
}
