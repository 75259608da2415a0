package zun_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
	"github.com/podbridge/podbridge/zun"
)

func toStatus(pod *v1.Pod, s zun.State, now time.Time) v1.PodStatus {
	return status.Compute(pod, zun.Observe(s), now)
}

// statesOf returns a state of the pod's capsule for each step. A step is the capsule's
// status and then each container's in Zun's order, separated by "|". A status may be
// followed by ": " and the capsule's reason, or the container's detail.
func statesOf(t *testing.T, pod *v1.Pod, steps ...string) []zun.State {
	t.Helper()
	req, _, err := plan.Translate(pod, plan.Options{}, zun.Config{InitContainersWork: true}, zun.Translate)
	require.NoError(t, err)
	states := make([]zun.State, len(steps))
	for i, step := range steps {
		s, parts := &states[i], strings.Split(step, "|")
		*s = zun.State{UUID: "capsule", Labels: req.Template.Metadata.Labels, CreatedAt: "2029-12-31 23:59:00.304734"}
		s.Status, s.StatusReason, _ = strings.Cut(parts[0], ": ")
		if s.Status == "Running" {
			s.Addresses = map[string][]zun.Address{"net": {{Addr: "2001:db8::21", Version: 6}, {Addr: "192.0.2.21", Version: 4}}}
		}
		for j, part := range parts[1:] {
			c := zun.ContainerState{UUID: fmt.Sprint("uuid-", j)}
			c.Status, c.StatusDetail, _ = strings.Cut(part, ": ")
			if j < len(req.Template.Spec.InitContainers) {
				s.InitContainers = append(s.InitContainers, c)
			} else {
				s.Containers = append(s.Containers, c)
			}
		}
	}
	return states
}

func TestStatuses(t *testing.T) {
	const (
		never      = "restartPolicy: Never"
		first      = "initContainers: [{name: first, image: app}]"
		two        = "{restartPolicy: Never, containers: [{name: z, image: app}, {name: a, image: app}]}"
		zero, one  = "Stopped: Exited(0) 5 mins ago ", "Stopped: Exited(1) 5 mins ago "
		pullFailed = "Error: failed to pull image app:1: not found"
	)
	var cases []conformance.StatusCase[zun.State]
	for _, tc := range []struct {
		name, spec string
		steps      []string
		phases     string
	}{
		{"starts", app(""), []string{"Creating|Creating", "Running|Running"}, "Pending Running"},
		{"completes", app("", never), []string{"Running|Running: Up 2 hours", "Running|" + zero}, "Running Succeeded"},
		{"one-of-two-fails", two, []string{"Running|" + one + "|Running", "Running|" + one + "|" + zero}, "Running Failed"},
		{"the-other-fails", two, []string{"Running|" + zero + "|" + one}, "Failed"},
		{"stops-without-a-code", app("", never), []string{"Running|Running", "Stopped|Stopped"}, "Running Failed"},
		{"crash-loop", app(""), []string{"Running|" + one, "Running|Restarting: Restarting", "Running|Running"}, "Running Running Running"},
		{"cannot-start", app("", never), []string{"Running|Error: Exited(127) None ago (error)"}, "Failed"},
		{"paused-then-unknown", app(""), []string{"Running|Paused: Up 2 hours (paused)", "Unknown|Unknown"}, "Running Running"},
		{"pull-fails", app("", first), []string{pullFailed + "|Stopped|Creating"}, "Failed"},
		{"init-without-a-code", app("", never, first), []string{"Creating|Running|Creating", "Creating|Stopped|Creating", "Running|Stopped|Running"}, "Pending Pending Running"},
		{"init-fails-and-zun-goes-on", app("", never, first), []string{"Running|Running|Creating", "Running|" + one + "|Creating", "Running|" + one + "|Running"}, "Pending Pending Running"},
		{"sidecar", app("", "initContainers: [{name: proxy, image: app, restartPolicy: Always}]"), []string{"Creating|Running|Creating", "Running|Running|Running"}, "Pending Running"},
		{"deleted", app(""), []string{"Deleting|Running", "Deleted|Deleted"}, "Running Failed"},
	} {
		pod := podFrom(t, tc.spec)
		c := conformance.StatusCase[zun.State]{Name: tc.name, Pod: pod.DeepCopy(), States: statesOf(t, pod, tc.steps...)}
		var phases []string
		for _, state := range c.States {
			pod.Status = toStatus(pod, state, time.Now())
			phases = append(phases, string(pod.Status.Phase))
		}
		assert.Equal(t, tc.phases, strings.Join(phases, " "), tc.name)
		cases = append(cases, c)
	}
	conformance.GoldenStatuses(t, "testdata/statuses", toStatus, cases)
}

func TestTimesOfEveryRelease(t *testing.T) {
	want := time.Date(2019, 5, 18, 21, 2, 12, 0, time.UTC)
	for _, text := range []string{"2019-05-18 21:02:12", "2019-05-18 21:02:12.304734", "2019-05-18 23:02:12+02:00", "2019-05-18T21:02:12Z", "2019-05-18T21:02:12"} {
		assert.WithinDuration(t, want, zun.Observe(zun.State{CreatedAt: text}).StartedAt, time.Second/2, text)
	}
	assert.Zero(t, zun.Observe(zun.State{CreatedAt: "None"}).StartedAt)
}

func TestNamedAfter(t *testing.T) {
	pod := podFrom(t, app("", "initContainers: [{name: first, image: app}]"))
	foreign := zun.State{Labels: map[string]string{"a": "b"}, InitContainers: make([]zun.ContainerState, 1), Containers: make([]zun.ContainerState, 2)}
	assert.Empty(t, zun.Observe(foreign).Containers)
	assert.Equal(t, []status.Container{{Name: "first"}, {Name: "app"}}, zun.Observe(foreign.NamedAfter(pod)).Containers)
	assert.Len(t, foreign.Labels, 1)
}

func TestAStateKeepsNoSecret(t *testing.T) {
	plain := podbridge.Identity{Name: "web"}.Labels()
	withSecrets := maps.Clone(plain)
	withSecrets["podbridge.secrets"] = "true"
	for _, tc := range []struct {
		labels map[string]string
		want   string
	}{{plain, "bad hunter2"}, {withSecrets, "bad [redacted]"}, {nil, "bad [redacted]"}} {
		var s zun.State
		require.NoError(t, json.Unmarshal(fmt.Appendf(nil, `{"labels": %s, "status_reason": "bad hunter2",
			"init_containers": [{"environment": {"S": "hunter2", "N": 1}}], "containers": [{"status_reason": "bad hunter2"}]}`, marshal(t, tc.labels)), &s))
		assert.Equal(t, tc.want, s.StatusReason)
		assert.Equal(t, tc.want, s.Containers[0].StatusReason)
		assert.Equal(t, 2, strings.Count(fmt.Sprintf("%#v", s), tc.want))
	}
}

// Whatever Zun answers, a pod succeeds only on the word of a status text.
func FuzzState(f *testing.F) {
	f.Add(`{"status": "Running", "containers": [{"status": "Stopped", "status_detail": "Exited(0) 5 mins ago "}]}`)
	f.Add(`{"status": "Stopped", "containers": [{"status": "Stopped", "status_detail": null}], "addresses": null}`)
	f.Add(`{"status": "Error", "status_reason": "x", "labels": {"podbridge.containers": ",,app"}, "containers": [null, {}, {"environment": {"A": "x"}}]}`)
	f.Add(`{"addresses": {"a": [{"addr": "?", "version": 5}], "b": null}, "created_at": "0000-00-00", "init_containers": [{}]}`)
	f.Fuzz(func(t *testing.T, answer string) {
		var s zun.State
		if json.Unmarshal([]byte(answer), &s) != nil {
			return
		}
		pod := &v1.Pod{Spec: v1.PodSpec{RestartPolicy: v1.RestartPolicyNever, Containers: []v1.Container{{Name: "app"}}}}
		if toStatus(pod, s.NamedAfter(pod), time.Now()).Phase == v1.PodSucceeded {
			assert.Contains(t, fmt.Sprint(s), "Exited(0)")
		}
	})
}
