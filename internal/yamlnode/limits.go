package yamlnode

import (
	"bytes"
	"reflect"
	"regexp"

	"go.yaml.in/yaml/v4"
	v1 "k8s.io/api/core/v1"
)

// Limits on one input. An API server takes no object above 3 MiB, and so stores no pod
// that comes near any of them.
const (
	MaxBytes       = 32 << 20 // The input, and the text that aliases add to it.
	MaxAliasValues = 1 << 20  // The values that aliases and merge keys add.
	MaxValues      = 1 << 22  // The lines, commas and other marks at which a value can begin.
	MaxContainers  = 1 << 16  // The containers of all kinds.
	MaxListObjects = 1 << 18  // The items of lists of objects, such as env and volumes.
)

// hugeQuantity matches what would keep a Quantity's arithmetic busy for hours.
var hugeQuantity = regexp.MustCompile(`[eE][-+]?0*[1-9]\d{2}|\d{100}`)

// checkValues bounds a text's values before it is parsed, when each takes some hundred bytes.
func checkValues(text []byte) *Problem {
	var marks int
	for _, mark := range []string{"\n", ",", "[", "{", "- ", "? "} {
		marks += bytes.Count(text, []byte(mark))
	}
	if marks > MaxValues {
		return problemf(0, "more than the limit of %d lines and list items", MaxValues)
	}
	return nil
}

// admit counts a list's items before room is made for them, since "{}," is three bytes of
// input and hundreds in memory. It reports false, with a problem, once a limit is passed.
func (d *Decoder) admit(n *yaml.Node, item reflect.Type, path string) bool {
	if item.Kind() != reflect.Struct {
		return true
	}
	d.listObjects += len(n.Content)
	if item == reflect.TypeFor[v1.Container]() || item == reflect.TypeFor[v1.EphemeralContainer]() {
		d.containers += len(n.Content)
	}
	switch {
	case d.containers > MaxContainers:
		d.report(n.Line, path, "more than the limit of %d containers in one input", MaxContainers)
	case d.listObjects > MaxListObjects:
		d.report(n.Line, path, "more than the limit of %d objects in the lists of one input", MaxListObjects)
	default:
		return true
	}
	return false
}
