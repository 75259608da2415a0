package web_test

import (
	"context"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/journal"
	"github.com/podbridge/podbridge/web"
)

// followed is a broker that tells of changes, and a watcher of it.
type followed struct {
	*memory
	journal  atomic.Pointer[journal.Journal]
	watcher  *web.Watcher
	notified chan *v1.Pod
	lists    atomic.Int32
}

func (f *followed) Changes(ctx context.Context, mark string) (backend.Changes, error) {
	return f.journal.Load().Changes(ctx, mark)
}

func (f *followed) changed(name string) {
	f.journal.Load().Add(podbridge.Identity{Namespace: "shop", Name: name})
}

// follow returns once each of the pods "0", "1" and so on has been reported.
func follow(t testing.TB, pods int) *followed {
	f := &followed{memory: newMemory(), notified: make(chan *v1.Pod, pods+10)}
	f.journal.Store(new(journal.Journal))
	for i := range pods {
		require.NoError(t, f.CreatePod(t.Context(), newPod(strconv.Itoa(i))))
	}
	broker := handlerOf(t, f)
	address := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/getPods" {
			f.lists.Add(1)
		}
		broker.ServeHTTP(w, r)
	}))
	f.watcher = newClient(t, web.Config{URL: address, Token: token}).Watch(web.WatchOptions{Interval: time.Millisecond})
	f.watcher.NotifyPods(t.Context(), func(pod *v1.Pod) { f.notified <- pod })
	for range pods {
		<-f.notified
	}
	return f
}

func (f *followed) next() string {
	pod := <-f.notified
	return string(pod.UID) + " " + string(pod.Status.Phase)
}

func TestAChangeCostsNoList(t *testing.T) {
	f := follow(t, 3)
	f.setPhase("1", v1.PodSucceeded)
	f.changed("1")
	f.changed("1")
	assert.Equal(t, "uid-1 Succeeded", f.next())

	require.NoError(t, f.DeletePod(t.Context(), newPod("2")))
	f.changed("2")
	assert.Equal(t, "uid-2 Failed", f.next(), "a pod that the broker has lost")

	require.NoError(t, f.watcher.UpdatePod(t.Context(), newPod("0")))
	successor := newPod("0")
	successor.UID = "second"
	require.NoError(t, f.CreatePod(t.Context(), successor))
	f.changed("0")
	assert.Equal(t, []string{"uid-0 Failed", "second Running"}, []string{f.next(), f.next()})
	assert.EqualValues(t, 1, f.lists.Load())
}

func TestABrokerThatLostItsChangesIsListed(t *testing.T) {
	f := follow(t, 2)
	f.setPhase("0", v1.PodSucceeded)
	before := f.journal.Swap(new(journal.Journal))
	before.Add(podbridge.Identity{Namespace: "shop", Name: "1"})
	assert.Equal(t, "uid-0 Succeeded", f.next())
	assert.EqualValues(t, 2, f.lists.Load())
}

// BenchmarkOneChangeAmong10000 measures the time from a change at the broker to the host's notification.
func BenchmarkOneChangeAmong10000(b *testing.B) {
	f := follow(b, 10_000)
	for i := 0; b.Loop(); i++ {
		f.setPhase("0", []v1.PodPhase{v1.PodPending, v1.PodRunning}[i%2])
		f.changed("0")
		<-f.notified
	}
	b.ReportMetric(float64(f.lists.Load()), "lists")
}
