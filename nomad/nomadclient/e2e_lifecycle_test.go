package nomadclient_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/status"
)

func (a agent) testInitContainers(t *testing.T) {
	// The first is the slowest: side by side, they would end in reverse order. The long
	// names make the longest paths of Variables.
	out, long := " >>"+a.file(t, "order"), strings.Repeat("n", 63)
	p := a.host(t).start(t, parsePod(t, strings.Repeat("a.", 100)+"z", `
restartPolicy: Never
initContainers:
- `+sh("c", "echo 1"+out+"; sleep 2; echo 2"+out)+`
- `+sh(long, "echo 3"+out+"; sleep 1; echo 4"+out)+`
- {name: side, image: app, restartPolicy: Always, command: [/bin/sh, -c, 'trap "echo TERM`+out+`; exit 9" TERM; echo 5`+out+`; while :; do sleep 0.2; done']}
- `+sh("a", "sleep 1; echo 6"+out)+`
containers: [`+sh("app", "echo 7"+out)+"]"), secret(nil))
	p.awaitPhase(t, v1.PodSucceeded)
	assert.Equal(t, strings.Fields("1 2 3 4 5 6 7 TERM"), strings.Fields(a.read(t, "order")))
	assert.EqualValues(t, 9, p.exit(t, "side").ExitCode)
}

func (a agent) testFailedInit(t *testing.T) {
	p := a.host(t).run(t, "restartPolicy: Never\ninitContainers: ["+sh("first", "exit 4")+", "+sh("second", "true")+"]\ncontainers: ["+sh("app", "true")+"]")
	p.awaitPhase(t, v1.PodFailed)
	assert.EqualValues(t, 4, p.exit(t, "first").ExitCode)
	assert.True(t, p.waitsFor("second", "PodInitializing") && p.waitsFor("app", "PodInitializing"), p.Status)
	_, err := p.host.Logs(t.Context(), p.id, "app", backend.LogOptions{})
	assert.ErrorContains(t, err, "has not started")
}

func (a agent) testSiblings(t *testing.T) {
	p := a.host(t).run(t, `
restartPolicy: Never
initContainers: [{name: side, image: app, restartPolicy: Always, command: [/bin/sleep, "600"]}]
containers: [`+sh("fails", "exit 3")+", "+sh("stays", a.until(t, "go"))+"]")
	p.await(t, "half done", func() bool {
		return p.container("fails").State.Terminated != nil && p.container("stays").State.Running != nil
	})
	assert.Equal(t, v1.PodRunning, p.Status.Phase)
	a.touch(t, "go")
	p.awaitPhase(t, v1.PodFailed)
	assert.EqualValues(t, 3, p.exit(t, "fails").ExitCode)
	assert.Zero(t, p.container("fails").RestartCount)
	assert.Zero(t, p.exit(t, "stays").ExitCode, "it was not killed")
	eventually(t, "the job to give its resources back", func() bool { return a.allocations(t, p)[0].ClientStatus == "complete" })

	p.Status = v1.PodStatus{}
	p.awaitPhase(t, v1.PodFailed)
	assert.EqualValues(t, 3, p.exit(t, "fails").ExitCode, "a host that never saw it run learns the same")
	assert.Empty(t, p.Status.Reason)
}

func (a agent) testCrashLoop(t *testing.T) {
	p := a.host(t).run(t, "containers: ["+sh("app", "exit 0")+"]")
	for restarts := range int32(2) {
		p.await(t, "backing off", func() bool {
			return p.waitsFor("app", "CrashLoopBackOff") && p.container("app").RestartCount >= restarts
		})
		assert.Equal(t, v1.PodRunning, p.Status.Phase)
		assert.Equal(t, "Completed", p.container("app").LastTerminationState.Terminated.Reason)
	}
}

func (a agent) testOnFailure(t *testing.T) {
	tried := a.file(t, "tried")
	p := a.host(t).run(t, "restartPolicy: OnFailure\ncontainers: ["+sh("app", "[ -e "+tried+" ] || { touch "+tried+"; exit 2; }")+"]")
	p.awaitPhase(t, v1.PodSucceeded)
	assert.EqualValues(t, 1, p.container("app").RestartCount)
	assert.EqualValues(t, 2, p.container("app").LastTerminationState.Terminated.ExitCode)
}

func (a agent) testStartError(t *testing.T) {
	p := a.host(t).start(t, parsePod(t, "missing", `
restartPolicy: Never
containers: [{name: app, image: app, command: ["/no/$(P)"], env: [{name: P, valueFrom: {secretKeyRef: {name: s, key: p}}}]}]`),
		secret(map[string]string{"p": `hunter2"quoted`}))
	p.host = a.host(t) // One that never had the plan.
	p.awaitPhase(t, v1.PodFailed)
	exit := p.exit(t, "app")
	assert.Equal(t, "StartError 128", fmt.Sprint(exit.Reason, " ", exit.ExitCode))
	assert.Contains(t, exit.Message, `binary "[redacted]" could not be found`)
	assert.NotContains(t, fmt.Sprint(p.Status.String()), "hunter2")
}

// Nomad gives up on a program that is missing. The pod must outlast that, whichever the job's type.
func (a agent) testRelaunch(t *testing.T) {
	h := a.host(t)
	var pods []*pod
	for _, policy := range []string{"Always", "OnFailure"} {
		pods = append(pods, h.start(t, parsePod(t, strings.ToLower(policy), "restartPolicy: "+policy+"\ninitContainers: ["+sh("i", "true")+", "+sh("j", "true")+
			"]\ncontainers: [{name: app, image: app, command: ["+a.file(t, "program")+", '600']}]"), secret(nil)))
	}
	for _, p := range pods {
		p.await(t, "backing off", func() bool { return p.waitsFor("app", "CrashLoopBackOff") })
		assert.Equal(t, "StartError", p.container("app").LastTerminationState.Terminated.Reason)
	}
	require.NoError(t, os.WriteFile(a.file(t, "program"), []byte("#!/bin/sh\nexec sleep $1"), 0o755))
	for _, p := range pods {
		p.await(t, "running", func() bool { return p.container("app").State.Running != nil })
		assert.Positive(t, p.container("app").RestartCount)
	}
}

func (a agent) testNoRoom(t *testing.T) {
	p := a.host(t).run(t, "containers: [{name: app, image: app, command: [/bin/true], resources: {requests: {memory: 1Ti}}}]")
	p.await(t, "unschedulable", func() bool { return p.Status.Reason == v1.PodReasonUnschedulable })
	assert.Equal(t, v1.PodPending, p.Status.Phase)
	assert.Equal(t, "Nomad can't place the pod: 1 node(s) ran out of memory.", p.Status.Message)
}

func (a agent) testPurged(t *testing.T) {
	p := a.host(t).run(t, "restartPolicy: Never\ncontainers: ["+sh("app", "echo ran >>"+a.file(t, "runs"))+"]")
	p.awaitPhase(t, v1.PodSucceeded)
	a.call(t, http.MethodDelete, "/v1/job/"+podjob.JobID(p.id)+"?purge=true")
	a.neverAgain(t, p)
}

// neverAgain checks a finished pod whose job is gone.
func (a agent) neverAgain(t *testing.T, p *pod) {
	t.Helper()
	h := a.host(t)
	_, err := h.Create(t.Context(), p.plan)
	require.NoError(t, err)
	jobID := podjob.JobID(p.id)
	assert.Equal(t, []string{podjob.GatePath(jobID)}, a.held(t, jobID))
	all, err := h.List(t.Context())
	require.NoError(t, err)
	require.Len(t, all, 1)
	assert.Equal(t, []any{p.id, false, status.Ended}, []any{all[0].Identity, all[0].Incomplete, all[0].Observation.Outcome})
	assert.Equal(t, "ran\n", a.read(t, "runs"))

	require.NoError(t, h.Delete(t.Context(), p.id, backend.DeleteOptions{}))
	assert.Empty(t, a.held(t, jobID))
}

func (a agent) testReplaced(t *testing.T) {
	p := a.host(t).run(t, "containers: ["+sh("app", "echo ran >>"+a.file(t, "runs")+"; echo up; exec sleep 600")+"]")
	p.awaitPhase(t, v1.PodRunning)
	p.awaitLog(t, "app", "up")
	w, err := a.host(t).Get(t.Context(), p.id)
	require.NoError(t, err)
	assert.False(t, w.NeedsAdvance, "a new host sees that the gate names the allocation")

	// Nomad replaces an allocation that is stopped, as it does on a drain. No host is looking.
	a.call(t, http.MethodPost, "/v1/allocation/"+a.allocations(t, p)[0].ID+"/stop")
	eventually(t, "the replacement to fail", func() bool {
		all := a.allocations(t, p)
		return len(all) == 2 && (all[0].ClientStatus == "failed" || all[1].ClientStatus == "failed")
	})
	p.awaitPhase(t, v1.PodFailed)
	assert.Equal(t, "Evicted", p.Status.Reason)
	assert.Equal(t, "ran\n", a.read(t, "runs"))
}

func (a agent) testStop(t *testing.T) {
	p := a.host(t).run(t, "terminationGracePeriodSeconds: 3600\ncontainers: ["+
		sh("polite", `trap "exit 7" TERM; echo up; while :; do sleep 0.2; done`)+", "+sh("deaf", `trap "" TERM; echo up; while :; do sleep 0.2; done`)+"]")
	p.awaitPhase(t, v1.PodRunning)
	p.awaitLog(t, "polite", "up")
	p.awaitLog(t, "deaf", "up")
	require.NoError(t, p.host.Stop(t.Context(), p.id, backend.DeleteOptions{GracePeriod: ptr.To(8 * time.Second)}))
	p.await(t, "seen", func() bool { return true })
	assert.Equal(t, v1.PodFailed, p.Status.Phase)
	assert.Empty(t, p.Status.Reason, "it is no eviction")
	assert.Equal(t, [2]int32{7, 137}, [2]int32{p.exit(t, "polite").ExitCode, p.exit(t, "deaf").ExitCode})
	assert.Equal(t, "up\n", p.logs(t, "deaf", backend.LogOptions{}))

	_, err := p.host.Create(t.Context(), p.plan)
	require.NoError(t, err)
	var job struct{ Stop bool }
	require.NoError(t, a.Get("/v1/job/"+podjob.JobID(p.id), &job))
	assert.True(t, job.Stop, "Create does not start it again")
}

const withSecret = "restartPolicy: Never\ncontainers: [{name: app, image: app, command: [/bin/sh, -c, 'echo $P'], envFrom: [{secretRef: {name: s}}]}]"

func (a agent) testInvalidJob(t *testing.T) {
	for want, change := range map[string]func(*nomad.Request){
		"minimum MemoryMB":      func(r *nomad.Request) { r.Job.TaskGroups[0].Tasks[0].Resources.MemoryMB = ptr.To(1) },
		"nonexistent node pool": func(r *nomad.Request) { r.Job.NodePool = ptr.To("absent") },
	} {
		cfg := a.config()
		cfg.Mutate = func(_ podbridge.Identity, r *nomad.Request) error { change(r); return nil }
		h := newHost(t, cfg)
		p := h.plan(t, parsePod(t, "invalid", withSecret), secret(map[string]string{"P": "word"}))
		_, err := h.Create(t.Context(), p.plan)
		require.ErrorIs(t, err, podbridge.ErrInvalid)
		assert.ErrorContains(t, err, want)
		assert.Empty(t, a.held(t, podjob.JobID(p.id)))
	}
}

// testCutShort cuts Create off after each of its writes.
func (a agent) testCutShort(t *testing.T) {
	target, err := url.Parse(a.Addr)
	require.NoError(t, err)
	var writes atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && writes.Add(-1) < 0 {
			http.Error(w, "cut", http.StatusBadGateway)
			return
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	defer proxy.Close()
	cfg := a.config()
	cfg.Address, cfg.Retry.Attempts = proxy.URL, 1
	cut, h := newHost(t, cfg), a.host(t)

	for _, allowed := range []int32{1, 2} {
		for _, complete := range []bool{true, false} {
			p := h.plan(t, parsePod(t, fmt.Sprint("cut-", allowed, "-", complete), withSecret), secret(map[string]string{"P": "word"}))
			writes.Store(allowed)
			_, err := cut.Create(t.Context(), p.plan)
			require.ErrorIs(t, err, podbridge.ErrTransient)
			all, err := h.List(t.Context())
			require.NoError(t, err)
			require.Equal(t, []backend.Workload{{Identity: p.id, Incomplete: true}}, all)
			if complete {
				_, err = h.Create(t.Context(), p.plan)
				require.NoError(t, err)
				p.awaitPhase(t, v1.PodSucceeded)
				p.awaitLog(t, "app", "word\n")
			}
			require.NoError(t, h.Delete(t.Context(), p.id, backend.DeleteOptions{}))
			assert.Empty(t, a.held(t, podjob.JobID(p.id)))
		}
	}
}

// health answers probes in the pod's place, since the pod shares the test's network.
func health(t *testing.T) (port int, healthy *atomic.Bool) {
	healthy = &atomic.Bool{}
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !healthy.Load() || r.URL.RequestURI() != "/health?deep=1" || r.Header.Get("X-Probe") != "yes" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(srv.Close)
	return srv.Listener.Addr().(*net.TCPAddr).Port, healthy
}

const probe = `{periodSeconds: 1, timeoutSeconds: 5, httpGet: {port: %d, path: "/health?deep=1", httpHeaders: [{name: X-Probe, value: "yes"}]}}`

func (a agent) testReadiness(t *testing.T) {
	port, healthy := health(t)
	p := a.host(t).run(t, fmt.Sprintf(`containers:
- {name: web, image: app, command: [/bin/sleep, "600"], readinessProbe: `+probe+`}
- {name: tcp, image: app, command: [/bin/sleep, "600"], readinessProbe: {periodSeconds: 1, tcpSocket: {port: %[1]d}}}`, port))
	p.await(t, "half ready", func() bool { return p.container("tcp").Ready && p.container("web").State.Running != nil })
	assert.False(t, p.container("web").Ready)
	for _, want := range []bool{true, false} {
		healthy.Store(want)
		p.await(t, fmt.Sprint("ready: ", want), func() bool { return p.container("web").Ready == want })
		assert.Equal(t, v1.PodRunning, p.Status.Phase)
	}
}

func (a agent) testLiveness(t *testing.T) {
	port, _ := health(t)
	p := a.host(t).run(t, fmt.Sprintf(`containers: [{name: web, image: app, command: [/bin/sleep, "600"], livenessProbe: `+probe+`}]`, port))
	p.await(t, "restarted", func() bool { return p.container("web").RestartCount > 0 })
	assert.EqualValues(t, 143, p.container("web").LastTerminationState.Terminated.ExitCode)
}
