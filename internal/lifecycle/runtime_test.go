package lifecycle_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/status"
)

func withEnvFrom(c v1.Container, secret string) v1.Container {
	c.EnvFrom = []v1.EnvFromSource{{SecretRef: &v1.SecretEnvSource{LocalObjectReference: named(secret)}}}
	return c
}

func (r *rig) env(name string) (env string) {
	r.change(func(w *workload) { env = w.find(name).env })
	return env
}

// reboot ends all containers, and stops the sandbox.
func (r *rig) reboot() {
	r.pass(time.Second)
	r.change(func(w *workload) {
		for _, c := range w.containers {
			c.exit(255)
		}
		w.sandbox.Stopped = true
	})
}

func (r *rig) prune(name string) {
	r.change(func(w *workload) {
		w.containers = slices.DeleteFunc(w.containers, func(c *process) bool { return c.Name == name })
	})
}

func TestEnvIsReadAtEachStart(t *testing.T) {
	withEngine(t, func(r *rig) {
		r.source.put("env", map[string]string{"KEY": "first"})
		r.start(newPod(withEnvFrom(container("app"), "env")))
		r.source.put("env", map[string]string{"KEY": "second"})
		assert.Equal(r.t, "KEY=first", r.env("app"))
		r.exit("app", 1)
		assert.Equal(r.t, "KEY=second", r.env("app"))
	})
}

func TestWhatIsMissingHoldsUpOnlyItsContainer(t *testing.T) {
	withEngine(t, func(r *rig) {
		typo := container("typo")
		typo.Image = "app:typo"
		pod := newPod(withEnvFrom(container("needy"), "later"), typo, container("plain"))
		pod.Spec.InitContainers = []v1.Container{container("init")}
		r.start(pod)
		r.exit("init", 0)
		assert.Equal(r.t, "CreateContainerConfigError", r.container("needy").State.Waiting.Reason)
		assert.Equal(r.t, "ErrImagePull", r.container("typo").State.Waiting.Reason)
		assert.NotNil(r.t, r.container("plain").State.Running)
		assert.Equal(r.t, v1.PodPending, r.status().Phase)

		r.source.put("later", map[string]string{"KEY": "value"})
		r.pass(38 * time.Second)
		assert.Equal(r.t, "KEY=value", r.env("needy"))
		assert.Equal(r.t, "ImagePullBackOff", r.container("typo").State.Waiting.Reason)
		assert.Equal(r.t, []string{"0s pull app:typo", "10s pull app:typo", "30s pull app:typo"}, r.called("pull"))

		r.update(func(pod *v1.Pod) { pod.Spec.Containers[1].Image = "app:2" })
		assert.True(r.t, r.ready())
	})
}

func TestAVolumeThatHasLostItsSourceHoldsUpNoRestart(t *testing.T) {
	withEngine(t, func(r *rig) {
		r.source.put("settings", map[string]string{"a": "1"})
		r.start(podWithVolumes(map[string]v1.VolumeSource{"config": settingsVolume()}))
		r.source.put("settings", nil)
		r.exit("app", 1)
		assert.NotNil(r.t, r.container("app").State.Running)
		assert.Equal(r.t, "a=1", r.files("config"))
	})
}

func TestARuntimeReplacesARunForANewImage(t *testing.T) {
	withEngine(t, func(r *rig) {
		pod := newPod(withPreStop(container("app"), "sleep 4"), container("other"))
		pod.Spec.RestartPolicy = v1.RestartPolicyNever
		r.start(pod)
		r.update(newImage("app:2"))
		r.pass(time.Minute)
		r.update(addDebugger)
		assert.Equal(r.t, []string{"0s exec app: sleep 4", "4s signal app, kill in 26s", "4s start app", "1m0s start debugger"}, r.called("")[2:])
		assert.Equal(r.t, "app:2", r.container("app").Image)
		assert.NotNil(r.t, r.container("app").State.Running, "a new image runs whatever the restart policy")
		assert.NotNil(r.t, r.container("debugger").State.Running)
	})
}

func TestARebootRunsTheInitContainersAgain(t *testing.T) {
	withEngine(t, func(r *rig) {
		pod := newPod(container("app"))
		pod.Spec.InitContainers = []v1.Container{container("init"), sidecar("proxy")}
		r.start(pod)
		r.exit("init", 0)
		r.reboot()
		assert.False(r.t, r.ready())
		r.exit("init", 0)
		assert.Equal(r.t, []string{"1s start init", "1s start proxy", "1s start app"}, r.called("start")[3:])
		assert.True(r.t, r.ready())
	})
}

func TestNothingRunsTwiceUnderNever(t *testing.T) {
	for name, mishap := range map[string]func(*rig){
		"a reboot":            (*rig).reboot,
		"a removed container": func(r *rig) { r.prune("app") },
		"a container that was removed while no provider ran": func(r *rig) {
			r.shutDown()
			r.prune("app")
			r.boot()
		},
	} {
		t.Run(name, func(t *testing.T) {
			withEngine(t, func(r *rig) {
				pod := newPod(container("app"))
				pod.Spec.RestartPolicy = v1.RestartPolicyNever
				r.start(pod)
				mishap(r)
				r.pass(time.Hour)
				assert.Len(r.t, r.called("start"), 1)
				assert.Equal(r.t, v1.PodFailed, r.status().Phase)
			})
		})
	}
}

func TestARemovedContainerRestartsUnderAlways(t *testing.T) {
	withEngine(t, func(r *rig) {
		r.start(newPod(container("app")))
		r.prune("app")
		c := r.container("app")
		require.NotNil(r.t, c.State.Running)
		assert.EqualValues(r.t, 1, c.RestartCount)
		assert.Equal(r.t, "ContainerStatusUnknown", c.LastTerminationState.Terminated.Reason)
	})
}

func TestARunThatFailedItsProbeRestartsEvenIfItExitsWithZero(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		pod := newPod(container("app"))
		pod.Spec.RestartPolicy, pod.Spec.Containers[0].LivenessProbe = v1.RestartPolicyOnFailure, execProbe("false")
		r.stopTime = 5 * time.Second
		r.start(pod)
		r.pass(31 * time.Second)
		r.fail("StartContainer", errAway)
		r.fail("RunContainer", errAway)
		r.exit("app", 0)
		// The next provider learns from the status that the container is to run again.
		r.shutDown()
		r.fail("StartContainer", nil)
		r.fail("RunContainer", nil)
		r.boot()
		assert.NotNil(r.t, r.container("app").State.Running)
	})
}

func TestSidecarsStopWhenTheHooksAreSwitchedOff(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.cfg.DisabledDuties = podbridge.DutyHooks
		pod := podWithSidecars(container("app"))
		pod.Spec.RestartPolicy = v1.RestartPolicyNever
		r.start(pod)
		r.exit("app", 0)
		assert.Equal(r.t, v1.PodSucceeded, r.status().Phase)
		assert.Empty(r.t, r.called("exec"))
		assert.Len(r.t, r.called("stop the pod"), 1)
	})
}

func TestAPodFinishesOnlyOnceNothingOfItRuns(t *testing.T) {
	withEngine(t, func(r *rig) {
		r.stopTime = 10 * time.Second
		pod := newPod(container("app"))
		pod.Spec.RestartPolicy, pod.Spec.InitContainers = v1.RestartPolicyNever, []v1.Container{sidecar("proxy"), container("init")}
		r.start(pod)
		r.exit("init", 1)
		assert.Equal(r.t, v1.PodPending, r.status().Phase)
		r.pass(10 * time.Second)
		assert.Equal(r.t, v1.PodFailed, r.status().Phase)
		assert.Empty(r.t, r.called("start app"))
	})
}

func TestOnlyTheBackEndsMessagesAreScrubbed(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		pod := podWithVolumes(map[string]v1.VolumeSource{"login": {Secret: &v1.SecretVolumeSource{SecretName: "login"}}})
		pod.Spec.RestartPolicy, pod.Spec.Containers = v1.RestartPolicyNever, append(pod.Spec.Containers, container("other"))
		r.source.put("login", map[string]string{"password": "first-value", "enabled": "true"})
		r.start(pod)
		for _, value := range []string{"middle-value", "last-value"} {
			r.source.put("login", map[string]string{"password": value})
			r.pass(0)
		}
		r.change(func(w *workload) {
			own, backends := w.find("app"), w.find("other")
			own.exit(1)
			backends.exit(128)
			own.Exit.TerminationMessage, backends.Exit.Message = "done: true", "got first-value, middle-value and last-value"
		})
		assert.Equal(r.t, "done: true", r.container("app").State.Terminated.Message)
		assert.Equal(r.t, "got [redacted], [redacted] and [redacted]", r.container("other").State.Terminated.Message)
	})
}

func TestALateAnswerAfterAFreezeFailsNoProbe(t *testing.T) {
	withEngine(t, func(r *rig) {
		app := container("app")
		app.LivenessProbe = execProbe("sleep 0.5")
		app.LivenessProbe.FailureThreshold = 1
		r.start(newPod(app))
		r.pass(10 * time.Second)
		// The engine freezes during each command, and thaws for less than a timeout.
		for range 20 {
			r.freeze(3 * time.Second)
			r.pass(3200 * time.Millisecond)
		}
		assert.Empty(r.t, r.told("Unhealthy", "Killing"))
		assert.Equal(r.t, status.Running, r.state("app"))
	})
}

func (r *rig) state(name string) (state status.State) {
	r.change(func(w *workload) { state = w.find(name).State })
	return state
}
