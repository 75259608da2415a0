package plan

import (
	"slices"

	"github.com/podbridge/podbridge"
)

// A Tracker records what one adapter makes of one plan. Its methods do nothing for a
// nil field, so they need no check that a part is set. It is not safe for concurrent
// use, but a plan may have many trackers at once.
//
// A message says what happens instead and what the user can do, in whole sentences,
// and holds no secret. One of node scope should name nothing of the pod, since it is
// shown once for all pods.
type Tracker struct {
	plan       *Plan
	marks      []mark
	notes      []note
	ownMachine bool
}

type mark uint8

const (
	unmarked mark = iota
	// handled is for the field alone.
	handled
	// lost is for the field and all that is below or within it.
	lost
)

// Track returns a tracker on which nothing is marked yet, but what was delegated.
func (p *Plan) Track() *Tracker {
	t := &Tracker{plan: p, marks: make([]mark, len(p.fields)+1), notes: make([]note, 0, usualNotes/4)}
	for _, f := range p.delegated {
		t.mark(f, lost)
	}
	return t
}

// Done marks fields as carried out exactly. The parts inside them are not marked.
func (t *Tracker) Done(fields ...*Field) {
	for _, f := range fields {
		t.mark(f, handled)
	}
}

// Approximate marks a field as carried out, but not exactly or not for certain. The
// parts inside it are not marked.
func (t *Tracker) Approximate(f *Field, code podbridge.Code, message string) {
	t.report(f, handled, leftover{severity: podbridge.Approximated, code: code, message: message})
}

// Drop reports that a field is left out while argv, env, files and confinement stay
// the same. That accounts for the parts inside it too, and for a volume's mounts.
func (t *Tracker) Drop(f *Field, code podbridge.Code, message string) {
	t.report(f, lost, leftover{severity: podbridge.Dropped, code: code, message: message})
}

// Refuse reports that a field can't be carried out, and that the pod would be another
// without it. That accounts for the parts inside it too, and for a volume's mounts.
// The adapter goes on without the field, since the policy may waive the refusal. On a
// field of node scope, a waivable refusal becomes "dropped".
func (t *Tracker) Refuse(f *Field, code podbridge.Code, message string) {
	t.report(f, lost, leftover{severity: podbridge.Refused, code: code, message: message})
}

// Waives reports whether the policy would waive a refusal of the field with this code, as if the
// field had pod scope. It is for what an adapter does only with the operator's consent.
func (t *Tracker) Waives(f *Field, code podbridge.Code) bool {
	_, err := t.plan.policy.Apply([]podbridge.Finding{{Field: f.String(), Code: code, Severity: podbridge.Refused, Scope: podbridge.ScopePod}})
	return err == nil
}

// Assumes reports whether the pod is only being checked, with [Options.AssumeReferences].
func (t *Tracker) Assumes() bool { return t.plan.assumes }

// Finish returns all findings, sorted by field: the plan's own, the adapter's, and one
// for each part that was left over. The plan's policy is applied to them. If any then
// refuses, the error lists them, and the adapter must return no request.
func (t *Tracker) Finish() ([]podbridge.Finding, error) {
	// The marks stay the adapter's, so that it can finish again.
	final := Tracker{plan: t.plan, marks: slices.Clone(t.marks)}
	notes := append(append(make([]note, 0, usualNotes), t.plan.notes...), t.notes...)
	for _, f := range t.plan.fields {
		if f.left != nil && final.marks[f.id] == unmarked && !final.lostWith(f) {
			final.marks[f.id] = lost
			notes = append(notes, note{f, *f.left})
		}
	}
	for _, i := range t.plan.implied {
		if final.marks[i.by.id] == lost && final.marks[i.field.id] == unmarked {
			notes = append(notes, i.note)
		}
	}
	findings := findingsOf(notes)
	if t.ownMachine {
		t.nameRestrictedWaiver(findings)
	}
	return t.plan.policy.Apply(findings)
}

// usualNotes is room for the findings of a small pod.
const usualNotes = 32

func (t *Tracker) mark(f *Field, m mark) {
	if f != nil && f.id > 0 && int(f.id) < len(t.marks) {
		t.marks[f.id] = max(t.marks[f.id], m)
	}
}

func (t *Tracker) report(f *Field, m mark, what leftover) {
	if f == nil {
		return
	}
	t.mark(f, m)
	t.notes = append(t.notes, note{f, what})
}

// lostWith reports whether f, or a field that holds it, has been reported as left out.
func (t *Tracker) lostWith(f *Field) bool {
	for ; f != nil; f = f.parent {
		if t.marks[f.id] == lost || t.lostWith(f.within) {
			return true
		}
	}
	return false
}
