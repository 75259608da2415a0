package provider_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/provider"
	"github.com/podbridge/podbridge/status"
)

func TestQuietRoundCostsOneListAndNoNotification(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.withLister().start()
		for i := range 200 {
			r.create(newPod(fmt.Sprint("pod-", i)))
		}
		r.fake.change("pod-1", exitWith(0))
		pass(poll)
		r.fake.forget("pod-1")
		r.fake.takeCalls()
		r.takeSent()

		pass(20 * poll)
		assert.Equal(t, slices.Repeat([]string{"List"}, 20), r.fake.takeCalls())
		assert.Empty(t, r.takeSent())

		r.fake.change("pod-2", exitWith(0))
		pass(poll)
		assert.Equal(t, []string{"List"}, r.fake.takeCalls())
		assert.Len(t, r.takeSent(), 1)
	})
}

// restless is a back end that has always missed a change.
type restless struct{ *fake }

func (restless) Changes(context.Context, string) (backend.Changes, error) {
	return backend.Changes{Mark: "mark", Missed: true}, nil
}

func TestListsLeaveTheBackEndHalfOfItsTime(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.backend = restless{r.fake}
		r.fake.hookBefore(take(time.Second), "List")
		r.start()
		pass(19 * time.Second)
		assert.Len(t, r.fake.takeCalls(), 10)
	})
}

func TestStaleListMakesNoPodLookLost(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.hookAfter(take(4*settle), "List")
		r.start()
		r.create(newPod("a"))
		r.fake.takeCalls()
		pass(7 * settle)
		r.is("a", v1.PodRunning, "")
		assert.Empty(t, r.fake.takeCalls("List"), "a list from before the create says nothing of the pod")
	})
}

func TestStaleListTakesNoStatusBack(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.born = awaitAdvance
		r.fake.hookBefore(take(6*time.Second), "Advance")
		r.withAbilities().start()
		pass(time.Second)
		r.create(newPod("a"))
		r.fake.hookAfter(take(3*time.Second), "List")
		pass(6 * time.Second)
		r.is("a", v1.PodRunning, "")
		r.takeSent()
		pass(time.Minute)
		assert.Empty(t, r.takeSent())
	})
}

// forgetful lists nothing, as a list that lags might.
type forgetful struct{ *fake }

func (forgetful) List(context.Context) ([]backend.Workload, error) { return nil, nil }

func TestPodIsNotLostWhileGetFindsIt(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.backend = forgetful{r.fake}
		r.start()
		r.create(newPod("a"))
		pass(10 * settle)
		r.is("a", v1.PodRunning, "")
		assert.Less(t, len(r.fake.takeCalls()), 15)
	})
}

func TestOutageChangesNoStatus(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.create(newPod("a"))
		r.takeSent()
		r.fake.hookBefore(failWith(podbridge.ErrTransient), everyCall...)
		pass(2 * startTimeout)
		r.start()
		r.create(r.pod("a"))
		pass(2 * startTimeout)
		assert.Empty(t, r.takeSent())
	})
}

func TestWorkloadThatIsMissingBrieflyIsNotLost(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.start()
		r.create(newPod("a"))
		w := r.fake.workload("a")
		r.fake.forget("a")
		pass(settle - time.Second)
		r.fake.put(w)
		pass(2 * settle)
		r.is("a", v1.PodRunning, "")
	})
}

func TestLostWorkloadFailsItsPodAndNeverRunsAgain(t *testing.T) {
	for name, lose := range map[string]func(*fake){
		"gone":        func(f *fake) { f.forget("a") },
		"partly gone": func(f *fake) { f.change("a", func(w *backend.Workload) { w.Incomplete = true }) },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.start()
				r.create(newPod("a", withPolicy(v1.RestartPolicyAlways)))
				lose(r.fake)
				pass(poll + settle)
				r.is("a", v1.PodFailed, provider.ReasonWorkloadLost)
				assert.Equal(t, "ContainerStatusUnknown", r.status("a").ContainerStatuses[0].State.Terminated.Reason)

				r.create(r.pod("a"))
				pass(time.Hour)
				assert.Equal(t, 1, r.fake.timesRun("a"))
				assert.Empty(t, r.fake.held())
				assert.Equal(t, []string{provider.ReasonWorkloadLost}, r.takeReasons())
			})
		})
	}
}

func TestLostWorkloadThatComesBackIsEnded(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.create(newPod("a"))
		w := r.fake.workload("a")
		r.fake.forget("a")
		pass(poll + settle)
		r.fake.put(w)
		pass(poll)
		r.is("a", v1.PodFailed, provider.ReasonWorkloadLost)
		assert.Empty(t, r.fake.held())
	})
}

func TestCreateThatWasCutShortIsCompleted(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.put(backend.Workload{Identity: podbridge.IdentityOf("", "node", newPod("a")), Incomplete: true})
		r.start()
		pass(2 * settle)
		r.create(newPod("a"))
		r.is("a", v1.PodRunning, "")
		assert.False(t, r.fake.workload("a").Incomplete)
	})
}

func TestCreateThatUndoesItsWorkIsTriedAgain(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.fake.hookAfter(func(ctx context.Context, uid types.UID) error {
			r.fake.hookAfter(nil, "Create")
			time.Sleep(2 * poll)
			r.fake.forget(uid)
			return failWith(podbridge.ErrTransient)(ctx, uid)
		}, "Create")
		r.start()
		r.create(newPod("a"))
		pass(poll)
		r.is("a", v1.PodPending, "")
		pass(3 * settle)
		r.is("a", v1.PodRunning, "")
	})
}

func TestWorkloadIsAdvancedStepByStep(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.born = func(w *backend.Workload) {
			w.NeedsAdvance = true
			w.Observation.Containers = []status.Container{{Name: "sidecar", State: status.Waiting}, {Name: "main", State: status.Waiting}}
		}
		r.withAbilities().start()
		r.create(newPod("a", func(pod *v1.Pod) {
			pod.Spec.InitContainers = []v1.Container{{Name: "sidecar", Image: "proxy:1", RestartPolicy: ptr.To(v1.ContainerRestartPolicyAlways)}}
		}))
		r.is("a", v1.PodRunning, "")
		pass(time.Minute)
		assert.Equal(t, []string{"Advance", "Advance"}, r.fake.takeCalls("List", "Get", "Create"))
	})
}

func TestAdvanceThatDoesNothingBacksOff(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.born = func(w *backend.Workload) { w.NeedsAdvance = true }
		r.withAbilities().start()
		r.create(newPod("a"))
		pass(time.Minute)
		assert.InDelta(t, 8, len(r.fake.takeCalls("List", "Get", "Create")), 3)
	})
}

func TestAdvanceThatKeepsFailingIsTold(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.born = awaitAdvance
		r.fake.hookBefore(failWith(podbridge.ErrDenied), "Advance")
		r.withAbilities().start()
		r.create(newPod("a"))
		assert.Empty(t, r.takeEvents())
		pass(time.Hour)
		assert.Equal(t, []string{provider.ReasonFailedSync}, r.takeReasons())
		r.fake.hookBefore(nil, "Advance")
		pass(longestDelay)
		r.is("a", v1.PodRunning, "")
	})
}

func TestOtherNodesWorkloadsAreLeftAlone(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.put(backend.Workload{Identity: podbridge.IdentityOf("", "other", newPod("a"))})
		r.fake.put(backend.Workload{Identity: podbridge.IdentityOf("other", "node", newPod("b"))})
		r.withLister().start()
		pods, err := r.GetPods(t.Context())
		require.NoError(t, err)
		assert.Empty(t, pods)
		pass(time.Hour)
		assert.Len(t, r.fake.held(), 2)
	})
}
