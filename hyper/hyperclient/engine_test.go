package hyperclient_test

// These tests run on the stand-in, or on the engine that PODBRIDGE_TEST_DOCKER_HOST names.

import (
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/hyper/hypertest"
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
		"stat -c %a:%u:%g /keys/key":                       "440:0:2000\n",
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

func TestEngineStartsInOrderUnderAHostThatKeepsRestarting(t *testing.T) {
	for _, medium := range []string{"''", "Memory"} {
		step := func(name string) string {
			return "{name: " + name + ", " + script("echo "+name+" >> /work/order") + ", " + work + "}"
		}
		s := anyEngine(t).pod("restartPolicy: Never, volumes: [{name: work, emptyDir: {medium: " + medium + "}}], initContainers: [" +
			step("one") + ", {name: side, restartPolicy: Always, " + sleeps + "}, " + step("two") + ", " + step("three") + "], " +
			"containers: [{name: x, " + script("cat /work/order") + ", " + work + "}]").create()
		st := s.until("it has succeeded", func(st v1.PodStatus) bool {
			s.restartHost()
			return st.Phase == v1.PodSucceeded
		})
		assert.Equal(t, "one\ntwo\nthree\n", s.log("x", backend.LogOptions{}), medium)
		assert.NotNil(t, st.InitContainerStatuses[1].State.Terminated, "the sidecar ends with its pod")
	}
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

	require.NoError(t, s.docker().ContainerStop(t.Context(), s.id.WorkloadName(63), container.StopOptions{}))
	assert.Equal(t, "ContainerLost", s.untilPhase(v1.PodFailed).Reason, "a new sandbox would have another address")
}

func TestEngineCarriesOnInANewSandbox(t *testing.T) {
	s := anyEngine(t).pod("volumes: [{name: work}], initContainers: [{name: init, " + script("echo init >> /work/runs") + ", " + work + "}], " +
		"containers: [{name: x, " + sleeps + ", " + work + "}]").create()
	s.untilPhase(v1.PodRunning)
	require.NoError(t, s.docker().ContainerStop(t.Context(), s.id.WorkloadName(63), container.StopOptions{}))
	s.until("it runs again", func(st v1.PodStatus) bool {
		return st.ContainerStatuses[0].RestartCount == 1 && st.ContainerStatuses[0].Ready
	})
	got, _ := s.sh("cat /work/runs")
	assert.Equal(t, "init\ninit\n", got)
}

func TestEngineFollowsASandboxThatSomeoneRestarted(t *testing.T) {
	s := anyEngine(t).pod("volumes: [{name: work}], initContainers: [{name: init, " + script("echo init >> /work/runs") + ", " + work + "}], " +
		"containers: [{name: x, " + sleeps + ", " + work + "}]").create()
	s.untilPhase(v1.PodRunning)
	require.NoError(t, s.docker().ContainerStop(t.Context(), s.id.WorkloadName(63), container.StopOptions{}))
	require.NoError(t, s.docker().ContainerStart(t.Context(), s.id.WorkloadName(63), container.StartOptions{}))
	s.until("it has joined the new network", func(st v1.PodStatus) bool {
		s.restartHost() // A list can't show a restart this early.
		return st.ContainerStatuses[0].RestartCount == 1 && st.ContainerStatuses[0].Ready
	})
	got, _ := s.sh("cat /work/runs")
	assert.Equal(t, "init\ninit\n", got)
}

func TestEngineShowsACrashLoop(t *testing.T) {
	s := anyEngine(t).pod("containers: [{name: x, " + script("echo run; exit 1") + "}]").create()
	st := s.until("it backs off again", func(st v1.PodStatus) bool {
		return st.ContainerStatuses[0].RestartCount >= 2 && st.ContainerStatuses[0].State.Waiting != nil
	})
	c := st.ContainerStatuses[0]
	assert.Equal(t, []any{v1.PodRunning, "CrashLoopBackOff", int32(1)}, []any{st.Phase, c.State.Waiting.Reason, c.LastTerminationState.Terminated.ExitCode})

	require.NoError(t, s.Stop(t.Context(), s.id, backend.DeleteOptions{}))
	assert.Equal(t, v1.PodFailed, s.round().Phase)
	assert.NotContains(t, s.log("x", backend.LogOptions{}), "run\nrun", "the log is that of the last run")
}

func TestEngineReportsACommandThatCannotStart(t *testing.T) {
	const missing = "containers: [{name: x, command: [" + hypertest.MissingCommand + "-$(A)], env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]}]"
	const secret = "kind: Secret, metadata: {name: s}, stringData: {k: hunter2}"
	r := anyEngine(t)
	ended := r.pod("restartPolicy: Never, "+missing, secret).create().untilPhase(v1.PodFailed).ContainerStatuses[0].State.Terminated
	assert.Equal(t, "StartError", ended.Reason)
	assert.Contains(t, ended.Message, hypertest.MissingCommand+"-[redacted]")

	r.cfg.RestartDelay = time.Hour
	r.restartHost()
	s := r.pod(missing, secret).create()
	assert.Equal(t, "RunContainerError", s.round().ContainerStatuses[0].State.Waiting.Reason)
	w, err := s.Get(t.Context(), s.id)
	require.NoError(t, err)
	assert.False(t, w.NeedsAdvance, "the next try waits for its turn")
}

func TestEngineChecksRunAsNonRoot(t *testing.T) {
	r := anyEngine(t)
	s := r.pod("securityContext: {runAsNonRoot: true}, containers: [{name: x, " + sleeps + "}]")
	err := s.tryCreate()
	require.ErrorIs(t, err, podbridge.ErrInvalid)
	assert.ErrorContains(t, err, "runAsNonRoot")
	assert.Zero(t, s.held(s.id))
	r.pod("securityContext: {runAsNonRoot: true, runAsUser: 1000}, containers: [{name: x, " + sleeps + "}]").create().untilPhase(v1.PodRunning)
}

func TestEngineKeepsNothingOfAFailedCreate(t *testing.T) {
	r := anyEngine(t)
	var mutated podbridge.Identity
	r.cfg.Mutate = func(id podbridge.Identity, request *hyper.Request) error {
		mutated, request.Containers[2].Create.HostConfig.Memory = id, 1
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
