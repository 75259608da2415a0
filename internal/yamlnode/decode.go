package yamlnode

import (
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	kjson "sigs.k8s.io/json"

	"github.com/podbridge/podbridge/internal/spelling"
)

// MaxProblems is how many problems are worth reporting for one input.
const MaxProblems = 20

// An UnknownField is a key that the struct in its place lacks.
type UnknownField struct {
	Path string
	// Type is the name of the struct's Go type.
	Type       string
	Key, Value *yaml.Node
}

// A Decoder decodes the documents of one input, whose limits they share. The zero value is
// the strictest.
type Decoder struct {
	// Open, if set, reports whether a field that its type lacks is passed over.
	Open func(UnknownField) bool
	// OnDuplicate, if set, is told of a key that is written twice, which is then no
	// problem. The last value counts.
	OnDuplicate func(Problem)

	problems                []Problem
	containers, listObjects int
}

// Decode stores n in the value that into points to, by its json tags, and as
// strictly as an API server: names match exactly, no key is unknown or written
// twice, and no value is converted. Null leaves a value as it is, and a *yaml.Node
// takes any value.
func (d *Decoder) Decode(n *yaml.Node, into any) []Problem {
	d.problems = nil
	d.value(n, reflect.ValueOf(into).Elem(), "")
	return d.problems
}

func (d *Decoder) report(line int, path, format string, args ...any) {
	if len(d.problems) < MaxProblems {
		d.problems = append(d.problems, Problem{Line: line, Field: path, Message: fmt.Sprintf(format, args...)})
	}
}

func (d *Decoder) value(n *yaml.Node, v reflect.Value, path string) {
	t := v.Type()
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[*yaml.Node]():
		v.Set(reflect.ValueOf(n))
	case n.Tag == Null:
	case kind == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		d.value(n, v.Elem(), path)
	case decodesItself(v):
		d.leaf(n, v, path)
	case kind == reflect.String && n.Tag == String:
		v.SetString(n.Value)
	case kind == reflect.Struct && n.Tag == Map:
		d.structure(n, v, path)
	case kind == reflect.Map && n.Tag == Map && t.Key().Kind() == reflect.String:
		v.Set(reflect.MakeMapWithSize(t, len(n.Content)/2))
		pathOf := func(key string) string { return path + "[" + printable(key) + "]" }
		for key, value := range Fields(d.fields(n, pathOf)) {
			elem := reflect.New(t.Elem()).Elem()
			d.value(value, elem, pathOf(key.Value))
			v.SetMapIndex(reflect.ValueOf(key.Value).Convert(t.Key()), elem)
		}
	case kind == reflect.Slice && n.Tag == List:
		if !d.admit(n, t.Elem(), path) {
			return
		}
		v.Set(reflect.MakeSlice(t, len(n.Content), len(n.Content)))
		for i, item := range n.Content {
			d.value(item, v.Index(i), path+"["+strconv.Itoa(i)+"]")
		}
	default:
		d.leaf(n, v, path)
	}
}

func decodesItself(v reflect.Value) bool {
	switch v.Addr().Interface().(type) {
	case json.Unmarshaler, encoding.TextUnmarshaler:
		return true
	}
	return false
}

// fields tells of the keys that a map repeats, and returns the map with the last of each.
func (d *Decoder) fields(n *yaml.Node, pathOf func(key string) string) *yaml.Node {
	for key, firstLine := range Duplicates(n) {
		message := fmt.Sprintf("duplicate key, first on line %d", firstLine)
		if d.OnDuplicate == nil {
			d.report(key.Line, pathOf(key.Value), "%s", message)
		} else {
			d.OnDuplicate(Problem{Line: key.Line, Field: pathOf(key.Value), Message: message})
		}
	}
	return &yaml.Node{Kind: yaml.MappingNode, Content: lastOfEachKey(n.Content)}
}

func (d *Decoder) structure(n *yaml.Node, v reflect.Value, path string) {
	pathOf := func(key string) string { return Child(path, key) }
	fields := fieldsOf(v.Type())
	for key, value := range Fields(d.fields(n, pathOf)) {
		field := pathOf(key.Value)
		if index, ok := fields[key.Value]; ok {
			d.value(value, v.FieldByIndex(index), field)
		} else if len(d.problems) < MaxProblems && (d.Open == nil || !d.Open(UnknownField{field, v.Type().Name(), key, value})) {
			d.problems = append(d.problems, Problem{Line: key.Line, Field: field, Message: "unknown field" + fieldHint(key.Value, fields), Unknown: true})
		}
	}
}

// Child returns the path of a key below another path, which may be empty.
func Child(path, key string) string {
	if path == "" {
		return printable(key)
	}
	return path + "." + printable(key)
}

func fieldHint(key string, fields map[string][]int) string {
	const few = 12
	names := slices.Sorted(maps.Keys(fields))
	if name := spelling.Nearest(key, names); name != "" {
		return fmt.Sprintf("; did you mean %q?", name)
	}
	if 0 < len(names) && len(names) <= few {
		return "; the fields here are " + strings.Join(names, ", ")
	}
	return "; check its spelling and indentation"
}

// leaf leaves the decoding to the JSON decoder, whose error may quote the
// value and so is not shown.
func (d *Decoder) leaf(n *yaml.Node, v reflect.Value, path string) {
	t := v.Type()
	if t != reflect.TypeFor[resource.Quantity]() || !hugeQuantity.MatchString(n.Value) {
		text, err := json.Marshal(plain(n))
		if err == nil && kjson.UnmarshalCaseSensitivePreserveInts(text, v.Addr().Interface()) == nil {
			return
		}
	}
	want, tags := expected(v)
	switch {
	case slices.Contains(tags, n.Tag):
		d.report(n.Line, path, "must be %s", want)
	case tags[0] == String && n.Tag == Bool:
		d.report(n.Line, path, "must be %s; put the value in quotes, or it is read as true or false", want)
	case tags[0] == String && n.Tag == Number:
		d.report(n.Line, path, "must be %s, not a number; put the value in quotes", want)
	case tags[0] != String && n.Tag == String && unquotedFits(n.Value, v):
		d.report(n.Line, path, "must be %s, not a string; remove the quotes", want)
	default:
		d.report(n.Line, path, "must be %s, not %s", want, Describe(n.Tag))
	}
}

// unquotedFits reports whether a number or a boolean v would take the text bare.
func unquotedFits(text string, v reflect.Value) bool {
	scalar := v.CanInt() || v.CanUint() || v.CanFloat() || v.Kind() == reflect.Bool
	return scalar && text != "null" && json.Unmarshal([]byte(text), reflect.New(v.Type()).Interface()) == nil
}

// expected describes what v takes, and gives the tags of node that can say it.
func expected(v reflect.Value) (string, []string) {
	switch v.Interface().(type) {
	case resource.Quantity:
		return "a quantity such as 250m, 2 or 512Mi", []string{String, Number}
	case intstr.IntOrString:
		return "a whole number or a name", []string{Number, String}
	case metav1.Time, metav1.MicroTime:
		return "a time such as 2006-01-02T15:04:05Z", []string{String}
	case metav1.Duration:
		return "a duration such as 90s", []string{String}
	case []byte:
		return "base64 text", []string{String}
	}
	switch kind := v.Kind(); {
	case decodesItself(v) || kind == reflect.Interface:
		return "a valid " + v.Type().String(), []string{Bool, Number, String, List, Map}
	case v.CanInt():
		return fmt.Sprintf("a whole number of at most %d bits", v.Type().Bits()), []string{Number}
	case v.CanUint():
		return fmt.Sprintf("a whole number from 0, of at most %d bits", v.Type().Bits()), []string{Number}
	case v.CanFloat():
		return Describe(Number), []string{Number}
	case kind == reflect.Bool:
		return Describe(Bool), []string{Bool}
	case kind == reflect.String:
		return Describe(String), []string{String}
	case kind == reflect.Slice:
		return Describe(List), []string{List}
	}
	return Describe(Map), []string{Map}
}

// printable makes a key safe to show on one line of a terminal.
func printable(key string) string {
	const longest = 253
	if len(key) > longest {
		key = key[:longest] + "..."
	}
	if quoted := strconv.QuoteToASCII(key); key == "" || len(quoted) != len(key)+2 {
		return quoted
	}
	return key
}

var fieldCache sync.Map // From reflect.Type to what fieldsOf returns.

// fieldsOf maps a struct's JSON names to the indexes of its fields.
func fieldsOf(t reflect.Type) map[string][]int {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.(map[string][]int)
	}
	fields := map[string][]int{}
	for i := range t.NumField() {
		f := t.Field(i)
		switch name, _, _ := strings.Cut(f.Tag.Get("json"), ","); {
		case name == "" && f.Anonymous && f.Type.Kind() == reflect.Struct:
			for inner, index := range fieldsOf(f.Type) {
				if fields[inner] == nil {
					fields[inner] = slices.Concat(f.Index, index)
				}
			}
		case name == "-" || !f.IsExported():
		case name == "":
			fields[f.Name] = f.Index
		default:
			fields[name] = f.Index
		}
	}
	fieldCache.Store(t, fields)
	return fields
}
