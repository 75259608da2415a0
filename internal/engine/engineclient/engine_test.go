package engineclient_test

// These tests run on the stand-in, or on the engine that PODBRIDGE_TEST_DOCKER_HOST names.

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/docker/dockertest"
	"github.com/podbridge/podbridge/status"
)

const (
	sleeps = "command: [sleep, '3600']"
	work   = "volumeMounts: [{name: work, mountPath: /work}]"
)

func script(text string) string { return "command: [sh, -c, '" + text + "']" }

func TestEngineFilesArriveWholeAndReadOnly(t *testing.T) {
	s := anyEngine(t).pod(`securityContext: {fsGroup: 2000},
		volumes: [{name: config, configMap: {name: c}}, {name: keys, secret: {secretName: s, defaultMode: 0400}}, {name: work}],
		containers: [{name: x, `+sleeps+`, securityContext: {readOnlyRootFilesystem: true}, volumeMounts: [
			{name: config, mountPath: /config}, {name: config, mountPath: /etc/one, subPath: text},
			{name: keys, mountPath: /keys}, {name: work, mountPath: /config/work}]}]`,
		`kind: ConfigMap, metadata: {name: c}, data: {text: "{{ID}} $(A)"}, binaryData: {blob: AP8KDYA=}`,
		"kind: Secret, metadata: {name: s}, stringData: {key: hunter2}").create()
	for command, want := range map[string]string{
		"cat /config/blob":                                 "\x00\xff\n\r\x80",
		"cat /etc/one":                                     "{{ID}} $(A)",
		"cat /keys/key":                                    "hunter2",
		"stat -L -c %a:%u:%g /keys/key":                    "440:0:2000\n",
		"stat -c %a:%u:%g /config/work":                    "2777:0:2000\n",
		"echo a >> /config/work/new; cat /config/work/new": "a\n",
	} {
		got, code := s.sh(command)
		assert.Equal(t, []any{want, 0}, []any{got, code}, command)
	}
	for _, readOnly := range []string{"/config/text", "/etc/one", "/keys/new", "/new"} {
		_, code := s.sh("echo a >> " + readOnly)
		assert.NotZero(t, code, readOnly)
	}
	assert.Equal(t, 6, s.held(s.id))
	require.NoError(t, s.Delete(t.Context(), s.id, backend.DeleteOptions{}))
	assert.Zero(t, s.held(s.id))
}

func TestEngineResolvesSubPathsWhenAContainerStarts(t *testing.T) {
	s := anyEngine(t).pod(`volumes: [{name: work}], initContainers: [{name: init, ` + script("echo made >> /work/file") + ", " + work + `}],
		containers: [{name: x, ` + sleeps + `, volumeMounts: [
			{name: work, mountPath: /file, subPath: file}, {name: work, mountPath: /dir, subPath: new/dir}, {name: work, mountPath: /work}]}]`).create()
	s.untilPhase(v1.PodRunning)
	got, _ := s.sh("cat /file; stat -c %a:%u:%g /work/new; echo deep >> /dir/f; cat /work/new/dir/f")
	assert.Equal(t, "made\n777:0:0\ndeep\n", got)
}

func TestEngineFillsInThePodIP(t *testing.T) {
	s := anyEngine(t).pod(`restartPolicy: Never, initContainers: [{name: init, command: [echo, "$(IP):80", "$$(status.podIP)"],
		env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]}],
		containers: [{name: x, ` + sleeps + `, env: [{name: IPS, valueFrom: {fieldRef: {fieldPath: status.podIPs}}}]}]`).create()
	st := s.untilPhase(v1.PodRunning)
	require.NotEmpty(t, st.PodIP)
	assert.Equal(t, st.PodIP+":80 $(status.podIP)\n", s.log("init", backend.LogOptions{}))
	got, _ := s.sh("printenv IPS")
	assert.True(t, strings.HasPrefix(got, st.PodIP), got)

	s.loseSandbox()
	require.NoError(t, errors.Join(s.makeSandbox(), s.run("x", 1)))
	got, _ = s.sh("printenv IPS")
	assert.True(t, strings.HasPrefix(got, s.workload().Observation.IPs[0]), "a run in a new sandbox gets the new address: %s", got)
}

func TestEngineReportsACommandThatCannotStart(t *testing.T) {
	const missing = "containers: [{name: x, command: [" + dockertest.MissingCommand + "-$(A)], env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]}]"
	const secret = "kind: Secret, metadata: {name: s}, stringData: {k: hunter2}"
	s := anyEngine(t).pod(missing, secret).create()
	s.restart(0)
	x := s.untilExit("x", 1)
	for _, exit := range []*status.Exit{&x.Exit, x.Last} {
		assert.Equal(t, []any{"StartError", int32(128)}, []any{exit.Reason, *exit.Code})
		assert.Contains(t, exit.Message, dockertest.MissingCommand+"-[redacted]")
	}
}

func TestEngineChecksRunAsNonRoot(t *testing.T) {
	r := anyEngine(t)
	s := r.pod("securityContext: {runAsNonRoot: true}, containers: [{name: x, " + sleeps + "}]")
	err := s.tryCreate()
	require.ErrorIs(t, err, podbridge.ErrInvalid)
	assert.ErrorContains(t, err, "runAsNonRoot")
	assert.Equal(t, "CreateContainerConfigError", reason(t, err))
	assert.Empty(t, s.workload().Observation.Containers)
	r.pod("securityContext: {runAsNonRoot: true, runAsUser: 1000}, containers: [{name: x, " + sleeps + "}]").create().untilPhase(v1.PodRunning)
}

func TestEngineKeepsNothingOfAFailedCreate(t *testing.T) {
	r := anyEngine(t)
	var mutated podbridge.Identity
	r.cfg.Mutate = func(id podbridge.Identity, request *docker.Request) error {
		mutated, request.Containers[0].Create.HostConfig.Memory = id, 1
		return nil
	}
	r.restartHost()
	s := r.pod("volumes: [{name: work}], containers: [{name: x, " + sleeps + ", " + work + "}, {name: w, " + sleeps + "}]")
	err := s.tryCreate()
	require.ErrorIs(t, err, podbridge.ErrInvalid)
	assert.ErrorContains(t, err, "6MB")
	assert.Equal(t, s.id, mutated)
	assert.Zero(t, s.held(s.id))
}

func TestEngineExecStreams(t *testing.T) {
	s := anyEngine(t).pod("containers: [{name: x, " + sleeps + "}]").create()
	var stdout, stderr strings.Builder
	code, err := s.Exec(t.Context(), s.id, "x", []string{"sh", "-c", "cat; echo oops >&2; exit 7"},
		backend.Streams{Stdin: strings.NewReader("input"), Stdout: &stdout, Stderr: &stderr})
	require.NoError(t, err)
	assert.Equal(t, []any{"input", "oops\n", 7}, []any{stdout.String(), stderr.String(), code})

	stdout.Reset()
	sizes := make(chan backend.TerminalSize, 1)
	sizes <- backend.TerminalSize{Width: 80, Height: 24}
	_, err = s.Exec(t.Context(), s.id, "x", []string{"echo", "raw"}, backend.Streams{Stdout: &stdout, TTY: true, Resize: sizes})
	require.NoError(t, err)
	assert.Equal(t, "raw", strings.TrimSpace(stdout.String()))

	_, err = s.Exec(t.Context(), s.id, "", []string{"echo"}, backend.Streams{})
	assert.ErrorIs(t, err, podbridge.ErrNotFound, "the sandbox is not one of the pod's containers")
}
