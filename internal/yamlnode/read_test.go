package yamlnode

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	kyaml "k8s.io/apimachinery/pkg/util/yaml"
)

func asJSON(t *testing.T, text string) string {
	t.Helper()
	docs, problem := Parse([]byte(text))
	require.Nil(t, problem)
	out, err := json.Marshal(plain(&yaml.Node{Tag: List, Content: docs}))
	require.NoError(t, err)
	return string(out)
}

// The expected values come from the decoder that kubectl itself uses.
func TestReadsAsKubectlDoes(t *testing.T) {
	for name, text := range map[string]string{
		"booleans":        "a: [yes, No, on, OFF, y, N, true, False, 'yes', yEs, !!str on, !!bool 'yes']",
		"numbers":         "a: [0644, 0o644, 0x1F, 0b11, 1_000, +1, 1.0, 1e3, .5, 089, 1:30, 1.2.3, 18446744073709551615]",
		"dates":           "a: [2001-12-14, 2001-12-14T21:59:43.10-05:00]",
		"nulls":           "a: [~, null, NULL, '', 'null']\nb:",
		"keys":            "a: {on: 1, 8080: 2, 1.10: 3, 0x10: 4, 2001-12-14: 6, '<<': 7}",
		"tags":            "a: [!!binary aGk=, !!binary /w==, !!str 1, !!float 1, !custom x, <<]",
		"alias":           "a: &x {b: [1]}\nc: *x",
		"merge":           "a: &x {k: 1, l: 1}\nb: {<<: *x, k: 2}",
		"late merge":      "a: &x {k: 1}\nb: {k: 2, <<: *x}",
		"merge list":      "a: &x {k: 1}\nb: &z {k: 2, l: 2}\nc: {<<: [*x, *z]}",
		"no last newline": "a: |\n  text",
		"CRLF":            "a: |\r\n  one\r\n  two\r\n---\r\nb: 1\r\n",
		"empty documents": "---\n# comment\n--- # another\na: 1\n---\n\n---\nb: 2\n...\n",
		"inner separator": "a: |\n  ---\n  b\n",
		"marks":           "\ufeffa: 1\n---\n\ufeffb: 2\n",
		"JSON escapes":    "{\n\t\"a\": \"\\/ \\ud83d\\ude00\", \"b\": [1.0, 1e2, true, null]}",
		"JSON stream":     `{"a": 1}{"b": 2}` + "\n" + `{"c": {}}`,
		"flow YAML":       "{a: 1, b: [x,],}",
		"JSON then YAML":  "{\"a\": 1}\n---\nb: 2",
	} {
		t.Run(name, func(t *testing.T) {
			var want []json.RawMessage
			for dec := kyaml.NewYAMLOrJSONDecoder(strings.NewReader(text), 4096); ; {
				var doc json.RawMessage
				if err := dec.Decode(&doc); err != nil {
					require.EqualError(t, err, "EOF")
					break
				}
				if len(doc) > 0 {
					want = append(want, doc)
				}
			}
			wantJSON, err := json.Marshal(want)
			require.NoError(t, err)
			assert.JSONEq(t, string(wantJSON), asJSON(t, text))
		})
	}
}

func TestUTF16(t *testing.T) {
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String("a: é😀\r\n---\r\n{\"b\": 1}")
		require.NoError(t, err)
		assert.JSONEq(t, `[{"a": "é😀"}, {"b": 1}]`, asJSON(t, text))
	}
}

func TestSyntaxProblems(t *testing.T) {
	for name, tc := range map[string]struct {
		text string
		line int
		want string
	}{
		"indentation":     {"a:\n  b:\n    c: 1\n    d: 2\n   e: hunter2\n", 5, "did not find expected key"},
		"later document":  {"a: 1\n---\nb: 1\nc: hunter2: x\nd: 1\n", 4, "mapping values are not allowed"},
		"first line":      {"a: @hunter2\nb: 1\n", 1, "cannot start any token"},
		"tab":             {"a:\n\tb: hunter2\n", 2, "a tab in the indentation"},
		"open quote":      {"a: 1\nb: \"hunter2\nc: 1\n", 3, "quoted scalar that starts on line 2"},
		"star":            {"a: 1\nb: *hunter2\nc: 1\n", 2, "quote a value that starts with *"},
		"foreign anchor":  {"a: &x 1\n---\nb: *x\n", 3, "no anchor in this document"},
		"cycle":           {"a: 1\nb: &x [*x]\n", 2, "contains it"},
		"wrong tag":       {"a: !!int hunter2\n", 1, "does not fit its tag"},
		"template":        {"a: 1\nb: {{ hunter2 }}\n", 2, "render it first"},
		"template block":  {"a: 1\n{{- if hunter2 }}\nb: 1\n", 3, "key that starts on line 2"},
		"merge":           {"a: 1\n<<: hunter2\n", 2, "takes a map"},
		"control":         {"a: 1\nb: hunter2\x07\nc: 1\n", 2, "control characters"},
		"Latin-1":         {"a: 1\nb: hunter2\xe9\n", 2, "not UTF-8"},
		"unmarked UTF-16": {"a\x00:\x00", 1, "control characters"},
		"JSON":            {"{\n\"a\": 1\n\"b\": \"hunter2\"\n}", 3, "did not find expected ',' or '}'"},
		"short JSON":      {"{\n\"a\": \"hunter2\",\n\n", 3, "did not find expected node content"},
		"no-break space":  {"# a\na:\u00a0hunter2\nb: 1\n", 3, "a no-break space"},
		"fence":           {"```yaml\na: hunter2\n```\n", 1, "Markdown code fence"},
		"C comment":       {"// hunter2\n{\n\"a\": 1}\n", 3, "mapping values are not allowed"},
		"deep JSON":       {`{"a":` + strings.Repeat("[", 20000), 1, "depth"},
		"deep YAML":       {"a: " + strings.Repeat("[", 20000), 1, "depth"},
	} {
		t.Run(name, func(t *testing.T) {
			_, problem := Parse([]byte(tc.text))
			require.NotNil(t, problem)
			assert.Contains(t, problem.Message, tc.want)
			assert.NotContains(t, problem.Message, "hunter2")
			assert.Equal(t, tc.line, problem.Line)
		})
	}
}

// doubling is a document whose aliases double at each of its levels.
func doubling(seed string, levels int) string {
	text := "a0: &a0 " + seed + "\n"
	for i := range levels {
		text += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	return text
}

func TestAliasLimits(t *testing.T) {
	_, problem := Parse([]byte(doubling("x", 16)))
	require.Nil(t, problem)

	var keys strings.Builder
	for i := range 1100 {
		fmt.Fprintf(&keys, "k%d: 1, ", i)
	}
	for name, text := range map[string]string{
		"values":           doubling("x", 100),
		"bytes":            doubling(strings.Repeat("x", 1<<16), 10),
		"across documents": strings.Repeat(doubling("x", 16)+"---\n", 10),
		"nested merges":    "a: " + strings.Repeat("{<<: ", 1000) + "{" + keys.String() + strings.Repeat("}", 1001),
	} {
		_, problem := Parse([]byte(text))
		require.NotNil(t, problem, name)
		assert.Contains(t, problem.Message, "aliases expand beyond the limit", name)
	}
}

func TestDenseInputIsRefusedBeforeItIsParsed(t *testing.T) {
	_, problem := Parse([]byte("[" + strings.Repeat("{},", MaxValues/2) + "]"))
	assert.Equal(t, &Problem{Message: "more than the limit of 4194304 lines and list items"}, problem)
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestReadingStopsAtTheLimit(t *testing.T) {
	data, err := ReadAll(endless{})
	require.NoError(t, err)
	_, problem := Parse(data)
	assert.Equal(t, &Problem{Message: "larger than the limit of 32 MiB; split it into several files"}, problem)
}
