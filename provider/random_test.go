package provider_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/provider"
	"github.com/podbridge/podbridge/status"
)

const (
	// livesNames is how many names the pods of the random lives share.
	livesNames = 12
	// ghost is the UID of a pod that was replaced before any provider heard of it.
	ghost = "ghost"
)

// A world is a rig whose users, containers, back end and provider act at random.
type world struct {
	*rig
	dice   *dice
	source *hangingSource
	uids   []types.UID
	// blockedUntil is when the host's callbacks return again, in Unix nanoseconds.
	blockedUntil atomic.Int64
	creates      atomic.Int64
	// births holds when each container started, and exits when it ended by itself.
	births, exits sync.Map
	phases        map[types.UID]v1.PodPhase
}

func TestRandomHistories(t *testing.T) {
	for seed := range uint64(24) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			bubble(t, func(_ *testing.T, r *rig) {
				w := newWorld(r, seed)
				for range 150 {
					w.act()
					pass(time.Duration(w.dice.roll(4000)) * time.Millisecond)
					w.checkReports()
				}
				w.calmDown()
				w.checkEnd()
				w.changeCluster()
			})
		})
	}
}

func newWorld(r *rig, seed uint64) *world {
	w := &world{rig: r, dice: &dice{rand: rand.New(rand.NewPCG(seed, 0))}, source: newHangingSource(), phases: map[types.UID]v1.PodPhase{}}
	r.backend = &unreliable{
		journaled: journaled{able{r.fake}}, dice: w.dice, skew: time.Duration(w.dice.roll(3)-1) * time.Hour,
		stops: seed%2 == 0, namesChanges: seed%3 == 2,
	}
	r.fake.born = func(workload *backend.Workload) { w.births.Store(workload.Identity.UID, time.Now()) }
	record := r.cfg.OnEvent
	r.cfg.OnEvent = func(e provider.Event) {
		record(e)
		w.waitWhileBlocked(r.t.Context())
	}
	// StartTimeout is the one verdict that needs no read.
	r.cfg.Source, r.cfg.Workers, r.cfg.StartTimeout = w.source, 1, -1
	r.withLister()
	w.setHooks(w.dice.mishap)
	w.restart()
	return w
}

// setHooks has h called before and after every call, and checks the calls that matter.
func (w *world) setHooks(h hook) {
	for _, op := range everyCall {
		w.fake.hookBefore(h, op)
		w.fake.hookAfter(h, op)
	}
	w.fake.hookBefore(func(ctx context.Context, uid types.UID) error {
		w.checkEndIsWanted(uid)
		return h(ctx, uid)
	}, "Stop", "Delete")
	w.hookCreates(h)
}

func (w *world) hookCreates(h hook) {
	w.fake.hookBefore(func(ctx context.Context, uid types.UID) error {
		assert.LessOrEqual(w.t, w.creates.Add(1), int64(8*w.cfg.Workers), "creates in flight")
		defer w.creates.Add(-1)
		return h(ctx, uid)
	}, "Create")
}

func (w *world) waitWhileBlocked(ctx context.Context) {
	if left := time.Until(time.Unix(0, w.blockedUntil.Load())); left > 0 {
		_ = take(left)(ctx, "")
	}
}

func (w *world) pods() (pods []*v1.Pod) {
	for i := range livesNames {
		if pod := w.pod(fmt.Sprint("pod-", i)); pod != nil {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (w *world) add(name string) {
	uid := types.UID(fmt.Sprint("uid-", len(w.uids)))
	w.uids = append(w.uids, uid)
	w.create(newPod(name, withUID(uid), withSecret))
}

func (w *world) act() {
	name := fmt.Sprint("pod-", w.dice.roll(livesNames/2))
	pod := w.pod(name)
	switch roll := w.dice.roll(100); {
	case pod == nil || roll < 10:
		w.add(name)
	case roll < 18:
		w.delete(name, int64(w.dice.roll(30)))
	case roll < 26:
		w.remove(name)
		if known, err := w.GetPod(w.t.Context(), "team", name); err == nil {
			require.NoError(w.t, w.DeletePod(w.t.Context(), known))
		}
	case roll < 36:
		w.setDeadline(pod)
	case roll < 41:
		w.restart()
	case roll < 46:
		require.NoError(w.t, w.UpdatePod(w.t.Context(), newPod(name, withUID(ghost))))
	case roll < 52:
		w.fake.change(pod.UID, quoting(password))
	case roll < 70:
		w.exit(pod.UID)
	case roll < 72:
		w.blockedUntil.Store(time.Now().Add(time.Duration(w.dice.roll(600)) * time.Second).UnixNano())
	case roll < 75:
		[]func(){w.hangCreates, w.hangLists, w.hangSource, w.throttleAll}[w.dice.roll(4)]()
		w.setHooks(w.dice.mishap)
	}
}

// setDeadline gives a pod a few more seconds. Half of the time, it exits just before they end.
func (w *world) setDeadline(pod *v1.Pod) {
	if pod.Spec.ActiveDeadlineSeconds != nil || pod.Status.StartTime == nil {
		return
	}
	limit := time.Since(pod.Status.StartTime.Time).Truncate(time.Second) + time.Duration(2+w.dice.roll(20))*time.Second
	w.update(pod.Name, withDeadline(int64(limit.Seconds())))
	if w.dice.roll(2) == 0 {
		pass(time.Until(pod.Status.StartTime.Add(limit - time.Millisecond)))
		w.exit(pod.UID)
	}
}

func (w *world) exit(uid types.UID) {
	code := int32(w.dice.roll(2))
	w.fake.change(uid, func(workload *backend.Workload) {
		if workload.Observation.Outcome == status.Active {
			w.exits.Store(uid, time.Now())
			exitWith(code)(workload)
		}
	})
}

func (w *world) restart() {
	w.start()
	ctx, cancel := context.WithCancel(w.t.Context())
	stop := w.stop
	w.stop = func() {
		cancel()
		stop()
	}
	w.NotifyPods(ctx, func(pod *v1.Pod) {
		w.waitWhileBlocked(ctx)
		if ctx.Err() == nil {
			w.notified(pod)
		}
	})
	_, _ = w.GetPods(ctx)
	for _, pod := range w.pods() {
		if !podspec.Terminal(pod.Status.Phase) {
			require.NoError(w.t, w.UpdatePod(ctx, pod))
		}
	}
}

// calmDown ends all faults, and gives the provider time to catch up.
func (w *world) calmDown() {
	w.setHooks(take(time.Millisecond))
	pass(max(0, time.Until(time.Unix(0, w.blockedUntil.Load()))) + 12*time.Minute)
	w.checkReports()
}

func (w *world) runs(uid types.UID) bool {
	return slices.Contains(w.fake.held(), uid) && w.fake.workload(uid).Observation.Outcome == status.Active
}

// hangCreates checks that a deletion waits for no create, and for no callback.
func (w *world) hangCreates() {
	w.calmDown()
	w.blockedUntil.Store(time.Now().Add(time.Minute).UnixNano())
	w.hookCreates(hang)
	victim := w.pod("pod-0")
	for i := 1; i < livesNames; i++ {
		w.add(fmt.Sprint("pod-", i))
	}
	pass(20 * time.Second)
	if victim != nil {
		w.delete(victim.Name, 0)
		pass(100 * time.Millisecond)
		assert.NotContains(w.t, w.fake.held(), victim.UID, "deleted while creates hang")
	}
	w.restart()
}

func (w *world) hangLists() {
	w.calmDown()
	w.fake.hookBefore(hang, "List")
	pass(2 * time.Minute)
	assert.False(w.t, w.nodeReady(), "while lists hang")
}

func (w *world) hangSource() {
	w.calmDown()
	w.source.hangs.Store(true)
	defer w.source.hangs.Store(false)
	w.add("pod-0")
	pass(2 * time.Minute)
	w.is("pod-0", v1.PodPending, provider.ReasonMissingReference)
}

func (w *world) throttleAll() {
	w.calmDown()
	w.setHooks(throttle)
	pass(5 * time.Minute)
	assert.True(w.t, w.nodeReady(), "while throttled")
}

// changeCluster checks that a provider with another cluster leaves every pod as it is.
func (w *world) changeCluster() {
	held, before := w.fake.held(), w.pods()
	w.backend = owned{w.fake, "other"}
	w.restart()
	pass(5 * time.Minute)
	assert.Equal(w.t, held, w.fake.held())
	for _, pod := range before {
		if pod.Status.Phase == v1.PodRunning {
			w.is(pod.Name, v1.PodRunning, provider.ReasonClusterMismatch)
		}
	}
}

// overran reports whether the pod had not ended by itself when its deadline passed.
func (w *world) overran(pod *v1.Pod) bool {
	if pod.Spec.ActiveDeadlineSeconds == nil {
		return false
	}
	end := time.Now()
	if exit, ok := w.exits.Load(pod.UID); ok {
		end = exit.(time.Time)
	}
	// If a provider died before it had written the status, the next one's startTime is too late.
	start := pod.Status.StartTime.Time
	if born, ok := w.births.Load(pod.UID); ok && born.(time.Time).Before(start) {
		start = born.(time.Time)
	}
	return !end.Before(start.Add(time.Duration(*pod.Spec.ActiveDeadlineSeconds) * time.Second))
}

// checkEndIsWanted checks that nothing is stopped or deleted that the API server still wants.
func (w *world) checkEndIsWanted(uid types.UID) {
	for _, pod := range w.pods() {
		if pod.UID == uid && pod.DeletionTimestamp == nil {
			assert.True(w.t, w.overran(pod), "%s is ended, though it is %s", uid, pod.Status.Phase)
		}
	}
}

func (w *world) checkReports() {
	for _, pod := range w.takeSent() {
		st := &pod.Status
		assert.False(w.t, podspec.Terminal(st.Phase) && w.runs(pod.UID), "%s is reported as finished while it runs", pod.UID)
		assert.NotEqual(w.t, provider.ReasonWorkloadLost, st.Reason, "%s was not lost", pod.UID)
		assert.False(w.t, st.Reason == provider.ReasonDeadlineExceeded && !w.overran(pod), "%s ended in time", pod.UID)
		assert.False(w.t, w.phases[pod.UID] == v1.PodRunning && st.Phase == v1.PodPending, "%s is Pending again", pod.UID)
		assert.NotContains(w.t, st.String(), password)
		w.phases[pod.UID] = st.Phase
	}
	for _, event := range w.takeEvents() {
		assert.NotContains(w.t, event.Message, password)
	}
}

// checkEnd checks that the API server and the back end have come to agree.
func (w *world) checkEnd() {
	var wanted []types.UID
	for _, pod := range w.pods() {
		if pod.DeletionTimestamp == nil {
			wanted = append(wanted, pod.UID)
		}
		if !podspec.Terminal(pod.Status.Phase) || w.runs(pod.UID) {
			assert.True(w.t, pod.Status.Phase == v1.PodRunning && w.runs(pod.UID), "%s is %s", pod.UID, pod.Status.Phase)
			assert.Nil(w.t, pod.Spec.ActiveDeadlineSeconds, pod.UID)
		}
	}
	assert.Subset(w.t, wanted, w.fake.held())
	assert.Zero(w.t, w.fake.timesRun(ghost))
	for _, uid := range w.uids {
		assert.LessOrEqual(w.t, w.fake.timesRun(uid), 1, uid)
	}
}
