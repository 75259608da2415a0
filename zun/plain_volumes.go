package zun

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

const (
	emptyDirMode = 0o777
	// filesDirMode keeps all but root from writing, as near to read-only as Zun gets.
	filesDirMode = 0o755
)

// runtimePaths are mounted by Docker, over whatever was uploaded there.
var runtimePaths = []string{"/dev", "/proc", "/sys", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf"}

// within reports whether a clean path is dir or lies below it.
func within(name, dir string) bool {
	return name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}

// cinderMounts leaves over readOnly and subPath, which Zun lacks.
func (b *builder) cinderMounts(c *plan.Container) []PlainMount {
	var mounts []PlainMount
	for i := range c.Mounts {
		m := &c.Mounts[i]
		if m.Volume.Files != nil || m.Volume.EmptyDir != nil {
			continue
		}
		cinder, ok := b.existingVolume(m.Volume)
		switch {
		case !ok:
		case slices.ContainsFunc(mounts, func(other PlainMount) bool { return other.Source == cinder.VolumeID }):
			b.Refuse(m.Field, podbridge.CodeUnsupported, mountedTwice)
		default:
			b.Done(m.Field)
			mounts = append(mounts, PlainMount{Source: cinder.VolumeID, Destination: m.Path})
		}
	}
	return mounts
}

// uploads turns emptyDirs and volumes of files into parts of the container's own file
// system. That outlives restarts, because Zun starts the same container again.
func (b *builder) uploads(c *plan.Container, cinder []PlainMount) []Upload {
	var uploads []Upload
	var made []*plan.Mount
	for i := range c.Mounts {
		m := &c.Mounts[i]
		if m.Volume.Files == nil && m.Volume.EmptyDir == nil {
			continue
		}
		// Nearly every pod has the default token, so it is left out and not refused.
		if v := m.Volume; v.Field.IsNodeScope() && v.Files != nil && holdsSecret(v.Files.List) && !b.Waives(v.Field, podbridge.CodeSecretExposed) {
			b.Drop(v.Field, podbridge.CodeSecretExposed,
				"The service-account token is not mounted, so pods can't authenticate to the API server. "+filesExposed+" To mount it, the operator can allow SecretExposed.")
			continue
		}
		b.Done(m.Volume.Field)
		if problem := uploadProblem(m, made, cinder); problem != "" {
			b.Refuse(m.Field, podbridge.CodeUnsupported, problem)
			continue
		}
		b.Done(m.Field, m.SubPath.Field)
		upload := Upload{Path: m.Path}
		if m.Volume.EmptyDir != nil {
			upload.Mode = cmp.Or(m.Volume.EmptyDir.Mode.Take(b.Tracker), emptyDirMode)
		} else {
			b.addFiles(&upload, m)
		}
		// Emptying a directory follows the image's links, which might lead into the volume.
		if len(cinder) > 0 && !upload.IsFile() {
			b.Approximate(m.Field, podbridge.CodeDiffers,
				"In a container with a Cinder volume, what the image has at this path stays visible. Mount at a path that the image lacks.")
		}
		uploads = append(uploads, upload)
		made = append(made, m)
	}
	return uploads
}

const filesExposed = "Secret files would be on the compute host's disk, and every member of the OpenStack project could read them."

func holdsSecret(files []plan.File) bool {
	return slices.ContainsFunc(files, func(f plan.File) bool { return f.Content.Secret() })
}

// uploadProblem says why an upload can't stand for a mount, given those before it.
func uploadProblem(m *plan.Mount, made []*plan.Mount, cinder []PlainMount) string {
	if slices.ContainsFunc(runtimePaths, func(taken string) bool { return within(m.Path, taken) || within(taken, m.Path) }) {
		return "Docker has a mount of its own at or near this path, so this one would be missing. Use another path."
	}
	if slices.ContainsFunc(cinder, func(outer PlainMount) bool { return within(m.Path, outer.Destination) }) {
		return "This path lies in a Cinder volume, whose own files would be overwritten, so the mount is left out. Use a path outside it."
	}
	if m.Volume.Files != nil && slices.ContainsFunc(cinder, func(inner PlainMount) bool { return within(inner.Destination, m.Path) }) {
		return "A Cinder volume lies in this path, and a file of the same name would replace its content, so the mount is left out. Mount them side by side."
	}
	for _, other := range made {
		if other.Volume == m.Volume && m.Volume.EmptyDir != nil && overlap(other.SubPath.Value, m.SubPath.Value) {
			return "A plain Zun container can't see the same files of an emptyDir at two paths, so this mount would be missing. Use a symbolic link in the image."
		}
		if parent := path.Dir(m.Path); parent != other.Path && within(parent, other.Path) && holdsDirectory(other, m.Path) {
			return "This path lies in a directory of another volume's files, which is replaced as a whole, so the mount is left out. Use a projected volume for both."
		}
	}
	return ""
}

// overlap reports whether one of two subPaths holds the other. An empty one holds all.
func overlap(a, b string) bool {
	return within("/"+a, "/"+b) || within("/"+b, "/"+a)
}

// holdsDirectory reports whether the first step from a mount to a path below it is an
// entry of the mount's files.
func holdsDirectory(outer *plan.Mount, inner string) bool {
	first, _, _ := strings.Cut(strings.TrimPrefix(inner, outer.Path+"/"), "/")
	return !outer.SubPath.Set() && slices.ContainsFunc(outer.Files(), func(f plan.File) bool { return within(f.Path, first) })
}

func (b *builder) addFiles(upload *Upload, m *plan.Mount) {
	files := m.Files()
	// The modes of files that no subPath shows make no difference.
	for _, f := range m.Volume.Files.List {
		b.Done(f.Mode.Field, f.Owner.Field)
	}
	upload.Files = UploadFiles(files)
	if !upload.IsFile() {
		upload.Mode = filesDirMode
	}
	// An optional Secret that is missing now may be there at a renewal.
	switch v := m.Volume; {
	case v.Field.IsNodeScope():
	case holdsSecret(files) || v.Kind == "secret":
		b.expose(v.Field, filesExposed)
	case v.Kind == "projected" && !b.Waives(v.Field, podbridge.CodeSecretExposed):
		b.public = append(b.public, v.Name)
	}
	if m.SubPath.Set() {
		return
	}
	upload.Volume = m.Volume.Name
	if b.duties.Has(podbridge.DutyFiles) {
		b.Approximate(m.Volume.Field.NodeScope(), podbridge.CodeDiffers,
			"When files are renewed, a key that was removed stays as a link to nothing, and all files are missing for an instant. Have readers try again.")
	}
}

// UploadFiles returns a volume's files with the owners and modes that a kubelet gives them.
func UploadFiles(files []plan.File) []File {
	var list []File
	for _, f := range files {
		file := File{Path: f.Path, Content: f.Content, Mode: f.Mode.Value}
		if owner := f.Owner.Value; f.Owner.Set() {
			file.UID, file.GID, file.Mode = owner.UID, owner.GID, owner.Mode
		}
		list = append(list, file)
	}
	return list
}
