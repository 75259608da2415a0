// Package manifest reads pods, and the objects that they refer to, from YAML
// and JSON files.
//
// Files are read as kubectl reads them: any number of documents, Lists, YAML
// 1.1 values, anchors and merge keys, in UTF-8 or in UTF-16 with a byte-order
// mark. A Deployment, ReplicaSet, ReplicationController, StatefulSet,
// DaemonSet, Job or CronJob gives the first pod that its controller would make.
// ConfigMaps, Secrets, Services, PersistentVolumeClaims and PersistentVolumes
// become the pods' sources. In any other kind, pod templates are found by their
// shape. Nothing is defaulted but the namespace, and no admission controller is imitated.
//
// An unknown field, or a value of the wrong type, is an [*Error] with its file
// and line. No error holds a field's value. Only in an object's status are
// unknown fields passed over. Of a key that is written twice the last value
// counts, with a warning. A value that an API server would reject is no error:
// it is in [Pod.Findings], or package plan refuses it.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/yamlnode"
	"github.com/podbridge/podbridge/plan"
)

// Limits on one file. An API server takes no object above 3 MiB.
const (
	// MaxFileBytes bounds a file, and also the text that its aliases add.
	MaxFileBytes = yamlnode.MaxBytes
	// MaxValues bounds a file's lines, commas, opening brackets and list items together.
	MaxValues = yamlnode.MaxValues
	// MaxAliasValues bounds the values that a file's aliases and merge keys add.
	MaxAliasValues = yamlnode.MaxAliasValues
	// MaxContainers bounds the containers of all of a file's pods together.
	MaxContainers = yamlnode.MaxContainers
	// MaxListObjects bounds the items of a file's lists of objects, such as env and volumes.
	MaxListObjects = yamlnode.MaxListObjects
)

// Pod is a pod of a manifest, with what it takes to plan it.
type Pod struct {
	// Pod always has a name and a namespace.
	Pod *v1.Pod
	// Sources holds those of the objects read that the pod refers to. Pods
	// that refer to the same object share it, and may share the list of Services.
	Sources plan.Sources
	// NamedServices are those of Sources.Services whose variables the pod refers
	// to, as in $(DB_SERVICE_HOST), and the API server's.
	NamedServices []*v1.Service
	// Findings are the mistakes for which an API server would reject the object,
	// apart from those that package plan finds. A field that is the workload's,
	// and not its pod's, starts with the kind, as in "Deployment.spec.selector".
	Findings []podbridge.Finding
	// Kind is the kind of the object that gave the pod, such as "Deployment".
	Kind string
	// Position is where that object starts or, in a custom resource, the pod's spec.
	Position Position

	lines lines
}

// Locate returns where a field of the pod is written, given its path as in a
// finding. For a field that is not in the file, it is the nearest parent that is.
func (p Pod) Locate(field string) Position {
	if p.lines.template == nil {
		return p.Position
	}
	return Position{p.Position.File, p.lines.of(p.Kind, field)}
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
	// Newer is set if the field is no mistake, but the linked k8s.io/api is too old to have it.
	Newer bool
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
	// Warn, if set, is told what is no error but may surprise. Examples are a file that is
	// no manifest, a key that is written twice, and a reference to another namespace.
	Warn func(at Position, message string)
	// Unchecked, if set, is told in place of Warn of each place that has containers but
	// gives no pod, such as a step of a workflow.
	Unchecked func(at Position, message string)
	// KeepNewerPods makes it no error that a pod has a field which the linked k8s.io/api
	// is too old for. The pod then lacks the field, and has a finding that refuses it.
	KeepNewerPods bool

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
	text, err := yamlnode.ReadAll(r)
	if err != nil {
		return fmt.Errorf("%s: %w", f.name, err)
	}
	docs, problem := yamlnode.Parse(text)
	objects := &objectReader{set: s, file: f}
	if problem != nil {
		objects.report(*problem)
	}
	for _, doc := range docs {
		objects.document(doc)
	}
	if len(objects.errs) > 0 {
		if why := strayFile(text, problem != nil, objects.errs); f.found && why != "" {
			if before, _, hasContainers := bytes.Cut(text, []byte("containers:")); hasContainers {
				objects.skipped(1+bytes.Count(before, []byte("\n")), "skipped: %s", why)
			} else {
				objects.warn(0, "skipped: %s", why)
			}
			return nil
		}
		errs := make([]error, len(objects.errs))
		for i, e := range objects.errs {
			errs[i] = e
		}
		return errors.Join(errs...)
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
	links := s.sources.linksByNamespace()
	for i, w := range s.workloads {
		pods[i] = Pod{Pod: w.pod.DeepCopy(), Findings: slices.Clone(w.findings), Kind: w.kind, Position: w.position(), lines: w.lines}
		pods[i].Sources, pods[i].NamedServices = resolver{index: &s.sources, workload: w, links: links, warn: s.warn}.sources()
	}
	return pods
}

func (s *Set) warn(at Position, format string, args ...any) {
	if s.Warn != nil {
		s.Warn(at, fmt.Sprintf(format, args...))
	}
}

func (s *Set) skipped(at Position, format string, args ...any) {
	if s.Unchecked == nil {
		s.warn(at, format, args...)
	} else {
		s.Unchecked(at, fmt.Sprintf(format, args...))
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
