package hyperclient_test

// These tests are for what the Docker daemon does beyond its API's specification.

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/hyper/hypertest"
)

func TestAStartThatItsHostAbandonedDoesNotFailAJob(t *testing.T) {
	var starts atomic.Int64
	s := standIn(t, hypertest.Options{}, intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) bool {
		if !strings.HasSuffix(r.URL.Path, "/start") || starts.Add(1) != 2 { // The first is the sandbox's.
			return false
		}
		gone, cancel := context.WithCancel(r.Context())
		cancel()
		next.ServeHTTP(w, r.WithContext(gone))
		return true
	})).pod("restartPolicy: Never, " + oneSleeper).create()
	st := s.until("it has left Pending", func(st v1.PodStatus) bool { return st.Phase != v1.PodPending })
	assert.Equal(t, []any{v1.PodRunning, int32(0), int64(3)}, []any{st.Phase, st.ContainerStatuses[0].RestartCount, starts.Load()})
}

func TestAnExitThatNoListSawIsInTheStatus(t *testing.T) {
	s := docker(t).pod(oneSleeper).create()
	id := s.container("x").ID
	restarted := func(err error) []any {
		require.NoError(t, err)
		require.Eventually(t, func() bool { return s.container("x").State.Status == container.StateRunning }, time.Minute, 10*time.Millisecond)
		s.restartHost()
		last := s.round().ContainerStatuses[0].LastTerminationState.Terminated
		require.NotNil(t, last)
		return []any{last.Reason, last.ExitCode}
	}
	assert.Equal(t, []any{"OOMKilled", int32(137)}, restarted(s.server.OOMKill(id)))
	assert.Equal(t, []any{"Error", int32(3)}, restarted(s.server.Exit(id, 3)))
}

func TestThePreviousLogOfAContainerThatWaitsForItsHost(t *testing.T) {
	r := docker(t)
	r.cfg.RestartDelay = time.Hour
	r.restartHost()
	s := r.pod("containers: [{name: x, " + sleeps + ", livenessProbe: {exec: {command: [check]}}}]").create()
	for _, line := range []string{"first\n", "second\n"} {
		require.NoError(t, s.server.Log(s.container("x").ID, line))
		require.NoError(t, s.server.SetHealthy(s.container("x").ID, false))
		require.NoError(t, s.Advance(t.Context(), s.id))
	}
	s.until("it backs off", func(st v1.PodStatus) bool { return st.ContainerStatuses[0].State.Waiting != nil })
	assert.Equal(t, "second\n", s.log("x", backend.LogOptions{Previous: true}))
}

func TestAReboot(t *testing.T) {
	r := docker(t)
	const rest = "volumes: [{name: work, emptyDir: {medium: Memory}}], containers: [{name: x, " + sleeps + ", " + work + "}], initContainers: [{name: init, " + work + ", "
	pods := map[string]*subject{}
	for _, policy := range []string{"Always", "OnFailure", "Never"} {
		pods[policy] = r.pod("restartPolicy: " + policy + ", " + rest + script("echo init >> /work/runs") + "}]").create()
		pods[policy].untilPhase(v1.PodRunning)
	}
	r.server.Reboot()
	assert.EqualValues(t, 255, pods["Never"].untilPhase(v1.PodFailed).ContainerStatuses[0].State.Terminated.ExitCode)
	for _, s := range []*subject{pods["Always"], pods["OnFailure"]} {
		assert.Contains(t, s.container("x").State.Error, "non running container", "the engine tries before the sandbox runs")
		s.until("it runs again", func(st v1.PodStatus) bool {
			return st.ContainerStatuses[0].RestartCount == 1 && st.ContainerStatuses[0].Ready
		})
		got, _ := s.sh("cat /work/runs")
		assert.Equal(t, "init\n", got, "the memory was lost, and filled again")
	}
}

func TestAnImagesHealthcheckDoesNotDelayAProbe(t *testing.T) {
	for _, version := range []string{"1.41", "1.51"} {
		r := standIn(t, hypertest.Options{APIVersion: version}, nil)
		r.server.SetImage("slow:1", hypertest.Image{Healthcheck: &container.HealthConfig{Test: []string{"CMD", "own"}, StartPeriod: time.Hour}})
		for _, period := range []string{"1", "60"} {
			s := r.pod("containers: [{name: x, image: 'slow:1', " + sleeps + ", livenessProbe: {exec: {command: [check]}, periodSeconds: " + period + "}}]").create()
			assert.LessOrEqual(t, s.container("x").Config.Healthcheck.StartPeriod, 3*time.Second, version)
		}
	}
}

func TestTheEnginesWarningsAreFindings(t *testing.T) {
	const discarded = "Your kernel does not support memory limit capabilities or the cgroup is not mounted. Limitation discarded."
	s := standIn(t, hypertest.Options{}, intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) bool {
		if !strings.HasSuffix(r.URL.Path, "/containers/create") {
			return false
		}
		var made container.CreateResponse
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		assert.NoError(t, json.Unmarshal(answer.Body.Bytes(), &made))
		made.Warnings = append(made.Warnings, discarded)
		assert.NoError(t, json.NewEncoder(w).Encode(made))
		return true
	})).pod("hostNetwork: true, containers: [{name: x, " + sleeps + ", ports: [{containerPort: 80, hostPort: 80}]}]")
	findings, err := s.Create(t.Context(), s.plan)
	require.NoError(t, err)
	assert.Contains(t, fmt.Sprint(findings), discarded)
	assert.Equal(t, 1, strings.Count(fmt.Sprint(findings), "The engine warns"), "once, and not of ports in the host's network")
}

func TestWhatMayPassIsNoRefusal(t *testing.T) {
	for _, tc := range []struct {
		path, message string
		status        int
		want          podbridge.Kind
	}{
		{"/containers/create", `invalid mount config for type "bind": bind source path does not exist: /srv`, http.StatusBadRequest, podbridge.ErrTransient},
		{"/start", "no available IPv4 addresses on this network's address pools: bridge (1f)", http.StatusInternalServerError, podbridge.ErrNoCapacity},
	} {
		s := standIn(t, hypertest.Options{}, intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			if strings.HasSuffix(r.URL.Path, tc.path) {
				http.Error(w, tc.message, tc.status)
			}
			return strings.HasSuffix(r.URL.Path, tc.path)
		})).pod(oneSleeper)
		assert.Equal(t, tc.want, podbridge.KindOf(s.tryCreate()), tc.message)
		assert.Zero(t, s.held(s.id))
	}
}
