package eci

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// params returns the group's parameters under their names on the wire.
func (g *GroupSpec) params() map[string]string {
	params := map[string]string{}
	flatten(params, "", reflect.ValueOf(g))
	for name := range params {
		if variable, ok := strings.CutSuffix(name, ".FieldRef.FieldPath"); ok {
			delete(params, variable+".Value")
		}
	}
	return params
}

// flatten adds the parameters of v. Their names start with prefix, which ends in a dot
// unless members are joined to it.
func flatten(params map[string]string, prefix string, v reflect.Value) {
	name := strings.TrimSuffix(prefix, ".")
	switch v.Kind() {
	case reflect.Pointer:
		flatten(params, prefix, v.Elem())
	case reflect.Slice:
		for i := range v.Len() {
			flatten(params, prefix+strconv.Itoa(i+1)+".", v.Index(i))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			field, value := v.Type().Field(i), v.Field(i)
			if !value.IsZero() || field.Tag.Get("send") == "always" {
				flatten(params, prefix+prefixOf(field), value)
			}
		}
	case reflect.Float64:
		params[name] = decimal(v.Float())
	default:
		params[name] = fmt.Sprint(v)
	}
}

func decimal(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }

// prefixOf returns what a field adds to its parameters' names. The SDK's types use the
// same tag for their names.
func prefixOf(field reflect.StructField) string {
	name := cmp.Or(field.Tag.Get("name"), field.Name)
	if field.Tag.Get("send") == "joined" {
		return name
	}
	return name + "."
}

// unflatten fills the struct that target points to. It returns the sorted names of the
// parameters that the struct has no place for.
func unflatten(target any, params map[string]string) (omitted []string) {
	for _, name := range slices.Sorted(maps.Keys(params)) {
		if !assign(reflect.ValueOf(target), name+".", params[name], len(params)) {
			omitted = append(omitted, name)
		}
	}
	return omitted
}

// assign stores a value at path, each step of which ends in a dot. If v has no such place,
// or only behind an index above maxIndex, it changes nothing and reports false.
func assign(v reflect.Value, path, value string, maxIndex int) bool {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			return assign(v.Elem(), path, value, maxIndex)
		}
		target := reflect.New(v.Type().Elem())
		if !assign(target, path, value, maxIndex) {
			return false
		}
		v.Set(target)
		return true
	case reflect.Slice:
		return assignItem(v, path, value, maxIndex)
	case reflect.Struct:
		for i := range v.NumField() {
			field := v.Type().Field(i)
			if rest, ok := strings.CutPrefix(path, prefixOf(field)); ok && !field.Anonymous {
				return assign(v.Field(i), rest, value, maxIndex)
			}
		}
		return false
	case reflect.String:
		if path == "" {
			v.SetString(value)
		}
		return path == ""
	}
	// Numbers and flags are written as in JSON.
	return path == "" && json.Unmarshal([]byte(value), v.Addr().Interface()) == nil
}

func assignItem(list reflect.Value, path, value string, maxIndex int) bool {
	index, rest, _ := strings.Cut(path, ".")
	n, err := strconv.Atoi(index)
	switch {
	case err != nil || n < 1 || n > maxIndex:
		return false
	case n <= list.Len():
		return assign(list.Index(n-1), rest, value, maxIndex)
	}
	item := reflect.New(list.Type().Elem()).Elem()
	if !assign(item, rest, value, maxIndex) {
		return false
	}
	list.Grow(n - list.Len())
	list.SetLen(n)
	list.Index(n - 1).Set(item)
	return true
}
