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

// findingsOf returns the notes as findings, sorted and without repeats. Of node-scope
// notes that differ only in their field, the first stays.
func findingsOf(notes []note) []podbridge.Finding {
	if len(notes) == 0 {
		return nil
	}
	// All paths share one string.
	var room [1024]byte
	var endRoom [16]int
	paths, ends := room[:0], endRoom[:0]
	findings := make([]podbridge.Finding, 0, len(notes))
	for i := range notes {
		n := &notes[i]
		f := podbridge.Finding{Code: n.code, Severity: n.severity, Scope: podbridge.ScopePod, Message: n.message}
		if n.nodeScope() {
			if f.Scope = podbridge.ScopeNode; f.Severity == podbridge.Refused {
				f.Severity = podbridge.Dropped
			}
		}
		paths = n.field.appendTo(paths)
		findings, ends = append(findings, f), append(ends, len(paths))
	}
	all, start := string(paths), 0
	for i, end := range ends {
		findings[i].Field, start = all[start:end], end
	}
	slices.SortFunc(findings, func(a, b podbridge.Finding) int {
		if order := strings.Compare(a.Field, b.Field); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(a.Code, b.Code), cmp.Compare(a.Message, b.Message), cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.Scope, b.Scope))
	})
	var said table[podbridge.Code]
	return slices.DeleteFunc(slices.Compact(findings), func(f podbridge.Finding) bool {
		if f.Scope != podbridge.ScopeNode {
			return false
		}
		code, _ := said.get(f.Message)
		said.set(f.Message, f.Code)
		return code == f.Code
	})
}
