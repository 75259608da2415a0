package yamlnode

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// ParseJSON returns the one JSON value that data holds.
func ParseJSON(data []byte) (*yaml.Node, *Problem) {
	if problem := checkValues(data); problem != nil {
		return nil, problem
	}
	values, err := parseJSON(data)
	if err != nil {
		return nil, problemf(0, "not valid JSON")
	}
	if len(values) != 1 {
		return nil, problemf(0, "not one JSON value")
	}
	return values[0], nil
}

// parseJSON returns the values of a stream.
func parseJSON(text []byte) ([]*yaml.Node, error) {
	// This pass bounds the depth, which json.Decoder.Token does not.
	whole := json.NewDecoder(bytes.NewReader(text))
	p := jsonParser{decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	p.decoder.UseNumber()
	var values []*yaml.Node
	for {
		if err := whole.Decode(new(json.RawMessage)); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return nil, err
		}
		values = append(values, p.value())
	}
}

// jsonParser builds nodes from text that is known to be valid.
type jsonParser struct {
	decoder *json.Decoder
	text    []byte
	offset  int64
	line    int
}

func (p *jsonParser) token() json.Token {
	token, _ := p.decoder.Token()
	end := p.decoder.InputOffset()
	p.line += bytes.Count(p.text[p.offset:end], []byte("\n"))
	p.offset = end
	return token
}

func (p *jsonParser) value() *yaml.Node {
	token := p.token()
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: Null, Line: p.line}
	switch t := token.(type) {
	case bool:
		n.Tag, n.Value = Bool, strconv.FormatBool(t)
	case json.Number:
		n.Tag, n.Value = Number, t.String()
		if f, err := t.Float64(); err == nil && strings.ContainsAny(n.Value, ".eE") {
			n.Value = formatFloat(f)
		}
	case string:
		n.Tag, n.Value = String, t
	case json.Delim:
		n.Kind, n.Tag = yaml.MappingNode, Map
		if t == '[' {
			n.Kind, n.Tag = yaml.SequenceNode, List
		}
		for p.decoder.More() {
			n.Content = append(n.Content, p.value())
		}
		p.token()
	}
	return n
}

// formatFloat writes f as kubectl sends it, so 80.0 is a whole number. What JSON can't say
// gives text that no field accepts.
func formatFloat(f float64) string {
	text, err := json.Marshal(f)
	if err != nil {
		return "NaN"
	}
	return string(text)
}

// plain returns a node as a value that encoding/json can marshal.
func plain(n *yaml.Node) any {
	switch n.Tag {
	case Bool, Number:
		return json.RawMessage(n.Value)
	case String:
		return n.Value
	case List:
		items := make([]any, len(n.Content))
		for i, item := range n.Content {
			items[i] = plain(item)
		}
		return items
	case Map:
		fields := map[string]any{}
		for key, value := range Fields(n) {
			fields[key.Value] = plain(value)
		}
		return fields
	}
	return nil
}
