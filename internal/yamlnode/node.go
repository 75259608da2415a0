package yamlnode

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// The tags of the nodes that Parse returns. They are JSON's types.
const (
	Null   = "!!null"
	Bool   = "!!bool"
	Number = "!!float"
	String = "!!str"
	List   = "!!seq"
	Map    = "!!map"
)

var descriptions = map[string]string{
	Null: "nothing", Bool: "true or false", Number: "a number", String: "a string", List: "a list", Map: "a map",
}

// Describe names a tag as messages do.
func Describe(tag string) string { return descriptions[tag] }

// Fields yields the keys and values of a map, and nothing for any other node or for nil.
func Fields(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if n == nil || n.Kind != yaml.MappingNode {
			return
		}
		for pair := range slices.Chunk(n.Content, 2) {
			if !yield(pair[0], pair[1]) {
				return
			}
		}
	}
}

// Items returns the items of a list, and nothing for any other node or for nil.
func Items(n *yaml.Node) []*yaml.Node {
	if n == nil || n.Tag != List {
		return nil
	}
	return n.Content
}

// Get returns the value at a path such as "a.b[0].c[x.y]", or nil.
func Get(n *yaml.Node, path string) *yaml.Node {
	value, _ := follow(n, path)
	return value
}

// Text returns the string at a path, or "" if there is no string.
func Text(n *yaml.Node, path string) string {
	if value := Get(n, path); value != nil && value.Tag == String {
		return value.Value
	}
	return ""
}

// Line returns the line of the field at a path, or of its nearest parent that is there.
func Line(n *yaml.Node, path string) int {
	_, line := follow(n, path)
	return line
}

func follow(n *yaml.Node, path string) (_ *yaml.Node, line int) {
	if n != nil {
		line = n.Line
	}
	for path != "" && n != nil {
		var step string
		if rest, ok := strings.CutPrefix(path, "["); ok {
			step, path, _ = strings.Cut(rest, "]")
		} else {
			end := strings.IndexAny(path+".", ".[")
			step, path = path[:end], path[end:]
		}
		path = strings.TrimPrefix(path, ".")
		var next *yaml.Node
		for key, value := range Fields(n) {
			if key.Value == step {
				next, line = value, key.Line
			}
		}
		if items := Items(n); items != nil {
			if i, err := strconv.Atoi(step); err == nil && 0 <= i && i < len(items) {
				next, line = items[i], items[i].Line
			}
		}
		n = next
	}
	return n, line
}

// lastOfEachKey returns a map's content without the pairs whose key comes again.
func lastOfEachKey(content []*yaml.Node) (kept []*yaml.Node) {
	last := make(map[string]int, len(content)/2)
	for i := 0; i < len(content); i += 2 {
		last[content[i].Value] = i
	}
	if 2*len(last) == len(content) {
		return content
	}
	for i := 0; i < len(content); i += 2 {
		if last[content[i].Value] == i {
			kept = append(kept, content[i], content[i+1])
		}
	}
	return kept
}

// Duplicates yields each key of a map that repeats an earlier one, with the line of the first.
func Duplicates(n *yaml.Node) iter.Seq2[*yaml.Node, int] {
	return func(yield func(key *yaml.Node, firstLine int) bool) {
		first := map[string]int{}
		for key := range Fields(n) {
			if line, seen := first[key.Value]; !seen {
				first[key.Value] = key.Line
			} else if !yield(key, line) {
				return
			}
		}
	}
}
