package conformance

import (
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

var (
	pathStep  = regexp.MustCompile(`\[[^\]]*\]|[^.\[]+`)
	subscript = regexp.MustCompile(`\[[^\]]*\]`)
	listIndex = regexp.MustCompile(`\[\d+\]`)
)

// join appends a relative path, which may be empty or start with a subscript.
func join(parent, child string) string {
	if parent == "" || child == "" || child[0] == '[' {
		return parent + child
	}
	return parent + "." + child
}

// leafOf drops a path's list indexes and map keys.
func leafOf(path string) string { return subscript.ReplaceAllString(path, "") }

// within reports whether path is parent or lies below it. A map key may be written as [key] or as .key.
func within(path, parent string) bool {
	return strings.HasPrefix(dotted(path), dotted(parent))
}

var brackets = strings.NewReplacer("['", ".", "']", "", `["`, ".", `"]`, "", "[", ".", "]", "")

func dotted(path string) string { return brackets.Replace(path) + "." }

// put returns the JSON value doc with value at path. It makes what is missing on the way, and copies what it changes.
func put(doc any, path string, value any) any {
	return putSteps(doc, pathStep.FindAllString(path, -1), value)
}

func putSteps(doc any, steps []string, value any) any {
	if len(steps) == 0 {
		return value
	}
	key := strings.Trim(steps[0], "[]")
	if i, err := strconv.Atoi(key); err == nil {
		old, _ := doc.([]any)
		list := make([]any, max(len(old), i+1))
		copy(list, old)
		list[i] = putSteps(list[i], steps[1:], value)
		return list
	}
	old, _ := doc.(map[string]any)
	object := map[string]any{key: putSteps(old[key], steps[1:], value)}
	for k, v := range old {
		if k != key {
			object[k] = v
		}
	}
	return object
}

// leaves lists the paths, without subscripts, of the values that a type's JSON can hold.
func leaves(path string, t reflect.Type) []string {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	switch t {
	case reflect.TypeFor[resource.Quantity](), reflect.TypeFor[intstr.IntOrString](), reflect.TypeFor[metav1.ObjectMeta]():
		return []string{path}
	}
	if t.Kind() != reflect.Struct || t.NumField() == 0 {
		return []string{path}
	}
	var all []string
	for i := range t.NumField() {
		f := t.Field(i)
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		all = append(all, leaves(join(path, name), f.Type)...)
	}
	return all
}
