// Package manifest reads pods, and the objects that they refer to, from YAML
// and JSON files.
//
// Files are read as kubectl reads them: any number of documents, Lists, YAML
// 1.1 values, anchors and merge keys, in UTF-8 or in UTF-16 with a byte-order
// mark. A Deployment, ReplicaSet, ReplicationController, StatefulSet,
// DaemonSet, Job or CronJob gives the first pod that its controller would make.
// ConfigMaps, Secrets, Services, PersistentVolumeClaims and PersistentVolumes
// become the pods' sources. Other kinds are skipped. Nothing is defaulted but
// the namespace, and no admission controller is imitated.
//
// An unknown field, or a value of the wrong type, is an [*Error] with its file
// and line. No error holds a field's value. Only in an object's status are
// unknown fields passed over. Of a key that is written twice the last value
// counts, with a warning.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/internal/yamldoc"
	"github.com/podbridge/podbridge/plan"
)

// Limits on one file. An API server takes no object above 3 MiB.
const (
	// MaxFileBytes bounds a file, and also the text that its aliases add.
	MaxFileBytes = yamldoc.MaxBytes
	// MaxValues bounds a file's lines, commas, opening brackets and list items together.
	MaxValues = yamldoc.MaxValues
	// MaxAliasValues bounds the values that a file's aliases and merge keys add.
	MaxAliasValues = yamldoc.MaxAliasValues
	// MaxContainers bounds the containers of all of a file's pods together.
	MaxContainers = yamldoc.MaxContainers
	// MaxListObjects bounds the items of a file's lists of objects, such as env and volumes.
	MaxListObjects = yamldoc.MaxListObjects
)

// Pod is a pod of a manifest, with what it takes to plan it.
type Pod struct {
	// Pod always has a name and a namespace.
	Pod *v1.Pod
	// Sources holds those of the objects read that the pod refers to. Pods
	// that refer to the same object share it.
	Sources plan.Sources
	// Kind is the kind of the object that gave the pod, such as "Deployment".
	Kind string
	// Position is where that object starts.
	Position Position

	lines lines
}

// Locate returns where a field of the pod is written, given its path as in a
// finding. For a field that is not in the file, it is the nearest parent that is.
func (p Pod) Locate(field string) Position {
	if p.lines.template == nil {
		return p.Position
	}
	return Position{p.Position.File, p.lines.of(field)}
}

// Position is a place in a file.
type Position struct {
	File string
	Line int // From 1, or 0 for the file as a whole.
}

// String returns "file:line", or the file alone.
func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Error is one thing wrong with a file. Several are joined with [errors.Join].
type Error struct {
	Position Position
	// Field is the path within the object, such as "spec.containers[0].image",
	// or empty.
	Field   string
	Message string
}

// Error returns "file:line: field: message".
func (e *Error) Error() string {
	if e.Field == "" {
		return e.Position.String() + ": " + e.Message
	}
	return e.Position.String() + ": " + e.Field + ": " + e.Message
}

// Load returns the pods of the given files and directories.
func Load(paths ...string) ([]Pod, error) {
	var s Set
	errs := make([]error, len(paths))
	for i, path := range paths {
		errs[i] = s.ReadPath(path)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return s.Pods(), nil
}

// Parse returns the pods of one file's content. The name is for positions.
func Parse(name string, data []byte) ([]Pod, error) {
	var s Set
	if err := s.Read(name, bytes.NewReader(data)); err != nil {
		return nil, err
	}
	return s.Pods(), nil
}

// A Set gathers the objects of several files, so that a pod in one can refer
// to a Secret in another. The zero value is ready for use. It is not safe for
// concurrent use.
type Set struct {
	// Warn, if set, is told what is no error but may surprise: a file or
	// document skipped because it is no whole Kubernetes object, a skipped kind that
	// has containers, a key that is written twice, a choice between namesakes that differ, a reference that
	// exists only in another namespace.
	Warn func(at Position, message string)

	objects   int
	workloads []workload
	sources   index
	paths     map[string]bool // The files read, by absolute path.
	patches   map[string]bool // The files that a kustomization names as patches, likewise.
}

// Read adds the objects of one file. The name is for positions. After an error
// the set is as it was.
func (s *Set) Read(name string, r io.Reader) error {
	return s.read(&file{name: name, dir: filepath.Dir(name)}, r)
}

func (s *Set) read(f *file, r io.Reader) error {
	text, problem, err := yamldoc.ReadText(r)
	if err != nil {
		return fmt.Errorf("%s: %w", f.name, err)
	}
	var docs []*yamldoc.Node
	if problem == nil {
		docs, problem = yamldoc.Parse(text)
	}
	objects := newObjectReader(f, s.warn)
	if problem != nil {
		objects.report(*problem)
	}
	for _, doc := range docs {
		objects.document(doc)
	}
	if len(objects.errs) > 0 {
		if why := strayFile(text, problem != nil, objects.errs); f.found && why != "" {
			s.warn(Position{File: f.name}, "skipped: %s", why)
			return nil
		}
		return errors.Join(objects.errs...)
	}
	s.objects += objects.count
	s.workloads = append(s.workloads, objects.workloads...)
	for _, src := range objects.sources {
		s.sources.add(src)
	}
	return nil
}

// Len returns how many objects were read, those of skipped kinds too.
func (s *Set) Len() int { return s.objects }

// Pods returns the pods read so far, in the order read.
//
// Where several objects have the kind, namespace and name that a pod refers
// to, one in the pod's own file wins, then one in its directory, then any. Of
// equally near ones the last wins, as with kubectl apply.
func (s *Set) Pods() []Pod {
	pods := make([]Pod, len(s.workloads))
	for i, w := range s.workloads {
		r := resolver{index: &s.sources, workload: w, warn: s.warn}
		pods[i] = Pod{Pod: w.pod.DeepCopy(), Sources: r.sources(), Kind: w.kind, Position: w.position(), lines: w.lines}
	}
	return pods
}

func (s *Set) warn(at Position, format string, args ...any) {
	if s.Warn != nil {
		s.Warn(at, fmt.Sprintf(format, args...))
	}
}

// file is one input. Two with the same name are still two files.
type file struct {
	name, dir string
	found     bool // It was found in a directory, and so may be no manifest at all.
}

// origin is where an object came from.
type origin struct {
	file *file
	line int
}

func (o origin) position() Position { return Position{o.file.name, o.line} }
