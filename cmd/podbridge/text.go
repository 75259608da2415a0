package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// lineWidth is where messages are wrapped.
const lineWidth = 100

// A color is a terminal's code for a style of text.
type color string

const (
	plain  color = ""
	bold   color = "1"
	faint  color = "2"
	red    color = "31"
	green  color = "32"
	yellow color = "33"
)

// A painter colors text if it is true.
type painter bool

// in returns text made printable, and in the color.
func (p painter) in(c color, text string) string {
	text = printable(text)
	if !p || c == plain {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

type cell struct {
	text  string
	color color
}

// table aligns columns itself, since text/tabwriter counts color codes as text.
func (p painter) table(w io.Writer, lines [][]cell) {
	width := func(c cell) int { return utf8.RuneCountInString(printable(c.text)) }
	widths := make([]int, len(lines[0]))
	for _, line := range lines {
		for i, c := range line {
			widths[i] = max(widths[i], width(c))
		}
	}
	for _, line := range lines {
		last := len(line) - 1
		for i, c := range line[:last] {
			fmt.Fprint(w, p.in(c.color, c.text), strings.Repeat(" ", widths[i]-width(c)+2))
		}
		fmt.Fprintln(w, p.in(line[last].color, line[last].text))
	}
}

// wrap writes text as indented lines of at most lineWidth, where its words allow.
func wrap(w io.Writer, indent, text string) {
	var line string
	for word := range strings.FieldsSeq(printable(text)) {
		switch {
		case line == "":
			line = indent + word
		case utf8.RuneCountInString(line+word) >= lineWidth:
			fmt.Fprintln(w, line)
			line = indent + word
		default:
			line += " " + word
		}
	}
	fmt.Fprintln(w, line)
}

// printable escapes what would let a manifest's text steer a terminal.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// writeJSON writes a value and a newline. It escapes the characters that [printable] does,
// which encoding/json leaves as they are from U+007F on.
func writeJSON(w io.Writer, value any, indent bool) error {
	var raw, escaped strings.Builder
	encoder := json.NewEncoder(&raw)
	encoder.SetEscapeHTML(false)
	if indent {
		encoder.SetIndent("", "  ")
	}
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range raw.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	_, err := io.WriteString(w, escaped.String())
	return err
}

// shellQuote returns a word as it must be typed in a POSIX shell.
func shellQuote(word string) string {
	if !strings.ContainsFunc(word, func(r rune) bool { return r != '.' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// enumerate returns "a, b and c".
func enumerate(words []string, conjunction string) string {
	last := len(words) - 1
	if last < 1 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:last], ", ") + " " + conjunction + " " + words[last]
}

// count returns "1 pod" or "2 pods".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
