package enginespec

import (
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
)

// A schema is the part of Swagger 2 that the specification uses. A JSON Schema
// validator would not do: it allows unknown fields, which are the fault to catch.
type schema struct {
	Ref                  string `json:"$ref"`
	AllOf                []*schema
	Type                 string
	Enum                 []any
	Minimum, Maximum     *float64
	Required             []string
	Items                *schema
	Properties           map[string]*schema
	AdditionalProperties *schema
}

// flatten resolves references and merges allOf.
func (d *document) flatten(s *schema) *schema {
	if s.Ref != "" {
		return d.flatten(d.Definitions[path.Base(s.Ref)])
	}
	if len(s.AllOf) == 0 {
		return s
	}
	merged := &schema{Properties: map[string]*schema{}}
	for _, part := range s.AllOf {
		part = d.flatten(part)
		merged.Type, merged.Enum = part.Type, part.Enum
		maps.Copy(merged.Properties, part.Properties)
	}
	return merged
}

// check returns what is wrong with a decoded JSON value. Go's types write zero
// values for what is unset, and an engine reads them so; they always pass.
func (d *document) check(at string, s *schema, value any) []string {
	if value == nil || reflect.ValueOf(value).IsZero() {
		return nil
	}
	if s == nil {
		return []string{at + ": unknown field"}
	}
	s = d.flatten(s)
	types, faults := []string{"boolean"}, []string(nil)
	switch v := value.(type) {
	case string:
		types = []string{"string"}
		if len(s.Enum) > 0 && !slices.Contains(s.Enum, value) {
			faults = append(faults, fmt.Sprintf("%s: %q is not one of %v", at, v, s.Enum))
		}
	case float64:
		types = []string{"integer", "number"}
		if s.Minimum != nil && v < *s.Minimum || s.Maximum != nil && v > *s.Maximum {
			faults = append(faults, fmt.Sprintf("%s: %v is out of range", at, v))
		}
	case []any:
		types = []string{"array"}
		for i, item := range v {
			faults = append(faults, d.check(fmt.Sprintf("%s[%d]", at, i), s.Items, item)...)
		}
	case map[string]any:
		types, faults = []string{"object"}, d.checkObject(at, s, v)
	}
	if s.Type != "" && !slices.Contains(types, s.Type) {
		return []string{fmt.Sprintf("%s: %s, want %s", at, types[0], s.Type)}
	}
	return faults
}

func (d *document) checkObject(at string, s *schema, object map[string]any) []string {
	var faults []string
	for _, key := range s.Required {
		if _, ok := object[key]; !ok {
			faults = append(faults, at+"."+key+": missing")
		}
	}
	for key, value := range object {
		field := s.Properties[key]
		if field == nil {
			field = s.AdditionalProperties
		}
		faults = append(faults, d.check(at+"."+key, field, value)...)
	}
	return faults
}
