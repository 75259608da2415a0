package conformance

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/podbridge/podbridge"
)

// A bearing is how closely a finding has to do with a trial's field.
type bearing int

const (
	unrelated bearing = iota
	// nearby counts for the verdict, but does not tell the user what became of the field.
	nearby
	// indirect is a finding on what the field acts through.
	indirect
	// direct is a finding on the field, or on something below or around it.
	direct
)

// judge gives the verdict on a field from the outcomes without and with its new value.
func (t trial) judge(before, after outcome) (Support, error) {
	changed := after.revealed != nil && !reflect.DeepEqual(before.revealed, after.revealed)
	var found [direct + 1][]podbridge.Finding
	for _, f := range after.findings {
		if err := checkFinding(f); err != nil {
			return Support{}, err
		}
		b := t.bearing(f, !slices.Contains(before.findings, f), changed)
		found[b] = append(found[b], f)
	}
	telling := found[direct]
	if telling == nil {
		telling = found[indirect]
	}
	// The old value had a finding and the new one has none: it is what the back end does anyway.
	cleared := after.refusal == "" && slices.ContainsFunc(before.findings, func(f podbridge.Finding) bool {
		return t.bearing(f, false, false) >= indirect && !slices.Contains(after.findings, f)
	})
	switch {
	case changed, telling != nil, cleared, t.goesToHost(before, after):
		return t.worst(append(telling, found[nearby]...)), nil
	case after.refusal != "":
		return Support{}, fmt.Errorf("the pod is refused, and no finding names this field: %v", after.findings)
	}
	return Support{}, errors.New("the request does not change, and no finding names this field")
}

// hostFields holds the fields that a host carries out, without the back end, if it has one of these duties.
var hostFields = map[string]podbridge.Duties{
	"spec.activeDeadlineSeconds": podbridge.DutyDeadline,
	"spec.restartPolicy":         podbridge.DutyRestarts,
	// Only a runtime has this duty, and the host stops a runtime's containers.
	"spec.terminationGracePeriodSeconds":                 podbridge.DutyEnv,
	"spec.containers.restartPolicy":                      podbridge.DutyRestarts,
	"spec.containers.restartPolicyRules":                 podbridge.DutyRestarts,
	"spec.containers.livenessProbe":                      podbridge.DutyLiveness,
	"spec.containers.readinessProbe":                     podbridge.DutyReadiness,
	"spec.containers.startupProbe":                       podbridge.DutyStartup,
	"spec.containers.lifecycle.postStart":                podbridge.DutyHooks,
	"spec.containers.lifecycle.preStop":                  podbridge.DutyHooks,
	"spec.containers.terminationMessagePolicy":           podbridge.DutyMessages,
	"spec.containers.resizePolicy":                       podbridge.DutyResize,
	"spec.containers.resources.limits.ephemeral-storage": podbridge.DutyEviction,
	"spec.volumes.emptyDir.sizeLimit":                    podbridge.DutyEviction,
}

// goesToHost reports whether the translator leaves the field, or what it acts through, to the host.
func (t trial) goesToHost(before, after outcome) bool {
	var duties podbridge.Duties
	for _, f := range slices.Concat(before.findings, after.findings) {
		duties |= f.Duties
	}
	paths := []string{t.field}
	if strings.HasSuffix(leafOf(t.field), ".ports.name") {
		paths = t.via
	}
	for field, duty := range hostFields {
		inside := func(path string) bool {
			return within(strings.Replace(anyPlace(path), "spec.ephemeralContainers", "spec.containers", 1), field)
		}
		if after.refusal == "" && duties.Has(duty) && slices.ContainsFunc(paths, inside) {
			return true
		}
	}
	return false
}

func (t trial) worst(findings []podbridge.Finding) Support {
	s := Support{Field: t.field, Value: t.value, Verdict: Exact}
	for _, f := range findings {
		if Verdict(f.Severity).rank() > s.Verdict.rank() {
			f.Waived = false // It was the walk's own policy that waived it.
			s.Verdict, s.Finding = Verdict(f.Severity), f
		}
	}
	return s
}

// bearing places a finding. isNew says that the field's new value brought it about, and
// changed that the value changed the request.
func (t trial) bearing(f podbridge.Finding, isNew, changed bool) bearing {
	inside := within
	if f.Scope == podbridge.ScopeNode {
		// It is given once, for the first container or volume that it holds for.
		inside = func(path, parent string) bool { return within(anyPlace(path), anyPlace(parent)) }
	}
	// A standing remark on the node or on a whole container would excuse every field below it.
	pointed := isNew || f.Severity != podbridge.Approximated || f.Scope != podbridge.ScopeNode && !isWhole(f.Field)
	refuses := f.Severity == podbridge.Refused
	through := slices.ContainsFunc(t.via, func(via string) bool { return inside(via, f.Field) || inside(f.Field, via) })
	switch around := inside(t.field, f.Field); {
	case inside(f.Field, t.field), around && pointed:
		return direct
	case through && pointed && (!changed || refuses || isNew && f.Severity == podbridge.Dropped):
		return indirect
	case around && !isWhole(f.Field), isNew && refuses:
		return nearby
	}
	return unrelated
}

func anyPlace(path string) string {
	return strings.Replace(listIndex.ReplaceAllString(path, ""), "spec.initContainers", "spec.containers", 1)
}

// isWhole reports whether path is the spec, a list of containers or one container.
func isWhole(path string) bool {
	place := anyPlace(path)
	return place == "spec" || place == "spec.containers"
}
