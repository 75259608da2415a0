// Package yamlnode reads YAML and JSON into go-yaml's nodes, and decodes those by json tags as
// an API server would. The nodes have the line of every value, so a problem can be shown
// where it is.
//
// No problem's text holds a value from the input, since any value may be secret.
package yamlnode

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Problem is one thing wrong with the input.
type Problem struct {
	Line    int    // From 1; 0 if it concerns the whole input.
	Field   string // The path within the document, if there is one.
	Message string
	// Unknown is set if the problem is a field that the type lacks.
	Unknown bool
}

func problemf(line int, format string, args ...any) *Problem {
	return &Problem{Line: line, Message: fmt.Sprintf(format, args...)}
}

// ReadAll reads as much of r as Parse needs to refuse an input that is too large.
func ReadAll(r io.Reader) ([]byte, error) { return io.ReadAll(io.LimitReader(r, MaxBytes+1)) }

// Parse returns the documents that are not empty. The text is UTF-8, or UTF-16 with a
// byte-order mark.
//
// Aliases and merge keys are resolved, and an alias shares the node of its anchor. Each
// node has one of this package's tags. A boolean's or number's value is its JSON text.
func Parse(data []byte) ([]*yaml.Node, *Problem) {
	if len(data) > MaxBytes {
		return nil, problemf(0, "larger than the limit of %d MiB; split it into several files", MaxBytes>>20)
	}
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), data)
	if err != nil {
		return nil, problemf(lineAt(text, len(text)), "not UTF-8 text; save the file as UTF-8, or as UTF-16 with a byte-order mark")
	}
	if problem := checkValues(text); problem != nil {
		return nil, problem
	}
	// YAML lacks two things that kubectl takes in JSON: surrogate pairs, and one value after another.
	if docs, err := parseJSON(text); err == nil {
		return slices.DeleteFunc(docs, isNull), nil
	}
	// Files that were joined keep their byte-order marks.
	text = bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n"))
	// kubectl ends the last line, which shows in a final block scalar.
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	var docs []*yaml.Node
	r := resolver{anchors: map[*yaml.Node]size{}}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return slices.DeleteFunc(docs, isNull), nil
		} else if err != nil {
			return nil, syntaxProblem(text, err)
		}
		root := r.resolve(doc.Content[0])
		if r.problem != nil {
			return nil, r.problem
		}
		docs = append(docs, root)
	}
}

func isNull(n *yaml.Node) bool { return n.Tag == Null }

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(offset, len(text))], []byte("\n"))
}

// advice has the usual causes of those of the parser's messages that name none.
var advice = map[string]string{
	"found character that cannot start any token": "; look for a tab in the indentation, a Markdown code fence, or an unquoted value that starts with @ or %",
	"mapping values are not allowed in this context": "; look here and just above for wrong indentation, an unquoted value with a colon, " +
		"a no-break space, or a comment that starts with //",
}

func syntaxProblem(text []byte, err error) *Problem {
	var e *yaml.LoadError
	switch {
	case !errors.As(err, &e):
		return problemf(0, "not valid YAML or JSON")
	case e.Stage == yaml.ReaderStage: // It counts bytes, not lines.
		return problemf(lineAt(text, e.Mark.Index), "not valid YAML or JSON: %s", e.Message)
	case e.Stage == yaml.ComposerStage: // Its message quotes the value.
		return problemf(e.Mark.Line, "not valid YAML: an alias has no anchor in this document; quote a value that starts with *")
	}
	line := min(e.Mark.Line, lineAt(text, len(text)-1)) // The end of the text is on its last line.
	if e.ContextMsg != "" && e.ContextMark.Line < line {
		return problemf(line, "not valid YAML or JSON: %s, %s that starts on line %d", e.Message, e.ContextMsg, e.ContextMark.Line)
	}
	return problemf(line, "not valid YAML or JSON: %s%s", e.Message, advice[e.Message])
}
