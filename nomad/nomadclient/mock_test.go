package nomadclient_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/nomad/nomadclient"
)

// A mock gives canned answers and records calls. It schedules nothing: what Nomad does
// is tested against the real agent.
type mock struct {
	host host

	mu      sync.Mutex
	answers map[string]any // by "METHOD path": a value for JSON, a failure or a handler
	calls   []string
	bodies  map[string]string
}

type failure struct {
	code int
	text string
}

func newMock(t *testing.T, cfg nomadclient.Config) *mock {
	m := &mock{bodies: map[string]string{}, answers: map[string]any{}}
	srv := httptest.NewServer(m)
	t.Cleanup(srv.Close)
	cfg.Address, cfg.Retry = srv.URL, backend.RetryPolicy{Attempts: 3, MinDelay: time.Millisecond}
	m.host = newHost(t, cfg)
	return m
}

func (m *mock) on(call string, answer any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.answers[call] = answer
}

// take returns the calls since it was last called.
func (m *mock) take() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	calls := m.calls
	m.calls = nil
	return calls
}

func (m *mock) body(call string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.bodies[call]
}

// ServeHTTP answers what is not canned as an empty Nomad would.
func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	call := r.Method + " " + r.URL.Path
	body, _ := io.ReadAll(r.Body)
	m.mu.Lock()
	m.calls, m.bodies[call] = append(m.calls, call), string(body)
	answer := m.answers[call]
	m.mu.Unlock()
	switch answer := answer.(type) {
	case http.HandlerFunc:
		answer(w, r)
	case failure:
		http.Error(w, answer.text, answer.code)
	case nil:
		switch {
		case r.Method != http.MethodGet, strings.HasPrefix(r.URL.Path, "/v1/operator/"):
			_, _ = io.WriteString(w, "{}")
		case strings.HasPrefix(r.URL.Path, "/v1/var/"):
			http.Error(w, "variable not found", http.StatusNotFound)
		default:
			_, _ = io.WriteString(w, "[]")
		}
	default:
		_ = json.NewEncoder(w).Encode(answer)
	}
}

func (m *mock) identity(name string) podbridge.Identity {
	return podbridge.Identity{Cluster: m.host.cfg.Cluster, Node: m.host.cfg.Node, Namespace: "default", Name: name, UID: "uid"}
}

// A cannedPod is what Nomad lists for a pod whose one task, "app", runs.
type cannedPod struct {
	id    podbridge.Identity
	job   *api.JobListStub
	alloc *api.AllocationListStub
	gate  *api.VariableMetadata
	// items are the gate's.
	items map[string]string
}

func (m *mock) running(name string) cannedPod {
	id := m.identity(name)
	jobID, meta := podjob.JobID(id), id.Labels()
	meta[podjob.MetaApps] = "app"
	return cannedPod{
		id:    id,
		items: map[string]string{"allocation": "alloc-" + name, "held": ""},
		job:   &api.JobListStub{ID: jobID, Status: "running", Meta: meta},
		gate:  &api.VariableMetadata{Path: podjob.GatePath(jobID), CreateIndex: 1, ModifyIndex: 2},
		alloc: &api.AllocationListStub{ID: "alloc-" + name, JobID: jobID, NodeID: "machine", DesiredStatus: "run", ClientStatus: "running", TaskStates: map[string]*api.TaskState{
			"app": {State: "running", StartedAt: time.Unix(1, 0)},
		}},
	}
}

func (m *mock) hold(pods ...cannedPod) {
	var jobs, allocations, variables, services []any
	for _, p := range pods {
		jobs, allocations = append(jobs, p.job), append(allocations, p.alloc)
		variables = append(variables, p.gate, &api.VariableMetadata{Path: podjob.SecretsPath(p.job.ID)})
		services = append(services, &api.ServiceRegistration{AllocID: p.alloc.ID, Address: "192.0.2.7"})
		m.on("GET /v1/job/"+p.job.ID+"/allocations", []any{p.alloc})
		m.on("GET /v1/var/"+p.gate.Path, &api.Variable{Path: p.gate.Path, ModifyIndex: p.gate.ModifyIndex, Items: p.items})
	}
	m.on("GET /v1/nodes", []any{&api.NodeListStub{ID: "machine", Address: "198.51.100.1"}})
	m.on("GET /v1/jobs", jobs)
	m.on("GET /v1/allocations", allocations)
	m.on("GET /v1/vars", variables)
	m.on("GET /v1/service/"+podjob.Prefix(m.host.cfg.Cluster, m.host.cfg.Node), services)
}

// writes returns the calls that change something.
func writes(calls []string) []string {
	return slices.DeleteFunc(calls, func(call string) bool { return strings.HasPrefix(call, http.MethodGet) })
}
