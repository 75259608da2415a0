package main

import (
	"bytes"
	"encoding/base64"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
)

func TestTheFirstExample(t *testing.T) {
	got := invoke("", "translate", "--to", "eci", examples+"web.yaml")
	assert.Equal(t, exitOK, got.code)
	assert.Empty(t, got.stderr)
	web := got.only(t)
	assert.Equal(t, "default/web", web.Pod)
	assert.JSONEq(t, `"nginx:1.27"`, string(web.Request["Container.1.Image"]))
	assert.JSONEq(t, `"80"`, string(web.Request["Container.1.ReadinessProbe.HttpGet.Port"]))
}

func TestEachBackEndHasItsOwnShape(t *testing.T) {
	for backend, want := range map[string]struct{ key, holds string }{
		"eci":         {"Container.1.Arg.1", `"sleep"`},
		"zun":         {"container", `"busybox:1.37"`},
		"zun-capsule": {"template", `"busybox:1.37"`},
		"nomad":       {"Job", `"TaskGroups"`},
		"docker":      {"Containers", `"NetworkMode":"container:`},
		"hyper":       {"Containers", "sh_hyper_instancetype"},
	} {
		got := invoke("", "translate", examples+"hello.yaml", "--to", strings.ToUpper(backend))
		assert.Equal(t, exitOK, got.code, got.stderr)
		assert.Equal(t, backend, got.only(t).Backend)
		assert.Contains(t, string(got.only(t).Request[want.key]), want.holds)
	}
}

func TestARefusalStopsOnlyItsOwnPod(t *testing.T) {
	got := invoke(pod("", "hostPID: true"), "translate", "--to", "eci", "-", examples+"hello.yaml", "-")
	assert.Equal(t, exitRefused, got.code)
	pods := got.objects(t)
	require.Len(t, pods, 2)
	assert.NotContains(t, strings.SplitN(got.stdout, "\n", 2)[0], `"request"`)
	assert.Equal(t, podbridge.Refused, pods[0].finding(t, "spec.hostPID").Severity)
	assert.NotEmpty(t, pods[1].Request)
	assert.Regexp(t, `^podbridge: <stdin>:10: default/p: spec.hostPID: .*
podbridge: eci refuses 1 of 2 pods. To waive: --allow spec.hostPID
$`, got.stderr)
}

func TestAllowAndStrict(t *testing.T) {
	got := invoke(pod("", "hostPID: true"), "translate", "--to", "eci", "--allow", "spec.hostPID", "-")
	assert.Equal(t, exitOK, got.code)
	assert.NotEmpty(t, got.only(t).Request)
	assert.True(t, got.only(t).finding(t, "spec.hostPID").Waived)

	dropped, strict := pod("livenessProbe: {tcpSocket: {port: absent}}", ""), writeFile(t, "c.yaml", "policy: {strict: true}")
	for _, tc := range []struct {
		flags []string
		want  int
	}{
		{nil, exitOK},
		{[]string{"--strict"}, exitRefused},
		{[]string{"--strict", "--allow", "spec.containers[*].livenessProbe"}, exitOK},
		{[]string{"--strict", "--allow", "Ignored"}, exitOK},
		{[]string{"--config", strict}, exitRefused},
		{[]string{"--config", strict, "--strict=false"}, exitOK},
	} {
		for _, command := range []string{"translate", "check"} {
			assert.Equal(t, tc.want, invoke(dropped, append([]string{command, "--to", "docker", "-"}, tc.flags...)...).code, tc.flags)
		}
	}
}

func TestReferencesComeFromAnyInput(t *testing.T) {
	needy := pod("env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]", "")
	secret := writeFile(t, "s.json", `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s"},"stringData":{"k":"hunter2"}}`)
	for _, backend := range defaultBackends {
		got := invoke(needy, "translate", "--to", backend, "--allow", "spec", "-")
		assert.Equal(t, exitRefused, got.code)
		assert.Nil(t, got.only(t).Request)
		assert.Contains(t, got.stdout, `"code":"MissingReference","severity":"refused"`)
		assert.Contains(t, got.stderr, "Add the missing objects to the inputs")
		assert.Equal(t, exitOK, invoke(needy, "check", "--allow=SecretExposed", "--to", backend, "-").code, "check assumes the Secret")

		got = invoke(needy, "translate", "--to", backend, "--allow=SecretExposed", "-", secret)
		assert.Equal(t, exitOK, got.code)
		assert.NotContains(t, got.stdout+got.stderr, "hunter2")
		assert.Contains(t, invoke(needy, "translate", "--to", backend, "--allow=SecretExposed", "--show-secrets", "-", secret).stdout, "hunter2")
	}
}

func TestATokenIsAPlaceholder(t *testing.T) {
	got := invoke(pod("volumeMounts: [{name: t, mountPath: /t}]",
		"volumes: [{name: t, projected: {sources: [{serviceAccountToken: {audience: vault, path: token}}]}}]"),
		"translate", "--to", "eci", "--show-secrets", "--allow=SecretExposed", "-")
	assert.Equal(t, exitOK, got.code)
	assert.Contains(t, got.stdout, base64.StdEncoding.EncodeToString([]byte(placeholderToken)))
	assert.Equal(t, "podbridge: warning: <stdin>:1: default/p: the request has a placeholder for each service-account token\n", got.stderr)
}

func TestATerminalGetsIndentedJSON(t *testing.T) {
	args := []string{"translate", "--to", "nomad", examples + "web.yaml"}
	var stdout bytes.Buffer
	require.Equal(t, exitOK, run(args, console{stdout: &stdout, stderr: io.Discard, terminal: true}))
	assert.True(t, strings.HasPrefix(stdout.String(), "{\n  \"pod\": \"default/web\",\n"))
	assert.JSONEq(t, invoke("", args...).stdout, stdout.String())
}

// Each workload gets a request or a refusal, and each printed waiver does waive its refusal.
func TestEachPrintedWaiverWorks(t *testing.T) {
	for _, backend := range backendNames {
		args := []string{"translate", "--to", backend, examples, "testdata/cases"}
		pods := invoke("", args...).objects(t)
		require.NotEmpty(t, pods)
		for _, p := range pods {
			assert.Equal(t, p.Request == nil, result{Findings: p.Findings}.refused(), p.Pod)
			for _, f := range p.Findings {
				if f.Waiver() != "" && !slices.Contains(args, f.Waiver()) {
					args = append(args, "--allow", f.Waiver())
				}
			}
		}
		pods = invoke("", args...).objects(t)
		require.NotEmpty(t, pods)
		for _, p := range pods {
			assert.Empty(t, howToWaive(p.Findings...), "%s on %s", p.Pod, backend)
		}
	}
}
