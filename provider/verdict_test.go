package provider_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/provider"
)

// shiftClock moves a workload's times, as a back end whose clock is wrong would give them.
func shiftClock(by time.Duration) func(*backend.Workload) {
	return func(w *backend.Workload) {
		w.Observation.StartedAt = time.Now().Add(by)
		for i := range w.Observation.Containers {
			c := &w.Observation.Containers[i]
			c.StartedAt, c.Exit.StartedAt, c.Exit.FinishedAt = c.StartedAt.Add(by), c.Exit.StartedAt.Add(by), c.Exit.FinishedAt.Add(by)
		}
	}
}

func TestPodThatEndsJustBeforeItsDeadlineSucceeds(t *testing.T) {
	for name, then := range map[string]func(*rig){
		"between two lists": func(*rig) {},
		"in an outage": func(r *rig) {
			r.fake.hookBefore(failWith(podbridge.ErrTransient), everyCall...)
			pass(time.Hour)
			r.fake.hookBefore(nil, everyCall...)
		},
		"on a clock that is ahead": func(r *rig) { r.fake.change("a", shiftClock(time.Hour)) },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.start()
				r.create(newPod("a", withDeadline(63)))
				pass(62 * time.Second)
				r.fake.change("a", exitWith(0))
				then(r)
				pass(longestDelay)
				r.is("a", v1.PodSucceeded, "")
				assert.Equal(t, []types.UID{"a"}, r.fake.held())
			})
		})
	}
}

func TestDeadlineDoesNotCountFromTheBackEndsClock(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.fake.born = shiftClock(-time.Hour)
		r.start()
		r.create(newPod("a"))
		r.start()
		r.create(newPod("a", withDeadline(60)))
		pass(59 * time.Second)
		r.is("a", v1.PodRunning, "")
		pass(time.Second)
		r.is("a", v1.PodFailed, provider.ReasonDeadlineExceeded)
	})
}

func TestNextProviderFailsAPodThatWasStoppedForItsDeadline(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.hookBefore(take(20*time.Second), "Create")
		r.fake.hookAfter(hang, "Stop")
		r.withAbilities().start()
		r.create(newPod("a", withDeadline(60)))
		r.fake.hookBefore(hang, "List")
		pass(time.Minute)
		r.is("a", v1.PodRunning, "")

		r.fake.hookAfter(nil, "Stop")
		r.start()
		r.create(r.pod("a"))
		r.is("a", v1.PodFailed, provider.ReasonDeadlineExceeded)
		assert.Zero(t, r.status("a").ContainerStatuses[0].State.Terminated.ExitCode)
		assert.Empty(t, condition(r.status("a"), "podbridge/DeadlineExceeded"))
	})
}

func TestAWorkloadThatIsGoneAfterItsDeadlineIsNotLost(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.start()
		r.create(newPod("a", withDeadline(60)))
		pass(time.Second)
		r.stop()
		pass(2 * time.Minute)
		r.fake.forget(r.pod("a").UID)

		r.start()
		r.create(r.pod("a"))
		pass(time.Minute)
		r.is("a", v1.PodFailed, provider.ReasonDeadlineExceeded)
	})
}

func TestDeadlineCanBeSwitchedOff(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.cfg.DisabledDuties = podbridge.DutyDeadline
		r.start()
		r.create(newPod("a", withDeadline(60)))
		pass(time.Hour)
		r.is("a", v1.PodRunning, "")
	})
}

// scripted lists what it is told to.
type scripted struct {
	*fake
	next *atomic.Pointer[[]backend.Workload]
}

func (s scripted) List(context.Context) ([]backend.Workload, error) {
	return slices.Clone(*s.next.Load()), nil
}

func (r *rig) withScriptedLists() (list func(...backend.Workload)) {
	s := scripted{r.fake, new(atomic.Pointer[[]backend.Workload])}
	r.backend = s
	s.next.Store(new([]backend.Workload))
	return func(workloads ...backend.Workload) { s.next.Store(&workloads) }
}

func TestWorkloadThatASlowGetFindsIsNotLost(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		list := r.withScriptedLists()
		r.start()
		r.create(newPod("a"))
		r.fake.hookAfter(take(2*settle), "Get")
		pass(poll + settle + time.Second)
		list(r.fake.workload("a"))
		pass(poll)
		list()
		pass(10 * settle)
		r.is("a", v1.PodRunning, "")
		assert.Equal(t, []types.UID{"a"}, r.fake.held())
	})
}

func TestStaleListDeletesNoFinishedPodsLogs(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		list := r.withScriptedLists()
		r.start()
		r.create(newPod("a"))
		running := r.fake.workload("a")
		r.fake.change("a", exitWith(0))
		list(r.fake.workload("a"))
		pass(poll)
		list(running)
		pass(10 * poll)
		r.is("a", v1.PodSucceeded, "")
		assert.Equal(t, []types.UID{"a"}, r.fake.held())
	})
}

func TestLateCallForAReplacedPodChangesNothing(t *testing.T) {
	bornAt := func(hour int) func(*v1.Pod) {
		return func(pod *v1.Pod) { pod.CreationTimestamp = metav1.Date(1999, 1, 1, hour, 0, 0, 0, time.UTC) }
	}
	for name, lister := range map[string]bool{"by the lister's UID": true, "by the time of creation": false} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				old, live := newPod("a", withUID("old")), newPod("a", withUID("live"))
				if lister {
					r.withLister()
				} else {
					bornAt(1)(old)
					bornAt(2)(live)
				}
				r.start()
				r.create(live)
				require.NoError(t, r.UpdatePod(t.Context(), old))
				pods, err := r.GetPods(t.Context())
				require.NoError(t, err)
				assert.Len(t, pods, 1)
				pass(time.Hour)
				assert.Equal(t, []types.UID{"live"}, r.fake.held())
				assert.Zero(t, r.fake.timesRun("old"))
				r.is("a", v1.PodRunning, "")
			})
		})
	}
}

func TestCallThatIsAheadOfTheListerTakesEffectLater(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.withLister().start()
		r.create(newPod("a", withUID("old")))
		require.NoError(t, r.CreatePod(t.Context(), newPod("a", withUID("new"))))
		pass(2 * poll)
		assert.Equal(t, []types.UID{"old"}, r.fake.held())
		r.store(newPod("a", withUID("new")))
		pass(poll)
		assert.Equal(t, []types.UID{"new"}, r.fake.held())
	})
}

func TestDeleteThatWrapsANotFoundIsTriedAgain(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.create(newPod("a"))
		r.fake.hookBefore(failWrappingNotFound, everyCall...)
		r.delete("a", 0)
		pass(time.Hour)
		r.is("a", v1.PodRunning, "")
		r.fake.hookBefore(nil, "Delete")
		pass(longestDelay)
		assert.Empty(t, r.fake.held())
	})
}

func TestThrottlingIsNoOutage(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.fake.hookBefore(throttle, everyCall...)
		r.create(newPod("a"))
		pass(2 * startTimeout)
		r.fake.hookBefore(nil, "Get")
		pass(2 * startTimeout)
		r.is("a", v1.PodPending, backend.ReasonThrottled)
		assert.True(t, r.nodeReady())
		r.fake.hookBefore(nil, everyCall...)
		pass(longestDelay)
		r.is("a", v1.PodRunning, "")
	})
}

func TestPodThatAKubeletWouldRejectFailsWithItsReason(t *testing.T) {
	for _, reason := range []string{"PodOSNotSupported", "SysctlForbidden"} {
		bubble(t, func(t *testing.T, r *rig) {
			r.fake.hookBefore(func(context.Context, types.UID) error {
				return &podbridge.Error{Kind: podbridge.ErrRefused, Reason: reason, Message: "not here"}
			}, "Create")
			r.start()
			r.create(newPod("a", withPolicy(v1.RestartPolicyAlways)))
			r.is("a", v1.PodFailed, reason)
			assert.Contains(t, r.status("a").Message, "Pod was rejected: ")
			assert.Equal(t, []string{reason}, r.takeReasons())
		})
	}
}
