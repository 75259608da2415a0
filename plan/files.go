package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/newer"
	"github.com/podbridge/podbridge/internal/podspec"
)

// Files is a configMap, secret, downwardAPI or projected volume.
type Files struct {
	// List is sorted by path. With none, the volume is an empty directory.
	List []File
}

// File is one file of a volume.
type File struct {
	// Field is the item or source that the file came from. It needs no mark.
	Field *Field
	// Path is clean, relative, and stays in the volume. It may have directories.
	Path    string
	Content Text
	// Mode is the permission bits if the file belongs to root. It is always set.
	Mode Part[int32]
	// Owner is set if a kubelet gives the file to another user or group. An adapter that
	// takes it uses its mode in place of Mode.
	Owner Part[Owner]
}

// Owner is a file's user and group, and the permission bits that go with them.
type Owner struct {
	UID, GID int64
	Mode     int32
}

// A projection collects the files of one volume.
type projection struct {
	volume *Field
	mode   Part[int32]
	user   Part[int64]
	list   []File
}

func (b *builder) project(f *Field, s *v1.VolumeSource) *Files {
	p := &projection{volume: f}
	switch {
	case s.ConfigMap != nil:
		b.fileDefaults(p, s.ConfigMap.DefaultMode, newer.ConfigMapUser(s.ConfigMap))
		b.projectKeys(p, b.configMap(f, s.ConfigMap.Name, s.ConfigMap.Optional), s.ConfigMap.Items)
	case s.Secret != nil:
		b.fileDefaults(p, s.Secret.DefaultMode, newer.SecretUser(s.Secret))
		b.projectKeys(p, b.secretData(f, s.Secret.SecretName, s.Secret.Optional), s.Secret.Items)
	case s.DownwardAPI != nil:
		b.fileDefaults(p, s.DownwardAPI.DefaultMode, newer.DownwardUser(s.DownwardAPI))
		b.projectDownward(p, f, s.DownwardAPI.Items)
	default:
		b.fileDefaults(p, s.Projected.DefaultMode, newer.ProjectedUser(s.Projected))
		for i := 0; i < len(s.Projected.Sources) && !b.tooLarge; i++ {
			b.projectSource(p, b.item(f, "sources", i, nil), &s.Projected.Sources[i])
		}
	}
	if !f.nodeScope {
		b.field(f, "", leftNotRenewed).defaultIf(true)
	}
	return &Files{List: b.finishFiles(p)}
}

func (b *builder) fileDefaults(p *projection, mode *int32, user *int64) {
	p.mode = b.modeAt(p.volume, "defaultMode", ptr.Deref(mode, podspec.FileMode))
	if user != nil {
		p.user = partIf(b, true, p.volume, "defaultUser", nil, *user)
	}
}

// modeAt returns a mode that adapters need not account for until a file has it.
func (b *builder) modeAt(parent *Field, name string, mode int32) Part[int32] {
	m := Part[int32]{b.field(parent, name, nil).defaultIf(mode == podspec.FileMode), mode}
	b.checkMode(m, 0o777)
	return m
}

func (b *builder) checkMode(mode Part[int32], most int32) {
	if mode.Value < 0 || mode.Value > most {
		b.invalid(mode.Field, "The mode must be between 0 and 0"+strconv.FormatInt(int64(most), 8)+". An octal number needs its leading 0, and JSON has none.")
	}
}

func (b *builder) projectSource(p *projection, f *Field, s *v1.VolumeProjection) {
	switch {
	case s.ConfigMap != nil:
		if f := b.field(f, "configMap", nil); !b.lacksRootCA(f, s.ConfigMap) {
			b.projectKeys(p, b.configMap(f, s.ConfigMap.Name, s.ConfigMap.Optional), s.ConfigMap.Items)
		}
	case s.Secret != nil:
		b.projectKeys(p, b.secretData(b.field(f, "secret", nil), s.Secret.Name, s.Secret.Optional), s.Secret.Items)
	case s.DownwardAPI != nil:
		b.projectDownward(p, b.field(f, "downwardAPI", nil), s.DownwardAPI.Items)
	case s.ServiceAccountToken != nil:
		b.projectToken(p, b.field(f, "serviceAccountToken", nil), s.ServiceAccountToken)
	case s.ClusterTrustBundle != nil:
		b.field(f, "clusterTrustBundle", leftProjection)
	case newer.PodCertificate(s) != nil:
		b.field(f, "podCertificate", leftProjection)
	}
}

// projectKeys adds the files of a ConfigMap or Secret.
func (b *builder) projectKeys(p *projection, d data, items []v1.KeyToPath) {
	if len(items) == 0 {
		for _, key := range d.keys() {
			content, _ := b.value(&d, key)
			b.addFile(p, d.field, key, content, nil, nil)
		}
		return
	}
	for i, item := range items {
		f := b.item(d.field, "items", i, nil)
		if content, ok := b.requiredValue(&d, f, item.Key); ok {
			b.addFile(p, f, item.Path, content, item.Mode, newer.KeyUser(&items[i]))
		}
	}
}

func (b *builder) projectDownward(p *projection, source *Field, items []v1.DownwardAPIVolumeFile) {
	for i, item := range items {
		f := b.item(source, "items", i, nil)
		switch {
		case b.tooLarge:
			return
		case item.FieldRef != nil:
			b.addFile(p, f, item.Path, b.fileField(b.field(f, "fieldRef", nil), item.FieldRef.FieldPath), item.Mode, newer.DownwardFileUser(&items[i]))
		case item.ResourceFieldRef != nil:
			if content, ok := b.resourceField(b.field(f, "resourceFieldRef", nil), nil, item.ResourceFieldRef, false); ok {
				b.addFile(p, f, item.Path, content, item.Mode, newer.DownwardFileUser(&items[i]))
			}
		default:
			b.invalid(f, "This needs a fieldRef or a resourceFieldRef.")
		}
	}
}

// addFile adds a file, and returns it unless it is refused.
func (b *builder) addFile(p *projection, f *Field, name string, content Text, mode *int32, user *int64) *File {
	clean, ok := b.pathInVolume(f, name)
	if !ok || !b.spend(&b.files, f, len(name)+len(content.Reveal())+fileBytes) {
		return nil
	}
	// A kubelet keeps its own entries under names that start with two dots.
	if strings.HasPrefix(name, "..") {
		b.report(f, podbridge.Refused, podbridge.CodePathEscape, "The path must not start with \"..\".")
	} else if clean == "." {
		b.invalid(f, "The file needs a path.")
	}
	file := File{Field: f, Path: clean, Content: content, Mode: p.mode}
	if mode != nil {
		file.Mode = b.modeAt(f, "mode", *mode)
	}
	owner := p.user
	if user != nil {
		owner = partIf(b, true, f, "user", nil, *user)
	}
	b.ownFile(p, &file, owner)
	p.list = append(p.list, file)
	return &p.list[len(p.list)-1]
}

// ownFile gives a file to its user, if it has one, and to the pod's fsGroup.
func (b *builder) ownFile(p *projection, file *File, user Part[int64]) {
	group := b.plan.FSGroup
	if !user.Set() && !group.Set() {
		return
	}
	b.checkID(user.Field, user.Value)
	file.Owner = Part[Owner]{user.Field, Owner{UID: user.Value, GID: group.Value, Mode: file.Mode.Value}}
	if group.Set() {
		file.Owner.Value.Mode |= groupRead
	}
	if !user.Set() {
		file.Owner.Field = b.field(group.Field, "", nil).inside(p.volume)
	}
}

// groupRead is what fsGroup adds to a file's mode.
const groupRead = 0o440

// openToAll reports whether a mode lets everyone read, and run what anyone may run.
func openToAll(mode int32) bool { return mode&0o004 != 0 && (mode&0o110 == 0 || mode&0o001 != 0) }

// finishFiles sorts the files. Of those with one path, the last stays.
func (b *builder) finishFiles(p *projection) []File {
	slices.Reverse(p.list)
	slices.SortStableFunc(p.list, func(a, b File) int { return cmp.Compare(a.Path, b.Path) })
	files := slices.CompactFunc(p.list, func(a, b File) bool { return a.Path == b.Path })
	for _, file := range files {
		file.Mode.Field.left = leftFileMode
		if file.Mode.Value == podspec.FileMode {
			file.Mode.Field.left = leftDefaultMode
		}
		if owner := file.Owner.Field; owner != nil && !openToAll(file.Mode.Value) {
			owner.left = leftOwner
		} else if owner != nil && owner.left == nil {
			owner.left = leftHarmlessOwner
		}
	}
	for i := 0; i+1 < len(files); i++ {
		// What lies below a path follows it, though not always at once: "a", "a-b", "a/b".
		if name := files[i].Path; strings.HasPrefix(files[i+1].Path, name) {
			if below := filesBelow(files, name); len(below) > 0 {
				b.invalid(below[0].Field, quote(name)+" is a file of this volume, so it can't be a directory too.")
			}
		}
	}
	return files
}

func findFile(sorted []File, name string) (int, bool) {
	return slices.BinarySearchFunc(sorted, name, func(f File, name string) int { return cmp.Compare(f.Path, name) })
}

// filesBelow returns the run of files that lie in a directory.
func filesBelow(sorted []File, dir string) []File {
	// "0" is the byte after "/".
	from, _ := findFile(sorted, dir+"/")
	to, _ := findFile(sorted, dir+"0")
	return sorted[from:to]
}
