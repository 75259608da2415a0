package web_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/hyper/hyperclient"
	"github.com/podbridge/podbridge/hyper/hypertest"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
	"github.com/podbridge/podbridge/web"
)

// A host can use a client wherever it uses a provider.
type wholeProvider interface {
	web.Provider
	web.Logger
	web.Node
	Exec(ctx context.Context, namespace, pod, container string, argv []string, streams backend.Streams) (int, error)
	NotifyPods(context.Context, func(*v1.Pod))
}

var _ = []wholeProvider{(*provider.Provider)(nil), (*web.Watcher)(nil)}

// startBroker runs a provider on the engine, until stop is called.
func startBroker(t *testing.T, engine string) (_ http.Handler, stop func()) {
	docker, err := hyperclient.New(hyperclient.Config{Host: engine, Node: "n"})
	require.NoError(t, err)
	p, err := provider.New(docker, provider.Config{Node: plan.Node{Name: "n"}, PollInterval: 20 * time.Millisecond})
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = p.Run(ctx) })
	stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		docker.Close()
	})
	t.Cleanup(stop)
	return handlerOf(t, p), stop
}

func TestAPodOutlivesItsBroker(t *testing.T) {
	engine := hypertest.New(hypertest.Options{})
	engineURL := serve(t, engine)
	t.Cleanup(engine.Close)
	var broker atomic.Value
	first, stop := startBroker(t, engineURL)
	broker.Store(first)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		broker.Load().(http.Handler).ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	w := newClient(t, web.Config{Token: token, URL: server.URL}).Watch(web.WatchOptions{Interval: 5 * time.Millisecond})

	var latest atomic.Pointer[v1.Pod]
	w.NotifyPods(t.Context(), func(pod *v1.Pod) {
		assert.Equal(t, "web", pod.Labels["app"], "a host would write the labels back")
		latest.Store(pod)
	})
	await := func(phase v1.PodPhase) {
		t.Helper()
		require.Eventually(t, func() bool { return latest.Load() != nil && latest.Load().Status.Phase == phase }, time.Minute, 5*time.Millisecond)
	}
	pod := newPod("web")
	pod.Labels = map[string]string{"app": "web"}
	require.NoError(t, w.CreatePod(t.Context(), pod))
	await(v1.PodRunning)

	stop()
	second, _ := startBroker(t, engineURL)
	broker.Store(second)
	server.CloseClientConnections() // A broker's requests end with its process.
	app := engine.Containers(map[string]string{"podbridge.container": "app"})
	require.Len(t, app, 1)
	require.NoError(t, engine.Log(app[0].ID, "last words\n"))
	require.NoError(t, engine.Exit(app[0].ID, 3))
	await(v1.PodFailed)
	assert.EqualValues(t, 3, latest.Load().Status.ContainerStatuses[0].State.Terminated.ExitCode)

	log, err := w.Logs(t.Context(), "shop", "web", "app", backend.LogOptions{})
	require.NoError(t, err)
	defer log.Close()
	text, err := io.ReadAll(log)
	require.NoError(t, err)
	assert.Equal(t, "last words\n", string(text))

	require.NoError(t, w.DeletePod(t.Context(), pod))
	assert.Eventually(t, func() bool { return len(engine.Containers(nil)) == 0 }, time.Minute, 5*time.Millisecond)
}
