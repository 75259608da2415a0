package eci

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/aliyun/alibaba-cloud-sdk-go/services/eci"
)

// SDK returns a copy of the request in the SDK's type, secret values included.
// Parameters for which that type has no field are left out.
//
// The copy is for reading. Don't hand it to the SDK's client, which would garble its
// probes, drop its empty strings and put its secrets in a URL.
func (r *Request) SDK() *sdk.CreateContainerGroupRequest {
	typed := sdk.CreateCreateContainerGroupRequest()
	root := reflect.ValueOf(typed).Elem()
	all := slices.Collect(r.all())
	for _, p := range all {
		if path := strings.Split(p.name, "."); fits(root.Type(), path, len(all)) {
			assign(root, path, p.value)
		}
	}
	return typed
}

// fits reports whether path leads to a string in a value of type t, through no index
// above maxIndex.
func fits(t reflect.Type, path []string, maxIndex int) bool {
	switch {
	case len(path) == 0:
		return t.Kind() == reflect.String
	case t.Kind() == reflect.Pointer:
		return fits(t.Elem(), path, maxIndex)
	case t.Kind() == reflect.Slice:
		n, err := strconv.Atoi(path[0])
		return err == nil && 1 <= n && n <= maxIndex && fits(t.Elem(), path[1:], maxIndex)
	case t.Kind() == reflect.Struct:
		i := fieldNamed(t, path[0])
		return i >= 0 && fits(t.Field(i).Type, path[1:], maxIndex)
	}
	return false
}

// assign stores value at a path that fits.
func assign(v reflect.Value, path []string, value string) {
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		assign(v.Elem(), path, value)
	case reflect.Slice:
		n, _ := strconv.Atoi(path[0]) // It fits.
		if missing := n - v.Len(); missing > 0 {
			v.Grow(missing)
			v.SetLen(n)
		}
		assign(v.Index(n-1), path[1:], value)
	case reflect.Struct:
		assign(v.Field(fieldNamed(v.Type(), path[0])), path[1:], value)
	default:
		v.SetString(value)
	}
}

// fieldNamed returns the index of the field with that name on the wire, or -1.
func fieldNamed(t reflect.Type, name string) int {
	for i := range t.NumField() {
		if tag, ok := t.Field(i).Tag.Lookup("name"); ok && tag == name {
			return i
		}
	}
	return -1
}
