package plan

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/internal/newer"
)

// Volume is a volume that some container uses. At most one of Files, EmptyDir, NFS,
// HostPath and Driver is set; with none, Kind says what it is.
type Volume struct {
	// Field is the volume's source, such as spec.volumes[0].configMap. It is marked by an
	// adapter that provides the volume. For the service-account token that the API server
	// adds to every pod, it has node scope.
	Field *Field
	// Name is a DNS label, unique in the pod.
	Name string
	// Kind is the source's name in a manifest, such as "configMap" or "azureDisk". For a
	// claim it is that of the bound volume, or empty if that was not given.
	Kind string
	// ReadOnly is true if the source allows no writing. Every mount says so too.
	ReadOnly bool

	Files    *Files
	EmptyDir *EmptyDir
	NFS      *NFS
	HostPath *HostPath
	Driver   *Driver
	// Claim is set, beside any of those, if the pod gets the volume through a claim.
	Claim *Claim
}

// EmptyDir is a directory that starts empty, is shared by the pod's containers, outlives
// their restarts, and can be written by every user.
type EmptyDir struct {
	// Memory asks for a directory in memory.
	Memory Part[bool]
	// HugePages is a medium such as "HugePages-2Mi".
	HugePages Part[v1.StorageMedium]
	// SizeLimit is in bytes. For a directory in memory it is the size that a kubelet mounts:
	// the least of its sizeLimit, the pod's memory limit and the node's allocatable memory.
	SizeLimit Part[int64]
	// Mode is set if it is not 0777.
	Mode Part[int32]
}

// NFS is an exported directory.
type NFS struct {
	Server, Path string
}

// HostPath is a path on the node.
type HostPath struct {
	Path string
	Type Part[v1.HostPathType]
}

// Driver is a CSI, FlexVolume or Cinder volume.
type Driver struct {
	// Name is the driver's. A Cinder volume has "cinder.csi.openstack.org".
	Name string
	// Handle is the volume's ID. Inline CSI volumes and FlexVolumes have none.
	Handle string
	FSType Part[string]
	// Attributes are a CSI volume's attributes, or a FlexVolume's options.
	Attributes Part[map[string]string]
	// Secret names a Secret that the driver needs to mount the volume.
	Secret Part[string]
}

const cinderDriver = "cinder.csi.openstack.org"

func (b *builder) volumes() {
	if len(b.spec.Volumes) > 0 {
		b.volumeByName = make(map[string]*Volume, len(b.spec.Volumes))
	}
	used := usedVolumes(&b.spec)
	for i := range b.spec.Volumes {
		spec, f := &b.spec.Volumes[i], b.item(b.root, "volumes", i, nil)
		f.itemName = ptr.To(spec.Name)
		var v *Volume
		// A kubelet sets up no volume that nothing uses.
		if asToken, ok := used[spec.Name]; ok && !b.tooLarge {
			v = b.volume(f, spec, asToken && isTokenVolume(spec))
		}
		b.checkName(f, spec.Name, setKey(b.volumeByName, spec.Name, v))
		if v != nil {
			b.plan.Volumes = append(slices.Grow(b.plan.Volumes, len(b.spec.Volumes)-i), v)
		}
	}
	b.weighFSGroup()
	b.checkTokenAdmitted()
}

func (b *builder) volume(item *Field, spec *v1.Volume, isToken bool) *Volume {
	kind, several := kindOf(&spec.VolumeSource, volumeKinds())
	kind = cmp.Or(kind, "emptyDir")
	if several {
		b.invalid(item, "A volume can have only one source.")
	}
	v := &Volume{Field: b.field(item, kind, leftVolume), Name: spec.Name, Kind: kind}
	if isToken && !b.admitTokenVolume(v, spec.Projected) {
		return nil
	}
	switch s := &spec.VolumeSource; {
	case s.ConfigMap != nil, s.Secret != nil, s.DownwardAPI != nil, s.Projected != nil:
		v.Files, v.ReadOnly = b.project(v.Field, s), true
	case kind == "emptyDir":
		v.EmptyDir = b.emptyDir(v.Field, ptr.Deref(s.EmptyDir, v1.EmptyDirVolumeSource{}))
	case s.NFS != nil:
		b.nfs(v, s.NFS)
	case s.HostPath != nil:
		b.hostPath(v, s.HostPath, "type")
	case s.PersistentVolumeClaim != nil:
		v.ReadOnly = s.PersistentVolumeClaim.ReadOnly
		b.claim(v, &Claim{Name: s.PersistentVolumeClaim.ClaimName})
	case s.Ephemeral != nil:
		b.ephemeralClaim(v, s.Ephemeral)
	case s.CSI != nil:
		b.driver(v, driverSpec{s.CSI.Driver, "", ptr.Deref(s.CSI.FSType, ""), localName(s.CSI.NodePublishSecretRef), s.CSI.VolumeAttributes, ptr.Deref(s.CSI.ReadOnly, false)},
			"fsType", "volumeAttributes", "nodePublishSecretRef")
	case s.FlexVolume != nil:
		flex := s.FlexVolume
		b.driver(v, driverSpec{flex.Driver, "", flex.FSType, localName(flex.SecretRef), flex.Options, flex.ReadOnly}, "fsType", "options", "secretRef")
	case s.Cinder != nil:
		b.driver(v, driverSpec{cinderDriver, s.Cinder.VolumeID, s.Cinder.FSType, localName(s.Cinder.SecretRef), nil, s.Cinder.ReadOnly}, "fsType", "", "secretRef")
	}
	return v
}

// The manifest's names for the fields of a volume source.
var (
	volumeKinds     = sync.OnceValue(jsonNames[v1.VolumeSource])
	persistentKinds = sync.OnceValue(jsonNames[v1.PersistentVolumeSource])
)

func jsonNames[T any]() (names []string) {
	for _, f := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		names = append(names, jsonName(f))
	}
	return names
}

// kindOf returns the name of the field that is set in a volume source, and whether there
// are more.
func kindOf[T v1.VolumeSource | v1.PersistentVolumeSource](source *T, names []string) (kind string, several bool) {
	value := reflect.ValueOf(source).Elem()
	for i, name := range names {
		if !value.Field(i).IsNil() {
			kind, several = cmp.Or(kind, name), kind != ""
		}
	}
	return kind, several
}

func jsonName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
}

func localName(ref *v1.LocalObjectReference) string {
	return ptr.Deref(ref, v1.LocalObjectReference{}).Name
}

func (b *builder) emptyDir(f *Field, spec v1.EmptyDirVolumeSource) *EmptyDir {
	dir := &EmptyDir{Memory: part(b, f, "medium", leftMedium, spec.Medium == v1.StorageMediumMemory)}
	if spec.Medium == v1.StorageMediumHugePages || strings.HasPrefix(string(spec.Medium), string(v1.StorageMediumHugePagesPrefix)) {
		dir.HugePages = part(b, f, "medium", leftMedium, spec.Medium)
	} else if spec.Medium != v1.StorageMediumDefault && !dir.Memory.Set() {
		oneOf(b, Part[v1.StorageMedium]{f.Child("medium"), spec.Medium}, v1.StorageMediumMemory, v1.StorageMediumHugePages)
	}
	if spec.SizeLimit != nil {
		dir.SizeLimit = part(b, f, "sizeLimit", leftSizeLimit, amountOf(v1.ResourceStorage, *spec.SizeLimit))
		if dir.SizeLimit.Value < 0 {
			b.invalid(dir.SizeLimit.Field, "The amount is negative.")
		}
	}
	if mode := ptr.Deref(newer.EmptyDirMode(&spec), 0o777); mode != 0o777 {
		dir.Mode = partIf(b, true, f, "mode", leftFileMode, mode)
		b.checkMode(dir.Mode, 0o1777)
	}
	return dir
}

// sizeMemoryVolumes bounds each emptyDir in memory, once the containers' limits are known.
func (b *builder) sizeMemoryVolumes() {
	dirs := slices.DeleteFunc(slices.Clone(b.plan.Volumes), func(v *Volume) bool { return v.EmptyDir == nil || !v.EmptyDir.Memory.Set() })
	if len(dirs) == 0 {
		return
	}
	podLimit := b.podMemoryLimit()
	most := leastSet(podLimit, amountOf(v1.ResourceMemory, b.opts.Node.Allocatable[v1.ResourceMemory]))
	for _, v := range dirs {
		size := &v.EmptyDir.SizeLimit
		if !size.Set() && most > 0 {
			size.Field = b.field(v.Field, "sizeLimit", leftMemorySize).inside(v.EmptyDir.Memory.Field).defaultIf(podLimit == 0)
		}
		size.Value = leastSet(size.Value, most)
	}
}

// leastSet returns the smaller of two amounts, where 0 stands for no bound.
func leastSet(a, b int64) int64 {
	if a <= 0 || b <= 0 {
		return max(a, b, 0)
	}
	return min(a, b)
}

func (b *builder) nfs(v *Volume, spec *v1.NFSVolumeSource) {
	v.NFS, v.ReadOnly = &NFS{spec.Server, spec.Path}, v.ReadOnly || spec.ReadOnly
	if spec.Server == "" || !strings.HasPrefix(spec.Path, "/") {
		b.invalid(v.Field, "An NFS volume needs a server and an absolute path.")
	}
}

func (b *builder) hostPath(v *Volume, spec *v1.HostPathVolumeSource, typeField string) {
	v.HostPath = &HostPath{spec.Path, part(b, v.Field, typeField, leftHostPathType, ptr.Deref(spec.Type, ""))}
	if spec.Path == "" {
		b.invalid(v.Field, "A hostPath volume needs a path.")
	}
	b.pathInVolume(v.Field, strings.TrimLeft(spec.Path, "/"))
}

// driverSpec is what the sources that have a driver share.
type driverSpec struct {
	name, handle, fsType, secret string
	attributes                   map[string]string
	readOnly                     bool
}

// driver takes the names of the source's fields. They are empty for a claim's volume,
// whose fields are not the pod's.
func (b *builder) driver(v *Volume, spec driverSpec, fsTypeField, attributesField, secretField string) {
	v.ReadOnly = v.ReadOnly || spec.readOnly
	v.Driver = &Driver{
		Name:       spec.name,
		Handle:     spec.handle,
		FSType:     part(b, v.Field, fsTypeField, leftFSType, spec.fsType),
		Attributes: partIf(b, len(spec.attributes) > 0, v.Field, attributesField, leftAttributes, maps.Clone(spec.attributes)),
		Secret:     part(b, v.Field, secretField, leftDriverSecret, spec.secret),
	}
}

// needsGroup reports whether a process may be locked out of the volume without fsGroup.
func (v *Volume) needsGroup() bool {
	switch {
	case v.Files != nil:
		return slices.ContainsFunc(v.Files.List, func(f File) bool { return !openToAll(f.Mode.Value) })
	case v.EmptyDir != nil:
		return v.EmptyDir.Mode.Set()
	}
	// On the node or an NFS server a kubelet changes no owners, but being in the group may
	// be just what lets a process in.
	return true
}
