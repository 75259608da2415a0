package plan_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

var expansions = map[string]string{
	"$(A)": "x", "a$(A)b$(A)": "axbx", "$(EMPTY)": "", "$(REF)": "$(A)",
	"$$": "$", "$$$": "$$", "$$(A)": "$(A)", "$$$(A)": "$x", "a$$b": "a$b",
	"$(X)": "$(X)", "$()": "$()", "$(X$$)": "$(X$$)", "$($(A))": "$($(A))", "$(A))": "x)",
	"$(": "$(", "$(A": "$(A", "$(A $$": "$(A $", "$A": "$A", "${A}": "${A}", "a$": "a$", "$é": "$é",
}

func expanded(t *testing.T, input string) string {
	pod := podWith(t, `env: [{name: A, value: x}, {name: EMPTY}, {name: REF, value: "$$(A)"}]`)
	pod.Spec.Containers[0].Command = []string{input}
	return mustPlan(t, pod, plan.Options{}).Containers[0].Command.Value[0].Reveal()
}

func TestExpansion(t *testing.T) {
	for input, want := range expansions {
		assert.Equal(t, want, expanded(t, input), input)
	}
}

// FuzzExpansion holds the scanner to the same rules, written as a regular expression.
func FuzzExpansion(f *testing.F) {
	for input := range expansions {
		f.Add(input)
	}
	token := regexp.MustCompile(`\$\$|\$\([^)]*\)`)
	values := map[string]string{"$$": "$", "$(A)": "x", "$(EMPTY)": "", "$(REF)": "$(A)"}
	f.Fuzz(func(t *testing.T, input string) {
		input = strings.ReplaceAll(input, "\x00", "")
		want := token.ReplaceAllStringFunc(input, func(match string) string {
			if value, ok := values[match]; ok {
				return value
			}
			return match
		})
		assert.Equal(t, want, expanded(t, input))
	})
}

func TestWhatEachPlaceExpands(t *testing.T) {
	const words = `["$(A)", "$(KEY)", "$(b)", "$(B)"]`
	c := mustPlan(t, podWith(t, `workingDir: "/$(A)", envFrom: [{configMapRef: {name: conf}}],
		env: [{name: A, value: x}, {name: B, value: "$(A)"}, {name: KEY, valueFrom: {secretKeyRef: {name: keys, key: a}}}],
		args: `+words+`, livenessProbe: {exec: {command: `+words+`}}, lifecycle: {preStop: {exec: {command: `+words+`}}}`), objects()).Containers[0]
	assert.False(t, c.Command.Set(), "args alone keep the image's ENTRYPOINT")
	assert.Equal(t, []string{"x", "hunter2-a", "$(a) {{ID}}", "x"}, revealed(c.Args.Value))
	assert.Equal(t, []string{"x", "", "$(b)", "$(A)"}, revealed(c.Liveness.Exec))
	assert.Equal(t, []string{"$(A)", "$(KEY)", "$(b)", "$(B)"}, revealed(c.PreStop.Exec))
	assert.Equal(t, "/$(A)", c.WorkingDir.Value)
}

func TestDoublingChainsAreRefused(t *testing.T) {
	for seed, want := range map[string]string{
		// 2^25 bytes are 32 MiB, which the values up to the 24th doubling pass together.
		`value: x`: "spec.containers[0].env[24] TooLarge",
		// A gap counts as 64 bytes.
		`valueFrom: {fieldRef: {fieldPath: status.podIP}}`: "spec.containers[0].env[18] TooLarge",
	} {
		pod := podWith(t, "env: [{name: V0, "+seed+"}]")
		env := &pod.Spec.Containers[0].Env
		for i := range 200 {
			*env = append(*env, v1.EnvVar{Name: fmt.Sprint("V", i+1), Value: fmt.Sprintf("$(V%d)$(V%[1]d)", i)})
		}
		opts := plan.Options{Policy: podbridge.Policy{Allow: []string{"spec", "TooLarge"}}}
		assert.Equal(t, []string{want}, refusals(t, pod, opts))
	}
}

func TestUnclosedReferencesAreKept(t *testing.T) {
	input := strings.Repeat("$(", 1<<20) // Far too slow if each looked for its end.
	require.True(t, input == expanded(t, input))
}
