package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
)

// parseJSON reads a stream of JSON values.
func parseJSON(chunk []byte, offset int) ([]*Node, *Problem) {
	count, problem := checkJSON(chunk, offset)
	if problem != nil {
		return nil, problem
	}
	p := jsonParser{dec: json.NewDecoder(bytes.NewReader(chunk)), text: chunk, line: offset + 1}
	p.dec.UseNumber()
	nodes := make([]*Node, count)
	for i := range nodes {
		nodes[i] = p.value()
	}
	return nodes, nil
}

// checkJSON counts the values of a stream. It also bounds their depth, which
// json.Decoder.Token does not.
func checkJSON(chunk []byte, offset int) (int, *Problem) {
	dec := json.NewDecoder(bytes.NewReader(chunk))
	for count := 0; ; count++ {
		err := dec.Decode(new(json.RawMessage))
		if err == nil {
			continue
		}
		if errors.Is(err, io.EOF) {
			return count, nil
		}
		at, message := len(bytes.TrimRight(chunk, " \t\r\n")), "it ends too early"
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			at, message = min(max(int(syntax.Offset)-1, 0), at), withoutCharacter(syntax.Error())
		}
		return 0, problemf(offset+1+bytes.Count(chunk[:at], []byte("\n")), "not valid JSON: %s", message)
	}
}

// withoutCharacter takes the quoted input out of a json.SyntaxError's text.
func withoutCharacter(message string) string {
	if strings.HasSuffix(message, "exceeded max depth") {
		return "exceeded max depth"
	}
	if _, where, ok := strings.Cut(message, "' "); ok {
		return "unexpected character " + strings.TrimPrefix(where, "' ")
	}
	return message
}

// jsonParser builds nodes from text that checkJSON has passed.
type jsonParser struct {
	dec  *json.Decoder
	text []byte
	pos  int64
	line int
}

func (p *jsonParser) token() json.Token {
	token, _ := p.dec.Token() // The text is known to be valid.
	end := p.dec.InputOffset()
	p.line += bytes.Count(p.text[p.pos:end], []byte("\n"))
	p.pos = end
	return token
}

func (p *jsonParser) value() *Node {
	token := p.token()
	n := &Node{Line: p.line}
	switch t := token.(type) {
	case bool:
		n.Kind, n.Text = Bool, strconv.FormatBool(t)
	case json.Number:
		n.Kind, n.Text = Number, t.String()
		if f, err := t.Float64(); err == nil && strings.ContainsAny(n.Text, ".eE") {
			n.Text = formatFloat(f)
		}
	case string:
		n.Kind, n.Text = String, t
	case json.Delim:
		if t == '[' {
			n.Kind = List
			for p.dec.More() {
				n.Items = append(n.Items, p.value())
			}
		} else {
			n.Kind, n.Fields = Map, p.fields()
		}
		p.token()
	}
	return n
}

func (p *jsonParser) fields() []Field {
	var m mapBuilder
	for p.dec.More() {
		key := p.value()
		m.write(Field{Key: key.Text, Line: key.Line, Value: p.value()})
	}
	return m.fields
}

// formatFloat writes f as kubectl sends it, so 80.0 is a whole number. What
// JSON cannot say gives text that no field accepts.
func formatFloat(f float64) string {
	text, err := json.Marshal(f)
	if err != nil {
		return "NaN"
	}
	return string(text)
}
