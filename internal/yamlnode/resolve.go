package yamlnode

import (
	"fmt"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v4"
)

// size is how much a value holds once its aliases are written out.
type size struct{ values, bytes int }

func (s *size) add(other size) {
	s.values += other.values
	s.bytes += other.bytes
}

// A resolver gives nodes, in place, the meaning that they have for kubectl. It stops at the
// first problem.
type resolver struct {
	anchors        map[*yaml.Node]size
	total, aliased size
	problem        *Problem
}

func (r *resolver) fail(n *yaml.Node, format string, args ...any) {
	if r.problem == nil {
		r.problem = problemf(n.Line, format, args...)
	}
}

// resolve returns n or, for an alias, its anchor's node.
func (r *resolver) resolve(n *yaml.Node) *yaml.Node {
	if r.problem != nil {
		return n
	}
	before := r.total
	r.total.add(size{1, len(n.Value)})
	switch n.Kind {
	case yaml.AliasNode:
		added, complete := r.anchors[n.Alias]
		if !complete {
			r.fail(n, "an alias refers to a value that contains it")
		}
		r.total.add(added)
		r.charge(n, added)
		return n.Alias
	case yaml.SequenceNode:
		n.Tag = List
		for i, item := range n.Content {
			n.Content[i] = r.resolve(item)
		}
	case yaml.MappingNode:
		n.Tag, n.Content = Map, r.pairs(n)
	default:
		n.Tag, n.Value = r.scalar(n)
	}
	if n.Anchor != "" {
		r.anchors[n] = size{r.total.values - before.values, r.total.bytes - before.bytes}
	}
	return n
}

func (r *resolver) charge(n *yaml.Node, s size) {
	r.aliased.add(s)
	if r.aliased.values > MaxAliasValues || r.aliased.bytes > MaxBytes {
		r.fail(n, "aliases expand beyond the limit of %d values or %d MiB", MaxAliasValues, MaxBytes>>20)
	}
}

// pairs returns a map's keys and values, with those of the maps that "<<" merges into it.
func (r *resolver) pairs(n *yaml.Node) (content []*yaml.Node) {
	var merged bool
	for key, value := range Fields(n) {
		isMerge := key.Tag == "!!merge"
		key, value = r.resolve(key), r.resolve(value)
		switch {
		case r.problem != nil:
			return nil
		case isMerge:
			content, merged = append(content, r.merge(key, value)...), true
		case key.Tag == Map: // YAML reads "{{ x }}" as a map whose key is a map.
			r.fail(key, "a key must be a string, not a map; if this is a template, render it first")
		case key.Tag == Null || key.Tag == List:
			r.fail(key, "a key must be a string, not %s", Describe(key.Tag))
		default:
			content = append(content, key, value)
		}
	}
	if merged { // To replace a merged key is no mistake, so the decoder must not see it twice.
		return lastOfEachKey(content)
	}
	return content
}

// merge returns the pairs of one map or of several. Those of the first map come last, and so count.
func (r *resolver) merge(key, value *yaml.Node) (content []*yaml.Node) {
	sources := []*yaml.Node{value}
	if value.Tag == List {
		sources = value.Content
	}
	for _, source := range slices.Backward(sources) {
		if source.Tag != Map {
			r.fail(key, "<< takes a map or a list of maps, not %s", Describe(source.Tag))
		}
		if r.charge(key, size{values: len(source.Content) / 2}); r.problem != nil {
			return nil
		}
		content = append(content, source.Content...)
	}
	return content
}

// yaml11Booleans are the words that kubectl, which follows YAML 1.1, takes for true and false.
var yaml11Booleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

func (r *resolver) scalar(n *yaml.Node) (tag, text string) {
	if value, ok := yaml11Booleans[n.Value]; ok && (n.Style == 0 || n.Tag == Bool) {
		return Bool, strconv.FormatBool(value)
	}
	if n.Tag == String || n.Tag == "!!timestamp" || n.Tag == "!!merge" {
		return String, n.Value
	}
	var value any
	if err := n.Decode(&value); err != nil {
		r.fail(n, "the value does not fit its tag")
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
	return String, n.Value
}
