package conformance

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
)

// Verdict says whether a back end carries a field out, and how exactly.
type Verdict string

// The verdicts other than Exact are the severities of findings.
const (
	// Exact means that the field changes the request, and no finding concerns it.
	Exact        Verdict = "exact"
	Approximated         = Verdict(podbridge.Approximated)
	Dropped              = Verdict(podbridge.Dropped)
	Refused              = Verdict(podbridge.Refused)
)

// rank grows from best to worst, and is negative for what is no verdict.
func (v Verdict) rank() int { return slices.Index([]Verdict{Exact, Approximated, Dropped, Refused}, v) }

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
// It fails the test unless the requests differ, the field goes to the host as a duty, or a
// finding concerns it: one that names it, something around it, or something that it acts
// through. The [Exemptions] are left out. A field that k8s.io/api lacks, or has gained since
// this release, is skipped, and the log says so.
//
// The translator gets a policy that waives every refusal, and should pass it on.
// Walk sees only that a request changes, and [ReadBack] sees whether it changes rightly.
// It returns the verdicts, sorted by field. A field that is tried in several settings,
// such as a probe's period with each kind of probe, has the best of its verdicts.
func Walk[R any](t testing.TB, tr Translator[R]) []Support {
	t.Helper()
	skipped := skippedFields()
	for _, reason := range slices.Sorted(maps.Keys(skipped)) {
		t.Logf("skipped, since this version of k8s.io/api is too old (%s): %s", reason, strings.Join(skipped[reason], ", "))
	}
	for _, unknown := range unknownLeaves(reflect.TypeFor[v1.PodSpec]()) {
		t.Logf("skipped, since package plan refuses a pod that sets it: %v", unknown)
	}
	all, errs := tr.walk()
	for _, err := range errs {
		t.Error(err)
	}
	return all
}

func (tr Translator[R]) walk() (all []Support, errs []error) {
	seen := map[*v1.Pod]outcome{}
	translate := func(pod *v1.Pod) (out outcome, err error) {
		out, ok := seen[pod]
		if !ok {
			out, err = tr.run(pod.DeepCopy(), walkOptions(pod))
			if err == nil {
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
	slices.SortStableFunc(all, func(a, b Support) int {
		return cmp.Or(cmp.Compare(a.Field, b.Field), cmp.Compare(a.Value, b.Value), a.Verdict.rank()-b.Verdict.rank())
	})
	return slices.CompactFunc(all, func(a, b Support) bool { return a.Field == b.Field && a.Value == b.Value }), errs
}
