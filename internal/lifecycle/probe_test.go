package lifecycle_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

func TestReadinessFollowsItsDelayAndThresholds(t *testing.T) {
	withRig(t, func(r *rig) {
		app := container("app")
		app.ReadinessProbe = execProbe("test up")
		app.ReadinessProbe.InitialDelaySeconds, app.ReadinessProbe.SuccessThreshold = 15, 2
		r.setUp(true)
		r.start(newPod(app))
		r.pass(24 * time.Second)
		assert.False(r.t, r.ready(), "after one success of two")
		r.pass(time.Second)
		assert.True(r.t, r.ready())

		r.setUp(false)
		r.pass(20 * time.Second)
		r.setUp(true)
		r.pass(10 * time.Second)
		r.setUp(false)
		r.pass(20 * time.Second)
		assert.True(r.t, r.ready(), "a success ends a row of failures")
		r.pass(10 * time.Second)
		assert.False(r.t, r.ready())
		assert.Equal(r.t, []string{"15s exec app: test up", "25s exec app: test up"}, r.called("exec")[:2])
		assert.Len(r.t, r.told("Unhealthy"), 5)
		assert.Zero(r.t, r.container("app").RestartCount)
	})
}

func TestLivenessRestartsOneContainer(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		app := container("app")
		app.Env = []v1.EnvVar{{Name: "WHY", Value: "broken"}}
		app.LivenessProbe = execProbe("echo $(WHY)")
		app.LivenessProbe.FailureThreshold, app.LivenessProbe.TerminationGracePeriodSeconds = 2, ptr.To(int64(7))
		app.Lifecycle = &v1.Lifecycle{PreStop: execHook("sleep 3")}
		r.start(newPod(app, container("other")))
		r.pass(25 * time.Second)
		assert.Equal(r.t, []string{
			"0s start app", "0s start other", "10s exec app: echo broken", "20s exec app: echo broken",
			"20s exec app: sleep 3", "23s signal app, kill in 4s", "23s start app",
		}, r.called(""))
		assert.Equal(r.t, []string{
			"Liveness probe failed: broken", "Liveness probe failed: broken", "Container app failed liveness probe, will be restarted",
		}, r.told("Unhealthy", "Killing"))
		assert.EqualValues(r.t, 1, r.container("app").RestartCount)
		assert.Zero(r.t, r.container("other").RestartCount)
	})
}

func TestStartupHoldsTheOtherProbesBack(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		app := container("app")
		app.StartupProbe, app.LivenessProbe, app.ReadinessProbe = execProbe("test up"), execProbe("true live"), execProbe("true ready")
		app.StartupProbe.PeriodSeconds, app.ReadinessProbe.PeriodSeconds = 4, 60
		r.start(newPod(app))
		r.pass(13 * time.Second)
		assert.Equal(r.t, []string{"Container app failed startup probe, will be restarted"}, r.told("Killing"))
		assert.False(r.t, *r.container("app").Started)

		r.setUp(true)
		r.pass(10 * time.Second)
		assert.Equal(r.t, []string{"16s exec app: test up", "16s exec app: true ready", "22s exec app: true live"}, r.called("exec")[3:])
		assert.True(r.t, r.ready())
	})
}

// cannotStop is a back end such as ECI.
type cannotStop struct {
	backend.Backend
	backend.Execer
}

func TestStartupGoesOnWhereNoContainerCanBeStopped(t *testing.T) {
	withRig(t, func(r *rig) {
		r.backend = cannotStop{r.machine, r.machine}
		app := container("app")
		app.StartupProbe = execProbe("test up")
		r.start(newPod(app))
		r.pass(time.Minute)
		assert.False(r.t, r.ready())
		r.setUp(true)
		r.pass(10 * time.Second)
		assert.True(r.t, r.ready())
		assert.Empty(r.t, r.told("Killing"))
	})
}

func TestATimeoutCountsFromTheStartOfTheCommand(t *testing.T) {
	withRig(t, func(r *rig) {
		r.reach = 5 * time.Second
		quick, slow := container("quick"), container("slow")
		quick.ReadinessProbe, slow.ReadinessProbe = execProbe("sleep 0.9"), execProbe("sleep 1.1")
		r.start(newPod(quick, slow))
		r.pass(7 * time.Second)
		assert.True(r.t, r.container("quick").Ready)
		assert.False(r.t, r.container("slow").Ready)
		assert.Equal(r.t, []string{`Readiness probe failed: command timed out: "sleep 1.1" timed out after 1s`}, r.told("Unhealthy"))
	})
}

func TestAnOutageFailsNoProbe(t *testing.T) {
	tcp := &v1.Probe{ProbeHandler: v1.ProbeHandler{TCPSocket: &v1.TCPSocketAction{Port: intstr.FromInt32(80)}}}
	for name, c := range map[string]struct {
		probe *v1.Probe
		// failing is the operation that fails, from the given time.
		failing string
		from    time.Duration
	}{
		"before the probe":                {execProbe("false"), "", 0},
		"during a probe":                  {execProbe("sleep 5"), "", 10500 * time.Millisecond},
		"that makes the port seem closed": {tcp, "Get", time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				app := container("app")
				app.LivenessProbe = c.probe
				app.LivenessProbe.FailureThreshold = 1
				r.start(newPod(app))
				r.pass(c.from)
				r.fail(c.failing, errAway)
				r.pass(5 * time.Minute)
				assert.Empty(r.t, r.told("Unhealthy", "Killing"))
				r.fail(c.failing, nil)
				r.pass(15 * time.Second)
				assert.NotEmpty(r.t, r.called("signal"), "the probe counts again afterwards")
			})
		})
	}
}

func TestAProbeThatCannotBeRunIsToldOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		app := container("app")
		app.LivenessProbe = execProbe("absent")
		r.fail("Exec", podbridge.Errorf(podbridge.ErrInvalid, "no such command"))
		r.start(newPod(app))
		r.pass(time.Minute)
		assert.Equal(r.t, []string{"Liveness probe errored and resulted in unknown state: no such command"}, r.told("Unhealthy", "Killing"))
	})
}

func TestANewProviderCarriesOn(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		app := container("app")
		app.Env = []v1.EnvVar{{Name: "KEY", ValueFrom: &v1.EnvVarSource{SecretKeyRef: &v1.SecretKeySelector{LocalObjectReference: named("env"), Key: "key"}}}}
		app.StartupProbe, app.ReadinessProbe = execProbe("true startup"), execProbe("test up")
		app.Lifecycle = &v1.Lifecycle{PostStart: execHook("true postStart")}
		r.source.put("env", map[string]string{"key": "hunter2-hunter2"})
		r.setUp(true)
		r.start(newPod(app))
		r.pass(time.Minute)
		before := len(r.history()) - 1

		r.source.put("env", nil)
		r.boot()
		r.pass(time.Minute)
		assert.False(r.t, slices.ContainsFunc(r.history()[before:], func(st v1.PodStatus) bool { return !isReady(st) }), "readiness flapped")
		assert.Len(r.t, r.called("startup", "postStart"), 2)
		assert.Len(r.t, r.told("Started"), 1)
		r.setUp(false)
		r.pass(30 * time.Second)
		assert.False(r.t, r.ready(), "probes need no Secret")
	})
}

func TestOnlyDelegatedDutiesAreDone(t *testing.T) {
	app := container("app")
	app.LivenessProbe, app.ReadinessProbe = execProbe("true live"), execProbe("true ready")
	t.Run("by the workload", func(t *testing.T) {
		withRig(t, func(r *rig) {
			r.can = podbridge.DutyReadiness
			r.start(newPod(app))
			r.pass(time.Minute)
			assert.NotEmpty(r.t, r.called("ready"))
			assert.Empty(r.t, r.called("live"))
		})
	})
	t.Run("by the operator", func(t *testing.T) {
		withRig(t, func(r *rig) {
			r.start(newPod(app))
			r.cfg.DisabledDuties = podbridge.DutyLiveness | podbridge.DutyRestarts
			r.boot()
			r.pass(time.Minute)
			assert.Empty(r.t, r.called("live"))
			r.exit("app", 1)
			assert.EqualValues(r.t, 1, r.container("app").RestartCount, "nothing else would restart it")
		})
	})
}

func TestAPodWithoutDutiesCostsNoCall(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start(newPod(container("app")))
		r.pass(time.Hour)
		r.delete(30)
		assert.Equal(r.t, []string{"0s start app", "1h0m0s stop the pod within 30s"}, r.called(""))
		assert.Equal(r.t, []string{
			`Container image "app:1" already present on machine`, "Created container: app", "Started container app", "Stopping container app",
		}, r.told("Pulled", "Created", "Started", "Killing"))
	})
}

func TestSecretsInAProbesOutputAreScrubbed(t *testing.T) {
	withRig(t, func(r *rig) {
		app := container("app")
		app.EnvFrom = []v1.EnvFromSource{{SecretRef: &v1.SecretEnvSource{LocalObjectReference: named("env")}}}
		app.ReadinessProbe = execProbe("echo hunter2-hunter2")
		r.source.put("env", map[string]string{"KEY": "hunter2-hunter2"})
		r.start(newPod(app))
		assert.Len(r.t, r.told("Unhealthy"), 1)
		assert.NotContains(r.t, r.told("Unhealthy")[0], "hunter2")
	})
}

func named(name string) v1.LocalObjectReference { return v1.LocalObjectReference{Name: name} }

func TestAChangeToThePodMovesNoProbe(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		app := container("app")
		app.LivenessProbe = execProbe("true")
		r.start(newPod(app))
		r.pass(13 * time.Second)
		r.update(func(pod *v1.Pod) { pod.Labels = map[string]string{"new": "label"} })
		r.pass(10 * time.Second)
		assert.Equal(r.t, []string{"10s exec app: true", "20s exec app: true"}, r.called("exec"))
	})
}
