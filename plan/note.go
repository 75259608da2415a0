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

func (n *note) finding() podbridge.Finding {
	f := podbridge.Finding{Field: n.field.String(), Code: n.code, Severity: n.severityShown(), Scope: n.scope(), Message: n.message, Duties: n.duties}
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
	findings := make([]podbridge.Finding, len(notes))
	for i := range notes {
		findings[i] = notes[i].finding()
	}
	slices.SortFunc(findings, compareFindings)
	told := map[string]podbridge.Code{}
	return slices.DeleteFunc(slices.Compact(findings), func(f podbridge.Finding) bool {
		if f.Scope != podbridge.ScopeNode {
			return false
		}
		repeated := told[f.Message] == f.Code
		told[f.Message] = f.Code
		return repeated
	})
}

func compareFindings(a, b podbridge.Finding) int {
	if order := strings.Compare(a.Field, b.Field); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.Code, b.Code), cmp.Compare(a.Message, b.Message), cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.Scope, b.Scope))
}
