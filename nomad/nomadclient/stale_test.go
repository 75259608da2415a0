package nomadclient_test

import (
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/gorilla/websocket"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/nomad/nomadclient"
)

const signalOfPod = "PUT /v1/client/allocation/alloc-pod/signal"

// staleAgent answers as Nomad 1.6.3 does while it takes a running task for not started, until
// the task gets a signal.
func staleAgent(t *testing.T) (*mock, *pod) {
	m := newMock(t, nomadclient.Config{})
	canned := m.running("pod")
	m.hold(canned)
	var signalled atomic.Bool
	m.on(signalOfPod, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { signalled.Store(true) }))
	m.on("GET /v1/client/fs/logs/alloc-pod", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !signalled.Load() {
			http.Error(w, `task "app" not started yet. No logs available`, http.StatusNotFound)
			return
		}
		_, _ = io.WriteString(w, r.FormValue("type")+"\n")
	}))
	m.on("GET /v1/client/allocation/alloc-pod/exec", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		socket, err := (&websocket.Upgrader{}).Upgrade(w, r, nil)
		if !assert.NoError(t, err) {
			return
		}
		defer socket.Close()
		_, _, _ = socket.ReadMessage() // The client closes the command's input.
		if signalled.Load() {
			_ = socket.WriteJSON(api.ExecStreamingOutput{Exited: true, Result: &api.ExecStreamingExitResult{ExitCode: 7}})
			return
		}
		_ = socket.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.ClosePolicyViolation, `task "app" not started yet.`))
	}))
	return m, &pod{host: m.host, id: canned.id}
}

func TestLogsCorrectAStaleAgent(t *testing.T) {
	m, p := staleAgent(t)
	assert.Equal(t, "stdout\nstderr\n", p.logs(t, "app", backend.LogOptions{}))
	assert.JSONEq(t, `{"Task": "app", "Signal": "SIGCONT"}`, m.body(signalOfPod))

	m.take()
	p.logs(t, "app", backend.LogOptions{})
	assert.NotContains(t, m.take(), signalOfPod)
}

func TestExecCorrectsAStaleAgent(t *testing.T) {
	m, p := staleAgent(t)
	_, err := m.host.Exec(t.Context(), p.id, "app", []string{"true"}, backend.Streams{})
	require.ErrorIs(t, err, podbridge.ErrTransient)
	code, err := m.host.Exec(t.Context(), p.id, "app", []string{"true"}, backend.Streams{})
	require.NoError(t, err)
	assert.Equal(t, 7, code)
}

func TestAStaleAgentThatMayNotBeSignalled(t *testing.T) {
	m, p := staleAgent(t)
	m.on(signalOfPod, failure{http.StatusForbidden, "Permission denied"})
	_, err := m.host.Logs(t.Context(), p.id, "app", backend.LogOptions{})
	require.ErrorIs(t, err, podbridge.ErrDenied)
	assert.ErrorContains(t, err, "alloc-lifecycle")
}
