package yamlnode

import (
	"encoding/json"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
)

type Embedded struct {
	Name string `json:"name"`
}

type sample struct {
	Embedded `json:",inline"`
	Count    *int32             `json:"count,omitempty"`
	On       bool               `json:"enabled"`
	Size     resource.Quantity  `json:"size"`
	Port     intstr.IntOrString `json:"port"`
	Addr     netip.Addr         `json:"addr"`
	Data     map[string][]byte  `json:"data"`
	Items    []Embedded         `json:"items"`
	Hidden   string             `json:"-"`
}

func decode(t *testing.T, text string) (sample, []Problem) {
	t.Helper()
	docs, problem := Parse([]byte(text))
	require.Nil(t, problem)
	var s sample
	return s, new(Decoder).Decode(docs[0], &s)
}

func TestDecodeAgreesWithJSON(t *testing.T) {
	got, problems := decode(t, `{name: a, count: 0644, enabled: yes, size: 0.5, port: http, addr: 192.0.2.1,
		data: {k: aGk=, none: ~}, items: [{name: b}, ~]}`)
	require.Empty(t, problems)
	var want sample
	require.NoError(t, json.Unmarshal([]byte(`{"name": "a", "count": 420, "enabled": true, "size": 0.5, "port": "http",
		"addr": "192.0.2.1", "data": {"k": "aGk=", "none": null}, "items": [{"name": "b"}, null]}`), &want))
	assert.Equal(t, want, got)
}

func TestDecodeProblems(t *testing.T) {
	const quantity = "must be a quantity such as 250m, 2 or 512Mi"
	for text, want := range map[string]Problem{
		"naem: a":                   {Line: 1, Field: "naem", Message: `unknown field; did you mean "name"?`, Unknown: true},
		"Name: a":                   {Line: 1, Field: "Name", Message: `unknown field; did you mean "name"?`, Unknown: true},
		"items:\n- {}\n- other: a":  {Line: 3, Field: "items[1].other", Message: "unknown field; the fields here are name", Unknown: true},
		"items: [{\"\\e[2J\": a}]":  {Line: 1, Field: `items[0]."\x1b[2J"`, Message: "unknown field; the fields here are name", Unknown: true},
		"name: a\nname: b":          {Line: 2, Field: "name", Message: "duplicate key, first on line 1"},
		"data:\n  k: ''\n  k: ''":   {Line: 3, Field: "data[k]", Message: "duplicate key, first on line 2"},
		"{\"port\":1,\n\"port\":2}": {Line: 2, Field: "port", Message: "duplicate key, first on line 1"},
		"name: 1234":                {Line: 1, Field: "name", Message: "must be a string, not a number; put the value in quotes"},
		"name: no":                  {Line: 1, Field: "name", Message: "must be a string; put the value in quotes, or it is read as true or false"},
		"name: [a]":                 {Line: 1, Field: "name", Message: "must be a string, not a list"},
		"count: '1'":                {Line: 1, Field: "count", Message: "must be a whole number of at most 32 bits, not a string; remove the quotes"},
		"count: many":               {Line: 1, Field: "count", Message: "must be a whole number of at most 32 bits, not a string"},
		"count: 1.5":                {Line: 1, Field: "count", Message: "must be a whole number of at most 32 bits"},
		"count: 3000000000":         {Line: 1, Field: "count", Message: "must be a whole number of at most 32 bits"},
		"count: .inf":               {Line: 1, Field: "count", Message: "must be a whole number of at most 32 bits"},
		"enabled: 'true'":           {Line: 1, Field: "enabled", Message: "must be true or false, not a string; remove the quotes"},
		"size: 1GB":                 {Line: 1, Field: "size", Message: quantity},
		"size: '1e-999999999'":      {Line: 1, Field: "size", Message: quantity},
		"port: [1]":                 {Line: 1, Field: "port", Message: "must be a whole number or a name, not a list"},
		"addr: hunter2":             {Line: 1, Field: "addr", Message: "must be a valid netip.Addr"},
		"data: {k: hunter2}":        {Line: 1, Field: "data[k]", Message: "must be base64 text"},
		"data: [hunter2]":           {Line: 1, Field: "data", Message: "must be a map, not a list"},
		"items: {name: a}":          {Line: 1, Field: "items", Message: "must be a list, not a map"},
	} {
		_, problems := decode(t, text)
		assert.Equal(t, []Problem{want}, problems, text)
	}
}
