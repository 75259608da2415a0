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
	// outlook follows the message of a missing reference, and says when the pod can start.
	outlook string
	// duties are those that the finding says are left to the host.
	duties podbridge.Duties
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

func (n *note) finding(path string) podbridge.Finding {
	f := podbridge.Finding{Field: path, Code: n.code, Severity: n.severityShown(), Scope: n.scope(), Message: n.message, Duties: n.duties}
	if n.outlook != "" {
		f.Message += " " + n.outlook
	}
	if n.code == podbridge.CodeMissingReference {
		f.Missing.Problem = n.message
		f.Missing.Volume, f.Missing.Container = n.field.holder()
	}
	return f
}

// findingsOf returns the notes as findings, sorted and without repeats. Of node-scope
// notes that differ only in their field, the first stays.
func findingsOf(notes []note) []podbridge.Finding {
	if len(notes) == 0 {
		return nil
	}
	// A finding is large, so the notes are sorted and thinned out before any is made.
	type placed struct {
		path  string
		index int
	}
	compare := func(a, b placed) int {
		if order := strings.Compare(a.path, b.path); order != 0 {
			return order
		}
		x, y := &notes[a.index], &notes[b.index]
		return cmp.Or(cmp.Compare(x.code, y.code), cmp.Compare(x.message, y.message), cmp.Compare(x.severityShown(), y.severityShown()), cmp.Compare(x.scope(), y.scope()))
	}
	sorted := make([]placed, 0, usualNotes)
	for i := range notes {
		sorted = append(sorted, placed{notes[i].field.String(), i})
	}
	slices.SortFunc(sorted, compare)
	sorted = slices.CompactFunc(sorted, func(a, b placed) bool { return compare(a, b) == 0 })
	told := make([]int, 0, usualNotes)
	sorted = slices.DeleteFunc(sorted, func(p placed) bool {
		n := &notes[p.index]
		if !n.nodeScope() {
			return false
		}
		repeated := slices.ContainsFunc(told, func(i int) bool { return notes[i].message == n.message && notes[i].code == n.code })
		if !repeated {
			told = append(told, p.index)
		}
		return repeated
	})
	findings := make([]podbridge.Finding, len(sorted))
	for i, p := range sorted {
		findings[i] = notes[p.index].finding(p.path)
	}
	return findings
}
