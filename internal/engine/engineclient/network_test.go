package engineclient_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/docker/docker/api/types/network"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/docker/dockertest"
	"github.com/podbridge/podbridge/internal/podnet"
)

// A networked stand-in can hold one network. Its agent guards the machine unless it is told otherwise.
type networked struct {
	atomic.Pointer[network.CreateRequest]
	unguarded atomic.Bool
}

func withNetwork(t *testing.T) (*rig, *networked) {
	var held networked
	r := standIn(t, dockertest.Options{}, intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		switch made := held.Load(); {
		case strings.HasSuffix(r.URL.Path, "/exec"):
			body, _ := io.ReadAll(r.Body)
			body = bytes.Replace(body, []byte(`"podbridge-network","guarded"`), fmt.Appendf(nil, `"%t"`, !held.unguarded.Load()), 1)
			r.Body = io.NopCloser(bytes.NewReader(body))
			return false
		case !strings.Contains(r.URL.Path, "/networks/"):
			return false
		case r.Method == http.MethodPost:
			assert.NoError(t, json.NewDecoder(r.Body).Decode(&made))
			held.Store(made)
			fmt.Fprint(w, `{"Id": "1f"}`)
		case made == nil:
			http.Error(w, "network podbridge not found", http.StatusNotFound)
		case r.Method == http.MethodDelete:
			held.Store(nil)
		default:
			assert.NoError(t, json.NewEncoder(w).Encode(network.Inspect{ID: "1f", IPAM: *made.IPAM, Options: made.Options, Labels: made.Labels}))
		}
		return true
	}))
	r.server.SetImage("agent:1", dockertest.Image{Entrypoint: []string{"sleep", "1000"}})
	return r, &held
}

func podNetwork(ready bool) backend.Network {
	return backend.Network{ClusterUID: "ours", Image: "agent:1", MTU: 1420, Members: []backend.Member{{
		Machine: backend.Machine{ID: "engine"}, Range: netip.MustParsePrefix("10.208.3.0/24"), Token: "token", Ready: ready,
	}}}
}

func (r *rig) setNetwork(n backend.Network) error {
	problems, err := r.SetNetwork(r.t.Context(), n)
	require.NoError(r.t, err)
	return problems["engine"]
}

func TestTheEngineJoinsAndLeavesThePodNetwork(t *testing.T) {
	r, held := withNetwork(t)
	require.NoError(t, r.setNetwork(podNetwork(false)))
	agents := r.server.Containers(nil)
	require.Len(t, agents, 1)
	assert.Nil(t, held.Load(), "the range may yet overlap one of the machine's")

	require.NoError(t, r.setNetwork(podNetwork(true)))
	assert.Equal(t, []network.IPAMConfig{{Subnet: "10.208.3.0/24", Gateway: "10.208.3.1"}}, held.Load().IPAM.Config)
	assert.Equal(t, agents[0].ID, r.server.Containers(nil)[0].ID, "an agent that is right stays")
	workloads, err := r.List(t.Context())
	require.NoError(t, err)
	assert.Empty(t, workloads)

	theirs := podNetwork(true)
	theirs.ClusterUID = "theirs"
	require.ErrorContains(t, r.setNetwork(theirs), "another node's")
	require.NoError(t, r.setNetwork(backend.Network{ClusterUID: "theirs"}))
	require.Len(t, r.server.Containers(nil), 1)

	renewed := podNetwork(true)
	renewed.Members[0].Token = "new"
	require.NoError(t, r.setNetwork(renewed))
	token, err := r.server.ReadFile(agents[0].ID, podnet.TokenFile)
	require.NoError(t, err, "a new token replaces no agent")
	assert.Equal(t, "new", string(token.Data))
	renewed.Members[0].Env = map[string]string{"PORT": "1"}
	require.NoError(t, r.setNetwork(renewed))
	assert.NotEqual(t, agents[0].ID, r.server.Containers(nil)[0].ID)
	_, err = r.server.ReadFile(r.server.Containers(nil)[0].ID, podnet.TokenFile)
	require.NoError(t, err)

	require.NoError(t, r.setNetwork(backend.Network{ClusterUID: "ours"}))
	assert.Empty(t, r.server.Containers(nil))
	assert.Nil(t, held.Load())
}

func TestAfterARebootAPodWaitsForTheAgent(t *testing.T) {
	r, held := withNetwork(t)
	require.NoError(t, r.setNetwork(podNetwork(true)))
	p := r.pod(oneSleeper).create()
	held.unguarded.Store(true)
	r.server.Reboot()
	_, err := r.Create(t.Context(), p.plan)
	require.NoError(t, err)
	require.ErrorContains(t, p.run("x", 1), "waits for the container podbridge-network")
	held.unguarded.Store(false)
	require.NoError(t, p.run("x", 1))
}

func TestOnlyNewPodsJoinThePodNetwork(t *testing.T) {
	r, _ := withNetwork(t)
	old := r.pod(oneSleeper).create()
	r.node.ClusterDNS = []string{"198.51.100.10"}
	require.NoError(t, r.setNetwork(podNetwork(true)))
	joined := r.pod(oneSleeper).create()

	// The old pod has no resolv.conf in its volume that a new run could mount.
	old.replan()
	old.stop(0)
	require.NoError(t, old.run("x", 1))
	assert.Equal(t, 1, strings.Count(fmt.Sprint(old.container("x").HostConfig.Mounts, joined.container("x").HostConfig.Mounts), "/etc/resolv.conf"))

	r.restartHost()
	assert.True(t, old.workload().Observation.Unrouted)
	assert.False(t, joined.workload().Observation.Unrouted)
	assert.EqualValues(t, "podbridge", joined.container("").HostConfig.NetworkMode)
}
