package nomadclient_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/nomad/nomadclient"
	"github.com/podbridge/podbridge/plan"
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
	p.await(t, "done", func() bool { return p.container("stays").State.Terminated != nil })
	require.NoError(t, p.host.Stop(t.Context(), p.id, backend.DeleteOptions{}))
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

// Nomad would kill the slow container after its own time, and restart the quick one meanwhile.
func (a agent) testLongGrace(t *testing.T) {
	log := " >>" + a.file(t, "log")
	p := a.host(t).run(t, "terminationGracePeriodSeconds: 3600\ncontainers: ["+
		sh("quick", `echo started`+log+`; trap exit TERM; echo up; while :; do sleep 0.2; done`)+", "+
		sh("slow", `trap "echo TERM`+log+`" TERM; echo up; `+a.until(t, "go")+"; exit 7")+"]")
	p.awaitPhase(t, v1.PodRunning)
	p.awaitLog(t, "quick", "up")
	p.awaitLog(t, "slow", "up")
	stopped := make(chan error, 1)
	go func() { stopped <- p.host.Stop(t.Context(), p.id, backend.DeleteOptions{}) }()
	eventually(t, "the gate to hold the restart of the first to end", func() bool {
		return strings.Contains(a.call(t, http.MethodGet, "/v1/job/"+podjob.JobID(p.id)+"/allocations"), "Missing: nomad.var.block("+podjob.TicketPath(podjob.JobID(p.id), "quick"))
	})
	a.touch(t, "go")
	require.NoError(t, <-stopped)
	p.await(t, "seen", func() bool { return true })
	assert.EqualValues(t, 7, p.exit(t, "slow").ExitCode)
	assert.Equal(t, "started\nTERM\n", a.read(t, "log"), "none starts again, and none gets a second signal")
}

func (a agent) testFailedProbe(t *testing.T) {
	p := a.host(t).run(t, "restartPolicy: OnFailure\ncontainers: ["+sh("app", `trap "exit 0" TERM; echo up; while :; do sleep 0.2; done`)+"]")
	p.awaitPhase(t, v1.PodRunning)
	p.awaitLog(t, "app", "up")
	for range 2 {
		require.NoError(t, p.host.StopContainer(t.Context(), p.id, backend.Run{Container: "app"}, backend.StopOptions{GracePeriod: time.Minute}))
	}
	p.await(t, "running again", func() bool { return p.container("app").RestartCount > 0 && p.container("app").State.Running != nil })
	assert.EqualValues(t, 1, p.container("app").RestartCount)
}

func (a agent) testOldProvider(t *testing.T) {
	sdk, err := api.NewClient(&api.Config{Address: a.Addr})
	require.NoError(t, err)
	defer sdk.Close()
	const old = "nomad-virtual-kubelet-inherited"
	task := api.NewTask("app", "raw_exec").SetConfig("command", "/bin/sleep").SetConfig("args", []string{"600"})
	_, _, err = sdk.Jobs().Register(api.NewServiceJob(old, old, "global", 100).AddDatacenter("dc1").AddTaskGroup(api.NewTaskGroup("inherited", 1).AddTask(task)), nil)
	require.NoError(t, err)

	p := a.host(t).plan(t, parsePod(t, "inherited", "containers: ["+sh("app", "exec sleep 600")+"]"), secret(nil))
	_, err = p.host.Create(t.Context(), p.plan)
	var waits *podbridge.Error
	require.ErrorAs(t, err, &waits)
	assert.Equal(t, "OldProviderJob", waits.Reason)
	assert.Empty(t, a.held(t, podjob.JobID(p.id)))

	a.call(t, http.MethodDelete, "/v1/job/"+old)
	eventually(t, "the pod to start once the old job has stopped", func() bool {
		_, err := p.host.Create(t.Context(), p.plan)
		return err == nil
	})
}

// The agent has no docker driver, so the jobs are only registered.
func (a agent) testVolumeOwners(t *testing.T) {
	classes := map[string]nomad.Volume{"docker": {Type: "docker", Source: "{namespace}-{claim}"}, "host": {Type: "host", Source: "{namespace}-{claim}"}}
	h, count := newHost(t, nomadclient.Config{Address: a.Addr, Translate: nomad.Config{AllowVolumes: true, StorageClasses: classes}}), 0
	create := func(class, namespace, name string, uid types.UID) (*api.Job, error) {
		count++
		spec := parsePod(t, fmt.Sprint("pod-", count), "volumes: [{name: v, persistentVolumeClaim: {claimName: "+name+"}}]\n"+
			"containers: [{name: app, image: app, volumeMounts: [{name: v, mountPath: /v}]}]")
		claim := &v1.PersistentVolumeClaim{Spec: v1.PersistentVolumeClaimSpec{StorageClassName: &class}}
		spec.Namespace, claim.Namespace, claim.Name, claim.UID = namespace, namespace, name, uid
		p, job := h.plan(t, spec, plan.Options{Sources: plan.Sources{Claims: []*v1.PersistentVolumeClaim{claim}}}), &api.Job{}
		if _, err := h.Create(t.Context(), p.plan); err != nil {
			return nil, err
		}
		return job, a.Get("/v1/job/"+podjob.JobID(p.id), job)
	}
	volume := func(namespace, name string, uid types.UID) any {
		job, err := create("docker", namespace, name, uid)
		require.NoError(t, err)
		return job.TaskGroups[0].Tasks[0].Config["mount"].([]any)[0].(map[string]any)["source"]
	}
	assert.Equal(t, "a-b-c", volume("a-b", "c", "1"), "a volume that exists keeps its name")
	namesake, successor := volume("a", "b-c", "2"), volume("a-b", "c", "3")
	assert.Len(t, map[any]bool{"a-b-c": true, namesake: true, successor: true}, 3)
	assert.Equal(t, []any{"a-b-c", namesake, successor}, []any{volume("a-b", "c", "1"), volume("a", "b-c", "2"), volume("a-b", "c", "3")})

	// This job becomes an earlier release's, which names no such duty and has reserved nothing.
	job, err := create("host", "d-e", "f", "4")
	require.NoError(t, err)
	delete(job.Meta, podbridge.DutiesLabel)
	sdk, err := api.NewClient(&api.Config{Address: a.Addr})
	require.NoError(t, err)
	defer sdk.Close()
	_, _, err = sdk.Jobs().Register(job, nil)
	require.NoError(t, err)
	a.call(t, http.MethodDelete, "/v1/var/"+podjob.VolumeOwnerPath("host/d-e-f"))
	_, err = create("host", "d", "e-f", "5")
	require.ErrorContains(t, err, "holds the data of another claim")
	_, err = create("host", "d-e", "f", "4")
	require.NoError(t, err)
	_, err = create("host", "d-e", "f", "6")
	require.ErrorContains(t, err, "holds the data of another claim")
}
