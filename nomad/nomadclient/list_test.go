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
		all := m.list(t)
		require.Len(t, all, n)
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
	// A read that runs out of time on a busy machine only costs its pod a turn.
	eventually(t, "every pod that can be reached to be ready", func() bool {
		all, ready := m.list(t), 0
		assert.LessOrEqual(t, len(m.take()), 4+2)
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

// The first init container may end between the read and the write of an Advance.
func TestAdvanceMissesNoStep(t *testing.T) {
	m := newMock(t, nomadclient.Config{})
	p := m.running("pod")
	p.job.Meta[podjob.MetaInit], p.gate.ModifyIndex = "a,b", p.gate.CreateIndex
	first := &api.TaskState{State: "running", StartedAt: time.Unix(1, 0)}
	p.alloc.TaskStates = map[string]*api.TaskState{"a": first, "b": {State: "pending"}, "app": {State: "pending"}}
	m.hold(p)
	for _, wantHeld := range []string{"|b|", ""} {
		require.True(t, m.list(t)[0].NeedsAdvance)
		m.on("GET /v1/var/"+p.gate.Path, api.Variable{Path: p.gate.Path, ModifyIndex: p.gate.ModifyIndex, Items: map[string]string{"held": "|b|", "text_A": "kept"}})
		m.on("PUT /v1/var/"+p.gate.Path, api.VariableMetadata{ModifyIndex: p.gate.ModifyIndex + 1})
		require.NoError(t, m.host.Advance(t.Context(), p.id))
		assert.Contains(t, m.body("PUT /v1/var/"+p.gate.Path), `{"allocation":"alloc-pod","held":"`+wantHeld+`","text_A":"kept"}`)
		p.gate.ModifyIndex++
		first.State = "dead"
		m.hold(p)
	}
	assert.False(t, m.list(t)[0].NeedsAdvance)
}
