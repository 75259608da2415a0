package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/podbridge/podbridge"
)

// A leftover is a finding that lacks only its field.
type leftover struct {
	severity podbridge.Severity
	code     podbridge.Code
	message  string
}

// A note is a finding whose field is not written out yet.
type note struct {
	field *Field
	leftover
}

// An implication is a note to make only if the field by is reported as left out.
type implication struct {
	by *Field
	note
}

func (n *note) nodeScope() bool { return n.field.nodeScope && n.code.Waivable() }

// severityShown is the note's severity, unless its scope forbids a refusal.
func (n *note) severityShown() podbridge.Severity {
	if n.severity == podbridge.Refused && n.nodeScope() {
		return podbridge.Dropped
	}
	return n.severity
}

func (n *note) scope() podbridge.Scope {
	if n.nodeScope() {
		return podbridge.ScopeNode
	}
	return podbridge.ScopePod
}

// A line stands for a note while notes are sorted: its index, and where its path is. It has
// no pointers, so moving it costs the garbage collector nothing.
type line struct{ note, from, to int }

// findingsOf returns the notes as findings, sorted and without repeats. Of node-scope
// notes that differ only in their field, the first stays.
func findingsOf(notes []note) []podbridge.Finding {
	if len(notes) == 0 {
		return nil
	}
	var pathRoom [1024]byte
	var lineRoom [24]line
	paths, lines := pathRoom[:0], lineRoom[:0]
	for i := range notes {
		from := len(paths)
		paths = notes[i].field.appendTo(paths)
		lines = append(lines, line{i, from, len(paths)})
	}
	// All paths share one string.
	all := string(paths)
	compare := func(a, b line) int {
		if order := strings.Compare(all[a.from:a.to], all[b.from:b.to]); order != 0 {
			return order
		}
		m, n := &notes[a.note], &notes[b.note]
		return cmp.Or(cmp.Compare(m.code, n.code), cmp.Compare(m.message, n.message),
			cmp.Compare(m.severityShown(), n.severityShown()), cmp.Compare(m.scope(), n.scope()))
	}
	slices.SortFunc(lines, compare)

	var said table[podbridge.Code]
	kept := lines[:0]
	for _, l := range lines {
		if len(kept) > 0 && compare(kept[len(kept)-1], l) == 0 {
			continue
		}
		if n := &notes[l.note]; n.nodeScope() {
			if code, _ := said.get(n.message); code == n.code {
				continue
			}
			said.set(n.message, n.code)
		}
		kept = append(kept, l)
	}
	findings := make([]podbridge.Finding, len(kept))
	for i, l := range kept {
		f, n := &findings[i], &notes[l.note]
		f.Field, f.Code, f.Severity, f.Scope, f.Message = all[l.from:l.to], n.code, n.severityShown(), n.scope(), n.message
	}
	return findings
}
