package manifest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ReadPath adds the objects of a file, or of every .yaml, .yml and .json file
// below a directory, in order of name. Below a directory, names that start with
// a dot and links to directories are passed over. So, with a warning, are
// templates, kustomize patches and documents that are no Kubernetes object. A file is read once, however often it is named.
//
// The error covers every file that could not be read; the others are added.
func (s *Set) ReadPath(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return pathError(path, err)
	case info.IsDir():
		return s.readDir(path)
	}
	return s.readFile(path, false)
}

func (s *Set) readDir(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return pathError(dir, err)
	}
	if s.patches == nil {
		s.patches = map[string]bool{}
	}
	s.notePatches(dir)
	var errs []error
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir():
			errs = append(errs, s.readDir(path))
		case slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
			if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() {
				errs = append(errs, s.readFile(path, true))
			}
		}
	}
	return errors.Join(errs...)
}

func (s *Set) readFile(path string, found bool) error {
	abs, err := filepath.Abs(path)
	if err != nil {
		return pathError(path, err)
	}
	if s.paths[abs] {
		return nil
	}
	if found && s.patches[abs] {
		s.warn(Position{File: path}, "skipped: a kustomization names this as a patch; check the output of kustomize build")
		return nil
	}
	r, err := os.Open(path)
	if err != nil {
		return pathError(path, err)
	}
	defer r.Close()
	if err := s.read(&file{name: path, dir: filepath.Dir(abs), found: found}, r); err != nil {
		return err
	}
	if s.paths == nil {
		s.paths = map[string]bool{}
	}
	s.paths[abs] = true
	return nil
}

// pathError puts the path first, as in every other error, in place of the
// name of a system call.
func pathError(path string, err error) error {
	var inner *fs.PathError
	if errors.As(err, &inner) {
		err = inner.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}
