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

func TestAStartThatFailedOnItsWayGetsANewContainer(t *testing.T) {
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
	s := r.pod("containers: [{name: x, command: [sleep, '600']}]")
	require.NoError(t, s.makeSandbox())
	refuseStarts.Store(true)
	require.Error(t, s.run("x", 0))
	first, held := s.container("x").ID, r.held(s.id)
	assert.Empty(t, s.workload().Observation.Containers, "it has had no run")

	refuseStarts.Store(false)
	require.NoError(t, s.run("x", 0))
	assert.NotEqual(t, first, s.container("x").ID, "the first start could yet arrive, and run it a second time")
	assert.Equal(t, held, r.held(s.id))
}
