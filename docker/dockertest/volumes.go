package dockertest

import (
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/volume"
)

// A disk is a volume, or what stands for a bind or tmpfs mount.
type disk struct {
	name      string
	labels    map[string]string
	options   map[string]string
	anonymous bool
	files     tree
	refs      int // containers that mount it
	users     int // those of them that run
}

// release ends one use. A tmpfs loses its files when the last user unmounts it.
func (d *disk) release() {
	d.users--
	if d.users == 0 && d.options["type"] == "tmpfs" {
		d.files = newTree()
	}
}

// An attachment is a disk as one container mounts it.
type attachment struct {
	disk     *disk
	target   string
	subpath  string // "/" for the whole
	readOnly bool
	// bound is where subpath led when the container last started, and file what was there if
	// that was a file.
	bound string
	file  *File
}

// bind begins a use of the disk.
func (a *attachment) bind() {
	a.disk.users++
	a.bound, a.file = a.disk.files.resolve(a.subpath), nil
	if f := a.disk.files[a.bound]; !f.Mode.IsDir() {
		a.file = &f
	}
}

// attach resolves a new container's mounts, making the volumes that do not exist yet.
func (s *Server) attach(b *box, image Image) {
	mounts := slices.Clone(b.host.Mounts)
	for _, bind := range b.host.Binds {
		source, rest, _ := strings.Cut(bind, ":")
		target, mode, _ := strings.Cut(rest, ":")
		m := mount.Mount{Type: mount.TypeVolume, Source: source, Target: target, ReadOnly: mode == "ro"}
		if path.IsAbs(source) {
			m.Type = mount.TypeBind
		}
		mounts = append(mounts, m)
	}
	for _, target := range slices.Concat(slices.Sorted(maps.Keys(b.config.Volumes)), image.Volumes) {
		if !slices.ContainsFunc(mounts, func(m mount.Mount) bool { return path.Clean(m.Target) == path.Clean(target) }) {
			mounts = append(mounts, mount.Mount{Type: mount.TypeVolume, Target: target})
		}
	}
	for _, m := range mounts {
		a := attachment{disk: s.diskFor(m), target: path.Clean(m.Target), subpath: "/", readOnly: m.ReadOnly}
		if m.VolumeOptions != nil {
			a.subpath = path.Join("/", m.VolumeOptions.Subpath)
		}
		a.disk.refs++
		b.root.mkdirAll(a.target)
		b.mounts = append(b.mounts, a)
	}
}

func (s *Server) diskFor(m mount.Mount) *disk {
	if m.Type != mount.TypeVolume {
		return &disk{files: newTree(), options: map[string]string{"type": string(m.Type)}}
	}
	if d := s.volumes[m.Source]; d != nil {
		return d
	}
	d := &disk{name: m.Source, anonymous: m.Source == "", files: newTree()}
	if d.anonymous {
		d.name = s.newID()
	}
	if o := m.VolumeOptions; o != nil {
		d.labels = o.Labels
		if o.DriverConfig != nil {
			d.options = o.DriverConfig.Options
		}
	}
	s.volumes[d.name] = d
	s.diskLabel.add(d, d.labels)
	return d
}

func (s *Server) detach(b *box, removeAnonymous bool) {
	for _, m := range b.mounts {
		m.disk.refs--
		if m.disk.refs == 0 && m.disk.anonymous && removeAnonymous {
			s.dropVolume(m.disk)
		}
	}
}

func (s *Server) dropVolume(d *disk) {
	delete(s.volumes, d.name)
	s.diskLabel.remove(d, d.labels)
}

func (s *Server) listVolumes(c call) reply {
	found, err := s.diskLabel.match(c, s.volumes, func(d *disk) map[string]string { return d.labels })
	if err != nil {
		return s.fail(http.StatusBadRequest, "%v", err)
	}
	out := volume.ListResponse{Volumes: []*volume.Volume{}, Warnings: []string{}}
	for _, d := range found {
		out.Volumes = append(out.Volumes, d.describe())
	}
	return answer(http.StatusOK, out)
}

func (s *Server) inspectVolume(c call) reply {
	if d := s.volumes[c.PathValue("name")]; d != nil {
		return answer(http.StatusOK, d.describe())
	}
	return s.fail(http.StatusNotFound, "get %s: no such volume", c.PathValue("name"))
}

// checkNewVolumes refuses wrong options for the local driver. The engine reads none for a volume that exists.
func (s *Server) checkNewVolumes(mounts []mount.Mount) reply {
	for _, m := range mounts {
		if o := m.VolumeOptions; o != nil && s.volumes[m.Source] == nil && !validDriverOptions(o.DriverConfig) {
			return s.fail(http.StatusBadRequest, "create %s: invalid options for the local volume driver", m.Source)
		}
	}
	return nil
}

func (s *Server) removeVolume(c call) reply {
	name := c.PathValue("name")
	switch d := s.volumes[name]; {
	case d == nil && c.flag("force"):
	case d == nil:
		return s.fail(http.StatusNotFound, "get %s: no such volume", name)
	case d.refs > 0:
		return s.fail(http.StatusConflict, "remove %s: volume is in use", name)
	default:
		s.dropVolume(d)
	}
	return code(http.StatusNoContent)
}

func (d *disk) describe() *volume.Volume {
	return &volume.Volume{
		Name: d.name, Driver: "local", Scope: "local", Labels: d.labels, Options: d.options,
		Mountpoint: "/var/lib/docker/volumes/" + d.name + "/_data",
	}
}

// createVolume answers with the volume that has the name already, if there is one.
func (s *Server) createVolume(c call) reply {
	var options volume.CreateOptions
	if err := c.decode(&options); err != nil || !dockerName.MatchString(options.Name) {
		return s.fail(http.StatusInternalServerError, "invalid request, or invalid characters for a local volume name")
	}
	made := s.diskFor(mount.Mount{Type: mount.TypeVolume, Source: options.Name, VolumeOptions: &mount.VolumeOptions{Labels: options.Labels}})
	return answer(http.StatusCreated, made.describe())
}
