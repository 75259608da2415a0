package engineclient_test

// These tests are for what the Docker daemon does beyond its API's specification.

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/docker/dockertest"
)

func TestAStartThatItsHostAbandonedIsNoRun(t *testing.T) {
	var abandon atomic.Bool
	s := standIn(t, dockertest.Options{}, intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) bool {
		if !strings.HasSuffix(r.URL.Path, "/start") || !abandon.Swap(false) {
			return false
		}
		gone, cancel := context.WithCancel(r.Context())
		cancel()
		next.ServeHTTP(w, r.WithContext(gone))
		return true
	})).pod("restartPolicy: Never, " + oneSleeper)
	require.NoError(t, s.makeSandbox())
	abandon.Store(true)
	require.Error(t, s.run("x", 0))
	assert.Empty(t, s.workload().Observation.Containers)
	require.NoError(t, s.run("x", 0))
	assert.Equal(t, []any{v1.PodRunning, 3}, []any{s.round().Phase, s.held(s.id)})
}

func TestARemovedSandboxIsMadeAgain(t *testing.T) {
	s := onDocker(t).pod("volumes: [{name: work}], containers: [{name: x, " + sleeps + ", " + work + "}]").create()
	s.sh("echo kept >> /work/f")
	s.loseSandbox()
	require.NoError(t, s.api().ContainerRemove(t.Context(), s.container("").ID, container.RemoveOptions{}))
	w := s.workload()
	assert.Equal(t, []bool{true, false}, []bool{w.Sandbox.Stopped, w.Incomplete})
	require.NoError(t, errors.Join(s.makeSandbox(), s.run("x", 1)))
	got, _ := s.sh("cat /work/f")
	assert.Equal(t, "kept\n", got)
}

func TestALimitThatTheKernelLacksIsAFinding(t *testing.T) {
	s := standIn(t, dockertest.Options{}, intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if strings.HasSuffix(r.URL.Path, "/info") {
			fmt.Fprint(w, `{"NCPU": 1, "MemoryLimit": false}`)
		}
		return strings.HasSuffix(r.URL.Path, "/info")
	})).pod("containers: [{name: x, resources: {limits: {memory: 64Mi}}}]")
	findings, err := s.Create(t.Context(), s.plan)
	require.NoError(t, err)
	assert.Contains(t, fmt.Sprint(findings), "the engine discards it")
}

func TestNoFreeAddressIsNoCapacity(t *testing.T) {
	s := standIn(t, dockertest.Options{}, intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if strings.HasSuffix(r.URL.Path, "/start") {
			http.Error(w, "no available IPv4 addresses on this network's address pools: bridge (1f)", http.StatusInternalServerError)
		}
		return strings.HasSuffix(r.URL.Path, "/start")
	})).pod(oneSleeper)
	assert.Equal(t, podbridge.ErrNoCapacity, podbridge.KindOf(s.tryCreate()))
	assert.Empty(t, s.server.Containers(nil))
}
