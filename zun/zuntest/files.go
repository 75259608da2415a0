package zuntest

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
)

// File is a file or a directory in a plain container.
type File struct {
	// Content is a file's, and Entries are the sorted names in a directory.
	Content  string
	Entries  []string
	Mode     fs.FileMode
	UID, GID int
}

// A fileSystem holds entries by their real paths.
type fileSystem map[string]*entry

type entry struct {
	File
	link       string
	mountPoint bool
}

func newFileSystem(image Image, cinder map[string]string) fileSystem {
	files := fileSystem{"/": {File: File{Mode: fs.ModeDir | 0o755}}}
	// Nothing is in the way in a new file system, so these can't fail.
	for _, name := range slices.Concat(image.Volumes, slices.Collect(maps.Keys(cinder))) {
		_ = files.put(name, &entry{File: File{Mode: fs.ModeDir | 0o755}, mountPoint: true})
	}
	for name, content := range image.Files {
		_ = files.put(name, &entry{File: File{Content: content, Mode: 0o644}})
	}
	for name, target := range image.Links {
		_ = files.put(name, &entry{link: target})
	}
	return files
}

// resolve follows all links in a path, of which the end need not exist.
func (f fileSystem) resolve(name string) string {
	resolved, steps := "/", strings.Split(name, "/")
	for links := 0; len(steps) > 0 && links < 40; {
		next := path.Join(resolved, steps[0])
		steps = steps[1:]
		e := f[next]
		if e == nil || e.link == "" {
			resolved = next
			continue
		}
		links++
		steps = append(strings.Split(e.link, "/"), steps...)
		if path.IsAbs(e.link) {
			resolved = "/"
		}
	}
	return resolved
}

// put does what Docker does for one entry of an archive. A directory is merged with one
// that is there. Anything else removes what is in its way, a whole tree too.
func (f fileSystem) put(name string, e *entry) error {
	parent := f.resolve(path.Dir(name))
	if f[parent] == nil {
		if err := f.put(parent, &entry{File: File{Mode: fs.ModeDir | 0o755}}); err != nil {
			return err
		}
	}
	if !f[parent].Mode.IsDir() {
		return syscall.ENOTDIR
	}
	name = path.Join(parent, path.Base(name))
	if old := f[name]; old != nil && old.Mode.IsDir() && e.Mode.IsDir() {
		old.File = e.File
		return nil
	}
	if !f.removeAll(name) {
		return syscall.EBUSY
	}
	f[name] = e
	return nil
}

// removeAll removes all that it can, which is not a mount point or what holds one.
func (f fileSystem) removeAll(name string) bool {
	e := f[name]
	if e == nil {
		return true
	}
	removable := !e.mountPoint
	for _, child := range f.children(name) {
		removable = f.removeAll(path.Join(name, child)) && removable
	}
	if removable {
		delete(f, name)
	}
	return removable
}

func (f fileSystem) children(dir string) []string {
	var names []string
	for name := range f {
		if name != dir && path.Dir(name) == dir {
			names = append(names, path.Base(name))
		}
	}
	slices.Sort(names)
	return names
}

// extract stops at the first failure, and keeps what it has done.
func (f fileSystem) extract(dir string, archive []byte) error {
	r := tar.NewReader(bytes.NewReader(archive))
	for {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		content, err := io.ReadAll(r)
		if err != nil {
			return err
		}
		file := File{Content: string(content), Mode: header.FileInfo().Mode(), UID: header.Uid, GID: header.Gid}
		if err := f.put(path.Join(dir, header.Name), &entry{File: file, link: header.Linkname}); err != nil {
			return err
		}
	}
}

func (f fileSystem) read(name string) (File, error) {
	resolved := f.resolve(name)
	e := f[resolved]
	if e == nil {
		return File{}, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	file := e.File
	file.Entries = f.children(resolved)
	return file, nil
}
