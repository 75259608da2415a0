package conformance

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
)

// Verdict is what a back end makes of a field.
type Verdict string

// The verdicts other than Exact are the severities of findings.
const (
	// Exact means that the field changes the request, and no finding concerns it.
	Exact        Verdict = "exact"
	Approximated         = Verdict(podbridge.Approximated)
	Dropped              = Verdict(podbridge.Dropped)
	Refused              = Verdict(podbridge.Refused)
)

// verdicts runs from best to worst.
var verdicts = []Verdict{Exact, Approximated, Dropped, Refused}

func verdictOf(f podbridge.Finding) Verdict {
	if v := Verdict(f.Severity); slices.Contains(verdicts[1:], v) {
		return v
	}
	return ""
}

// Support is what [Walk] learnt of one field.
type Support struct {
	// Field is a path such as "spec.containers[0].securityContext.runAsUser".
	Field string
	// Value is set where a field's values are tried one by one, such as "Never".
	Value   string
	Verdict Verdict
	// Finding is the finding behind any verdict but [Exact].
	Finding podbridge.Finding
}

// Exemption is a group of fields that [Walk] leaves out, and why.
type Exemption struct {
	Reason string `json:"reason"`
	// Fields are paths without indexes. Each stands for all below it too.
	Fields []string `json:"fields"`
}

// Exemptions returns the fields that are no business of a node. The list is the same
// for every back end.
func Exemptions() []Exemption { return walkScript().exemptions() }

// Walk translates, for every leaf of v1.PodSpec, two pods that differ in that field.
// It fails the test unless the requests differ or a finding concerns the field: one
// that names it, something around it, or something that it acts through. Only the
// [Exemptions] are left out. A field that k8s.io/api has gained since this release
// fails the test too.
//
// The translator gets a policy that waives every refusal, and should pass it on.
// Walk sees that a request changes, not that it changes rightly: golden files show that.
// It returns the verdicts, sorted by field.
func Walk[R any](t testing.TB, tr Translator[R]) []Support {
	t.Helper()
	all, errs := tr.walk()
	for _, err := range append(unknownLeaves(reflect.TypeFor[v1.PodSpec]()), errs...) {
		t.Error(err)
	}
	return all
}

func (tr Translator[R]) walk() (all []Support, errs []error) {
	seen := map[*v1.Pod]outcome{}
	translate := func(pod *v1.Pod) (out outcome, err error) {
		out, ok := seen[pod]
		if !ok {
			if out, err = tr.run(pod.DeepCopy(), walkOptions(pod)); err == nil {
				seen[pod] = out
			}
		}
		return out, err
	}
	for _, t := range walkTrials() {
		before, errBefore := translate(t.before)
		after, errAfter := translate(t.after)
		var s Support
		err := cmp.Or(errBefore, errAfter)
		if err == nil {
			s, err = t.judge(before, after)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w\nThe pod's spec: %s", strings.TrimSuffix(t.field+"="+t.value, "="), err, compact(t.after.Spec)))
			continue
		}
		all = append(all, s)
	}
	slices.SortStableFunc(all, func(a, b Support) int { return cmp.Or(cmp.Compare(a.Field, b.Field), cmp.Compare(a.Value, b.Value)) })
	return all, errs
}

// judge gives the verdict on a field from the outcomes without and with its new value.
func (t trial) judge(before, after outcome) (Support, error) {
	s := Support{Field: t.field, Value: t.value, Verdict: Exact}
	changed := after.revealed != nil && !reflect.DeepEqual(before.revealed, after.revealed)
	accounted := changed
	for _, f := range after.findings {
		if err := checkFinding(f); err != nil {
			return s, err
		}
		concerns, accounts := t.bearing(f, !slices.Contains(before.findings, f), changed)
		accounted = accounted || accounts
		if concerns && slices.Index(verdicts, verdictOf(f)) > slices.Index(verdicts, s.Verdict) {
			s.Verdict, s.Finding = verdictOf(f), f
			s.Finding.Waived = false
		}
	}
	// The old value had a finding and the new one has none: it is what the back end does anyway.
	accounted = accounted || after.refusal == "" && slices.ContainsFunc(before.findings, func(f podbridge.Finding) bool {
		concerns, _ := t.bearing(f, false, false)
		return concerns && !slices.Contains(after.findings, f)
	})
	switch {
	case accounted:
		return s, nil
	case after.refusal != "":
		return s, fmt.Errorf("the pod is refused, and no finding names this field: %v", after.findings)
	}
	return s, errors.New("the request does not change, and no finding names this field")
}

// bearing reports whether a finding counts for the verdict on the trial's field, and
// whether it also tells the user what became of that field.
func (t trial) bearing(f podbridge.Finding, isNew, changed bool) (concerns, accounts bool) {
	inside := within
	if f.Scope == podbridge.ScopeNode {
		// It is given once, for the first container or volume that it holds for.
		inside = func(path, parent string) bool { return within(anyPlace(path), anyPlace(parent)) }
	}
	leftOut := f.Severity != podbridge.Approximated
	// A standing remark on the node or on a whole container would excuse every field below it.
	pointed := isNew || leftOut || f.Scope != podbridge.ScopeNode && !isWhole(f.Field)
	switch {
	case inside(f.Field, t.field):
		return true, true
	case inside(t.field, f.Field):
		return pointed || !isWhole(f.Field), pointed
	case pointed && !changed && slices.ContainsFunc(t.via, func(via string) bool { return inside(via, f.Field) || inside(f.Field, via) }):
		return true, true
	}
	return isNew && f.Severity == podbridge.Refused, false
}

func anyPlace(path string) string {
	return strings.Replace(listIndex.ReplaceAllString(path, ""), "spec.initContainers", "spec.containers", 1)
}

// isWhole reports whether path is the spec, a list of containers or one container.
func isWhole(path string) bool {
	place := anyPlace(path)
	return place == "spec" || place == "spec.containers"
}
