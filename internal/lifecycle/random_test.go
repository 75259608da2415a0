package lifecycle_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
)

// TestRandomHistories puts a pod with every duty through outages, restarts of the provider,
// crashes and changes, and checks the rules that must hold whatever happens.
func TestRandomHistories(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			onBothKinds(t, func(r *rig) { playHistory(r, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func playHistory(r *rig, random *rand.Rand) {
	pod := podWithVolumes(map[string]v1.VolumeSource{"config": settingsVolume(), "token": tokenVolume(600)})
	app, proxy := &pod.Spec.Containers[0], sidecar("proxy")
	app.LivenessProbe, app.ReadinessProbe = execProbe("sleep 0.5"), execProbe("test up")
	app.LivenessProbe.FailureThreshold, app.ReadinessProbe.FailureThreshold = 1, 1
	app.Lifecycle = &v1.Lifecycle{PostStart: execHook("true postStart"), PreStop: execHook("true preStop")}
	proxy.StartupProbe, proxy.LivenessProbe = execProbe("true"), execProbe("sleep 0.5")
	proxy.LivenessProbe.FailureThreshold = 1
	pod.Spec.InitContainers = []v1.Container{proxy}
	r.stopTime = time.Second
	r.setUp(true)
	r.source.put("settings", map[string]string{"a": "0"})
	r.start(pod)

	// A calm history has only troubles that a pod must not feel.
	calm := random.IntN(2) == 0
	value, image := "0", "app:1"
	for step := range 30 {
		switch n := random.IntN(8); {
		case n == 0:
			r.fail("", errAway)
		case n <= 2:
			r.fail("", nil)
		case n == 3:
			r.boot()
		case n == 4:
			value = strconv.Itoa(step)
			r.source.put("settings", map[string]string{"a": value})
		case calm:
		case n == 5:
			r.exit("app", 1)
		case n == 6:
			image = fmt.Sprint("app:new", step)
			r.update(newImage(image))
		default:
			r.setUp(random.IntN(2) == 0)
		}
		r.pass(time.Duration(random.Int64N(int64(25 * time.Second))))
	}
	r.fail("", nil)
	r.setUp(true)
	r.pass(7 * time.Minute)

	assert.True(r.t, r.ready(), "the pod recovers")
	assert.Equal(r.t, "a="+value, r.files("config"))
	assert.NotContains(r.t, r.files("token")+" ", ".number1 ")
	assert.Equal(r.t, image, r.container("app").Image)
	assert.Zero(r.t, r.container("proxy").RestartCount, "a healthy container is never restarted")
	assert.Empty(r.t, r.told("FailedPostStartHook", "FailedPreStopHook", "UpdateNotApplied"))
	var before v1.PodStatus
	for _, st := range r.history() {
		assert.GreaterOrEqual(r.t, statusOf(st, "app").RestartCount, statusOf(before, "app").RestartCount)
		assert.False(r.t, calm && isReady(before) && !isReady(st), "readiness flapped")
		before = st
	}
	if calm {
		assert.Len(r.t, r.called("start app"), 1)
		assert.Len(r.t, r.called("postStart", "preStop"), 1)
	}

	hooks := len(r.called("preStop"))
	r.delete(30)
	r.pass(time.Minute)
	assert.Len(r.t, r.called("preStop"), hooks+1)
	signals := r.called("signal")
	assert.Contains(r.t, signals[len(signals)-1], "signal proxy", "the sidecar stops last")
	assert.True(r.t, r.gone())
	calls := len(r.called(""))
	r.pass(time.Hour)
	assert.Len(r.t, r.called(""), calls, "nothing goes on for a deleted pod")
}
