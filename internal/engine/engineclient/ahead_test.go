package engineclient_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/docker/dockertest"
)

func TestTheFirstContainerIsCreatedWithTheSandbox(t *testing.T) {
	var refuseStarts atomic.Bool
	r := standIn(t, dockertest.Options{}, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if refuseStarts.Load() && strings.HasSuffix(req.URL.Path, "/start") {
				w.WriteHeader(http.StatusBadGateway)
				return
			}
			next.ServeHTTP(w, req)
		})
	})
	prepared := func() (*subject, string) {
		s := r.pod("containers: [{name: x, command: [sleep, '600'], envFrom: [{configMapRef: {name: env}}]}]",
			"kind: ConfigMap, metadata: {name: env}, data: {MODE: early}")
		require.NoError(t, s.makeSandbox())
		assert.Empty(t, s.workload().Observation.Containers, "it has had no run")
		return s, s.container("x").ID
	}

	s, ahead := prepared()
	require.NoError(t, s.run("x", 0))
	assert.Equal(t, "docker://"+ahead, s.seen("x").ID)

	s, _ = prepared()
	held := r.held(s.id)
	s.sources.ConfigMaps[0].Data["MODE"] = "late"
	s.replan()
	require.NoError(t, s.run("x", 0))
	assert.Contains(t, s.container("x").Config.Env, "MODE=late", "env is read when the container starts")
	assert.Equal(t, held, r.held(s.id))

	s, ahead = prepared()
	refuseStarts.Store(true)
	require.Error(t, s.run("x", 0))
	refuseStarts.Store(false)
	require.NoError(t, s.run("x", 0))
	assert.NotEqual(t, ahead, s.container("x").ID, "the first start could yet arrive, and run it a second time")
	assert.Equal(t, held, r.held(s.id))
}
