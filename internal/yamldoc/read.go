package yamldoc

import (
	"bytes"
	"cmp"
	"io"
	"iter"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns the documents of r that are not empty. The text is UTF-8, or
// UTF-16 with a byte-order mark. A syntax error is a Problem; err is r's own.
func Read(r io.Reader) (docs []*Node, _ *Problem, err error) {
	text, problem, err := ReadText(r)
	if problem == nil && err == nil {
		docs, problem = Parse(text)
	}
	return docs, problem, err
}

// ReadText is the first half of Read. With a Problem it returns the bytes as they came.
func ReadText(r io.Reader) ([]byte, *Problem, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	if err != nil {
		return nil, nil, err
	}
	if len(data) > MaxBytes {
		return data, problemf(0, "larger than the limit of %d MiB; split it into several files", MaxBytes>>20), nil
	}
	text, problem := toUTF8(data)
	if problem != nil {
		return data, problem, nil
	}
	return text, nil, nil
}

// ParseJSON returns the one JSON value that data holds.
func ParseJSON(data []byte) (*Node, *Problem) {
	if countMarks(data) > MaxValues {
		return nil, problemf(0, "more than the limit of %d lines and list items", MaxValues)
	}
	values, problem := parseJSON(data, 0)
	if len(values) != 1 {
		return nil, cmp.Or(problem, problemf(0, "not one JSON value"))
	}
	return values[0], nil
}

// Parse is the second half of Read.
func Parse(text []byte) ([]*Node, *Problem) {
	if countMarks(text) > MaxValues {
		return nil, problemf(0, "more than the limit of %d lines and list items; split it into several files", MaxValues)
	}
	var (
		docs    []*Node
		aliased size
	)
	for offset, chunk := range chunks(text) {
		nodes, problem := parseChunk(chunk, offset, &aliased)
		if problem != nil {
			return nil, problem
		}
		for _, n := range nodes {
			if n.Kind != Null {
				docs = append(docs, n)
			}
		}
	}
	return docs, nil
}

// countMarks bounds a text's values before it is parsed, when each takes some hundred bytes.
func countMarks(text []byte) (n int) {
	for _, mark := range []string{"\n", ",", "[", "{", "- ", "? "} {
		n += bytes.Count(text, []byte(mark))
	}
	return n
}

func toUTF8(data []byte) ([]byte, *Problem) {
	const advice = "not UTF-8 text; save the file as UTF-8, or as UTF-16 with a byte-order mark"
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, problemf(0, advice)
	}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, problemf(number, advice)
		}
	}
	// kubectl ends the last line too, which shows in a final block scalar.
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	return text, nil
}

// chunks cuts text at its "---" lines, as kubectl does before it parses, and
// yields each piece with the number of lines that precede it.
func chunks(text []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		var start, end, offset, number int
		for line := range bytes.Lines(text) {
			number++
			if isSeparator(line) {
				if !yield(offset, text[start:end]) {
					return
				}
				start, offset = end+len(line), number
			}
			end += len(line)
		}
		yield(offset, text[start:])
	}
}

func isSeparator(line []byte) bool {
	rest, ok := bytes.CutPrefix(line, []byte("---"))
	rest = bytes.TrimSpace(rest)
	return ok && (len(rest) == 0 || rest[0] == '#')
}

// parseChunk tries JSON first, since YAML parsers refuse some of JSON's escapes.
func parseChunk(chunk []byte, offset int, aliased *size) ([]*Node, *Problem) {
	start := bytes.TrimLeft(chunk, " \t\r\n")
	if len(start) == 0 {
		return nil, nil
	}
	if start[0] != '{' && start[0] != '[' {
		return parseYAML(chunk, offset, aliased)
	}
	nodes, asJSON := parseJSON(chunk, offset)
	if asJSON == nil {
		return nodes, nil
	}
	nodes, asYAML := parseYAML(chunk, offset, aliased)
	if asYAML != nil && bytes.HasPrefix(bytes.TrimLeft(start, "[{ \t\r\n"), []byte(`"`)) {
		return nil, asJSON
	}
	return nodes, asYAML
}
