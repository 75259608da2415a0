package dockertest

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
)

// File is a file or directory in a container.
type File struct {
	Data     []byte
	Mode     fs.FileMode
	UID, GID int
	// Link is the target of a symbolic link. [Server.ReadFile] follows links.
	Link string
}

// A tree holds files by clean absolute path.
type tree map[string]File

const plainDir = fs.ModeDir | 0o755

var errReadOnly = errors.New("read-only file system")

func newTree() tree { return tree{"/": {Mode: plainDir}} }

func (t tree) mkdirAll(dir string) {
	for ; dir != "/"; dir = path.Dir(dir) {
		if _, ok := t[dir]; !ok {
			t[dir] = File{Mode: plainDir}
		}
	}
}

func (t tree) size() (bytes int64) {
	for _, f := range t {
		bytes += int64(len(f.Data))
	}
	return bytes
}

func (t tree) has(name string) bool {
	_, ok := t[name]
	return ok
}

// resolve follows the links in a path. All are taken to be relative.
func (t tree) resolve(name string) string {
	const maxLinks = 40
	resolved, rest := "/", strings.Split(name, "/")
	for links := 0; len(rest) > 0 && links < maxLinks; {
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		if target := t[next].Link; target != "" {
			links++
			rest = append(strings.Split(target, "/"), rest...)
		} else {
			resolved = next
		}
	}
	return resolved
}

// locate follows a container's deepest mount over a path. The files of a tmpfs
// that no running container holds are not there, and what is written is lost.
func (b *box) locate(name string) (files tree, inside string, readOnly bool) {
	name = path.Join("/", name)
	files, inside, readOnly = b.root, name, b.host.ReadonlyRootfs
	depth := 0
	for _, m := range b.mounts {
		rest, ok := strings.CutPrefix(name, m.target)
		if !ok || rest != "" && rest[0] != '/' || len(m.target) < depth {
			continue
		}
		files, inside, readOnly, depth = m.disk.files, path.Join(cmp.Or(m.bound, m.subpath), rest), m.readOnly, len(m.target)
		if m.file != nil && !files.has(m.bound) { // A mounted file outlives its removal.
			files = tree{m.bound: *m.file}
		}
		if m.disk.options["type"] == "tmpfs" && m.disk.users == 0 {
			files = newTree()
		}
	}
	return files, path.Join(files.resolve(path.Dir(inside)), path.Base(inside)), readOnly
}

func (b *box) put(name string, f File) error {
	files, inside, readOnly := b.locate(name)
	if readOnly {
		return &fs.PathError{Op: "write", Path: name, Err: errReadOnly}
	}
	files.mkdirAll(path.Dir(inside))
	files[inside] = f
	return nil
}

func (b *box) get(name string) (File, bool) {
	files, inside, _ := b.locate(name)
	f, ok := files[files.resolve(inside)]
	return f, ok
}

// ReadFile returns a file or directory as the container, given by ID or name, sees it.
func (s *Server) ReadFile(id, name string) (File, error) {
	var f File
	err := s.with(id, func(b *box) error {
		var ok bool
		f, ok = b.get(name)
		if !ok {
			return &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
		}
		return nil
	})
	f.Data = slices.Clone(f.Data)
	return f, err
}

// WriteFile writes a file as the container's own process would. It fails on a read-only mount or root.
func (s *Server) WriteFile(id, name string, data []byte) error {
	return s.with(id, func(b *box) error { return b.put(name, File{Data: slices.Clone(data), Mode: 0o644}) })
}

// stat does not follow a link at the end of the path, and gives its target as the container sees it.
func (s *Server) stat(c call, b *box) reply {
	name := c.query("path")
	files, inside, _ := b.locate(name)
	f, ok := files[inside]
	if !ok {
		return code(http.StatusNotFound)
	}
	stat := container.PathStat{Name: path.Base(name), Size: int64(len(f.Data)), Mode: f.Mode}
	if f.Link != "" {
		stat.LinkTarget = path.Join(path.Dir(name), f.Link)
	}
	text, _ := json.Marshal(stat)
	return func(w http.ResponseWriter) {
		w.Header().Set("X-Docker-Container-Path-Stat", base64.StdEncoding.EncodeToString(text))
	}
}

// download packs a single file.
func (s *Server) download(c call, b *box) reply {
	f, ok := b.get(c.query("path"))
	if !ok {
		return s.fail(http.StatusNotFound, "Could not find the file %s in container %s", c.query("path"), b.name)
	}
	stat := s.stat(c, b)
	return func(w http.ResponseWriter) {
		stat(w)
		w.Header().Set("Content-Type", "application/x-tar")
		archive := tar.NewWriter(w)
		_ = archive.WriteHeader(&tar.Header{Name: path.Base(c.query("path")), Mode: int64(f.Mode.Perm()), Size: int64(len(f.Data))})
		_, _ = archive.Write(f.Data)
		_ = archive.Close()
	}
}

func (s *Server) upload(c call, b *box) reply {
	dir := c.query("path")
	switch f, ok := b.get(dir); {
	case !ok:
		return s.fail(http.StatusNotFound, "Could not find the file %s in container %s", dir, b.name)
	case !f.Mode.IsDir():
		return s.fail(http.StatusBadRequest, "extraction point is not a directory")
	}
	if _, _, readOnly := b.locate(dir); readOnly {
		return s.fail(http.StatusBadRequest, "container rootfs or mounted volume is marked read-only")
	}
	if err := b.extract(dir, tar.NewReader(bytes.NewReader(c.body))); err != nil {
		return s.fail(http.StatusInternalServerError, "%v", err)
	}
	return code(http.StatusOK)
}

func (b *box) extract(dir string, archive *tar.Reader) error {
	for {
		h, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case !filepath.IsLocal(h.Name):
			return errors.New(h.Name + " is outside of " + dir)
		case path.Clean(h.Name) == ".": // an engine leaves the extraction point's own mode alone
			continue
		}
		data, err := io.ReadAll(archive)
		if err != nil {
			return err
		}
		if err := b.put(path.Join(dir, h.Name), File{Data: data, Mode: h.FileInfo().Mode(), UID: h.Uid, GID: h.Gid, Link: h.Linkname}); err != nil {
			return err
		}
	}
}
