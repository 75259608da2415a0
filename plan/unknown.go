package plan

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// A program may be built with a newer k8s.io/api than this package was written for. What
// a pod sets in the added fields must not vanish.

// A fieldSet holds struct fields, by their type and index.
type fieldSet map[reflect.Type][]int

// newerFields returns the fields that knownFields lacks. Usually there are none, and no
// pod is searched for them.
var newerFields = sync.OnceValue(func() fieldSet { return fieldsNotIn(knownFields) })

func fieldsNotIn(known map[string]string) fieldSet {
	newer, seen := fieldSet{}, map[reflect.Type]bool{}
	var visit func(t reflect.Type)
	visit = func(t reflect.Type) {
		for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
			t = t.Elem()
		}
		names, listed := known[t.Name()]
		if !listed || seen[t] {
			return
		}
		seen[t] = true
		for i := range t.NumField() {
			if f := t.Field(i); slices.Contains(strings.Fields(names), f.Name) {
				visit(f.Type)
			} else if f.IsExported() {
				newer[t] = append(newer[t], i)
			}
		}
	}
	visit(reflect.TypeFor[v1.PodSpec]())
	return newer
}

// unknownFields reports each of the given fields that the pod sets.
func (b *builder) unknownFields(newer fieldSet) {
	if len(newer) > 0 {
		b.search(newer, b.root, reflect.ValueOf(ptr.To(b.spec)))
	}
}

func (b *builder) search(newer fieldSet, f *Field, value reflect.Value) {
	switch value = reflect.Indirect(value); value.Kind() {
	case reflect.Slice:
		for i := range value.Len() {
			b.search(newer, f.Index(i), value.Index(i))
		}
	case reflect.Struct:
		t := value.Type()
		if _, listed := knownFields[t.Name()]; !listed {
			return
		}
		for i := range t.NumField() {
			child, member := f.Child(jsonName(t.Field(i))), value.Field(i)
			if !slices.Contains(newer[t], i) {
				b.search(newer, child, member)
			} else if !asksNothing(member) {
				b.note(child, *leftUnknown)
			}
		}
	}
}

func asksNothing(value reflect.Value) bool {
	if kind := value.Kind(); kind == reflect.Slice || kind == reflect.Map {
		return value.Len() == 0
	}
	return value.IsZero()
}
