// Package yamldoc reads YAML and JSON as kubectl does, and keeps the line of
// every value so that a problem can be shown where it is.
//
// No problem's text holds a value from the input, since any value may be secret.
package yamldoc

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Problem is one thing wrong with the input.
type Problem struct {
	Line    int    // From 1; 0 if it concerns the whole input.
	Field   string // The path within the document, if there is one.
	Message string
	// Unknown is set if the problem is a field that the type lacks.
	Unknown bool
}

func problemf(line int, format string, args ...any) *Problem {
	return &Problem{Line: line, Message: fmt.Sprintf(format, args...)}
}

// Kind is the JSON type of a Node.
type Kind int

// The kinds of Node.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Map
)

// String names the kind as messages do.
func (k Kind) String() string {
	return [...]string{"nothing", "true or false", "a number", "a string", "a list", "a map"}[k]
}

// A Node is a value with aliases and merge keys resolved. An alias shares the
// Node of its anchor, so a Node must not be changed.
type Node struct {
	Kind   Kind
	Line   int
	Text   string // A String's value; the JSON text of a Bool or Number.
	Items  []*Node
	Fields []Field
}

// A Field is an entry of a map.
type Field struct {
	Key   string
	Line  int
	Value *Node

	firstLine int // If the key is written twice, where it came first.
}

// Get returns the value of a map's key, or nil.
func (n *Node) Get(key string) *Node {
	for _, f := range n.Fields {
		if f.Key == key {
			return f.Value
		}
	}
	return nil
}

// Locate returns the line of the field at a path such as "a.b[0].c[x.y]", or of its
// nearest parent that is there.
func (n *Node) Locate(path string) int {
	line := n.Line
	for path != "" {
		var step string
		if rest, ok := strings.CutPrefix(path, "["); ok {
			step, path, _ = strings.Cut(rest, "]")
		} else {
			end := strings.IndexAny(path+".", ".[")
			step, path = path[:end], path[end:]
		}
		path = strings.TrimPrefix(path, ".")
		if i, err := strconv.Atoi(step); err == nil && 0 <= i && i < len(n.Items) {
			n, line = n.Items[i], n.Items[i].Line
		} else if i := slices.IndexFunc(n.Fields, func(f Field) bool { return f.Key == step }); i >= 0 {
			n, line = n.Fields[i].Value, n.Fields[i].Line
		} else {
			break
		}
	}
	return line
}

// plain returns the node as a value that encoding/json can marshal.
func (n *Node) plain() any {
	switch n.Kind {
	case Bool, Number:
		return json.RawMessage(n.Text)
	case String:
		return n.Text
	case List:
		items := make([]any, len(n.Items))
		for i, item := range n.Items {
			items[i] = item.plain()
		}
		return items
	case Map:
		fields := make(map[string]any, len(n.Fields))
		for _, f := range n.Fields {
			fields[f.Key] = f.Value.plain()
		}
		return fields
	}
	return nil
}

// mapBuilder gathers a map's fields. The last value of a key wins.
type mapBuilder struct {
	fields  []Field
	index   map[string]int
	written map[string]int // The line of each key that was not merged in.
}

// write adds a field that stands in the map itself, and so may be a duplicate.
func (m *mapBuilder) write(f Field) {
	if m.written == nil {
		m.written = map[string]int{}
	}
	f.firstLine = m.written[f.Key]
	if f.firstLine == 0 {
		m.written[f.Key] = f.Line
	}
	m.merge(f)
}

func (m *mapBuilder) merge(f Field) {
	if i, ok := m.index[f.Key]; ok {
		m.fields[i] = f
		return
	}
	if m.index == nil {
		m.index = map[string]int{}
	}
	m.index[f.Key] = len(m.fields)
	m.fields = append(m.fields, f)
}
