package provider_test

import (
	"context"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/provider"
)

// answerGrace is how long a call that starts something goes on after its pod has ended.
const answerGrace = 2 * time.Second

func assertAllTerminated(t *testing.T, st v1.PodStatus, containers int) {
	t.Helper()
	all := slices.Concat(st.InitContainerStatuses, st.ContainerStatuses)
	require.Len(t, all, containers)
	for _, c := range all {
		assert.NotNil(t, c.State.Terminated, c.Name)
	}
}

func TestDeleteIsTriedUntilItIsDone(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.create(newPod("a"))
		r.fake.hookBefore(failWith(podbridge.ErrDenied), "Delete")
		r.delete("a", 30)
		pass(time.Hour)
		r.is("a", v1.PodRunning, "")
		_, err := r.GetPod(t.Context(), "team", "a")
		require.NoError(t, err)

		assert.Equal(t, []string{provider.ReasonFailedKillPod}, r.takeReasons())

		r.fake.hookBefore(nil, "Delete")
		pass(longestDelay)
		assert.Empty(t, r.fake.held())
		r.is("a", v1.PodFailed, "")
		assertAllTerminated(t, r.status("a"), 1)
		_, err = r.GetPod(t.Context(), "team", "a")
		assert.True(t, err.(interface{ NotFound() bool }).NotFound(), "virtual-kubelet does not unwrap")
	})
}

func TestDeleteReportsTheRealExitCodeWhereItCan(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.withAbilities().start()
		r.create(newPod("a", withPolicy(v1.RestartPolicyAlways)))
		r.delete("a", 30)
		r.is("a", v1.PodSucceeded, "")
		assert.Empty(t, r.fake.held())

		r.create(newPod("b"))
		r.fake.hookBefore(failWith(podbridge.ErrTransient), "Stop")
		r.delete("b", 30)
		r.is("b", v1.PodFailed, "")
		assert.Empty(t, r.fake.held())
	})
}

// A host removes the pod's object once GetPod no longer finds it, and asks when it is notified.
func TestTheEndOfADeletionIsReportedThoughTheStatusStays(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.hookBefore(take(time.Second), "Delete")
		r.withAbilities().start()
		r.create(newPod("a"))
		r.delete("a", 30)
		r.is("a", v1.PodSucceeded, "")
		r.takeSent()

		pass(time.Second)
		assert.Len(t, r.takeSent(), 1)
		_, err := r.GetPod(t.Context(), "team", "a")
		assert.ErrorIs(t, err, podbridge.ErrNotFound)
	})
}

func TestDeleteOfAPodThatNeverStarted(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.hookBefore(hang, "Create")
		r.start()
		r.create(newPod("a", func(pod *v1.Pod) { pod.Spec.InitContainers = []v1.Container{{Name: "init", Image: "app:1"}} }))
		r.delete("a", 30)
		pass(answerGrace)
		r.is("a", v1.PodFailed, "")
		assertAllTerminated(t, r.status("a"), 2)
		assert.Empty(t, r.takeEvents())
	})
}

func TestDeleteDoesNotOvertakeACreate(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.hookBefore(take(time.Second), "Create")
		r.start()
		r.create(newPod("a"))
		r.delete("a", 0)
		assert.NotContains(t, r.fake.takeCalls(), "Delete")
		pass(time.Second)
		assert.Equal(t, 1, r.fake.timesRun("a"), "the Create was given up before its answer")
		assert.Empty(t, r.fake.held())
		assertAllTerminated(t, r.status("a"), 1)
	})
}

func TestDeleteNeedsOnlyTheIdentity(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		for _, name := range []string{"a", "b", "c"} {
			r.create(newPod(name))
		}
		bare := func(name string, uid types.UID) *v1.Pod {
			pod := &v1.Pod{ObjectMeta: meta("team", name)}
			pod.UID = uid
			return pod
		}
		require.NoError(t, r.DeletePod(t.Context(), bare("a", "a")))
		require.NoError(t, r.DeletePod(t.Context(), bare("b", "")))
		require.ErrorIs(t, r.DeletePod(t.Context(), bare("d", "")), podbridge.ErrNotFound)
		synctest.Wait()
		assertAllTerminated(t, r.status("a"), 1)
		assert.Equal(t, []types.UID{"c"}, r.fake.held())

		r.fake.hookBefore(failWith(podbridge.ErrTransient), "List")
		r.start()
		require.NoError(t, r.DeletePod(t.Context(), bare("c", "c")))
		synctest.Wait()
		assert.Empty(t, r.fake.held())
	})
}

func TestSecondDeleteOnlyShortensTheGracePeriod(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.hookBefore(hang, "Delete")
		r.start()
		r.create(newPod("a"))
		for _, grace := range []int64{3600, 3600, 7200} {
			r.delete("a", grace)
		}
		pass(time.Hour)
		r.delete("a", 0)
		r.stop()
		assert.Equal(t, []*time.Duration{ptr.To(time.Hour), ptr.To(time.Duration(0))}, r.fake.graces)
	})
}

func TestDeletedPodStaysDeleted(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.create(newPod("a"))
		w := r.fake.workload("a")
		r.delete("a", 0)
		r.takeSent()

		require.NoError(t, r.CreatePod(t.Context(), newPod("a")))
		pass(time.Minute)
		assert.Equal(t, 1, r.fake.timesRun("a"), "a repeated create runs nothing")

		r.fake.put(w)
		pass(poll)
		assert.Empty(t, r.fake.held(), "a create that reaches the back end late is undone")
		assert.Empty(t, r.takeSent())
	})
}

func TestPodThatArrivesDeletedIsNotRun(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.create(newPod("a", func(pod *v1.Pod) { pod.DeletionTimestamp = &pod.CreationTimestamp }))
		assert.Zero(t, r.fake.timesRun("a"))
		assertAllTerminated(t, r.status("a"), 1)
	})
}

func TestDeadline(t *testing.T) {
	t.Run("keeps the logs where it can", func(t *testing.T) {
		bubble(t, func(t *testing.T, r *rig) {
			r.withAbilities().start()
			r.create(newPod("a", withDeadline(62)))
			pass(61 * time.Second)
			r.is("a", v1.PodRunning, "")
			pass(time.Second)
			r.is("a", v1.PodFailed, "DeadlineExceeded")
			assert.Zero(t, r.status("a").ContainerStatuses[0].State.Terminated.ExitCode)
			pass(time.Hour)
			assert.Equal(t, []string{"Stop"}, r.fake.takeCalls("List", "Get", "Create"))
			assert.Equal(t, []string{"DeadlineExceeded"}, r.takeReasons())
		})
	})
	t.Run("is reported only once nothing runs", func(t *testing.T) {
		bubble(t, func(t *testing.T, r *rig) {
			r.fake.hookBefore(failWith(podbridge.ErrTransient), "Delete")
			r.start()
			r.create(newPod("a", withDeadline(60), withPolicy(v1.RestartPolicyAlways)))
			pass(time.Hour)
			r.is("a", v1.PodRunning, "")
			r.fake.hookBefore(nil, "Delete")
			pass(longestDelay)
			r.is("a", v1.PodFailed, "DeadlineExceeded")
			assertAllTerminated(t, r.status("a"), 1)
			assert.Empty(t, r.fake.held())
		})
	})
	t.Run("ends a pod that waits", func(t *testing.T) {
		bubble(t, func(_ *testing.T, r *rig) {
			r.fake.hookBefore(hang, "Create")
			r.start()
			r.create(newPod("a", withDeadline(60), withSecret))
			r.create(newPod("b"))
			r.update("b", withDeadline(60))
			pass(time.Minute)
			r.is("a", v1.PodFailed, "DeadlineExceeded")
			pass(answerGrace)
			r.is("b", v1.PodFailed, "DeadlineExceeded")
		})
	})
	t.Run("can be set later, and counts from the start", func(t *testing.T) {
		bubble(t, func(_ *testing.T, r *rig) {
			r.start()
			r.create(newPod("a", withDeadline(math.MaxInt64)))
			pass(time.Minute)
			r.start()
			r.update("a", withDeadline(90))
			pass(29 * time.Second)
			r.is("a", v1.PodRunning, "")
			pass(time.Second)
			r.is("a", v1.PodFailed, "DeadlineExceeded")
		})
	})
	t.Run("is judged by when the pod ended unseen", func(t *testing.T) {
		bubble(t, func(_ *testing.T, r *rig) {
			r.start()
			r.create(newPod("early", withDeadline(60)))
			r.create(newPod("late", withDeadline(60)))
			r.stop()
			pass(59 * time.Second)
			r.fake.change("early", exitWith(0))
			pass(2 * time.Second)
			r.fake.change("late", exitWith(0))
			r.fake.hookBefore(take(time.Second), "List")
			r.start()
			r.create(r.pod("early"))
			r.create(r.pod("late"))
			pass(time.Second)
			r.is("early", v1.PodSucceeded, "")
			r.is("late", v1.PodFailed, "DeadlineExceeded")
		})
	})
	t.Run("stays the reason if the pod is deleted meanwhile", func(t *testing.T) {
		bubble(t, func(t *testing.T, r *rig) {
			r.fake.hookBefore(hang, "Delete")
			r.start()
			r.create(newPod("a", withDeadline(60)))
			pass(time.Minute)
			r.fake.hookBefore(nil, "Delete")
			r.delete("a", 0)
			r.is("a", v1.PodFailed, provider.ReasonDeadlineExceeded)
			assertAllTerminated(t, r.status("a"), 1)
		})
	})
}

func TestNamesakeReplacesTheOldWorkload(t *testing.T) {
	for _, name := range []string{"in one process", "after a restart", "before the first list"} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.fake.hookBefore(take(time.Minute), "Delete")
				r.start()
				r.create(newPod("a", withUID("old")))
				if name == "before the first list" {
					r.fake.hookBefore(take(time.Second), "List")
				}
				if name != "in one process" {
					r.start()
				}
				r.takeSent()
				r.store(newPod("a", withUID("new")))
				r.update("a", func(*v1.Pod) {})
				r.is("a", v1.PodRunning, "")
				pods, err := r.GetPods(t.Context())
				require.NoError(t, err)
				require.Len(t, pods, 1)
				assert.EqualValues(t, "new", pods[0].UID)

				pass(2 * time.Minute)
				assert.Equal(t, []types.UID{"new"}, r.fake.held())
				require.NoError(t, r.DeletePod(t.Context(), newPod("a", withUID("old"))))
				require.NoError(t, r.CreatePod(t.Context(), newPod("a", withUID("old"))))
				pass(time.Hour)
				assert.Equal(t, []types.UID{"new"}, r.fake.held())
				for _, pod := range r.takeSent() {
					assert.EqualValues(t, "new", pod.UID, "virtual-kubelet files statuses by name")
				}
			})
		})
	}
}

func TestEndOfAnUnknownNamesakeIsNotReported(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.create(newPod("a"))
		r.takeSent()
		require.NoError(t, r.DeletePod(t.Context(), newPod("a", withUID("old"))))
		synctest.Wait()
		assert.Empty(t, r.takeSent())
		assert.Equal(t, []types.UID{"a"}, r.fake.held())
	})
}

func TestRunEndsCallsAndLeavesWorkloads(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.withAbilities().withLister().start()
		r.create(newPod("a", withDeadline(60)))
		r.fake.hookBefore(hang, everyCall...)
		r.create(newPod("b"))
		pass(poll)
		r.takeSent()
		r.stop()
		pass(time.Hour)
		assert.Equal(t, []types.UID{"a"}, r.fake.held())
		assert.Empty(t, r.takeSent())
		assert.ErrorIs(t, r.Run(context.Background()), podbridge.ErrInvalid)
	})
}

func TestStopDoesNotOvertakeAStart(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.born = awaitAdvance
		r.fake.hookBefore(take(time.Second), "Advance")
		r.withAbilities().start()
		r.create(newPod("a"))
		r.delete("a", 0)
		assert.NotContains(t, r.fake.takeCalls(), "Stop")
		pass(time.Second)
		assert.Empty(t, r.fake.held())
		assert.Zero(t, r.status("a").ContainerStatuses[0].State.Terminated.ExitCode, "it ran, and was stopped")
	})
}
