package plan

import "strconv"

// A Field is a place in a pod, such as spec.containers[0].image. A nil *Field stands
// for one that the pod does not set.
//
// A field that only holds a default has node scope: findings on it, and on all below
// it, concern the node and never refuse.
type Field struct {
	parent *Field
	// within is a field elsewhere whose loss takes this one with it, as a volume does
	// its mounts.
	within *Field
	// left is what to report if no adapter marks the field; nil for nothing.
	left *leftover
	// name is one or more steps of the path, and may be empty.
	name string
	// itemName is set on an item of the pod's volumes or containers. As a pointer it keeps each field small.
	itemName *string
	// index follows the name if it is not negative.
	index int32
	// id is the field's place in its plan, counted from 1; 0 for one made outside.
	id        int32
	nodeScope bool
}

// At returns the field with the given path, for a finding on something that has no
// part in the plan: At("metadata.annotations").Key(name).
func At(path string) *Field { return &Field{name: path, index: -1} }

// Child returns the field with the given name, or dotted names, below f.
func (f *Field) Child(name string) *Field { return f.below(name, -1) }

// Index returns the i'th item of the list f.
func (f *Field) Index(i int) *Field { return f.below("", i) }

// Key returns an entry of the map f.
func (f *Field) Key(key string) *Field { return f.below("["+key+"]", -1) }

func (f *Field) below(name string, index int) *Field {
	return &Field{parent: f, name: name, index: int32(index), nodeScope: f.IsNodeScope()}
}

// holder returns the name of the volume or the container that the field is part of.
func (f *Field) holder() (volume, container string) {
	for ; f != nil; f = f.parent {
		switch {
		case f.itemName == nil:
		case f.name == "volumes":
			return *f.itemName, ""
		default:
			return "", *f.itemName
		}
	}
	return "", ""
}

// NodeScope returns the same field with node scope, for a finding that holds for
// every ordinary pod.
func (f *Field) NodeScope() *Field {
	if f == nil {
		return nil
	}
	same := *f
	same.nodeScope = true
	return &same
}

// IsNodeScope reports whether findings on the field have node scope.
func (f *Field) IsNodeScope() bool { return f != nil && f.nodeScope }

// String returns the field's path.
func (f *Field) String() string {
	var room [128]byte
	return string(f.appendTo(room[:0]))
}

// MarshalText returns the field's path.
func (f *Field) MarshalText() ([]byte, error) { return f.appendTo(nil), nil }

func (f *Field) appendTo(path []byte) []byte {
	start := len(path)
	var room [8]*Field
	steps := room[:0]
	for ; f != nil; f = f.parent {
		steps = append(steps, f)
	}
	for i := len(steps) - 1; i >= 0; i-- {
		step := steps[i]
		if len(path) > start && step.name != "" && step.name[0] != '[' {
			path = append(path, '.')
		}
		path = append(path, step.name...)
		if step.index >= 0 {
			path = append(strconv.AppendInt(append(path, '['), int64(step.index), 10), ']')
		}
	}
	return path
}

// A Part is a value and the field that it came from. If the pod asks for nothing
// there, both are zero.
type Part[T any] struct {
	Field *Field
	Value T
}

// Set reports whether the pod asks for the part.
func (p Part[T]) Set() bool { return p.Field != nil }

// Take marks the part as carried out, and returns its value.
func (p Part[T]) Take(t *Tracker) T {
	t.Done(p.Field)
	return p.Value
}
