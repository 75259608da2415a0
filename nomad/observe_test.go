package nomad_test

import (
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/status"
)

var epoch = time.Date(2029, 12, 31, 0, 0, 0, 0, time.UTC)

// Events as Nomad writes them.
var (
	started    = api.TaskEvent{Type: "Started"}
	restarting = api.TaskEvent{Type: "Restarting", StartDelay: int64(10 * time.Second)}
	endless    = api.TaskEvent{Type: "Restarting", StartDelay: int64(podjob.Forever)}
	givingUp   = api.TaskEvent{Type: "Not Restarting", FailsTask: true}
	killing    = api.TaskEvent{Type: "Killing"}
	noImage    = api.TaskEvent{Type: "Driver Failure", DriverError: "Failed to pull `app:1`: API error (404): manifest unknown"}
	noProgram  = api.TaskEvent{Type: "Driver Failure", DriverError: `failed to launch command with executor: binary "hunter2" could not be found`}
	oomKilled  = api.TaskEvent{Type: "Terminated", ExitCode: 137, Message: "OOM Killed", Details: map[string]string{"oom_killed": "true"}}
)

func exited(code int) api.TaskEvent { return api.TaskEvent{Type: "Terminated", ExitCode: code} }

// after returns a task as it is after the events, which are a second apart. It keeps the last ten.
func after(state string, events ...api.TaskEvent) *api.TaskState {
	task := &api.TaskState{State: state}
	for i, event := range events {
		at := epoch.Add(time.Duration(i+1) * time.Second)
		event.Time, task.Failed = at.UnixNano(), task.Failed || event.FailsTask
		switch event.Type {
		case "Started":
			task.StartedAt = at
		case "Restarting":
			task.Restarts++
		}
		task.Events = append(task.Events[max(0, len(task.Events)-9):], &event)
	}
	return task
}

type tasks = map[string]*api.TaskState

func placed(clientStatus string, all tasks, changes ...func(*nomad.State)) nomad.State {
	s := nomad.State{
		Job:         &api.JobListStub{Status: "running", SubmitTime: epoch.UnixNano(), CreateIndex: 10, Meta: map[string]string{}},
		Allocations: []*api.AllocationListStub{{ID: "a1", CreateIndex: 11, DesiredStatus: "run", ClientStatus: clientStatus, TaskStates: all}},
		Address:     "192.0.2.7",
	}
	for _, change := range changes {
		change(&s)
	}
	return s
}

func one(clientStatus string, task *api.TaskState, changes ...func(*nomad.State)) nomad.State {
	return placed(clientStatus, tasks{"app": task}, changes...)
}

func stopped(s *nomad.State) { s.Job.Stop, s.Allocations[0].DesiredStatus = true, "stop" }

func drained(s *nomad.State) {
	s.Allocations[0].DesiredStatus, s.Allocations[0].DesiredDescription = "stop", "alloc is being migrated"
	s.Allocations = append([]*api.AllocationListStub{{ID: "a2", CreateIndex: 12, ClientStatus: "failed"}}, s.Allocations...)
}

func checked(result string, at time.Duration) func(*nomad.State) {
	return func(s *nomad.State) {
		if s.Job.Meta[podjob.MetaProbed] = "app"; result != "" {
			s.Checks = api.AllocCheckStatuses{"id": {Check: "app-ready", Status: result, Timestamp: epoch.Add(at).Unix()}}
		}
	}
}

func toStatus(pod *v1.Pod, s nomad.State, now time.Time) v1.PodStatus {
	return status.Compute(pod, nomad.Observe(s), now)
}

func TestGoldenStatuses(t *testing.T) {
	always, never := parsePod(t, app("")), parsePod(t, "restartPolicy: Never\n"+app(""))
	running := one("running", after("running", started))
	unplaced := nomad.State{Job: running.Job, Evaluation: &api.Evaluation{FailedTGAllocs: map[string]*api.AllocationMetric{"pod": {
		DimensionExhausted: map[string]int{"memory": 2, "cpu": 1}, ConstraintFiltered: map[string]int{"missing drivers": 3},
	}}}}
	var crashes []api.TaskEvent
	for range 7 {
		crashes = append(crashes, started, exited(1), restarting)
	}
	type states = []nomad.State
	conformance.GoldenStatuses(t, "testdata/statuses", toStatus, []conformance.StatusCase[nomad.State]{
		{Name: "succeeds", Pod: never, States: states{unplaced, placed("pending", nil), running, one("complete", after("dead", started, exited(0))), {}}},
		{Name: "oom-killed", Pod: never, States: states{one("failed", after("dead", started, oomKilled, givingUp))}},
		{Name: "start-error", Pod: always, States: states{one("failed", after("dead", noProgram, givingUp))}},
		{Name: "crash-loop", Pod: always, States: states{
			one("pending", after("pending", crashes[:3]...)), one("running", after("running", crashes[:4]...)), one("pending", after("pending", crashes...)),
		}},
		{Name: "pull-error", Pod: always, States: states{
			one("pending", after("pending", noImage, restarting, noImage, restarting)),
			one("running", after("running", noImage, restarting, noImage, restarting, started)),
		}},
		{Name: "readiness", Pod: parsePod(t, app("readinessProbe: {tcpSocket: {port: 80}}")), States: states{
			one("running", after("running", started), checked("success", 0)),
			one("running", after("running", started), checked("success", time.Second)),
			one("running", after("running", started), checked("", 0)),
			one("running", after("running", started), checked("failure", time.Minute)),
		}},
		{Name: "sibling-fails", Pod: parsePod(t, "restartPolicy: Never\ncontainers: [{name: a, image: a}, {name: b, image: b}]"), States: states{
			placed("running", tasks{"a": after("pending", started, exited(1), endless), "b": after("running", started)}),
			placed("pending", tasks{"a": after("pending", started, exited(1), endless), "b": after("dead", started, exited(0))}),
		}},
		{Name: "init-fails", Pod: parsePod(t, "restartPolicy: Never\ninitContainers: [{name: alloc, image: i}]\n"+app("")), States: states{
			placed("failed", tasks{"alloc_": after("dead", started, exited(4), givingUp), "app": after("dead", api.TaskEvent{Type: "Sibling Task Failed"}, killing)}),
		}},
		{Name: "stopped", Pod: always, States: states{running, one("complete", after("dead", started, killing, exited(143)), stopped)}},
		{Name: "drained", Pod: never, States: states{
			one("running", after("running", started, killing), drained), one("complete", after("dead", started, killing, exited(0)), drained),
		}},
		{Name: "machine-lost", Pod: always, States: states{running, one("lost", after("running", started))}},
		{Name: "collected-unseen", Pod: never, States: states{running, {}}},
	})
}

func TestDriverMessagesHoldNoSecret(t *testing.T) {
	s := one("failed", after("dead", noProgram, givingUp))
	s.Job.Meta[podjob.MetaSecrets] = podjob.InVariables
	assert.Equal(t, podjob.Withheld, nomad.Observe(s).Containers[0].Exit.Message)
	assert.NotContains(t, asJSON(t, nomad.Observe(s)), "hunter2")

	s.Scrub = strings.NewReplacer("hunter2", "[redacted]").Replace
	assert.Contains(t, nomad.Observe(s).Containers[0].Exit.Message, `binary "[redacted]" could not be found`)
	assert.NotContains(t, asJSON(t, nomad.Observe(s)), "hunter2")

	s.Job, s.Scrub = nil, nil
	assert.NotContains(t, asJSON(t, nomad.Observe(s)), "hunter2", "without the job, it is not known whether there were secrets")
}

func TestNoExitCodeIsInvented(t *testing.T) {
	for name, task := range map[string]*api.TaskState{
		"the executor died": after("dead", started, api.TaskEvent{Type: "Terminated", Message: "executor: error waiting on process"}),
		"negative":          after("dead", started, exited(-1)),
		"no event":          after("dead", started),
	} {
		seen := nomad.Observe(one("complete", task)).Containers[0]
		assert.Equal(t, status.Exited, seen.State, name)
		assert.Nil(t, seen.Exit.Code, name)
	}
}

func TestAllocationOfAPurgedNamesakeIsIgnored(t *testing.T) {
	s := one("running", after("running", started))
	s.Allocations = append(s.Allocations, nil, &api.AllocationListStub{ID: "old", CreateIndex: 5, DesiredStatus: "stop", ClientStatus: "complete"})
	assert.Equal(t, nomad.Observe(one("running", after("running", started))), nomad.Observe(s))
}

func onMachine(dockerHealthy bool) func(*nomad.State) {
	return func(s *nomad.State) {
		s.Job.Meta[podjob.MetaImage+"app"] = "app:1"
		s.Machine = &api.NodeListStub{
			Address: "198.51.100.9", Drivers: map[string]*api.DriverInfo{"docker": {Healthy: dockerHealthy}},
			NodeResources: &api.NodeResources{Networks: []*api.NetworkResource{{Mode: "bridge"}, {Mode: "host", IP: "198.51.100.1"}}},
		}
	}
}

func TestAddresses(t *testing.T) {
	s := one("running", after("running", started), onMachine(true))
	assert.Equal(t, "198.51.100.1", nomad.Observe(s).HostIP)
	assert.True(t, nomad.Observe(s).Unrouted, "the pod is on a bridge")
	s.Routed = true
	assert.False(t, nomad.Observe(s).Unrouted)
	s.Routed, s.Address = false, "198.51.100.1"
	assert.False(t, nomad.Observe(s).Unrouted, "the pod is in the machine's network")
}

func TestPodIsNotReadyWhileItsDockerIsAway(t *testing.T) {
	for _, healthy := range []bool{true, false} {
		st := toStatus(parsePod(t, app("")), one("running", after("running", started), onMachine(healthy)), epoch)
		assert.Equal(t, healthy, st.ContainerStatuses[0].Ready)
	}
}
