package conformance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// lineWidth is the longest JSON object that a golden file keeps on one line.
const lineWidth = 120

// parseJSON decodes data without its null members, and keeps numbers as they are written.
func parseJSON(data []byte) (any, error) {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	var doc any
	if err := dec.Decode(&doc); err != nil {
		return nil, err
	}
	dropNulls(doc)
	return doc, nil
}

func dropNulls(doc any) {
	if object, ok := doc.(map[string]any); ok {
		maps.DeleteFunc(object, func(_ string, v any) bool { return v == nil })
	}
	for _, child := range children("", doc) {
		dropNulls(child.value)
	}
}

type member struct {
	path  string
	value any
}

// children lists an object's members by name, or a list's elements if some of them are objects or lists.
func children(path string, doc any) (all []member) {
	switch doc := doc.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(doc)) {
			label := name
			if name == "" || strings.ContainsAny(name, " \r\n\"") {
				label = compact(name)
			}
			all = append(all, member{join(path, label), doc[name]})
		}
	case []any:
		if slices.ContainsFunc(doc, nested) {
			for i, element := range doc {
				all = append(all, member{fmt.Sprintf("%s[%d]", path, i), element})
			}
		}
	}
	return all
}

func nested(doc any) bool {
	switch doc.(type) {
	case map[string]any, []any:
		return true
	}
	return false
}

// render writes a line "path: JSON" for each part of doc that differs from base, which may be nil.
func render(w *strings.Builder, path string, doc, base any) {
	if reflect.DeepEqual(doc, base) {
		return
	}
	now, was := children(path, doc), children(path, base)
	if text := compact(doc); len(now) == 0 || len(was) == 0 && path != "" && len(text) <= lineWidth {
		if path != "" {
			text = path + ": " + text
		}
		fmt.Fprintln(w, text)
		return
	}
	old := make(map[string]any, len(was))
	for _, m := range was {
		old[m.path] = m.value
	}
	for _, m := range now {
		render(w, m.path, m.value, old[m.path])
		delete(old, m.path)
	}
	for _, m := range was {
		if _, gone := old[m.path]; gone {
			fmt.Fprintf(w, "%s: (absent)\n", m.path)
		}
	}
}

func compact(doc any) string {
	var b strings.Builder
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	must(enc.Encode(doc)) // It is parsed JSON, or of a type of k8s.io/api.
	return strings.TrimSuffix(b.String(), "\n")
}
