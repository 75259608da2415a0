package yamldoc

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
	docs, problem := parse([]byte(text))
	require.Nil(t, problem)
	var s sample
	return s, docs[0].Decode(&s)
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
		"naem: a":                   {1, "naem", `unknown field; did you mean "name"?`},
		"Name: a":                   {1, "Name", `unknown field; did you mean "name"?`},
		"items:\n- {}\n- other: a":  {3, "items[1].other", "unknown field; the fields here are name"},
		"items: [{\"\\e[2J\": a}]":  {1, `items[0]."\x1b[2J"`, "unknown field; the fields here are name"},
		"name: a\nname: b":          {2, "name", "duplicate key, first on line 1"},
		"data:\n  k: ''\n  k: ''":   {3, "data[k]", "duplicate key, first on line 2"},
		"{\"port\":1,\n\"port\":2}": {2, "port", "duplicate key, first on line 1"},
		"name: 1234":                {1, "name", "must be a string, not a number; put the value in quotes"},
		"name: no":                  {1, "name", "must be a string; put the value in quotes, or it is read as true or false"},
		"name: [a]":                 {1, "name", "must be a string, not a list"},
		"count: '1'":                {1, "count", "must be a whole number of at most 32 bits, not a string; remove the quotes"},
		"count: many":               {1, "count", "must be a whole number of at most 32 bits, not a string"},
		"count: 1.5":                {1, "count", "must be a whole number of at most 32 bits"},
		"count: 3000000000":         {1, "count", "must be a whole number of at most 32 bits"},
		"count: .inf":               {1, "count", "must be a whole number of at most 32 bits"},
		"enabled: 'true'":           {1, "enabled", "must be true or false, not a string; remove the quotes"},
		"size: 1GB":                 {1, "size", quantity},
		"size: '1e-999999999'":      {1, "size", quantity},
		"port: [1]":                 {1, "port", "must be a whole number or a name, not a list"},
		"addr: hunter2":             {1, "addr", "must be a valid netip.Addr"},
		"data: {k: hunter2}":        {1, "data[k]", "must be base64 text"},
		"data: [hunter2]":           {1, "data", "must be a map, not a list"},
		"items: {name: a}":          {1, "items", "must be a list, not a map"},
	} {
		_, problems := decode(t, text)
		assert.Equal(t, []Problem{want}, problems, text)
	}
}

func TestNearest(t *testing.T) {
	names := []string{"Pod", "command", "containers", "image", "port", "ports"}
	for word, want := range map[string]string{
		"pod": "Pod", "Node": "", "comand": "command", "contaienr": "containers", "iamge": "image",
		"Ports": "ports", "volumes": "", "": "",
	} {
		assert.Equal(t, want, Nearest(word, names), word)
	}
}
