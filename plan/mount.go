package plan

import (
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/newer"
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
	// RecursiveReadOnly is set if mounts below this one must be read-only too, always
	// or if possible.
	RecursiveReadOnly Part[v1.RecursiveReadOnlyMode]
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
	seen := slices.Clone(filesBelow(all, m.SubPath.Value))
	for i := range seen {
		seen[i].Path = seen[i].Path[len(m.SubPath.Value)+1:]
	}
	return seen
}

const pathTaken = "Each mount and device of a container needs a path of its own."

// absolute returns where in a container a mount or device goes.
func absolute(at string) string {
	if !path.IsAbs(at) {
		at = "/" + at
	}
	return path.Clean(at)
}

func (b *builder) mounts(c *Container, spec *v1.Container, env scope) {
	all := spec.VolumeMounts
	// last has the index of the last mount at each path.
	last := map[string]int{}
	for i := range all {
		at := absolute(all[i].MountPath)
		if j, ok := last[at]; ok && all[j].MountPath == all[i].MountPath {
			b.invalid(c.Field.Child("volumeMounts").Index(i), pathTaken)
		}
		last[at] = i
	}
	for i := range all {
		m, f := &all[i], b.item(c.Field, "volumeMounts", i, nil)
		v, at := b.place(f, m.Name, m.MountPath)
		if v == nil {
			continue
		}
		if last[at] != i {
			f.inside(v.Field).left = leftHiddenMount
			continue
		}
		f.inside(v.Field).left = leftMount
		c.Mounts = append(slices.Grow(c.Mounts, len(all)-i), b.mount(Mount{Field: f, Volume: v, Path: at}, m, env))
	}
	outerFirst(c.Mounts, last)
	for i, d := range spec.VolumeDevices {
		f := b.item(c.Field, "volumeDevices", i, nil)
		v, at := b.place(f, d.Name, d.DevicePath)
		if setKey(last, at, i) {
			b.invalid(f, pathTaken)
		}
		if v != nil {
			f.inside(v.Field).left = leftDevice
			c.Devices = append(c.Devices, Device{f, v, at})
		}
	}
}

// place returns the volume and path of a mount or device, or nil if it is left out.
func (b *builder) place(f *Field, name, at string) (*Volume, string) {
	v, declared := b.volumeByName[name]
	switch {
	case !declared:
		b.invalid(f.Child("name"), "The pod has no volume named "+quote(name)+".")
	case at == "":
		b.invalid(f, pathTaken)
	case !b.checkPath(f, at):
		v = nil
	}
	return v, absolute(at)
}

// outerFirst sorts the mounts if, in the pod's order, one would hide an earlier one that
// lies inside it. A kubelet's runtime sorts them too.
func outerFirst(mounts []Mount, places map[string]int) {
	byLength := func(a, b Mount) int { return len(a.Path) - len(b.Path) }
	if slices.IsSortedFunc(mounts, byLength) {
		return
	}
	for i := range mounts {
		own := places[mounts[i].Path]
		for dir := mounts[i].Path; dir != "/"; {
			dir = dir[:max(1, strings.LastIndexByte(dir, '/'))]
			if outer, ok := places[dir]; ok && outer > own {
				slices.SortStableFunc(mounts, byLength)
				return
			}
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
		name := "readOnly"
		if claim := m.Volume.Claim; claim != nil && claim.Ephemeral {
			name = "" // Its source has no such field: the bound volume is read-only.
		}
		m.ReadOnly = Part[bool]{b.field(m.Volume.Field, name, leftReadOnly).inside(f), true}
	}
	if mode := ptr.Deref(spec.MountPropagation, v1.MountPropagationNone); mode != v1.MountPropagationNone {
		m.Propagation = part(b, f, "mountPropagation", leftMountSetting, mode)
	}
	// IfPossible is met by a back end that can't.
	if mode := ptr.Deref(spec.RecursiveReadOnly, v1.RecursiveReadOnlyDisabled); mode == v1.RecursiveReadOnlyIfPossible {
		m.RecursiveReadOnly = part(b, f, "recursiveReadOnly", leftRecursive, mode)
	} else if mode != v1.RecursiveReadOnlyDisabled {
		m.RecursiveReadOnly = part(b, f, "recursiveReadOnly", leftMountSetting, mode)
	}
	options := newer.BindMountOptions(spec)
	m.Options = partIf(b, len(options) > 0, f, "bindMountOptions", leftMountSetting, options)
	m.SubPath = b.subPath(f, spec, env)
	if m.Volume.Claim.isBlock() {
		b.invalid(f, "The claim is for a raw block device, which has no file system to mount. List it in volumeDevices.")
	}
	if !b.tooLarge {
		// Some back ends need a copy of the files for each mount.
		size := 0
		for _, file := range m.Files() {
			size += len(file.Content.Reveal()) + fileBytes
		}
		b.spend(&b.mounted, f, size)
	}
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
	text := b.expand(f, expr, func(f *Field, name string) (Text, bool) {
		value, _ := env(f, name)
		switch empty := value.Reveal() == ""; {
		case value.Deferred() != nil, empty && b.envRefused:
			b.note(f, *leftLateSubPath)
			return asWritten(name), true
		case !empty:
			return value, true
		case !b.envFromMissing:
			b.invalid(f, "The variable "+quote(name)+" is empty or not set.")
		}
		return PlainText(placeholder), true
	})
	if !text.Secret() {
		return text.Reveal()
	}
	// A path can't be kept private, so it is made only if the operator allows that.
	exposed := leftover{severity: podbridge.Refused, code: podbridge.CodeSecretExposed,
		message: "A secret value would become part of a path, which the back end shows to all who can see the workload. Build the path from other variables."}
	if b.opts.EnvResolved {
		exposed = leftover{severity: podbridge.Approximated, code: podbridge.CodeSecretExposed,
			message: "The path is built from env that may be secret, and the back end shows it to all who can see the workload."}
	}
	b.note(f, exposed)
	if _, err := b.plan.policy.Apply(findingsOf([]note{{f, exposed}})); err != nil {
		return placeholder
	}
	return text.Reveal()
}
