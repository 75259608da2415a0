package yamldoc

import (
	"bytes"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
)

var parserPrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// maxSearched bounds the documents in which a syntax error's line is searched for.
const maxSearched = 1 << 20

// syntaxProblem words the parser's error. The parser names no line, or the
// line on which the enclosing block began, so the line at fault is found as
// the shortest run of lines that gives the same error.
func syntaxProblem(chunk []byte, err error) *Problem {
	message, number := err.Error(), 1
	if m := parserPrefix.FindStringSubmatch(message); m != nil {
		message = message[len(m[0]):]
		if n, err := strconv.Atoi(m[1]); err == nil {
			number = n
		}
	}
	var line []byte
	if len(chunk) <= maxSearched {
		lines := slices.Collect(bytes.Lines(chunk))
		i := sort.Search(len(lines)-1, func(i int) bool {
			_, again := decodeYAML(bytes.Join(lines[:i+1], nil))
			return again != nil && again.Error() == err.Error()
		})
		number, line = i+1, lines[i]
		if problem := pastedProblem(lines[max(0, i-2):i+1], max(0, i-2)); problem != nil {
			return problem
		}
	}
	switch indent := line[:len(line)-len(bytes.TrimLeft(line, " \t"))]; {
	case strings.HasPrefix(message, "unknown anchor"): // The parser quotes the value.
		message = "an alias has no anchor in this document; quote a value that starts with *"
	case bytes.Contains(indent, []byte("\t")):
		message += "; indent with spaces, not tabs"
	case bytes.Contains(line, []byte("{{")):
		message += "; if this is a template, render it first"
	case bytes.HasPrefix(line, []byte("%")):
		message += "; remove the directive, which kubectl does not read either"
	case strings.Contains(message, "expected key"), strings.Contains(message, "not allowed in this context"):
		message += "; check the indentation, and quote a value that holds a colon"
	}
	return problemf(number, "not valid YAML: %s", message)
}

// pasted is what comes along when text is copied from elsewhere.
var pasted = []struct {
	sign    *regexp.Regexp
	message string
}{
	{regexp.MustCompile(`^[ -]*\x{a0}|^[ -]*[\w./-]+:\x{a0}`), "a no-break space, as on web pages; replace it with a plain space"},
	{regexp.MustCompile("^(```|~~~)"), "a Markdown code fence; remove it, and the one at the end"},
	{regexp.MustCompile(`^\s*(//|/\*)`), "a comment in C's style; YAML's start with #, and JSON has none"},
}

// pastedProblem looks at the line at fault and those just before it, since the parser
// takes such a line for text and fails on a later one.
func pastedProblem(lines [][]byte, offset int) *Problem {
	for i, line := range lines {
		for _, p := range pasted {
			if p.sign.Match(line) {
				return problemf(offset+i+1, "not valid YAML or JSON: %s", p.message)
			}
		}
	}
	return nil
}
