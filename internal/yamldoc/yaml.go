package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

func parseYAML(chunk []byte, offset int, aliased *size) ([]*Node, *Problem) {
	docs, err := decodeYAML(chunk)
	if err != nil {
		problem := syntaxProblem(chunk, err)
		problem.Line += offset
		return nil, problem
	}
	r := resolver{offset: offset, aliased: aliased, anchors: map[*yaml.Node]anchor{}}
	nodes := make([]*Node, len(docs))
	for i, doc := range docs {
		nodes[i] = r.node(doc)
		if r.problem != nil {
			return nil, r.problem
		}
	}
	return nodes, nil
}

func decodeYAML(text []byte) ([]*yaml.Node, error) {
	var docs []*yaml.Node
	for dec := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		if err := dec.Decode(&doc); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, err
		}
		docs = append(docs, doc.Content...)
	}
}

// size is how much a value holds once its aliases are written out.
type size struct{ values, bytes int }

func (s *size) add(other size) {
	s.values += other.values
	s.bytes += other.bytes
}

type anchor struct {
	node *Node
	size size
}

// resolver turns the parser's nodes into Nodes, and stops at the first problem.
type resolver struct {
	offset  int
	anchors map[*yaml.Node]anchor
	total   size  // All that was resolved so far.
	aliased *size // The part of the whole input that aliases added.
	problem *Problem
}

func (r *resolver) fail(y *yaml.Node, format string, args ...any) {
	if r.problem == nil {
		r.problem = problemf(y.Line+r.offset, format, args...)
	}
}

func (r *resolver) node(y *yaml.Node) *Node {
	n := &Node{Line: y.Line + r.offset}
	if r.problem != nil {
		return n
	}
	before := r.total
	r.total.add(size{1, len(y.Value)})
	switch y.Kind {
	case yaml.AliasNode:
		a, ok := r.anchors[y.Alias]
		if !ok {
			r.fail(y, "an alias refers to a value that contains it")
			return n
		}
		r.total.add(a.size)
		r.charge(y, a.size)
		return a.node
	case yaml.SequenceNode:
		n.Kind, n.Items = List, make([]*Node, len(y.Content))
		for i, item := range y.Content {
			n.Items[i] = r.node(item)
		}
	case yaml.MappingNode:
		n.Kind, n.Fields = Map, r.fields(y)
	default:
		n.Kind, n.Text = r.scalar(y)
	}
	if y.Anchor != "" {
		r.anchors[y] = anchor{n, size{r.total.values - before.values, r.total.bytes - before.bytes}}
	}
	return n
}

func (r *resolver) charge(y *yaml.Node, s size) {
	r.aliased.add(s)
	if r.aliased.values > MaxAliasValues || r.aliased.bytes > MaxBytes {
		r.fail(y, "aliases expand beyond the limit of %d values or %d MiB", MaxAliasValues, MaxBytes>>20)
	}
}

func (r *resolver) fields(y *yaml.Node) []Field {
	var m mapBuilder
	for pair := range slices.Chunk(y.Content, 2) {
		key, value := r.node(pair[0]), r.node(pair[1])
		switch {
		case pair[0].Tag == "!!merge" && pair[0].Value == "<<":
			r.merge(&m, pair[0], value)
		case key.Kind == Null || key.Kind == List || key.Kind == Map:
			r.fail(pair[0], "a key must be a string, not %s%s", key.Kind, templateHint(key))
		default:
			m.write(Field{Key: keyText(pair[0], key), Line: pair[0].Line + r.offset, Value: value})
		}
	}
	return m.fields
}

// merge applies "<<" as kubectl does: the first map of a list wins, and what
// is merged replaces the keys above it.
func (r *resolver) merge(m *mapBuilder, key *yaml.Node, value *Node) {
	sources := []*Node{value}
	if value.Kind == List {
		sources = value.Items
	}
	for _, source := range slices.Backward(sources) {
		if source.Kind != Map {
			r.fail(key, "<< takes a map or a list of maps, not %s", source.Kind)
		}
		r.charge(key, size{values: len(source.Fields)})
		if r.problem != nil {
			return
		}
		for _, f := range source.Fields {
			m.merge(f)
		}
	}
}

// templateHint explains "{{ x }}", which YAML reads as a map whose key is a map.
func templateHint(key *Node) string {
	if key.Kind == Map {
		return "; if this is a template, render it first"
	}
	return ""
}

// keyText spells a key as kubectl does, which keeps fewer digits of a float.
func keyText(y *yaml.Node, key *Node) string {
	if y.ShortTag() != "!!float" {
		return key.Text
	}
	var f float64
	if err := y.Decode(&f); err != nil {
		return key.Text
	}
	text := strconv.FormatFloat(f, 'g', -1, 32)
	if special, ok := map[string]string{"+Inf": ".inf", "-Inf": "-.inf", "NaN": ".nan"}[text]; ok {
		return special
	}
	return text
}

// scalar follows YAML 1.1, as kubectl does: yes and off are booleans, 0644 is
// octal. A date stays the string that it was written as.
func (r *resolver) scalar(y *yaml.Node) (Kind, string) {
	if y.Style == 0 || y.Tag == "!!bool" {
		switch y.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return Bool, "true"
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return Bool, "false"
		}
	}
	if y.Tag == "!!str" || y.Tag == "!!timestamp" {
		return String, y.Value
	}
	var value any
	if err := y.Decode(&value); err != nil {
		r.fail(y, "the value does not fit its tag")
	}
	switch v := value.(type) {
	case nil:
		return Null, ""
	case bool:
		return Bool, strconv.FormatBool(v)
	case float64:
		return Number, formatFloat(v)
	case int, int64, uint64:
		return Number, fmt.Sprint(v)
	case string:
		return String, string([]rune(v)) // As in JSON, bytes that are not UTF-8 are replaced.
	}
	return String, y.Value
}
