package podbridge

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
)

// A pattern is the steps of a field path: names, and indexes or keys in their brackets.
type pattern []string

const wildcard = "[*]"

// splitPath cuts "a.b[0].c[x.y]" into a, b, [0], c and [x.y].
func splitPath(path string) []string {
	steps := make([]string, 0, 8)
	for path != "" {
		end := strings.IndexAny(path, ".[")
		if end == 0 && path[0] == '[' {
			end = strings.IndexByte(path, ']') + 1
			if end == 0 {
				end = -1
			}
		}
		if end < 0 {
			end = len(path)
		}
		steps = append(steps, path[:end])
		path = strings.TrimPrefix(path[end:], ".")
	}
	return steps
}

// parsePattern checks each step against the type v1.Pod.
func parsePattern(text string) (pattern, error) {
	steps := splitPath(strings.TrimSuffix(text, ".*"))
	if len(steps) == 0 {
		return nil, errors.New("it is empty")
	}
	t := reflect.TypeFor[v1.Pod]()
	for i, step := range steps {
		for t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		switch t.Kind() {
		case reflect.Slice:
			if step != wildcard && !isIndex(step) {
				return nil, fmt.Errorf("%s is a list, so [*] or an index must follow it", steps[i-1])
			}
			t = t.Elem()
		case reflect.Map:
			if !strings.HasPrefix(step, "[") { // limits.memory stands for limits[memory]
				return append(steps[:i], "["+strings.Join(steps[i:], ".")+"]"), nil
			}
			if !strings.HasSuffix(step, "]") {
				return nil, fmt.Errorf("%s lacks its closing bracket", step)
			}
			t = t.Elem()
		default:
			next, ok := fieldsOf(t)[step]
			if !ok {
				return nil, fmt.Errorf("there is no field %q there", step)
			}
			t = next
		}
	}
	return steps, nil
}

// structFields holds the result of fieldsOf for each type, since every translation parses its policy.
var structFields sync.Map

// fieldsOf returns the types of a struct's fields, by their names in JSON. Any other type has none.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	if t.Kind() != reflect.Struct {
		return nil
	}
	if known, ok := structFields.Load(t); ok {
		return known.(map[string]reflect.Type)
	}
	fields := map[string]reflect.Type{}
	for i := range t.NumField() {
		f := t.Field(i)
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			fields[name] = f.Type
		} else if f.Anonymous {
			maps.Copy(fields, fieldsOf(f.Type))
		}
	}
	structFields.Store(t, fields)
	return fields
}

func isIndex(step string) bool {
	return len(step) > 2 && step[0] == '[' && strings.TrimLeft(step[1:], "0123456789") == "]"
}

func (p pattern) matches(path []string) bool {
	if len(p) > len(path) {
		return false
	}
	for i, step := range p {
		switch {
		case step == path[i]:
		case step == wildcard && strings.HasPrefix(path[i], "["):
		case step == "containers" && path[i] == "initContainers" && (i+1 == len(p) || p[i+1] == wildcard):
		default:
			return false
		}
	}
	return true
}

// generalize replaces a path's indexes with wildcards.
func generalize(path string) string {
	var b strings.Builder
	for i, step := range splitPath(path) {
		if isIndex(step) {
			step = wildcard
		}
		if i > 0 && !strings.HasPrefix(step, "[") {
			b.WriteByte('.')
		}
		b.WriteString(step)
	}
	return b.String()
}
