package provider_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/provider"
	"github.com/podbridge/podbridge/status"
)

func TestAFullQuotaCostsTheOldestFinishedPodItsWorkload(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.hookBefore(func(context.Context, types.UID) error {
			if len(r.fake.held()) >= 3 {
				return &podbridge.Error{Kind: podbridge.ErrNoCapacity, Reason: backend.ReasonQuotaExceeded, Message: "over quota"}
			}
			return nil
		}, "Create")
		r.withLister().start()
		for _, name := range []string{"running", "older", "newer"} {
			r.create(newPod(name, func(pod *v1.Pod) { pod.CreationTimestamp = metav1.Now() }))
			pass(time.Second)
		}
		r.fake.change("older", exitWith(0))
		r.fake.change("newer", exitWith(0))
		pass(3 * poll)
		r.create(newPod("last"))
		pass(time.Minute)
		assert.Equal(t, []types.UID{"last", "newer", "running"}, r.fake.held())
		r.is("older", v1.PodSucceeded, "")
	})
}

func TestAWorkloadThatFoundNoPlaceIsCreatedAgain(t *testing.T) {
	unplaced := func(w *backend.Workload) {
		w.Incomplete, w.Observation = true, status.Observation{Reason: v1.PodReasonUnschedulable, Message: "no stock"}
	}
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.born = unplaced
		r.start()
		r.create(newPod("a"))
		r.create(newPod("b"))
		pass(time.Minute)
		r.is("a", v1.PodPending, v1.PodReasonUnschedulable)
		assert.Less(t, r.fake.timesRun("a"), 6, "it backs off")

		r.fake.locked(func() {
			r.fake.born = func(w *backend.Workload) {
				if w.Identity.UID == "b" {
					unplaced(w)
				}
			}
		})
		pass(startTimeout)
		r.is("a", v1.PodRunning, "")
		r.is("b", v1.PodFailed, provider.ReasonStartTimeout)
	})
}

func TestRoutineEventsCrowdOutNoWarning(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		unblock, keep := make(chan struct{}), r.cfg.OnEvent
		r.cfg.OnEvent = func(e provider.Event) {
			<-unblock
			keep(e)
		}
		r.fake.hookBefore(func(ctx context.Context, _ types.UID) error {
			for i := range 11_000 {
				backend.TraceOf(ctx).OnPull(backend.Pull{Container: "main", Image: fmt.Sprint(i), Stage: backend.PullStarted})
			}
			return nil
		}, "Create")
		r.start()
		r.create(newPod("noisy"))
		r.create(newPod("needy", withSecret))
		close(unblock)
		synctest.Wait()
		assert.Contains(t, r.takeReasons(), provider.ReasonMissingReference)
	})
}
