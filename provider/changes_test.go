package provider_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/provider"
)

func TestChangeCostsOneGet(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.withChanges().start()
		for i := range 50 {
			r.create(newPod(fmt.Sprint(i)))
		}
		pass(time.Second)
		r.fake.takeCalls()
		r.fake.change("7", exitWith(0))
		synctest.Wait()
		r.is("7", v1.PodSucceeded, "")
		assert.Equal(t, []string{"Get"}, r.fake.takeCalls("Changes"))
		pass(3 * time.Minute)
		assert.Equal(t, []string{"List", "List", "List"}, r.fake.takeCalls())
	})
}

func TestListsMakeUpForChangesThatAreNotNamed(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.withChanges().start()
		r.create(newPod("a"))
		r.create(newPod("b"))
		pass(time.Second)
		w := r.fake.workload("a")
		w.Observation.Containers = append(w.Observation.Containers[:0:0], w.Observation.Containers...)
		exitWith(0)(&w)
		r.fake.put(w)
		r.fake.forget("b")
		pass(time.Minute + settle)
		r.is("a", v1.PodSucceeded, "")
		r.is("b", v1.PodFailed, provider.ReasonWorkloadLost)
	})
}

func TestPollingStandsInForChanges(t *testing.T) {
	for _, kind := range []podbridge.Kind{podbridge.ErrTransient, podbridge.ErrUnsupported} {
		bubble(t, func(_ *testing.T, r *rig) {
			r.withChanges().start()
			r.fake.hookBefore(failWith(kind), "Changes")
			r.create(newPod("a"))
			pass(time.Minute)
			r.fake.change("a", exitWith(0))
			pass(poll)
			r.is("a", v1.PodSucceeded, "")
		})
	}
}

func TestChangesThatWereMissedBringAList(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.withChanges().start()
		r.fake.hookBefore(take(time.Second), "Changes")
		r.create(newPod("a"))
		r.fake.takeCalls()
		for range 5000 {
			r.fake.change("a", func(*backend.Workload) {})
		}
		pass(time.Second)
		assert.Equal(t, []string{"List"}, r.fake.takeCalls("Changes"))
	})
}

func TestChangeOfAnUnknownPodLeavesNoTrace(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.withChanges().start()
		r.fake.hookBefore(take(time.Second), "Get")
		r.fake.journal.Add(podbridge.IdentityOf("", "node", newPod("a")))
		for range 2 {
			synctest.Wait()
			pods, err := r.GetPods(t.Context())
			require.NoError(t, err)
			assert.Empty(t, pods)
			pass(time.Minute)
		}
	})
}

func TestProviderNamesItsOwnChanges(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		var last backend.Changes
		named := func() []podbridge.Identity {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			var err error
			last, err = r.Changes(ctx, last.Mark)
			require.NoError(t, err)
			return last.Pods
		}
		a := []podbridge.Identity{podbridge.IdentityOf("", "node", newPod("a"))}
		assert.Empty(t, named())
		r.create(newPod("a"))
		assert.Equal(t, a, named())
		assert.Empty(t, named())
		r.fake.change("a", exitWith(0))
		assert.Equal(t, a, named())
		r.delete("a", 0)
		assert.Equal(t, a, named())
	})
}
