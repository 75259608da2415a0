package plan

import (
	"path"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
)

// Mount is a volume's place in a container.
type Mount struct {
	Field  *Field
	Volume *Volume
	// Path is clean and absolute. It may lie inside another mount's.
	Path string
	// ReadOnly is set if the mount or the volume asks for it; always, for [Files].
	ReadOnly Part[bool]
	// SubPath is the one entry of the volume that is mounted: expanded, clean and
	// relative. If it does not exist, it is made as a directory.
	SubPath Part[string]
	// Propagation is set if it is not None.
	Propagation Part[v1.MountPropagationMode]
	// RecursiveReadOnly is set if mounts below this one must be read-only too.
	RecursiveReadOnly Part[bool]
	// Options are "noexec", "nodev" and "nosuid".
	Options Part[[]string]
}

// Device is a volume that a container gets as a raw block device.
type Device struct {
	Field  *Field
	Volume *Volume
	Path   string
}

// Files returns the files that the container sees through the mount, with paths relative
// to the mount's own. If SubPath names a file, that is the only one, and its path is ".".
// The caller must not change them.
func (m *Mount) Files() []File {
	if m.Volume.Files == nil {
		return nil
	}
	all := m.Volume.Files.List
	if !m.SubPath.Set() {
		return all
	}
	if i, ok := findFile(all, m.SubPath.Value); ok {
		file := all[i]
		file.Path = "."
		return []File{file}
	}
	var seen []File
	dir := m.SubPath.Value + "/"
	for i, _ := findFile(all, dir); i < len(all) && strings.HasPrefix(all[i].Path, dir); i++ {
		file := all[i]
		file.Path = file.Path[len(dir):]
		seen = append(seen, file)
	}
	return seen
}

func (b *builder) mounts(c *Container, spec *v1.Container, env scope) {
	var taken table[bool]
	// place returns nil for a volume that is left out.
	place := func(f *Field, name, at string) (*Volume, string) {
		clean := path.Clean(at)
		if !path.IsAbs(clean) {
			clean = path.Clean("/" + at)
		}
		v, declared := b.volumeByName.get(name)
		switch {
		case !declared:
			b.invalid(f.Child("name"), "The pod has no volume named "+strconv.Quote(name)+".")
		case at == "" || taken.set(clean, true):
			b.invalid(f, "Each mount and device of a container needs a path of its own.")
		}
		b.checkNoNUL(f, at)
		return v, clean
	}
	if len(spec.VolumeMounts) > 0 {
		c.Mounts = make([]Mount, 0, len(spec.VolumeMounts))
	}
	for i := range spec.VolumeMounts {
		m, f := &spec.VolumeMounts[i], b.item(c.Field, "volumeMounts", i, nil)
		if v, at := place(f, m.Name, m.MountPath); v != nil {
			f.inside(v.Field).left = leftMount
			c.Mounts = append(c.Mounts, b.mount(Mount{Field: f, Volume: v, Path: at}, m, env))
		}
	}
	for i, d := range spec.VolumeDevices {
		f := b.item(c.Field, "volumeDevices", i, nil)
		if v, at := place(f, d.Name, d.DevicePath); v != nil {
			f.inside(v.Field).left = leftDevice
			c.Devices = append(c.Devices, Device{f, v, at})
		}
	}
}

func (b *builder) mount(m Mount, spec *v1.VolumeMount, env scope) Mount {
	f := m.Field
	switch {
	case m.Volume.Files != nil:
		m.ReadOnly = Part[bool]{b.field(f, "readOnly", leftReadOnlyFiles).defaultIf(!spec.ReadOnly), true}
	case spec.ReadOnly:
		m.ReadOnly = Part[bool]{b.field(f, "readOnly", leftReadOnly), true}
	case m.Volume.ReadOnly:
		m.ReadOnly = Part[bool]{b.field(m.Volume.Field, "readOnly", leftReadOnly).inside(f), true}
	}
	if mode := ptr.Deref(spec.MountPropagation, v1.MountPropagationNone); mode != v1.MountPropagationNone {
		m.Propagation = part(b, f, "mountPropagation", leftMountSetting, mode)
	}
	// IfPossible is met by a back end that can't.
	if mode := ptr.Deref(spec.RecursiveReadOnly, v1.RecursiveReadOnlyDisabled); mode == v1.RecursiveReadOnlyIfPossible {
		m.RecursiveReadOnly = part(b, f, "recursiveReadOnly", leftRecursive, true)
	} else {
		m.RecursiveReadOnly = part(b, f, "recursiveReadOnly", leftMountSetting, mode != v1.RecursiveReadOnlyDisabled)
	}
	m.Options = partIf(b, len(spec.BindMountOptions) > 0, f, "bindMountOptions", leftMountSetting, slices.Clone(spec.BindMountOptions))
	m.SubPath = b.subPath(f, spec, env)
	return m
}

func (b *builder) subPath(mount *Field, spec *v1.VolumeMount, env scope) Part[string] {
	var f *Field
	name := spec.SubPath
	switch {
	case spec.SubPathExpr != "" && name != "":
		b.invalid(mount, "A mount can have a subPath or a subPathExpr, not both.")
		return Part[string]{}
	case spec.SubPathExpr != "":
		f = b.field(mount, "subPathExpr", nil)
		name = b.subPathExpr(f, spec.SubPathExpr, env)
	case name != "":
		f = b.field(mount, "subPath", nil)
	default:
		return Part[string]{}
	}
	clean, ok := b.pathInVolume(f, name)
	if !ok || clean == "." {
		return Part[string]{}
	}
	f.left = leftSubPath
	return Part[string]{f, clean}
}

func (b *builder) subPathExpr(f *Field, expr string, env scope) string {
	text := b.expand(f, expr, func(name string) (Text, bool) {
		value, _ := env(name)
		if value.Reveal() != "" || value.Deferred() != nil {
			return value, true
		}
		if !b.envFromMissing {
			b.invalid(f, "The variable "+strconv.Quote(name)+" is empty or not set.")
		}
		return PlainText(placeholder), true
	})
	if !text.Secret() {
		return text.Reveal()
	}
	// A path can't be kept private, so it is made only if the operator allows that.
	exposed := leftover{podbridge.Refused, podbridge.CodeSecretExposed,
		"A secret value would become part of a path, which the back end shows to all who can see the workload. Build the path from other variables."}
	if b.opts.EnvResolved {
		exposed = leftover{podbridge.Approximated, podbridge.CodeSecretExposed,
			"The path is built from env that may be secret, and the back end shows it to all who can see the workload."}
	}
	b.note(f, exposed)
	if _, err := b.plan.policy.Apply(findingsOf([]note{{f, exposed}})); err != nil {
		return placeholder
	}
	return text.Reveal()
}
