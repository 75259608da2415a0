package status_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/podbridge/podbridge/internal/newer"
	"github.com/podbridge/podbridge/status"
)

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

func podOf(t *testing.T, spec string) *v1.Pod {
	t.Helper()
	if strings.Contains(spec, "restartPolicyRules") && !newer.Complete() {
		t.Skip("this k8s.io/api has no restart rules")
	}
	pod := &v1.Pod{}
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &pod.Spec))
	return pod
}

func running(name string) status.Container {
	return status.Container{Name: name, State: status.Running}
}

func exited(name string, code int32) status.Container {
	return status.Container{Name: name, State: status.Exited, Exit: status.Exit{Code: &code}}
}

func seen(containers ...status.Container) status.Observation {
	return status.Observation{Containers: containers}
}

func over(outcome status.Outcome, containers ...status.Container) status.Observation {
	return status.Observation{Outcome: outcome, Containers: containers}
}

// after returns the status once each observation has been made, a minute apart.
func after(pod *v1.Pod, observations ...status.Observation) v1.PodStatus {
	for i, o := range observations {
		pod.Status = status.Compute(pod, o, noon.Add(time.Duration(i)*time.Minute))
	}
	return pod.Status
}

// summary is the phase and each container's state, init containers first.
func summary(st v1.PodStatus) string {
	parts := []string{string(st.Phase)}
	for _, c := range append(st.InitContainerStatuses, st.ContainerStatuses...) {
		text := c.Name + " running"
		if c.State.Waiting != nil {
			text = c.Name + " " + c.State.Waiting.Reason
		} else if end := c.State.Terminated; end != nil {
			text = fmt.Sprint(c.Name, " ", end.Reason, " ", end.ExitCode)
		}
		if last := c.LastTerminationState.Terminated; last != nil {
			text += fmt.Sprint(" after ", last.ExitCode)
		}
		if c.RestartCount > 0 {
			text += fmt.Sprint(" x", c.RestartCount)
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, ", ")
}

const (
	one     = `containers: [{name: a}]`
	two     = `containers: [{name: b}, {name: a}]`
	never   = `restartPolicy: Never, `
	oneInit = `initContainers: [{name: i}], ` + one
	sidecar = `initContainers: [{name: s, restartPolicy: Always}], ` + one
)

func TestPhaseAndStates(t *testing.T) {
	type steps = []status.Observation
	backOff := status.Container{Name: "a", State: status.Waiting, Restarts: 2, Last: &status.Exit{Code: ptr.To(int32(1))}}
	for _, c := range []struct {
		name, spec string
		steps      steps
		want       string
	}{
		{"nothing known", one, steps{{}}, "Pending, a ContainerCreating"},
		{"pull error", one, steps{seen(status.Container{Name: "a", State: status.Waiting, Reason: "ErrImagePull"})}, "Pending, a ErrImagePull"},
		{"one has not started", two, steps{seen(running("a"))}, "Pending, a running, b ContainerCreating"},
		{"exit 0", never + one, steps{seen(exited("a", 0))}, "Succeeded, a Completed 0"},
		{"exit 1 and 0", never + two, steps{seen(exited("a", 1), exited("b", 0))}, "Failed, a Error 1, b Completed 0"},
		{"exit 0 and 1", never + two, steps{seen(exited("a", 0), exited("b", 1))}, "Failed, a Completed 0, b Error 1"},
		{"a sibling runs on", never + two, steps{seen(exited("a", 1), running("b"))}, "Running, a Error 1, b running"},
		{"Always after exit 0", one, steps{seen(exited("a", 0))}, "Running, a Completed 0"},
		{"OnFailure after exit 1", `restartPolicy: OnFailure, ` + one, steps{seen(exited("a", 1))}, "Running, a Error 1"},
		{"OnFailure after exit 0", `restartPolicy: OnFailure, ` + one, steps{seen(exited("a", 0))}, "Succeeded, a Completed 0"},
		{"crash loop", one, steps{seen(backOff)}, "Running, a CrashLoopBackOff after 1 x2"},
		{"the exit moves to lastState", one, steps{seen(exited("a", 3)), seen(running("a"))}, "Running, a running after 3 x1"},
		{"restarts never fall", one, steps{seen(backOff), seen(running("a"))}, "Running, a running after 1 x2"},
		{"unknown keeps the state", one, steps{seen(running("a")), seen(status.Container{Name: "a"}), {}}, "Running, a running"},
		{
			"a rule restarts", never + `containers: [{name: a, restartPolicy: Never, restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [42]}}]}]`,
			steps{seen(exited("a", 42))}, "Running, a Error 42",
		},

		{"init runs", oneInit, steps{seen(running("i"))}, "Pending, i running, a PodInitializing"},
		{"init retries", oneInit, steps{seen(exited("i", 1))}, "Pending, i Error 1, a PodInitializing"},
		{"init fails", never + oneInit, steps{seen(exited("i", 1))}, "Failed, i Error 1, a PodInitializing"},
		{"init runs once", oneInit, steps{seen(exited("i", 0)), seen(running("i"), running("a"))}, "Running, i Completed 0, a running"},
		{"a sidecar holds the pod", never + sidecar, steps{seen(running("s"), exited("a", 0))}, "Running, s running, a Completed 0"},
		{"a sidecar's code does not count", never + sidecar, steps{seen(exited("s", 143), exited("a", 0))}, "Succeeded, s Error 143, a Completed 0"},

		{"no exit code is no success", never + one, steps{seen(status.Container{Name: "a", State: status.Exited})}, "Failed, a ContainerStatusUnknown 137"},
		{"an end is no success", one, steps{seen(running("a")), over(status.Ended)}, "Failed, a ContainerStatusUnknown 137"},
		{"ended in back-off", one, steps{seen(backOff), over(status.Ended)}, "Failed, a Error 1 x2"},
		{"failed whatever the code", one, steps{over(status.Failed, exited("a", 0))}, "Failed, a Completed 0"},
		{"deleted before the start", oneInit, steps{over(status.Deleted)}, "Failed, i ContainerStatusUnknown 137, a ContainerStatusUnknown 137"},
		{"deleted with exit 0", one, steps{over(status.Deleted, exited("a", 0))}, "Succeeded, a Completed 0"},
		{"success is final", never + one, steps{seen(exited("a", 0)), seen(running("a")), over(status.Failed, exited("a", 1))}, "Succeeded, a Completed 0"},
		{"an exit is final", never + two, steps{seen(exited("a", 1), running("b")), seen(running("a"))}, "Running, a Error 1, b running"},
	} {
		t.Run(c.name, func(t *testing.T) {
			pod := podOf(t, c.spec)
			st := after(pod, c.steps...)
			assert.Equal(t, c.want, summary(st))
			assert.Equal(t, st, status.Compute(pod, c.steps[len(c.steps)-1], noon.Add(time.Hour)), "computing again changes nothing")
		})
	}
}

func conditions(st v1.PodStatus) map[v1.PodConditionType]string {
	all := map[v1.PodConditionType]string{}
	for _, c := range st.Conditions {
		all[c.Type] = strings.TrimSpace(string(c.Status) + " " + c.Reason)
	}
	return all
}

func TestConditions(t *testing.T) {
	const notReady, notInitialized = "False ContainersNotReady", "False ContainersNotInitialized"
	probed := func(name string, started, ready bool) status.Container {
		return status.Container{Name: name, State: status.Running, Started: &started, Ready: &ready}
	}
	for _, c := range []struct {
		spec                           string
		seen                           status.Observation
		initialized, containers, ready string
	}{
		{one, seen(running("a")), "True", "True", "True"},
		{one, seen(probed("a", true, false)), "True", notReady, notReady},
		{one, seen(probed("a", false, true)), "True", notReady, notReady},
		{oneInit, seen(running("i")), notInitialized, notReady, notReady},
		{sidecar, seen(probed("s", false, false)), notInitialized, notReady, notReady},
		{sidecar, seen(probed("s", true, false), running("a")), "True", notReady, notReady},
		{never + one, seen(exited("a", 0)), "True PodCompleted", "False PodCompleted", "False PodCompleted"},
		{never + one, seen(exited("a", 1)), "True", "False PodFailed", "False PodFailed"},
		{`readinessGates: [{conditionType: example.com/lb}], ` + one, seen(running("a")), "True", "True", "False ReadinessGatesNotReady"},
	} {
		got := conditions(after(podOf(t, c.spec), c.seen))
		assert.Equal(t, []string{c.initialized, c.containers, c.ready, "True"},
			[]string{got[v1.PodInitialized], got[v1.ContainersReady], got[v1.PodReady], got[v1.PodScheduled]}, c.spec)
	}
}

func TestWhatIsCarriedOn(t *testing.T) {
	pod := podOf(t, `readinessGates: [{conditionType: example.com/lb}], `+one)
	pod.Status = v1.PodStatus{QOSClass: v1.PodQOSBurstable, Conditions: []v1.PodCondition{{Type: "example.com/lb", Status: v1.ConditionTrue}}}
	first := status.Observation{IPs: []string{"bad", "0.0.0.0", "fd00::1", "fd00::2", "::ffff:192.0.2.1"}, HostIP: "192.0.2.9"}
	st := after(pod, first, seen(running("a")), status.Observation{Disruption: "Reclaimed"})

	assert.Equal(t, v1.PodQOSBurstable, st.QOSClass)
	assert.Equal(t, metav1.NewTime(noon), *st.StartTime)
	assert.Equal(t, "fd00::1", st.PodIP)
	assert.Equal(t, []v1.PodIP{{IP: "fd00::1"}, {IP: "192.0.2.1"}}, st.PodIPs)
	assert.Equal(t, []v1.HostIP{{IP: "192.0.2.9"}}, st.HostIPs)
	assert.Equal(t, "True Reclaimed", conditions(st)[v1.DisruptionTarget])
	assert.Equal(t, "True", conditions(st)[v1.PodReady])
	since := map[v1.PodConditionType]time.Time{}
	for _, c := range st.Conditions {
		since[c.Type] = c.LastTransitionTime.Time
	}
	assert.Equal(t, noon, since[v1.PodInitialized])
	assert.Equal(t, noon.Add(time.Minute), since[v1.PodReady])
}

func TestQOS(t *testing.T) {
	const full = `resources: {limits: {cpu: 1, memory: 1Gi}}`
	for spec, want := range map[string]v1.PodQOSClass{
		`containers: [{name: a, resources: {limits: {example.com/gpu: 1, cpu: 0}}}]`: v1.PodQOSBestEffort,
		`containers: [{name: a, resources: {requests: {cpu: 1}}}]`:                   v1.PodQOSBurstable,
		`containers: [{name: a, ` + full + `}]`:                                      v1.PodQOSGuaranteed,
		`containers: [{name: a, ` + full + `}], initContainers: [{name: i}]`:         v1.PodQOSBurstable,
		full + `, ` + two: v1.PodQOSGuaranteed,
	} {
		assert.Equal(t, want, after(podOf(t, spec), seen()).QOSClass, spec)
	}
}

func TestAnEphemeralContainerIsReportedAndDecidesNothing(t *testing.T) {
	pod := &v1.Pod{Spec: v1.PodSpec{
		Containers:          []v1.Container{{Name: "app", Image: "app:2"}},
		EphemeralContainers: []v1.EphemeralContainer{{EphemeralContainerCommon: v1.EphemeralContainerCommon{Name: "debug", Image: "tools"}}},
	}}
	app := status.Container{Name: "app", Image: "app:1", State: status.Running, User: &v1.LinuxContainerUser{UID: 7}}
	observe := func(debug status.Container) v1.ContainerStatus {
		debug.Name = "debug"
		pod.Status = status.Compute(pod, status.Observation{Containers: []status.Container{app, debug}}, time.Unix(1e9, 0))
		assert.Equal(t, v1.PodRunning, pod.Status.Phase)
		return pod.Status.EphemeralContainerStatuses[0]
	}
	running := observe(status.Container{State: status.Running})
	assert.NotNil(t, running.State.Running)
	assert.False(t, running.Ready)
	assert.NotNil(t, observe(status.Container{State: status.Exited, Exit: status.Exit{Code: ptr.To(int32(1))}}).State.Terminated)
	assert.NotNil(t, observe(status.Container{State: status.Waiting}).State.Terminated, "it never restarts")

	assert.Equal(t, "app:1", pod.Status.ContainerStatuses[0].Image, "the image that runs, not the one that is wanted")
	assert.EqualValues(t, 7, pod.Status.ContainerStatuses[0].User.Linux.UID)
}
