package yamldoc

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

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	kjson "sigs.k8s.io/json"
)

// MaxProblems is how many problems are worth reporting for one input.
const MaxProblems = 20

// A Decoder decodes the documents of one input, whose limits they share. The zero value is
// the strictest.
type Decoder struct {
	// Open, if set, reports whether an unknown field at a path is passed over.
	Open func(path string) bool
	// OnDuplicate, if set, is told of a key that is written twice, which is then no
	// problem. The last value counts.
	OnDuplicate func(Problem)

	problems                []Problem
	containers, listObjects int
}

// Decode stores n in the value that into points to, by its json tags, and as
// strictly as an API server: names match exactly, no key is unknown or written
// twice, and no value is converted. Null leaves a value as it is, and a *Node
// takes any value.
func (d *Decoder) Decode(n *Node, into any) []Problem {
	d.problems = nil
	d.value(n, reflect.ValueOf(into).Elem(), "")
	return d.problems
}

// Decode decodes n with a zero Decoder.
func (n *Node) Decode(into any) []Problem { return new(Decoder).Decode(n, into) }

func (d *Decoder) report(line int, path, format string, args ...any) {
	if len(d.problems) < MaxProblems {
		d.problems = append(d.problems, Problem{Line: line, Field: path, Message: fmt.Sprintf(format, args...)})
	}
}

func (d *Decoder) value(n *Node, v reflect.Value, path string) {
	t := v.Type()
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[*Node]():
		v.Set(reflect.ValueOf(n))
	case n.Kind == Null:
	case kind == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		d.value(n, v.Elem(), path)
	case decodesItself(v):
		d.leaf(n, v, path)
	case kind == reflect.String && n.Kind == String:
		v.SetString(n.Text)
	case kind == reflect.Struct && n.Kind == Map:
		d.structure(n, v, path)
	case kind == reflect.Map && n.Kind == Map && t.Key().Kind() == reflect.String:
		v.Set(reflect.MakeMapWithSize(t, len(n.Fields)))
		for _, f := range n.Fields {
			elem := reflect.New(t.Elem()).Elem()
			d.field(f, elem, path+"["+printable(f.Key)+"]")
			v.SetMapIndex(reflect.ValueOf(f.Key).Convert(t.Key()), elem)
		}
	case kind == reflect.Slice && n.Kind == List:
		if !d.admit(n, t.Elem(), path) {
			return
		}
		v.Set(reflect.MakeSlice(t, len(n.Items), len(n.Items)))
		for i, item := range n.Items {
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

func (d *Decoder) field(f Field, v reflect.Value, path string) {
	switch {
	case f.firstLine == 0:
	case d.OnDuplicate != nil:
		d.OnDuplicate(Problem{Line: f.Line, Field: path, Message: Duplicate(f)})
	default:
		d.report(f.Line, path, "%s", Duplicate(f))
	}
	d.value(f.Value, v, path)
}

// Duplicate says that f's key is written twice in its map, or is empty if it is not.
func Duplicate(f Field) string {
	switch {
	case f.firstLine == 0:
		return ""
	case f.Key == "apiVersion" || f.Key == "kind":
		return fmt.Sprintf("duplicate key, first on line %d; is a --- missing between two objects?", f.firstLine)
	}
	return fmt.Sprintf("duplicate key, first on line %d", f.firstLine)
}

func (d *Decoder) structure(n *Node, v reflect.Value, path string) {
	if path != "" {
		path += "."
	}
	fields := fieldsOf(v.Type())
	for _, f := range n.Fields {
		if index, ok := fields[f.Key]; ok {
			d.field(f, v.FieldByIndex(index), path+f.Key)
		} else if len(d.problems) < MaxProblems && (d.Open == nil || !d.Open(path+f.Key)) {
			d.problems = append(d.problems, Problem{Line: f.Line, Field: path + printable(f.Key), Message: "unknown field" + fieldHint(f.Key, fields), Unknown: true})
		}
	}
}

func fieldHint(key string, fields map[string][]int) string {
	const few = 12
	names := slices.Sorted(maps.Keys(fields))
	if name := Nearest(key, names); name != "" {
		return fmt.Sprintf("; did you mean %q?", name)
	}
	if 0 < len(names) && len(names) <= few {
		return "; the fields here are " + strings.Join(names, ", ")
	}
	return "; check its spelling and indentation"
}

// leaf leaves the decoding to the JSON decoder, whose error may quote the
// value and so is not shown.
func (d *Decoder) leaf(n *Node, v reflect.Value, path string) {
	t := v.Type()
	if t != reflect.TypeFor[resource.Quantity]() || !hugeQuantity.MatchString(n.Text) {
		text, err := json.Marshal(n.plain())
		if err == nil && kjson.UnmarshalCaseSensitivePreserveInts(text, v.Addr().Interface()) == nil {
			return
		}
	}
	want, kinds := expected(v)
	switch {
	case slices.Contains(kinds, n.Kind):
		d.report(n.Line, path, "must be %s", want)
	case kinds[0] == String && n.Kind == Bool:
		d.report(n.Line, path, "must be %s; put the value in quotes, or it is read as true or false", want)
	case kinds[0] == String && n.Kind == Number:
		d.report(n.Line, path, "must be %s, not a number; put the value in quotes", want)
	case kinds[0] != String && n.Kind == String && unquotedFits(n.Text, v):
		d.report(n.Line, path, "must be %s, not a string; remove the quotes", want)
	default:
		d.report(n.Line, path, "must be %s, not %s", want, n.Kind)
	}
}

// unquotedFits reports whether a number or a boolean v would take the text bare.
func unquotedFits(text string, v reflect.Value) bool {
	scalar := v.CanInt() || v.CanUint() || v.CanFloat() || v.Kind() == reflect.Bool
	return scalar && text != "null" && json.Unmarshal([]byte(text), reflect.New(v.Type()).Interface()) == nil
}

// expected describes what v takes, and gives the kinds of node that can say it.
func expected(v reflect.Value) (string, []Kind) {
	switch v.Interface().(type) {
	case resource.Quantity:
		return "a quantity such as 250m, 2 or 512Mi", []Kind{String, Number}
	case intstr.IntOrString:
		return "a whole number or a name", []Kind{Number, String}
	case metav1.Time, metav1.MicroTime:
		return "a time such as 2006-01-02T15:04:05Z", []Kind{String}
	case metav1.Duration:
		return "a duration such as 90s", []Kind{String}
	case []byte:
		return "base64 text", []Kind{String}
	}
	switch kind := v.Kind(); {
	case decodesItself(v) || kind == reflect.Interface:
		return "a valid " + v.Type().String(), []Kind{Bool, Number, String, List, Map}
	case v.CanInt():
		return fmt.Sprintf("a whole number of at most %d bits", v.Type().Bits()), []Kind{Number}
	case v.CanUint():
		return fmt.Sprintf("a whole number from 0, of at most %d bits", v.Type().Bits()), []Kind{Number}
	case v.CanFloat():
		return Number.String(), []Kind{Number}
	case kind == reflect.Bool:
		return Bool.String(), []Kind{Bool}
	case kind == reflect.String:
		return String.String(), []Kind{String}
	case kind == reflect.Slice:
		return List.String(), []Kind{List}
	}
	return Map.String(), []Kind{Map}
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
	for f := range t.Fields() {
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
