package conformance

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// takeAll is the adapter of a back end that can do all that a plan can say.
func takeAll(p *plan.Plan, _ struct{}) (*any, []podbridge.Finding, error) {
	t := p.Track()
	request := take(t, reflect.ValueOf(p))
	findings, err := t.Finish()
	return &request, findings, err
}

// take marks every field below v, and returns the values without the fields' paths.
func take(t *plan.Tracker, v reflect.Value) any {
	switch part := v.Interface().(type) {
	case *plan.Field:
		t.Done(part)
		return nil
	case *plan.Volume:
		if part.Files == nil && part.EmptyDir == nil && part.NFS == nil && part.HostPath == nil && part.Driver == nil {
			return nil // The plan has only its kind, so no adapter can provide it.
		}
	case plan.Text:
		t.Done(part.Deferred())
		return part.String() + part.Reveal()
	}
	var all []any
	switch {
	case v.Kind() == reflect.Pointer && !v.IsNil():
		return take(t, v.Elem())
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			all = append(all, take(t, v.Index(i)))
		}
	case v.Kind() == reflect.Struct && v.Type().PkgPath() == reflect.TypeFor[plan.Plan]().PkgPath():
		for i := range v.NumField() {
			if v.Type().Field(i).IsExported() {
				all = append(all, take(t, v.Field(i)))
			}
		}
	default:
		return v.Interface()
	}
	return all
}

// takeLeast is the adapter of a back end that only runs images.
func takeLeast(p *plan.Plan, _ struct{}) (*[]string, []podbridge.Finding, error) {
	t := p.Track()
	var request []string
	for _, c := range p.AllContainers() {
		t.Done(c.Field)
		request = append(request, c.Name, c.Image.Take(t))
	}
	findings, err := t.Finish()
	return &request, findings, err
}

func verdict(t *testing.T, all []Support, field string) Verdict {
	i := slices.IndexFunc(all, func(s Support) bool { return s.Field == field })
	require.GreaterOrEqual(t, i, 0, field)
	return all[i].Verdict
}

func TestPlanHoldsOrReportsEveryField(t *testing.T) {
	all := Walk(t, Adapt(takeAll, struct{}{}))
	assert.Equal(t, Exact, verdict(t, all, "spec.containers[0].securityContext.runAsUser"))
	assert.Equal(t, Exact, verdict(t, all, "spec.initContainers[0].livenessProbe.periodSeconds"))
	assert.Equal(t, Exact, verdict(t, all, "spec.ephemeralContainers[0].image"))
}

func TestEveryLeftoverIsAFinding(t *testing.T) {
	all := Walk(t, Adapt(takeLeast, struct{}{}))
	assert.Equal(t, Exact, verdict(t, all, "spec.containers[0].image"))
	assert.Equal(t, Approximated, verdict(t, all, "spec.activeDeadlineSeconds"))
	assert.Equal(t, Dropped, verdict(t, all, "spec.containers[0].livenessProbe.periodSeconds"))
	assert.Equal(t, Refused, verdict(t, all, "spec.containers[0].securityContext.runAsUser"))
}

func TestWalkCatchesASilentDrop(t *testing.T) {
	remark := func(field string, scope podbridge.Scope) []podbridge.Finding {
		return []podbridge.Finding{{Field: field, Code: podbridge.CodeDiffers, Severity: podbridge.Approximated, Scope: scope, Message: "It differs."}}
	}
	// The request is the spec but for one field, and two standing remarks are about what holds that field.
	_, errs := Translator[v1.PodSpec](func(pod *v1.Pod, _ plan.Options) (v1.PodSpec, []podbridge.Finding, error) {
		if probe := pod.Spec.Containers[0].LivenessProbe; probe != nil {
			probe.PeriodSeconds = 0
		}
		return pod.Spec, slices.Concat(remark("spec.containers[0]", podbridge.ScopePod), remark("spec.containers[0].livenessProbe", podbridge.ScopeNode)), nil
	}).walk()
	require.NotEmpty(t, errs)
	for _, err := range errs {
		assert.ErrorContains(t, err, "spec.containers[0].livenessProbe.periodSeconds: the request does not change")
	}
}

func TestWalkTakesNoOtherFieldsRefusalForAnAnswer(t *testing.T) {
	all, _ := Translator[any](func(*v1.Pod, plan.Options) (any, []podbridge.Finding, error) {
		no := podbridge.Finding{Field: "spec.hostPID", Code: podbridge.CodeUnsupported, Severity: podbridge.Refused, Message: "No."}
		return nil, []podbridge.Finding{no}, podbridge.ErrRefused
	}).walk()
	require.Len(t, all, 1)
	assert.Equal(t, "spec.hostPID", all[0].Field)
}

func TestWalkKnowsEveryField(t *testing.T) {
	assert.Empty(t, unknownLeaves(reflect.TypeFor[v1.PodSpec]()), "give each a value in walk.yaml")
}

func TestWalkExcusesOnlyTheDutiesThatGoToTheHost(t *testing.T) {
	// This adapter delegates liveness probes, and passes over readiness probes in silence.
	_, errs := Adapt(func(p *plan.Plan, cfg struct{}) (*[]string, []podbridge.Finding, error) {
		p, _ = p.Delegate(podbridge.DutyLiveness)
		request, findings, err := takeLeast(p, cfg)
		return request, slices.DeleteFunc(findings, func(f podbridge.Finding) bool { return strings.Contains(f.Field, "readinessProbe") }), err
	}, struct{}{}).walk()
	text := errors.Join(errs...).Error()
	assert.Contains(t, text, "spec.containers[0].readinessProbe.periodSeconds: the request does not change")
	assert.NotContains(t, text, "livenessProbe.periodSeconds: ")
}

func TestWalkNoticesANewField(t *testing.T) {
	type newer struct {
		v1.PodSpec `json:",inline"`
		Teleport   bool `json:"teleport"`
		// The exempt fields of an older k8s.io/api hold fewer leaves, so there are many new ones.
		Affinity struct {
			Moon v1.Affinity `json:"moon"`
		} `json:"affinity"`
	}
	err := errors.Join(unknownLeaves(reflect.TypeFor[newer]())...)
	assert.ErrorContains(t, err, "spec.teleport: k8s.io/api has a field")
	assert.ErrorContains(t, err, "the exempt fields of k8s.io/api hold")
}

func TestWalkSkipsOnlyWhatTheAPILacks(t *testing.T) {
	_, err := podOf(put(bareSpec(), "teleport", true))
	require.ErrorContains(t, err, `unknown field "teleport"`)
	known := leaves("spec", reflect.TypeFor[v1.PodSpec]())
	for reason, fields := range skippedFields() {
		assert.Contains(t, reason, "unknown field")
		for _, field := range fields {
			tried := slices.ContainsFunc(walkTrials(), func(t trial) bool { return leafOf(t.field) == field })
			assert.True(t, tried || !slices.Contains(known, field), "%s exists, and is tried only beside a newer field", field)
		}
	}
}

// A trial whose pods differed elsewhere too could pass on another field's merit.
func TestEachTrialChangesItsField(t *testing.T) {
	for _, trial := range walkTrials() {
		before, err := asJSON(trial.before.Spec)
		require.NoError(t, err)
		after, err := asJSON(trial.after.Spec)
		require.NoError(t, err)
		changed := differences("spec", before, after)
		assert.True(t, slices.ContainsFunc(changed, func(path string) bool { return within(path, trial.field) || within(trial.field, path) }), trial.field)
		for _, path := range changed {
			assert.True(t, !trial.alone || within(path, trial.field) || within(trial.field, path), "%s changes with %s", path, trial.field)
		}
	}
}

func differences(path string, before, after any) (all []string) {
	was, now := children(path, before), children(path, after)
	if reflect.DeepEqual(before, after) {
		return nil
	} else if len(now) == 0 {
		return []string{path}
	}
	old := map[string]any{}
	for _, m := range was {
		old[m.path] = m.value
	}
	for _, m := range now {
		all = append(all, differences(m.path, old[m.path], m.value)...)
	}
	return all
}
