package web_test

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/web"
)

// A stepper runs a watcher one round at a time, by holding back its lists.
type stepper struct {
	*web.Watcher
	asked    chan chan http.Handler // Each list waits for the handler that is to answer it.
	waiting  chan http.Handler
	notified chan *v1.Pod
	errs     chan error
	broker   http.Handler
	gets     chan string
}

func newStepper(t *testing.T, m *memory) *stepper {
	s := &stepper{
		asked: make(chan chan http.Handler), notified: make(chan *v1.Pod, 10), errs: make(chan error, 10),
		broker: handlerOf(t, m), gets: make(chan string, 10),
	}
	address := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/getPods" {
			if r.Method == http.MethodGet {
				s.gets <- r.URL.Query().Get("name")
			}
			s.broker.ServeHTTP(w, r)
			return
		}
		turn := make(chan http.Handler)
		s.asked <- turn
		select {
		case h := <-turn:
			h.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}))
	c := newClient(t, web.Config{URL: address, Token: token})
	s.Watcher = c.Watch(web.WatchOptions{Interval: time.Millisecond, OnError: func(err error) { s.errs <- err }})
	s.NotifyPods(t.Context(), func(pod *v1.Pod) { s.notified <- pod })
	s.waiting = <-s.asked
	return s
}

// round has h answer the list that is waiting, and returns what was notified.
func (s *stepper) round(h http.Handler) (pods []*v1.Pod, summary []string) {
	s.waiting <- h
	s.waiting = <-s.asked
	for len(s.notified) > 0 {
		pod := <-s.notified
		pods, summary = append(pods, pod), append(summary, string(pod.UID)+" "+string(pod.Status.Phase))
	}
	return pods, summary
}

func (s *stepper) expect(t *testing.T, h http.Handler, want ...string) {
	t.Helper()
	_, got := s.round(h)
	assert.ElementsMatch(t, want, got)
}

func TestWatcherReportsChangesOnly(t *testing.T) {
	m := newMemory()
	require.NoError(t, m.CreatePod(t.Context(), newPod("a")))
	require.NoError(t, m.CreatePod(t.Context(), newPod("b")))
	s := newStepper(t, m)
	s.expect(t, s.broker, "uid-a Running", "uid-b Running")
	s.expect(t, s.broker)

	m.setPhase("a", v1.PodSucceeded)
	s.expect(t, s.broker, "uid-a Succeeded")
	require.NoError(t, s.DeletePod(t.Context(), newPod("a")))
	s.expect(t, s.broker)

	namesake := newPod("b")
	namesake.UID = "second"
	require.NoError(t, m.CreatePod(t.Context(), namesake))
	s.expect(t, s.broker, "second Running")
	assert.Empty(t, s.gets, "no call per pod")
}

func TestWatcherEndsAPodOnlyWhenItIsGone(t *testing.T) {
	m := newMemory()
	require.NoError(t, m.CreatePod(t.Context(), newPod("a")))
	s := newStepper(t, m)
	s.expect(t, s.broker, "uid-a Running")

	s.expect(t, answering(http.StatusForbidden, ""))
	require.ErrorIs(t, <-s.errs, podbridge.ErrDenied)
	s.expect(t, answering(http.StatusOK, "[]"))
	assert.Equal(t, "a", <-s.gets)

	require.NoError(t, s.DeletePod(t.Context(), newPod("a")))
	s.expect(t, s.broker) // This round began before the delete.
	pods, summary := s.round(s.broker)
	require.Equal(t, []string{"uid-a Failed"}, summary)
	assert.Equal(t, "ContainerStatusUnknown", pods[0].Status.ContainerStatuses[0].State.Terminated.Reason)
	s.expect(t, s.broker)
}

func TestWatcherFollowsWhatItCreated(t *testing.T) {
	m := newMemory()
	s := newStepper(t, m)
	require.NoError(t, s.CreatePod(t.Context(), newPod("kept")))
	require.NoError(t, s.CreatePod(t.Context(), newPod("lost")))
	require.NoError(t, m.DeletePod(t.Context(), newPod("lost")))
	s.expect(t, answering(http.StatusOK, "[]"))
	s.expect(t, s.broker, "uid-kept Running", "uid-lost Failed")
}

func listing(t *testing.T, pods ...*v1.Pod) http.Handler {
	text, err := json.Marshal(pods)
	require.NoError(t, err)
	return answering(http.StatusOK, string(text))
}

func TestWatcherTellsNamesakesApart(t *testing.T) {
	old, current := newPod("a"), newPod("a")
	old.UID, old.DeletionTimestamp, old.Status.Phase = "old", ptr.To(metav1.Now()), v1.PodFailed
	current.Status.Phase = v1.PodRunning
	s := newStepper(t, newMemory())
	s.expect(t, listing(t, old, current), "uid-a Running")
	s.expect(t, listing(t, current, old))

	require.NoError(t, s.CreatePod(t.Context(), newPod("a")))
	s.expect(t, s.broker)
	s.expect(t, listing(t, old))
}

func TestWatcherDeletesAgainWhatABrokerForgotToDelete(t *testing.T) {
	m := newMemory()
	require.NoError(t, m.CreatePod(t.Context(), newPod("a")))
	s := newStepper(t, m)
	s.expect(t, s.broker, "uid-a Running")
	require.NoError(t, s.DeletePod(t.Context(), newPod("a")))

	// It comes back from a restart with the workloads alone.
	for _, name := range []string{"a", "unclaimed"} {
		require.NoError(t, m.CreatePod(t.Context(), &v1.Pod{ObjectMeta: newPod(name).ObjectMeta}))
	}
	s.expect(t, answering(http.StatusForbidden, "")) // This round began before the delete.
	s.expect(t, s.broker)
	s.expect(t, s.broker, "uid-a Failed")
	m.locked(func() { assert.Len(t, m.pods, 1) })
}

func TestWatcherSaysThatABrokerListsNoSpecs(t *testing.T) {
	s := newStepper(t, newMemory())
	require.NoError(t, s.CreatePod(t.Context(), newPod("a")))
	for range 3 {
		s.expect(t, listing(t, &v1.Pod{ObjectMeta: newPod("a").ObjectMeta}))
	}
	require.Len(t, s.errs, 1)
	assert.ErrorContains(t, <-s.errs, "still lists shop/a without its spec")
}
