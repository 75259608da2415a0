package provider_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/provider"
	"github.com/podbridge/podbridge/status"
)

func TestRunningPodIsAdoptedWithoutACallOrANotification(t *testing.T) {
	for name, listTakes := range map[string]time.Duration{"listed first": 0, "claimed first": time.Second} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.start()
				r.create(newPod("a"))
				pass(time.Minute)
				r.takeSent()
				r.fake.takeCalls()

				r.fake.hookBefore(take(listTakes), "List")
				r.start()
				r.update("a", func(*v1.Pod) {})
				pass(time.Minute)
				assert.Empty(t, r.takeSent())
				assert.Empty(t, r.fake.takeCalls("List"))

				r.fake.change("a", exitWith(0))
				pass(2 * poll)
				r.is("a", v1.PodSucceeded, "")
			})
		})
	}
}

func TestPodIsAdoptedThoughItsStatusWasNeverWrittenAndItsSecretIsGone(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.create(newPod("a"))
		r.fake.hookBefore(failWith(podbridge.ErrTransient), "List")
		r.start()
		r.create(newPod("a", withSecret))
		r.is("a", v1.PodRunning, "")
		assert.Equal(t, 1, r.fake.timesRun("a"))
	})
}

func TestPodThatTheBackEndForgotIsNotRunByTheNextProvider(t *testing.T) {
	for name, c := range map[string]struct {
		born   func(*backend.Workload)
		phase  v1.PodPhase
		reason string
	}{
		"finished":        {exitWith(0), v1.PodSucceeded, ""},
		"last seen alive": {nil, v1.PodFailed, provider.ReasonWorkloadLost},
		"never seen to start": {
			func(w *backend.Workload) { w.Observation = status.Observation{} }, v1.PodFailed, provider.ReasonWorkloadLost,
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.fake.born = c.born
				r.start()
				r.create(newPod("a"))
				r.stop()
				r.fake.forget("a")
				r.start()
				r.create(r.pod("a"))
				pass(time.Hour)
				r.is("a", c.phase, c.reason)
				assert.Equal(t, 1, r.fake.timesRun("a"))
			})
		})
	}
}

func TestPodThatOnlyWaitedIsRunByTheNextProvider(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.fake.hookBefore(failWith(podbridge.ErrNoCapacity), "Create")
		r.start()
		r.create(newPod("a"))
		r.stop()
		r.fake.hookBefore(nil, "Create")
		r.start()
		r.create(r.pod("a"))
		r.is("a", v1.PodRunning, "")
	})
}

func TestUnclaimedWorkloadCanBeFoundAndDeleted(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.create(newPod("b"))
		r.create(newPod("a", withUID("uid-a")))
		r.fake.change("b", exitWith(0))
		r.fake.hookBefore(take(time.Second), "List")
		r.start()

		pod, err := r.GetPod(t.Context(), "team", "b")
		require.NoError(t, err, "the question waits for the first list")
		assert.Equal(t, v1.PodSucceeded, pod.Status.Phase)
		assert.NotEqual(t, newPod("b").Spec.Containers, pod.Spec.Containers, "so that virtual-kubelet calls UpdatePod")
		pods, err := r.GetPods(t.Context())
		require.NoError(t, err)
		require.Len(t, pods, 2)
		assert.Equal(t, []string{"team", "a", "uid-a"}, []string{pods[0].Namespace, pods[0].Name, string(pods[0].UID)})

		require.NoError(t, r.DeletePod(t.Context(), pods[0]))
		synctest.Wait()
		assert.Equal(t, []types.UID{"b"}, r.fake.held())

		r.fake.forget("b")
		pass(2 * settle)
		pods, err = r.GetPods(t.Context())
		require.NoError(t, err)
		assert.Empty(t, pods)
	})
}

func TestFailedListIsNotAnEmptyOne(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.hookBefore(failWith(podbridge.ErrNotFound), "List")
		r.start()
		_, err := r.GetPods(t.Context())
		assert.ErrorIs(t, err, podbridge.ErrTransient)
		_, err = r.GetPod(t.Context(), "team", "a")
		assert.ErrorIs(t, err, podbridge.ErrTransient)
		assert.NotErrorIs(t, err, podbridge.ErrNotFound)
	})
}

func TestGetPodsWaitsOutAShortOutage(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.create(newPod("a"))
		r.fake.hookBefore(failWith(podbridge.ErrTransient), "List")
		r.start()
		time.AfterFunc(3*time.Second, func() { r.fake.hookBefore(nil, "List") })
		pods, err := r.GetPods(t.Context())
		require.NoError(t, err)
		assert.Len(t, pods, 1)
	})
}
