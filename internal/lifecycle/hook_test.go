package lifecycle_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

func withPreStop(c v1.Container, text string) v1.Container {
	c.Lifecycle = &v1.Lifecycle{PreStop: execHook(text)}
	return c
}

func withPostStart(c v1.Container, text string) v1.Container {
	c.Lifecycle = &v1.Lifecycle{PostStart: execHook(text)}
	return c
}

func TestContainersWaitForHooksAndSidecars(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		proxy := sidecar("proxy")
		proxy.StartupProbe = execProbe("true")
		pod := newPod(withPostStart(container("first"), "sleep 5"), container("second"))
		pod.Spec.InitContainers = []v1.Container{proxy}
		r.start(pod)
		r.pass(12 * time.Second)
		assert.Equal(r.t, "ContainerCreating", r.container("first").State.Waiting.Reason)
		r.pass(5 * time.Second)
		assert.Equal(r.t, []string{"0s start proxy", "10s start first", "15s start second"}, r.called("start"))
		assert.True(r.t, r.ready())

		r.exit("first", 1)
		r.pass(time.Minute)
		assert.Equal(r.t, []string{"10s exec first: sleep 5", "17s exec first: sleep 5"}, r.called("sleep"), "once a run")
	})
}

func TestAFailedPostStartHookStopsItsContainer(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		pod := newPod(withPostStart(container("first"), "echo private"), container("second"))
		pod.Spec.RestartPolicy = v1.RestartPolicyNever
		r.start(pod)
		assert.Equal(r.t, []string{"PostStartHook failed", "FailedPostStartHook"}, r.told("FailedPostStartHook", "Killing"))
		assert.NotNil(r.t, r.container("first").State.Terminated)
		assert.NotNil(r.t, r.container("second").State.Running)
	})
}

func TestAnOutageNeitherFailsNorRepeatsPostStart(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.fail("Exec", errAway)
		r.start(newPod(withPostStart(container("app"), "sleep 5")))
		r.pass(time.Minute)
		assert.False(r.t, r.ready())
		r.fail("Exec", nil)
		r.pass(3 * time.Second)
		r.fail("Exec", errAway)
		r.pass(5 * time.Second)
		r.fail("Exec", nil)
		r.pass(time.Minute)
		assert.Len(r.t, r.called("exec", "signal"), 1)
		assert.Equal(r.t, []string{"PostStartHook was started, but its result is not known"}, r.told("FailedPostStartHook"))
		assert.True(r.t, r.ready())
	})
}

func podWithSidecars(app v1.Container) *v1.Pod {
	pod := newPod(app)
	pod.Spec.InitContainers = []v1.Container{withPreStop(sidecar("first"), "true"), sidecar("second")}
	return pod
}

func TestDeletionRunsHooksAndStopsSidecarsLast(t *testing.T) {
	withRig(t, func(r *rig) {
		r.stopTime = 3 * time.Second
		app := container("app")
		app.Lifecycle = &v1.Lifecycle{PreStop: &v1.LifecycleHandler{Sleep: &v1.SleepAction{Seconds: 5}}}
		app.LivenessProbe = execProbe("false")
		r.start(podWithSidecars(app))
		r.delete(30)
		r.pass(time.Minute)
		assert.Equal(r.t, []string{
			"0s exec first: true", "5s signal app, kill in 25s", "8s signal second, kill in 22s", "11s signal first, kill in 19s",
			"14s stop the pod within 16s",
		}, r.called("")[3:])
		assert.Len(r.t, r.told("Killing"), 3)
		assert.True(r.t, r.gone())
	})
}

func TestPreStopStaysInsideTheGracePeriod(t *testing.T) {
	for name, c := range map[string]struct {
		hook string
		end  func(*rig)
		want []string
	}{
		"a hook that outlasts it": {"sleep 99", func(r *rig) { r.delete(10) }, []string{"0s exec app: sleep 99", "10s signal app, kill in 2s"}},
		"no grace period":         {"true", func(r *rig) { r.delete(0) }, nil},
		"a second, shorter one": {"sleep 99", func(r *rig) {
			r.delete(60)
			r.pass(5 * time.Second)
			r.delete(3)
		}, []string{"0s exec app: sleep 99", "8s signal app, kill in 2s"}},
		"a deadline": {"sleep 4", func(r *rig) {
			r.update(func(pod *v1.Pod) { pod.Spec.ActiveDeadlineSeconds = ptr.To(int64(20)) })
		}, []string{"20s exec app: sleep 4", "24s signal app, kill in 26s"}},
		"a deletion while no provider ran": {"sleep 4", func(r *rig) {
			r.shutDown()
			r.edit(func(pod *v1.Pod) { pod.DeletionTimestamp = ptr.To(pod.CreationTimestamp) })
			r.boot()
		}, []string{"0s exec app: sleep 4", "4s signal app, kill in 26s"}},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.start(newPod(withPreStop(container("app"), c.hook)))
				c.end(r)
				r.pass(time.Minute)
				assert.Equal(r.t, c.want, r.called("exec", "signal"))
				assert.Equal(r.t, v1.PodFailed, r.status().Phase)
			})
		})
	}
}

func TestAFailedPreStopHookIsToldAndHoldsNothingUp(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.start(newPod(withPreStop(container("app"), "false")))
		r.delete(30)
		assert.Equal(r.t, []string{"PreStopHook failed"}, r.told("FailedPreStopHook"))
		assert.True(r.t, r.gone())
	})
}

func TestHooksRunWhereNoContainerCanBeStoppedForGood(t *testing.T) {
	withRig(t, func(r *rig) {
		r.fail("StopContainer", podbridge.Errorf(podbridge.ErrUnsupported, "not for good"))
		r.start(newPod(withPreStop(container("app"), "sleep 4")))
		r.delete(30)
		r.pass(5 * time.Second)
		assert.Equal(r.t, []string{"0s exec app: sleep 4", "4s stop the pod within 26s"}, r.called("")[1:])
	})
}

func TestAnOutageCostsADeletedPodNeitherItsHookNorItsGrace(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.start(newPod(withPreStop(container("app"), "true")))
		r.fail("", errAway)
		r.delete(30)
		r.pass(30 * time.Second)
		r.fail("", nil)
		r.pass(time.Minute)
		assert.Len(r.t, r.called("exec app"), 1)
		assert.Len(r.t, r.called("signal app, kill in 30s", "signal app, kill in 29s", "signal app, kill in 28s"), 1)
		assert.True(r.t, r.gone())
	})
}

func TestAJobsSidecarsStopWhenItsWorkIsDone(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.stopTime = time.Second
		pod := podWithSidecars(container("app"))
		pod.Spec.RestartPolicy = v1.RestartPolicyNever
		r.start(pod)
		r.exit("app", 0)
		r.pass(time.Minute)
		assert.ElementsMatch(r.t, []string{"0s exec first: true", "0s signal second, kill in 30s", "1s signal first, kill in 29s"}, r.called("exec", "signal"))
		assert.Equal(r.t, v1.PodSucceeded, r.status().Phase)
	})
}

func TestRestartsBackOff(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.cfg.PollInterval = time.Second // It has no part in the delays.
		r.start(newPod(container("app")))
		r.exit("app", 1)
		r.exit("app", 2)
		r.pass(10 * time.Second)
		r.exit("app", 3)
		c := r.container("app")
		assert.Equal(r.t, &v1.ContainerStateWaiting{
			Reason: "CrashLoopBackOff", Message: "back-off 20s restarting failed container=app pod=web_shop(1234)",
		}, c.State.Waiting)
		assert.EqualValues(r.t, 3, c.LastTerminationState.Terminated.ExitCode)
		assert.EqualValues(r.t, 2, c.RestartCount)
		r.pass(11 * time.Minute)
		r.exit("app", 4)
		assert.Equal(r.t, []string{"0s start app", "0s start app", "10s start app", "30s start app", "11m10s start app"}, r.called("start"))
		assert.Equal(r.t, slices.Repeat([]string{"Back-off restarting failed container app in pod web_shop(1234)"}, 2), r.told("BackOff"))
		assert.Len(r.t, r.told("Started"), 5)
	})
}

func TestTerminationMessagesFallBackToLogs(t *testing.T) {
	for name, c := range map[string]struct {
		code            int32
		file, log, want string
	}{
		"a failure":  {1, "", "DONE", "DONE"},
		"a success":  {0, "", "DONE", ""},
		"a file":     {1, "OK", "DONE", "OK"},
		"many lines": {1, "", strings.Repeat("x\n", 100), strings.Repeat("x\n", 80)},
		"long lines": {1, "", "start" + strings.Repeat("x", 3000), strings.Repeat("x", 2048)},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				pod := newPod(container("app"))
				pod.Spec.RestartPolicy, pod.Spec.Containers[0].TerminationMessagePolicy = v1.RestartPolicyNever, v1.TerminationMessageFallbackToLogsOnError
				r.start(pod)
				r.fail("Logs", errAway)
				r.change(func(w *workload) {
					app := w.find("app")
					app.exit(c.code)
					app.log, app.Exit.TerminationMessage = c.log, c.file
				})
				r.fail("Logs", nil)
				r.pass(time.Minute)
				require.NotNil(r.t, r.container("app").State.Terminated)
				for _, st := range r.history() {
					if end := statusOf(st, "app").State.Terminated; end != nil {
						assert.Equal(r.t, c.want, end.Message)
					}
				}
			})
		})
	}
}

func TestPullsInAWorkloadAreToldOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start(newPod(container("app")))
		steps := []backend.Pull{
			{Image: "a", Stage: backend.PullStarted}, {Image: "a", Stage: backend.PullFailed, Message: "denied"},
			{Image: "a", Stage: backend.PullStarted}, {Image: "a", Stage: backend.PullDone, Took: time.Second},
		}
		r.change(func(w *workload) { w.pulls = steps[:2] })
		r.change(func(w *workload) { w.pulls = steps[1:] })
		r.boot()
		assert.Equal(r.t, []string{
			`Pulling image "a"`, `Failed to pull image "a": denied`, `Pulling image "a"`, `Successfully pulled image "a" in 1s`,
		}, r.told("Pulling", "Failed", "Pulled")[1:])
	})
}
