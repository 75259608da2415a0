package plan_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

func TestWhatAsksNothingIsNotReported(t *testing.T) {
	p := mustPlan(t, podWith(t, `ports: [{containerPort: 80}], resources: {requests: {cpu: 0}}, resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}],
		securityContext: {privileged: false, allowPrivilegeEscalation: true, runAsNonRoot: false, procMount: Default, capabilities: {}, seLinuxOptions: {}}`,
		`hostUsers: true, os: {name: linux}, tolerations: [{operator: Exists}], nodeSelector: {a: b}, priority: 5, dnsConfig: {}`), objects())
	findings := leftOver(p, nil)
	assert.Empty(t, brief(findings, podbridge.ScopePod))
	assert.Equal(t, []string{
		"spec.containers[0].imagePullPolicy dropped Unsupported",
		"spec.containers[0].terminationMessagePath dropped Unsupported",
		"spec.dnsPolicy dropped Unsupported",
		"spec.enableServiceLinks dropped Unsupported",
		"spec.hostname dropped Unsupported",
		"spec.restartPolicy dropped Unsupported",
		"spec.terminationGracePeriodSeconds dropped Unsupported",
	}, brief(findings, podbridge.ScopeNode))
}

func TestMarksCoverWhatTheyShould(t *testing.T) {
	p := mustPlan(t, podWith(t, `volumeMounts: [{name: v, mountPath: /v, subPath: x}]`, `volumes: [{name: v, emptyDir: {medium: Memory}}]`), objects())
	volume, mount := p.Volumes[0].Field, p.Containers[0].Mounts[0].Field
	check := func(mark func(*plan.Tracker), want ...string) {
		t.Helper()
		assert.Equal(t, want, brief(leftOver(p, mark), podbridge.ScopePod))
	}
	check(nil, "spec.volumes[0].emptyDir refused Unsupported")
	check(func(t *plan.Tracker) { t.Drop(volume, podbridge.CodeIgnored, "No.") }, "spec.volumes[0].emptyDir dropped Ignored")
	check(func(t *plan.Tracker) { t.Done(volume, mount, nil) },
		"spec.containers[0].volumeMounts[0].subPath refused Unsupported", "spec.volumes[0].emptyDir.medium refused Unsupported")
	check(func(t *plan.Tracker) {
		t.Approximate(volume, podbridge.CodeDiffers, "Nearly.")
		t.Refuse(nil, podbridge.CodeUnsupported, "Not set, so not reported.")
		t.Drop(plan.At("metadata.annotations").Key("a.b/c"), podbridge.CodeIgnored, "Unknown.")
		t.Drop(mount.NodeScope(), podbridge.CodeIgnored, "For all pods.")
	}, "metadata.annotations[a.b/c] dropped Ignored", "spec.volumes[0].emptyDir approximated Differs", "spec.volumes[0].emptyDir.medium refused Unsupported")
}

func TestNodeScopeIsSaidOnce(t *testing.T) {
	p := mustPlan(t, podOf(t, `containers: [{name: a, image: i}, {name: b, image: i}]`), objects())
	lines := brief(leftOver(p, nil), podbridge.ScopeNode)
	assert.Contains(t, lines, "spec.containers[0].imagePullPolicy dropped Unsupported")
	assert.NotContains(t, lines, "spec.containers[1].imagePullPolicy dropped Unsupported")
}

// imagesOnly is an adapter that runs images and nothing else.
func imagesOnly(p *plan.Plan, _ struct{}) (*[]string, []podbridge.Finding, error) {
	t := p.Track()
	var images []string
	for _, c := range p.Containers {
		t.Done(c.Field)
		images = append(images, c.Image.Take(t))
	}
	findings, err := t.Finish()
	return &images, findings, err
}

func TestTranslateTellsEverythingAtOnce(t *testing.T) {
	pod, opts := podWith(t, `envFrom: [{secretRef: {name: late}}]`, `hostPID: true`), objects()
	request, findings, err := plan.Translate(pod, opts, struct{}{}, imagesOnly)
	assert.Nil(t, request)
	require.ErrorIs(t, err, podbridge.ErrRefused)
	assert.Equal(t, []string{"spec.containers[0].envFrom[0].secretRef refused MissingReference", "spec.hostPID refused Unsupported"}, brief(findings, podbridge.ScopePod))

	opts.Policy.Allow = []string{"spec.hostPID"}
	_, _, err = plan.Translate(pod, opts, struct{}{}, imagesOnly)
	require.ErrorIs(t, err, podbridge.ErrMissingReference)

	careless := func(*plan.Plan, struct{}) (*int, []podbridge.Finding, error) { return new(int), nil, nil }
	number, _, err := plan.Translate(pod, opts, struct{}{}, careless)
	assert.Nil(t, number)
	require.ErrorIs(t, err, podbridge.ErrMissingReference)
}

func TestNothingPrintsASecret(t *testing.T) {
	opts := objects()
	opts.Sources.Tokens = map[string]string{"": "hunter2-token"}
	p := mustPlan(t, podWith(t, `envFrom: [{secretRef: {name: keys}}], args: ["$(a)"], volumeMounts: [{name: v, mountPath: /v}]`,
		`volumes: [{name: v, secret: {secretName: keys}}]`), opts)
	hidden := struct{ text plan.Text }{p.Containers[0].Args.Value[0]}
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x"} {
		printed := fmt.Sprintf(verb, []any{p, *p, *p.Containers[0], *p.Volumes[0].Files, opts, hidden})
		assert.NotContains(t, printed, "hunter2", verb)
		assert.NotContains(t, printed, fmt.Sprintf("%x", "hunter2"), verb)
	}
	inJSON, err := json.Marshal(p)
	require.NoError(t, err)
	assert.NotContains(t, string(inJSON), "hunter2")
	assert.Contains(t, string(inJSON), `"Args":{"Field":"spec.containers[0].args","Value":["[redacted]"]}`)
}
