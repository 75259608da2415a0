package podbridge_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
)

func finding(field string, severity podbridge.Severity, code podbridge.Code) podbridge.Finding {
	return podbridge.Finding{Field: field, Severity: severity, Code: code, Scope: podbridge.ScopePod, Message: "Why."}
}

func refuses(t *testing.T, policy podbridge.Policy, f podbridge.Finding) bool {
	t.Helper()
	judged, err := policy.Apply([]podbridge.Finding{f})
	require.Len(t, judged, 1, "%v", err)
	require.Equal(t, err != nil, judged[0].Refuses())
	return err != nil
}

func TestPatterns(t *testing.T) {
	const user, gpu = "spec.initContainers[2].securityContext.runAsUser", "spec.containers[0].resources.limits[example.com/gpu]"
	for _, c := range []struct {
		pattern, field string
		matches        bool
	}{
		{user, user, true},
		{"spec", user, true},
		{"Unsupported", user, true},
		{"Ignored", user, false},
		{"spec.containers", user, true},
		{"spec.containers[*].securityContext", user, true},
		{"spec.containers[*].securityContext.*", user, true},
		{"spec.containers[2]", user, false},
		{"spec.initContainers[*]", gpu, false},
		{"spec.containers[*].securityContext.runAsGroup", user, false},
		{"spec.containers[*].resources.limits[*]", gpu, true},
		{"spec.containers[*].resources.limits.example.com/gpu", gpu, true},
		{"spec.containers[*].resources.limits[cpu]", gpu, false},
		{"spec.containers[*].env", "spec.containers[0].envFrom[0]", false},
		{"spec.volumes[*].hostPath", "spec.volumes[11].hostPath", true},
		{"spec.volumes[1]", "spec.volumes[11].hostPath", false},
	} {
		f := finding(c.field, podbridge.Refused, podbridge.CodeUnsupported)
		assert.Equal(t, c.matches, !refuses(t, podbridge.Policy{Allow: []string{c.pattern}}, f), "%s on %s", c.pattern, c.field)
	}
}

func TestAPatternMustNameAField(t *testing.T) {
	for _, entry := range []string{"", "unsupported", "spec.hostNetwrok", "spec.containers.image", "spec.containers[x]", "spec.hostPID.x", "spec.nodeSelector[a"} {
		err := podbridge.Policy{Refuse: []string{entry}}.Validate()
		require.ErrorIs(t, err, podbridge.ErrInvalid, entry)
		assert.ErrorContains(t, err, `"`+entry+`"`)
	}
}

func TestWhoDecides(t *testing.T) {
	probe := finding("spec.containers[0].livenessProbe", podbridge.Dropped, podbridge.CodeUnsupported)
	always := func(d podbridge.Decision) func(podbridge.Finding) podbridge.Decision {
		return func(podbridge.Finding) podbridge.Decision { return d }
	}
	assert.False(t, refuses(t, podbridge.Policy{}, probe))
	assert.True(t, refuses(t, podbridge.Policy{Strict: true}, probe))
	assert.False(t, refuses(t, podbridge.Policy{Strict: true, Allow: []string{"Unsupported"}}, probe))
	assert.True(t, refuses(t, podbridge.Policy{Allow: []string{"Unsupported", "spec"}, Refuse: []string{"spec.containers"}}, probe), "the longest wins")
	assert.False(t, refuses(t, podbridge.Policy{Allow: []string{"spec"}, Refuse: []string{"spec"}}, probe), "a tie allows")
	assert.True(t, refuses(t, podbridge.Policy{Allow: []string{"spec"}, Decide: always(podbridge.Refuse)}, probe))
	assert.True(t, refuses(t, podbridge.Policy{Refuse: []string{"spec"}, Decide: always(podbridge.Abstain)}, probe))

	probe.Scope = podbridge.ScopeNode
	assert.False(t, refuses(t, podbridge.Policy{Strict: true, Decide: always(podbridge.Refuse)}, probe))
	for _, code := range []podbridge.Code{podbridge.CodePathEscape, podbridge.CodeTooLarge, podbridge.CodeInvalid, podbridge.CodeMissingReference} {
		f := finding("spec.volumes[0]", podbridge.Refused, code)
		assert.True(t, refuses(t, podbridge.Policy{Allow: []string{"spec"}, Decide: always(podbridge.Allow)}, f), code)
		assert.Empty(t, f.Waiver())
	}
}

func TestARefusalPrintsItsWaiver(t *testing.T) {
	findings := []podbridge.Finding{
		finding("spec.initContainers[1].securityContext.privileged", podbridge.Refused, podbridge.CodeUnsupported),
		finding("spec.hostname", podbridge.Dropped, podbridge.CodeUnsupported),
		finding("spec.volumes[0].secret", podbridge.Refused, podbridge.CodeMissingReference),
	}
	before := slices.Clone(findings)
	_, err := podbridge.Policy{}.Apply(findings)
	require.ErrorIs(t, err, podbridge.ErrRefused)
	require.EqualError(t, err, "refused: spec.initContainers[1].securityContext.privileged: refused (Unsupported): Why.; "+
		"spec.volumes[0].secret: refused (MissingReference): Why. [to waive, allow spec.initContainers[*].securityContext.privileged]")

	judged, err := podbridge.Policy{Allow: []string{findings[0].Waiver()}}.Apply(findings)
	require.ErrorIs(t, err, podbridge.ErrMissingReference)
	assert.True(t, judged[0].Waived)
	assert.Equal(t, podbridge.Refused, judged[0].Severity)
	assert.Equal(t, before, findings)
}
