package nomadclient_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/nomad/nomadclient"
	"github.com/podbridge/podbridge/plan"
)

func TestSettingsFromEnvReachNomad(t *testing.T) {
	requests := make(chan *http.Request, 1)
	srv := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/operator/") {
			http.Error(w, "Permission denied", http.StatusForbidden)
			return
		}
		requests <- r
		_, _ = io.WriteString(w, "[]")
	}))
	defer srv.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: srv.Certificate().Raw}), 0o600))
	env := map[string]string{
		"NOMAD_ADDR": srv.URL + "/proxy/", "NOMAD_REGION": "eu", "NOMAD_NAMESPACE": "pods",
		"NOMAD_TOKEN": "made-up-token\n", "NOMAD_HTTP_AUTH": "me:made-up:password",
	}
	capacity := func() error {
		cfg, err := nomadclient.ConfigFromEnv(func(name string) string { return env[name] })
		require.NoError(t, err)
		h := newHost(t, cfg)
		assert.NotContains(t, fmt.Sprintf("%v %+v %#v %+v", cfg, &cfg, cfg, h.Client), "made-up")
		_, err = h.Capacity(t.Context())
		return err
	}
	require.ErrorIs(t, capacity(), podbridge.ErrDenied, "the certificate is not trusted")

	env["NOMAD_CACERT"] = ca
	require.NoError(t, capacity())
	r := <-requests
	_, password, _ := r.BasicAuth()
	assert.Equal(t, []string{"/proxy/v1/nodes?namespace=pods&region=eu&resources=true", "made-up-token", "made-up:password"},
		[]string{r.URL.RequestURI(), r.Header.Get("X-Nomad-Token"), password})
}

func TestBadSettings(t *testing.T) {
	_, err := nomadclient.ConfigFromEnv(func(string) string { return "maybe" })
	require.ErrorContains(t, err, "NOMAD_SKIP_VERIFY")
	for want, cfg := range map[string]nomadclient.Config{
		"address": {Address: "me:hunter2@127.0.0.1:4646"},
		"token":   {Token: "hunter2\nX-Other: 1"},
		"TLS":     {TLS: api.TLSConfig{ClientCert: "cert.pem"}},
		"driver":  {Translate: nomad.Config{Driver: "podman"}},
		"MaxPods": {MaxPods: -1},
	} {
		_, err := nomadclient.New(cfg)
		require.ErrorIs(t, err, podbridge.ErrInvalid)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

// planned returns a pod with a secret, and the calls that write its job and Variables.
func (m *mock) planned(t *testing.T) (p *pod, secrets, job, gate string) {
	p = m.host.plan(t, parsePod(t, "pod", withSecret), secret(map[string]string{"P": "hunter2"}))
	jobID := podjob.JobID(p.id)
	return p, "PUT /v1/var/" + podjob.SecretsPath(jobID), "PUT /v1/jobs", "PUT /v1/var/" + podjob.GatePath(jobID)
}

func TestCreateWritesTheGateLast(t *testing.T) {
	m := newMock(t, nomadclient.Config{Mutate: func(_ podbridge.Identity, r *nomad.Request) error { r.Job.Priority = ptr.To(77); return nil }})
	p, secrets, job, gate := m.planned(t)
	_, err := m.host.Create(t.Context(), p.plan)
	require.NoError(t, err)
	assert.Equal(t, []string{secrets, job, gate}, writes(m.take()))
	assert.Contains(t, m.body(secrets), "hunter2")
	assert.NotContains(t, m.body(job), "hunter2")
	var sent api.JobRegisterRequest
	require.NoError(t, json.Unmarshal([]byte(m.body(job)), &sent))
	assert.Equal(t, []any{77, true, uint64(0)}, []any{*sent.Job.Priority, sent.EnforceIndex, sent.JobModifyIndex})
}

func TestAnswersToRegistration(t *testing.T) {
	for _, c := range []struct {
		failure
		kind  podbridge.Kind
		tries int
	}{
		{failure{500, "Enforcing job modify index 0: job already exists"}, "", 1},
		{failure{500, "1 error occurred:\n\t* Missing job datacenters hunter2"}, podbridge.ErrInvalid, 1},
		{failure{500, `job "a" is in nonexistent namespace "b"`}, podbridge.ErrInvalid, 1},
		{failure{500, "rpc error: No path to region"}, podbridge.ErrInvalid, 1},
		{failure{500, "rpc error: ACL token expired"}, podbridge.ErrDenied, 1},
		{failure{403, "Permission denied for made-up-token"}, podbridge.ErrDenied, 1},
		{failure{500, "No cluster leader hunter2"}, podbridge.ErrTransient, 3},
		{failure{429, "too many concurrent connections"}, podbridge.ErrTransient, 3},
	} {
		m := newMock(t, nomadclient.Config{Token: "made-up-token"})
		p, _, job, gate := m.planned(t)
		m.on(job, c.failure)
		_, err := m.host.Create(t.Context(), p.plan)
		assert.Equal(t, c.kind, podbridge.KindOf(err), c.text)
		assert.NotRegexp(t, "hunter2|made-up", fmt.Sprint(err))
		count := map[string]int{}
		for _, call := range m.take() {
			count[call]++
		}
		assert.Equal(t, c.tries, count[job], c.text)
		assert.Equal(t, err == nil, count[gate] == 1, c.text)
	}
}

func TestCreateRefusesBeforeAnyCall(t *testing.T) {
	for name, change := range map[string]func(*nomad.Request){
		"error":     nil,
		"ID":        func(r *nomad.Request) { r.Job.ID = ptr.To("other") },
		"namespace": func(r *nomad.Request) { r.Job.Namespace = ptr.To("other") },
		"Meta":      func(r *nomad.Request) { r.Job.Meta = nil },
		"no gate":   func(r *nomad.Request) { r.Variables = r.Variables[:1] },
		"Variable":  func(r *nomad.Request) { r.Variables = append(r.Variables, &api.Variable{Path: "a"}) },
	} {
		m := newMock(t, nomadclient.Config{Mutate: func(_ podbridge.Identity, r *nomad.Request) error {
			if change == nil {
				return errors.New("no hunter2 here")
			}
			change(r)
			return nil
		}})
		p, _, _, _ := m.planned(t)
		_, err := m.host.Create(t.Context(), p.plan)
		require.ErrorIs(t, err, podbridge.ErrInvalid, name)
		assert.NotContains(t, err.Error(), "hunter2")
		assert.NotContains(t, fmt.Sprint(m.take()), http.MethodPut, name)
	}

	m := newMock(t, nomadclient.Config{})
	foreign, err := plan.New(parsePod(t, "pod", "containers: [{name: app, image: app}]"), plan.Options{Node: plan.Node{Name: "other"}})
	require.NoError(t, err)
	_, err = m.host.Create(t.Context(), foreign)
	require.ErrorIs(t, err, podbridge.ErrInvalid)
	require.NoError(t, m.host.Delete(t.Context(), foreign.Identity, backend.DeleteOptions{}))
	assert.Empty(t, m.take())
}

func TestMutateMayAskForAnotherTry(t *testing.T) {
	m := newMock(t, nomadclient.Config{Mutate: func(podbridge.Identity, *nomad.Request) error {
		return podbridge.Errorf(podbridge.ErrTransient, "the inventory is away")
	}})
	p, _, _, _ := m.planned(t)
	_, err := m.host.Create(t.Context(), p.plan)
	assert.Equal(t, podbridge.ErrTransient, podbridge.KindOf(err))
}

func TestSettingsAreLearned(t *testing.T) {
	var sent *api.TaskGroup
	m := newMock(t, nomadclient.Config{Mutate: func(_ podbridge.Identity, r *nomad.Request) error {
		sent = r.Job.TaskGroups[0]
		return nil
	}})
	machine := func(version string, mhz int64) *api.NodeListStub {
		return &api.NodeListStub{
			Version: version, Datacenter: "dc1", Status: "ready", SchedulingEligibility: "eligible", Drivers: map[string]*api.DriverInfo{"docker": {Healthy: true}},
			NodeResources: &api.NodeResources{Cpu: api.NodeCpuResources{CpuShares: mhz, TotalCpuCores: 4}},
		}
	}
	m.on("GET /v1/nodes", []any{machine("1.6.3", 12000), machine("1.7.7+ent", 10000)})
	m.on("GET /v1/operator/scheduler/configuration", api.SchedulerConfigurationResponse{SchedulerConfig: &api.SchedulerConfiguration{MemoryOversubscriptionEnabled: true}})
	p := m.host.plan(t, parsePod(t, "pod", "containers: [{name: app, image: app, resources: {limits: {cpu: 500m, memory: 1Gi}, requests: {memory: 64Mi}}}]"), plan.Options{})
	for range 2 {
		_, err := m.host.Create(t.Context(), p.plan)
		require.NoError(t, err)
	}
	assert.Equal(t, &api.Resources{CPU: ptr.To(1500), MemoryMB: ptr.To(64), MemoryMaxMB: ptr.To(1024)}, sent.Tasks[0].Resources)
	assert.Nil(t, sent.Disconnect, "these versions have max_client_disconnect")

	p = m.host.plan(t, parsePod(t, "wide", "containers: [{name: app, image: app, resources: {limits: {cpu: 4}, requests: {cpu: 1}}}]"), plan.Options{})
	_, err := m.host.Create(t.Context(), p.plan)
	require.NoError(t, err)
	assert.Equal(t, 3000, *sent.Tasks[0].Resources.CPU, "no machine has more than four cores")
	assert.Equal(t, 1, strings.Count(fmt.Sprint(m.take()), "/v1/nodes"))
}

func TestALimitHoldsWhileTheLargestMachineIsAway(t *testing.T) {
	var sent *api.Task
	m := newMock(t, nomadclient.Config{Mutate: func(_ podbridge.Identity, r *nomad.Request) error {
		sent = r.Job.TaskGroups[0].Tasks[0]
		return nil
	}})
	machine := func(status string, cores uint16) *api.NodeListStub {
		return &api.NodeListStub{
			Datacenter: "dc1", Status: status, SchedulingEligibility: "eligible", Drivers: map[string]*api.DriverInfo{"docker": {Healthy: true}},
			NodeResources: &api.NodeResources{Cpu: api.NodeCpuResources{CpuShares: 1000 * int64(cores), TotalCpuCores: cores}},
		}
	}
	m.on("GET /v1/nodes", []any{machine("ready", 4), machine("down", 16)})
	m.on("GET /v1/operator/scheduler/configuration", api.SchedulerConfigurationResponse{})
	p := m.host.plan(t, parsePod(t, "pod", "containers: [{name: app, image: app, resources: {limits: {cpu: 4}, requests: {cpu: 1}}}]"), plan.Options{})
	_, err := m.host.Create(t.Context(), p.plan)
	require.NoError(t, err)
	assert.Equal(t, 4000, *sent.Resources.CPU)
	assert.Equal(t, true, sent.Config["cpu_hard_limit"])
}

func TestChanges(t *testing.T) {
	m := newMock(t, nomadclient.Config{})
	listed, fresh := m.running("listed"), m.running("fresh")
	m.hold(listed)
	m.list(t)
	line := func(index int, topic string, payload any) string {
		data, err := json.Marshal(map[string]any{"Index": index, "Events": []any{map[string]any{"Payload": map[string]any{topic: payload}}}})
		require.NoError(t, err)
		return string(data) + "\n"
	}
	events := "{}\n" + line(5, "Allocation", listed.alloc) + line(6, "Allocation", map[string]string{"JobID": "other"}) + line(7, "Job", fresh.job)
	m.on("GET /v1/event/stream", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, events)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	changes, err := m.host.Changes(t.Context(), "5")
	require.NoError(t, err)
	assert.Equal(t, backend.Changes{Mark: "7", Pods: []podbridge.Identity{fresh.id}}, changes)

	changes, err = m.host.Changes(t.Context(), "4")
	require.NoError(t, err)
	assert.True(t, changes.Missed, "Nomad has dropped the event at the mark")
	assert.Contains(t, changes.Pods, listed.id)

	evaluation := api.Evaluation{JobID: listed.job.ID}
	events = line(7, "Job", fresh.job) + line(8, "Evaluation", evaluation) + line(9, "Job", fresh.job)
	changes, err = m.host.Changes(t.Context(), "7")
	require.NoError(t, err)
	assert.NotContains(t, changes.Pods, listed.id, "an evaluation that places all it should is no news")
	evaluation.FailedTGAllocs = map[string]*api.AllocationMetric{podjob.Group: {}}
	events = line(9, "Job", fresh.job) + line(10, "Evaluation", evaluation)
	changes, err = m.host.Changes(t.Context(), "9")
	require.NoError(t, err)
	assert.Equal(t, []podbridge.Identity{listed.id}, changes.Pods)

	m.on("GET /v1/event/stream", failure{http.StatusOK, ""})
	_, err = m.host.Changes(t.Context(), "7")
	assert.Equal(t, podbridge.ErrTransient, podbridge.KindOf(err), "a stream that breaks is no quiet one")
}

func TestDeleteRemovesWhatCreateMade(t *testing.T) {
	m := newMock(t, nomadclient.Config{})
	p := m.running("pod")
	m.hold(p)
	m.list(t)
	m.on("GET /v1/job/"+p.job.ID, &api.Job{})
	ctx, cancel := context.WithCancel(t.Context())
	m.on("GET /v1/job/"+p.job.ID+"/allocations", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode([]any{p.alloc})
		cancel()
	}))
	require.ErrorIs(t, m.host.Delete(ctx, p.id, backend.DeleteOptions{}), context.Canceled)
	job := "DELETE /v1/job/" + p.job.ID
	poll := "GET /v1/job/" + p.job.ID + "/allocations"
	assert.Equal(t, []string{job}, writes(m.take()), "nothing is purged while a task runs")

	m.on(poll, nil)
	m.on("GET /v1/vars", nil)
	require.NoError(t, m.host.Delete(t.Context(), p.id, backend.DeleteOptions{}))
	assert.Equal(t, []string{job, job, "DELETE /v1/var/" + podjob.SecretsPath(p.job.ID), "DELETE /v1/var/" + p.gate.Path}, writes(m.take()))
}

func TestLogs(t *testing.T) {
	m := newMock(t, nomadclient.Config{})
	canned := m.running("pod")
	m.hold(canned)
	m.on("GET /v1/client/fs/logs/"+canned.alloc.ID, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, map[string]string{"stdout": "\n1\n2\n", "stderr": "unfinished"}[r.FormValue("type")])
	}))
	p := &pod{host: m.host, id: canned.id}
	for want, opts := range map[string]backend.LogOptions{
		"\n1\n2\nunfinished": {Tail: 9}, "1\n2\nunfinished": {Tail: 3}, "2\n": {Tail: 1}, "2\nu": {Tail: 2, LimitBytes: 3}, "": {NoHistory: true},
	} {
		assert.Equal(t, want, p.logs(t, "app", opts))
	}
	_, err := m.host.Logs(t.Context(), p.id, "app", backend.LogOptions{Previous: true})
	require.ErrorIs(t, err, podbridge.ErrInvalid, "there was no run before")
	_, err = m.host.Logs(t.Context(), p.id, "app", backend.LogOptions{Since: time.Unix(2, 0)})
	require.ErrorIs(t, err, podbridge.ErrUnsupported)
	_, err = m.host.Logs(t.Context(), p.id, "other", backend.LogOptions{})
	require.ErrorIs(t, err, podbridge.ErrNotFound)
}

func TestOpenLogsCannotUseUpTheConnections(t *testing.T) {
	m := newMock(t, nomadclient.Config{})
	p := m.running("pod")
	m.hold(p)
	m.on("GET /v1/client/fs/logs/"+p.alloc.ID, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.FormValue("follow") == "true" {
			<-r.Context().Done()
		}
	}))
	follow := func() (io.ReadCloser, error) {
		return m.host.Logs(t.Context(), p.id, "app", backend.LogOptions{Follow: true})
	}
	var last io.Closer
	for range 24 {
		log, err := follow()
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, log.Close()) })
		last = log
	}
	_, err := follow()
	require.ErrorIs(t, err, podbridge.ErrTransient)
	_, err = m.host.List(t.Context())
	require.NoError(t, err)
	m.on("GET /v1/client/allocation/"+p.alloc.ID+"/stats", api.AllocResourceUsage{})
	m.on("GET /v1/client/allocation/"+p.alloc.ID+"/exec", failure{http.StatusForbidden, "the probe got this far"})
	_, err = m.host.Exec(t.Context(), p.id, "app", []string{"true"}, backend.Streams{Started: make(chan struct{})})
	require.ErrorContains(t, err, "the probe got this far")

	require.NoError(t, last.Close())
	log, err := follow()
	require.NoError(t, err)
	require.NoError(t, log.Close())
}

func TestCapacity(t *testing.T) {
	m := newMock(t, nomadclient.Config{MaxPods: 50, Translate: nomad.Config{
		Datacenters: []string{"eu-*"}, MHzPerCore: 2500, Devices: map[v1.ResourceName]string{"nvidia.com/gpu": "nvidia/gpu"},
	}})
	var machines []*api.NodeListStub
	for _, change := range []func(*api.NodeListStub){
		func(*api.NodeListStub) {},
		func(n *api.NodeListStub) {
			n.ReservedResources = &api.NodeReservedResources{Cpu: api.NodeReservedCpuResources{CpuShares: 1250}, Memory: api.NodeReservedMemoryResources{MemoryMB: 1024}}
		},
		func(n *api.NodeListStub) { n.Status = "down" },
		func(n *api.NodeListStub) { n.SchedulingEligibility = "ineligible" },
		func(n *api.NodeListStub) { n.Datacenter = "us-1" },
		func(n *api.NodeListStub) { n.NodePool = "other" },
		func(n *api.NodeListStub) { n.Drivers = nil },
	} {
		n := &api.NodeListStub{
			Status: "ready", SchedulingEligibility: "eligible", Datacenter: "eu-1", Drivers: map[string]*api.DriverInfo{"docker": {Healthy: true}},
			NodeResources: &api.NodeResources{
				Cpu: api.NodeCpuResources{CpuShares: 10000}, Memory: api.NodeMemoryResources{MemoryMB: 8192}, Disk: api.NodeDiskResources{DiskMB: 1024},
				Devices: []*api.NodeDeviceResource{{Vendor: "nvidia", Type: "gpu", Name: "T4", Instances: []*api.NodeDevice{{Healthy: true}, {}}}},
			},
		}
		change(n)
		machines = append(machines, n)
	}
	m.on("GET /v1/nodes", machines)
	capacity, err := m.host.Capacity(t.Context())
	require.NoError(t, err)
	got, err := json.Marshal(capacity)
	require.NoError(t, err)
	assert.JSONEq(t, `{"cpu": "7500m", "memory": "15Gi", "ephemeral-storage": "2Gi", "pods": "50", "nvidia.com/gpu": "2"}`, string(got))
}
