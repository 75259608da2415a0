package provider_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
)

func TestBlockedCallbacksAffectNoPod(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		unblock := make(chan struct{})
		var blocked atomic.Int64
		r.cfg.OnEvent = func(provider.Event) { <-unblock }
		r.withLister().start()
		r.NotifyPods(t.Context(), func(pod *v1.Pod) {
			blocked.Add(1)
			<-unblock
			r.notified(pod)
		})
		for i := range 200 {
			r.create(newPod(fmt.Sprint(i), withDeadline(int64(1+i))))
		}
		pass(100 * time.Second)
		for i := range 200 {
			r.delete(fmt.Sprint(i), 0)
		}
		assert.Empty(t, r.fake.held())
		pass(time.Hour)
		assert.EqualValues(t, 64, blocked.Load())

		close(unblock)
		synctest.Wait()
		for i := range 200 {
			assertAllTerminated(t, r.status(fmt.Sprint(i)), 1)
		}
	})
}

func TestRunReturnsWhileCallbacksBlock(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.cfg.OnEvent = func(provider.Event) { <-t.Context().Done() }
		r.start()
		r.NotifyPods(t.Context(), func(*v1.Pod) { <-t.Context().Done() })
		r.create(newPod("a", withSecret))
		began := time.Now()
		r.stop()
		assert.LessOrEqual(t, time.Since(began), time.Second)
	})
}

func TestCreatesThatHangHoldUpNoDeletion(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.withChanges().start()
		r.create(newPod("deleted"))
		r.create(newPod("exits"))
		var inFlight atomic.Int64
		r.fake.hookBefore(func(ctx context.Context, uid types.UID) error {
			inFlight.Add(1)
			defer inFlight.Add(-1)
			return hang(ctx, uid)
		}, "Create")
		for i := range 1000 {
			r.create(newPod(fmt.Sprint(i)))
		}
		r.delete("deleted", 0)
		r.delete("999", 0)
		r.fake.change("exits", exitWith(0))
		synctest.Wait()
		assert.Equal(t, []types.UID{"exits"}, r.fake.held())
		assertAllTerminated(t, r.status("999"), 1)
		r.is("exits", v1.PodSucceeded, "")
		pass(5 * time.Minute)
		assert.EqualValues(t, 256, inFlight.Load())
	})
}

func TestListThatHangsMakesTheNodeUnready(t *testing.T) {
	for name, setUp := range map[string]func(*rig) *rig{"watched": (*rig).withAbilities, "with changes": (*rig).withChanges} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				setUp(r).start()
				pass(time.Second)
				r.fake.hookBefore(hang, "List")
				pass(2 * time.Minute)
				assert.False(t, r.nodeReady())
				r.fake.hookBefore(nil, "List")
				pass(2 * time.Minute)
				assert.True(t, r.nodeReady())
			})
		})
	}
}

func TestListThatIsThrottledMayTakeLong(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.fake.hookBefore(func(ctx context.Context, _ types.UID) error {
			for range 10 {
				backend.TraceOf(ctx).OnThrottle()
				time.Sleep(30 * time.Second)
			}
			return ctx.Err()
		}, "List")
		for range 12 {
			pass(30 * time.Second)
			require.True(t, r.nodeReady())
		}
	})
}

// hangingSource gives its Secret, unless it hangs.
type hangingSource struct {
	provider.Source
	hangs atomic.Bool
}

func newHangingSource() *hangingSource {
	return &hangingSource{Source: provider.StaticSource(plan.Sources{Secrets: []*v1.Secret{login()}})}
}

func (s *hangingSource) Secret(ctx context.Context, namespace, name string) (*v1.Secret, error) {
	if s.hangs.Load() {
		return nil, hang(ctx, "")
	}
	return s.Source.Secret(ctx, namespace, name)
}

func TestSourceThatHangsShowsOnEveryPod(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		src := newHangingSource()
		src.hangs.Store(true)
		r.cfg.Source = src
		r.start()
		for i := range 1000 {
			r.create(newPod(fmt.Sprint(i), withSecret))
		}
		pass(2 * time.Minute)
		for i := range 1000 {
			r.is(fmt.Sprint(i), v1.PodPending, provider.ReasonMissingReference)
		}
	})
}

func TestEachCallIsReported(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		var calls []provider.Call
		r.cfg.OnCall = func(c provider.Call) { r.locked(func() { calls = append(calls, c) }) }
		r.fake.hookBefore(func(ctx context.Context, uid types.UID) error {
			backend.TraceOf(ctx).OnThrottle()
			backend.TraceOf(ctx).OnThrottle()
			return take(time.Second)(ctx, uid)
		}, "Create")
		r.start()
		r.create(newPod("a"))
		pass(time.Second)
		r.stop()
		assert.Equal(t, []provider.Call{
			{Operation: "Get", Kind: podbridge.ErrNotFound},
			{Operation: "Create", Duration: time.Second, Throttles: 2},
			{Operation: "Get"},
		}, slices.DeleteFunc(calls, func(c provider.Call) bool { return c.Operation == "List" }))
	})
}
