package nomadclient_test

import (
	"encoding/json"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/nomad/nomadclient"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/test/rig/servers"
)

func networkOf(members ...backend.Member) backend.Network {
	return backend.Network{ClusterUID: "ours", Image: "agent:1", MTU: 1420, CNIConfigDir: "/opt/cni/config", Members: members}
}

func member(id string, ready, direct bool) backend.Member {
	return backend.Member{Machine: backend.Machine{ID: id}, Range: netip.MustParsePrefix("10.208.0.0/24"), Token: "token-of-" + id, Ready: ready, Direct: direct}
}

func TestANewPodJoinsTheNetworkOnAMachineThatIsReady(t *testing.T) {
	for name, direct := range map[string]bool{"direct": true, "through the helper": false} {
		t.Run(name, func(t *testing.T) {
			m := newMock(t, nomadclient.Config{Node: "node"})
			n := networkOf(member("up", true, direct), member("down", false, false))
			n.Taken = []string{"theirs"}
			_, err := m.host.SetNetwork(t.Context(), n)
			require.NoError(t, err)
			p := m.host.plan(t, parsePod(t, "pod", `containers: [{name: app, image: app, readinessProbe: {tcpSocket: {port: 80}},
  ports: [{containerPort: 80, hostPort: 8000}, {containerPort: 80, hostPort: 8001, hostIP: 127.0.0.1}]}]`), plan.Options{})
			_, err = m.host.Create(t.Context(), p.plan)
			require.NoError(t, err)

			var sent api.JobRegisterRequest
			require.NoError(t, json.Unmarshal([]byte(m.body("PUT /v1/jobs")), &sent))
			assert.Equal(t, "cni/podbridge", sent.Job.TaskGroups[0].Networks[0].Mode)
			assert.Contains(t, sent.Job.Constraints, api.NewConstraint("${node.unique.id}", "!=", "down"))
			assert.Contains(t, sent.Job.Constraints, api.NewConstraint("${node.unique.id}", "!=", "theirs"))
			assert.Equal(t, []api.Port{{Label: "port8000", Value: 8000, To: 80}}, sent.Job.TaskGroups[0].Networks[0].ReservedPorts)
			assert.NotContains(t, sent.Job.Constraints, api.NewConstraint("${node.unique.id}", "!=", "up"))
			assert.Equal(t, direct, sent.Job.Meta[podjob.MetaHelper] != podjob.HelperDials)
		})
	}
}

func TestOnlyAPodInTheNetworkIsRouted(t *testing.T) {
	m := newMock(t, nomadclient.Config{})
	old, joined := m.running("old"), m.running("joined")
	joined.job.Meta["podbridge.network"] = "true"
	m.hold(old, joined)
	workloads, err := m.host.List(t.Context())
	require.NoError(t, err)
	require.Len(t, workloads, 2)
	for _, w := range workloads {
		assert.Equal(t, w.Identity.Name == "old", w.Observation.Unrouted, w.Identity.Name)
	}
	_, err = m.host.Dial(t.Context(), joined.id, backend.DialOptions{Host: "localhost", Port: 80, Timeout: time.Second})
	assert.Equal(t, podbridge.ErrTransient, podbridge.KindOf(err), "a tunnel that is down must fail no probe")
}

func TestSettingsThatRuleTheNetworkOut(t *testing.T) {
	for _, cfg := range []nomad.Config{{Driver: nomad.DriverRawExec}, {Network: "cni/own"}, {RouteToPods: true}} {
		_, err := newMock(t, nomadclient.Config{Translate: cfg}).host.Machines(t.Context())
		assert.Equal(t, podbridge.ErrUnsupported, podbridge.KindOf(err))
	}
}

// The agent has no docker driver, so it places none of these jobs.
func TestE2ENetworkAgents(t *testing.T) {
	a := agent{servers.StartNomad(t, servers.NomadOptions{})}
	h := newHost(t, nomadclient.Config{Address: a.Addr})
	machines, err := h.Machines(t.Context())
	require.NoError(t, err)
	require.Len(t, machines, 1)
	n := networkOf(member(machines[0].ID, false, false), member("other", false, false))
	set := func(n backend.Network) map[string]error {
		problems, err := h.SetNetwork(t.Context(), n)
		require.NoError(t, err)
		return problems
	}
	require.Empty(t, set(n))
	held := a.held(t, "pb-net-")
	require.Len(t, held, 4, "each machine has a job and a Variable")
	assert.NotContains(t, a.call(t, http.MethodGet, "/v1/job/"+held[0]), "token-of-")
	assert.ErrorContains(t, set(n)[machines[0].ID], "is not placed")

	n.Members[0].Token = "renewed"
	set(n)
	job := held[slices.IndexFunc(held, func(name string) bool {
		return strings.HasPrefix(name, "pb-net-") && strings.HasSuffix(name, machines[0].ID)
	})]
	assert.Contains(t, a.call(t, http.MethodGet, "/v1/var/"+podjob.SecretsPath(job)), "renewed")
	assert.Contains(t, a.call(t, http.MethodGet, "/v1/job/"+job), `"Version":0`, "a new token replaces no agent")

	set(backend.Network{ClusterUID: "theirs"})
	assert.Len(t, a.held(t, "pb-net-"), 4, "another cluster leaves them alone")
	set(networkOf(n.Members[0]))
	assert.Len(t, a.held(t, "pb-net-"), 2)
	set(networkOf())
	assert.Empty(t, a.held(t, "pb-net-"))
}
