package provider_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/provider"
)

func TestGetPodLetsVirtualKubeletNoticeANamesake(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.create(newPod("a"))
		pod, err := r.GetPod(t.Context(), "team", "a")
		require.NoError(t, err)
		assert.NotEqual(t, newPod("a", withUID("new")).Annotations, pod.Annotations, "without a lister, it must call UpdatePod")
		assert.Empty(t, r.takeSent()[0].Annotations)

		r.withLister().start()
		r.create(r.pod("a"))
		pod, err = r.GetPod(t.Context(), "team", "a")
		require.NoError(t, err)
		assert.Equal(t, r.pod("a"), pod)
		r.store(newPod("a", withUID("new")))
		_, err = r.GetPod(t.Context(), "team", "a")
		assert.ErrorIs(t, err, podbridge.ErrNotFound, "with one, it must call CreatePod")
	})
}

func TestPodsAreHandedOutAsCopies(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		given := newPod("a")
		r.create(given)
		one, _ := r.GetPod(t.Context(), "team", "a")
		all, _ := r.GetPods(t.Context())
		for _, pod := range append(r.takeSent(), given, one, all[0]) {
			pod.Spec.Containers[0].Image = "changed"
		}
		st, _ := r.GetPodStatus(t.Context(), "team", "a")
		st.ContainerStatuses[0].Image = "changed"
		one, _ = r.GetPod(t.Context(), "team", "a")
		assert.NotContains(t, one.String(), "changed")
	})
}

func TestPodComesBackExactlyAsItWasGiven(t *testing.T) {
	// virtual-kubelet leaves an empty list here, and tells it from none.
	emptyList := func(pod *v1.Pod) { pod.Spec.Containers[0].EnvFrom = []v1.EnvFromSource{} }
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		for _, given := range []*v1.Pod{newPod("a", withToken, withSecret, withDeadline(60)), newPod("b", emptyList)} {
			r.create(given)
			got, err := r.GetPod(t.Context(), "team", given.Name)
			require.NoError(t, err)
			assert.Equal(t, given.Spec, got.Spec)
		}
	})
}

func TestBlockedCallbackHoldsUpNoWorkAndGetsTheLatestStatus(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.hookBefore(take(time.Second), "Create")
		r.start()
		unblock := make(chan struct{})
		r.NotifyPods(t.Context(), func(pod *v1.Pod) {
			if pod.Name == "a" {
				<-unblock
			}
			r.notified(pod)
		})
		r.create(newPod("a"))
		r.create(newPod("b"))
		pass(time.Second)
		r.fake.change("a", exitWith(0))
		pass(poll)
		r.is("b", v1.PodRunning, "")
		r.takeSent()

		close(unblock)
		synctest.Wait()
		sent := r.takeSent()
		require.Len(t, sent, 2)
		assert.Equal(t, []v1.PodPhase{v1.PodPending, v1.PodSucceeded}, []v1.PodPhase{sent[0].Status.Phase, sent[1].Status.Phase})
	})
}

func TestNextSubscriberGetsWhatNobodyHeard(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.create(newPod("heard"))
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		r.NotifyPods(ended, r.notified)
		r.takeSent()
		r.create(newPod("unheard"))
		assert.Empty(t, r.takeSent())

		r.NotifyPods(t.Context(), r.notified)
		synctest.Wait()
		assert.Len(t, r.takeSent(), 1)
		r.is("unheard", v1.PodRunning, "")
	})
}

const gate = "example.com/in-service"

func withGate(pod *v1.Pod) { pod.Spec.ReadinessGates = []v1.PodReadinessGate{{ConditionType: gate}} }

func openGate(pod *v1.Pod) {
	pod.Status.Conditions = append(pod.Status.Conditions, v1.PodCondition{Type: gate, Status: v1.ConditionTrue})
}

func TestReadinessGateOpens(t *testing.T) {
	for name, open := range map[string]func(*rig){
		"by UpdatePod":  func(r *rig) { r.update("a", openGate) },
		"by the lister": func(r *rig) { r.edit("a", openGate); pass(poll) },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.withLister().start()
				r.create(newPod("a", withGate))
				assert.Equal(t, v1.ConditionFalse, condition(r.status("a"), v1.PodReady))
				open(r)
				assert.Equal(t, v1.ConditionTrue, condition(r.status("a"), v1.PodReady))
				assert.Equal(t, v1.ConditionTrue, condition(r.status("a"), gate))
				assert.Empty(t, r.takeEvents())
			})
		})
	}
}

func TestNotificationHasTheLatestOfWhatOthersWrite(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.withChanges().withLister().start()
		r.create(newPod("a"))
		pass(time.Second)
		r.takeSent()
		r.edit("a", func(pod *v1.Pod) {
			pod.Labels = map[string]string{"track": "canary"}
			openGate(pod)
		})
		r.fake.change("a", exitWith(0))
		synctest.Wait()
		sent := r.takeSent()
		require.Len(t, sent, 1)
		assert.Equal(t, "canary", sent[0].Labels["track"])
		assert.Equal(t, v1.ConditionTrue, condition(sent[0].Status, gate))
	})
}

func TestReadinessThatTheNodeControllerTookIsPutRight(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.withLister().start()
		r.create(newPod("a"))
		r.takeSent()
		r.edit("a", func(pod *v1.Pod) {
			for i := range pod.Status.Conditions {
				if c := &pod.Status.Conditions[i]; c.Type == v1.PodReady {
					c.Status = v1.ConditionFalse
				}
			}
		})
		pass(time.Hour)
		assert.Equal(t, v1.ConditionTrue, condition(r.status("a"), v1.PodReady))
		assert.Len(t, r.takeSent(), 1)
	})
}

func TestWorkloadOfAPodThatOthersFailedIsEnded(t *testing.T) {
	for name, restart := range map[string]bool{"claimed": false, "unclaimed": true} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.withLister().start()
				r.create(newPod("a"))
				r.create(newPod("done"))
				r.fake.change("done", exitWith(0))
				pass(poll)
				if restart {
					r.start()
				}
				r.edit("a", func(pod *v1.Pod) { pod.Status.Phase, pod.Status.Reason = v1.PodFailed, "Evicted" })
				pass(poll)
				assert.Equal(t, []types.UID{"done"}, r.fake.held())
				r.is("a", v1.PodFailed, "Evicted")
			})
		})
	}
}

func TestWorkloadWhoseDeletionTheHostMissedIsRemoved(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.withLister().start()
		for _, name := range []string{"claimed", "dangling", "kept", "renamed"} {
			r.create(newPod(name))
		}
		r.start()
		r.create(r.pod("claimed"))
		r.remove("claimed")
		r.remove("dangling")
		r.store(newPod("renamed", withUID("new")))
		pass(time.Hour)
		assert.Len(t, r.fake.held(), 4, "the lister may be empty until the host has called GetPods")

		_, err := r.GetPods(t.Context())
		require.NoError(t, err)
		pass(settle - time.Second)
		assert.Len(t, r.fake.held(), 4)
		pass(2 * poll)
		assert.Equal(t, []types.UID{"kept"}, r.fake.held())
	})
}

func TestListerThatFailsRemovesNothing(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.cfg.Pods = func(string, string) (*v1.Pod, error) { return nil, errors.New("not synced") }
		r.start()
		r.create(newPod("a"))
		_, err := r.GetPods(t.Context())
		require.NoError(t, err)
		pass(time.Hour)
		r.is("a", v1.PodRunning, "")
	})
}

func TestUpdateThatCannotBeAppliedIsTold(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.create(newPod("a"))
		r.takeSent()
		r.update("a", func(pod *v1.Pod) {
			pod.Labels = map[string]string{"track": "canary"}
			pod.Spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}}
		})
		assert.Empty(t, r.takeEvents())
		assert.Empty(t, r.takeSent())

		r.update("a", func(pod *v1.Pod) {
			pod.Spec.Containers[0].Image = "app:2"
			pod.Spec.Containers[0].Resources.Limits = v1.ResourceList{v1.ResourceCPU: resource.MustParse("2")}
			pod.Spec.EphemeralContainers = make([]v1.EphemeralContainer, 1)
		})
		r.update("a", func(*v1.Pod) {})
		events := r.takeEvents()
		require.Len(t, events, 1)
		assert.Equal(t, provider.ReasonUpdateNotApplied, events[0].Reason)
		assert.Contains(t, events[0].Message, "spec.containers[0].image, spec.containers[0].resources, spec.ephemeralContainers[0]")
		assert.Equal(t, "app:1", r.status("a").ContainerStatuses[0].Image)
		assert.Equal(t, 1, r.fake.timesRun("a"))
	})
}

func TestUpdateDuringTheCreateIsTold(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.hookBefore(take(time.Second), "Create")
		r.start()
		r.create(newPod("a"))
		r.update("a", func(pod *v1.Pod) { pod.Spec.Containers[0].Image = "app:2" })
		pass(time.Second)
		assert.Equal(t, []string{provider.ReasonUpdateNotApplied}, r.takeReasons())
		assert.Equal(t, "app:1", r.status("a").ContainerStatuses[0].Image)
	})
}

func TestPendingPodThatAFinalizerHoldsIsEnded(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.withLister().start()
		r.create(newPod("a", withSecret))
		r.edit("a", func(pod *v1.Pod) { pod.DeletionTimestamp = &pod.CreationTimestamp })
		pass(poll)
		r.is("a", v1.PodFailed, "")
		assertAllTerminated(t, r.status("a"), 1)
	})
}
