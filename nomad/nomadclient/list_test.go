package nomadclient_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/nomad/nomadclient"
	"github.com/podbridge/podbridge/status"
)

func (m *mock) list(t *testing.T) []backend.Workload {
	t.Helper()
	all, err := m.host.List(t.Context())
	require.NoError(t, err)
	return all
}

func TestListCostsTheSameForAnyNumberOfPods(t *testing.T) {
	for _, n := range []int{1, 1000} {
		m := newMock(t, nomadclient.Config{})
		foreign := m.running("foreign")
		foreign.job.Meta = nil
		pods := []cannedPod{foreign}
		for i := range n {
			pods = append(pods, m.running(fmt.Sprint("pod-", i)))
		}
		m.hold(pods...)
		m.list(t) // This one reads the gates and the machines.
		m.take()
		all := m.list(t)
		require.Len(t, all, n)
		assert.Equal(t, "198.51.100.1", all[n-1].Observation.HostIP)
		assert.Len(t, m.take(), 4)
		assert.Equal(t, []string{"192.0.2.7"}, all[n-1].Observation.IPs)
		assert.False(t, all[n-1].NeedsAdvance)
	}
}

func TestProbedPodsTakeTurns(t *testing.T) {
	m := newMock(t, nomadclient.Config{ChecksPerList: 2})
	var pods []cannedPod
	for i := range 6 {
		p := m.running(fmt.Sprint("pod-", i))
		p.job.Meta[podjob.MetaProbed] = "app"
		m.on("GET /v1/client/allocation/"+p.alloc.ID+"/checks", api.AllocCheckStatuses{"id": {Check: "app-ready", Status: "success", Timestamp: 2}})
		pods = append(pods, p)
	}
	m.on("GET /v1/client/allocation/"+pods[0].alloc.ID+"/checks", failure{http.StatusInternalServerError, "No path to node"})
	m.hold(pods...)
	m.list(t)
	m.take()
	// A read that runs out of time on a busy machine only costs its pod a turn.
	eventually(t, "every pod that can be reached to be ready", func() bool {
		all, ready := m.list(t), 0
		assert.LessOrEqual(t, len(m.take()), 5+2)
		for _, w := range all {
			if c := w.Observation.Containers[0]; c.State != status.Unknown {
				assert.True(t, *c.Ready, "a pod whose turn has not come keeps its status")
				ready++
			}
		}
		return ready == 5
	})
}

func TestFailedListIsNoEmptyList(t *testing.T) {
	for _, path := range []string{"/v1/vars", "/v1/allocations", "/v1/jobs"} {
		for _, answer := range []failure{{200, "null"}, {200, ""}, {200, "[null]"}, {200, `[{"ID": "cut`}, {404, "not found"}, {503, ""}} {
			m := newMock(t, nomadclient.Config{})
			m.on("GET "+path, answer)
			_, err := m.host.List(t.Context())
			require.Error(t, err, "%s: %v", path, answer)
			assert.NotErrorIs(t, err, podbridge.ErrNotFound)
		}
	}
}

func TestLaunchErrorIsScrubbedWithTheVariables(t *testing.T) {
	m := newMock(t, nomadclient.Config{})
	p := m.running("pod")
	p.job.Meta[podjob.MetaSecrets], p.alloc.ClientStatus = podjob.InVariables, "failed"
	p.alloc.TaskStates["app"] = &api.TaskState{State: "dead", Events: []*api.TaskEvent{{Type: "Driver Failure", DriverError: "args=[hunter2 swordfish]"}}}
	m.hold(p)
	message := func() string { return m.list(t)[0].Observation.Containers[0].Exit.Message }
	assert.Equal(t, podjob.Withheld, message(), "the Variables can't be read")

	for path, secret := range map[string]string{podjob.SecretsPath(p.job.ID): "hunter2", p.gate.Path: "swordfish"} {
		m.on("GET /v1/var/"+path, api.Variable{Path: path, Items: map[string]string{"text_A": secret}})
	}
	assert.Equal(t, "args=[[redacted] [redacted]]", message())
	m.take()
	message()
	assert.Len(t, m.take(), 3, "they are read once")
}

// The job is as both earlier releases left it: with no duty of order, and between two init containers.
func TestAnEarlierReleasesJobIsCarriedOn(t *testing.T) {
	m := newMock(t, nomadclient.Config{})
	p := m.running("pod")
	p.job.Meta[podjob.MetaInit], p.items["held"], p.items["text_A"] = "a,b,c", "|b||c|", "kept"
	p.alloc.TaskStates = map[string]*api.TaskState{
		"a": {State: "dead", StartedAt: time.Unix(1, 0)}, "b": {State: "pending"}, "c": {State: "pending"}, "app": {State: "pending"},
	}
	m.hold(p)
	w := m.list(t)[0]
	assert.Equal(t, podbridge.DutyOrder, w.Duties)
	assert.False(t, w.NeedsAdvance)
	require.Len(t, w.Observation.Containers, 2, "b and c wait for the host")
	assert.Equal(t, []status.State{status.Exited, status.Waiting}, []status.State{w.Observation.Containers[0].State, w.Observation.Containers[1].State})

	require.NoError(t, m.host.StartContainer(t.Context(), p.id, backend.Run{Container: "b"}))
	assert.Contains(t, m.body("PUT /v1/var/"+p.gate.Path), `{"allocation":"alloc-pod","held":"|c|","notes":"{\"started\":[\"b\"]}","text_A":"kept"}`)
}

func TestAPodThatNeedsNoOrderLeavesNothingOut(t *testing.T) {
	m := newMock(t, nomadclient.Config{})
	p := m.running("pod")
	p.job.Meta[podjob.MetaInit], p.job.Meta[podjob.MetaApps], p.alloc.TaskStates = "init", "a,b", nil
	m.hold(p)
	assert.Len(t, m.list(t)[0].Observation.Containers, 3)
}
