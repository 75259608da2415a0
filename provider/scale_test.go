package provider_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/eci/eciclient"
	"github.com/podbridge/podbridge/eci/ecitest"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
)

// asService makes a pod the size of a typical Deployment's, as an API server admits it.
func asService(pod *v1.Pod) {
	size := v1.ResourceList{v1.ResourceCPU: resource.MustParse("1"), v1.ResourceMemory: resource.MustParse("2Gi")}
	probe := &v1.Probe{ProbeHandler: v1.ProbeHandler{HTTPGet: &v1.HTTPGetAction{Path: "/healthz", Port: intstr.FromInt32(8080)}}}
	pod.ResourceVersion = "1"
	pod.Labels = map[string]string{"app": "shop", "tier": "web", "pod-template-hash": "7d4b9c6f58"}
	pod.Annotations = map[string]string{"example.com/scrape": "true", "example.com/port": "9090"}
	pod.Spec.RestartPolicy = v1.RestartPolicyAlways
	pod.Spec.Tolerations = []v1.Toleration{{Key: v1.TaintNodeNotReady}, {Key: v1.TaintNodeUnreachable}, {Key: "virtual-kubelet.io/provider"}}
	c := &pod.Spec.Containers[0]
	c.Resources, c.Ports = v1.ResourceRequirements{Requests: size, Limits: size}, []v1.ContainerPort{{ContainerPort: 8080}}
	c.ReadinessProbe, c.LivenessProbe = probe, probe
	for i := range 10 {
		c.Env = append(c.Env, v1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: fmt.Sprint("value-", i, "-of-", pod.Name)})
	}
	withSecret(pod)
	withToken(pod)
	pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Name: "proxy", Image: "proxy:1", Resources: c.Resources})
}

// inProcess is a transport to a handler, without a network.
type inProcess struct{ http.Handler }

func (t inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	t.ServeHTTP(answer, r)
	return answer.Result(), nil
}

// stepped lists only when it is let.
type stepped struct {
	backend.Backend
	waits, proceed chan struct{}
}

func (s stepped) List(ctx context.Context) ([]backend.Workload, error) {
	select {
	case s.waits <- struct{}{}:
	case <-ctx.Done():
	}
	select {
	case <-s.proceed:
	case <-ctx.Done():
	}
	return s.Backend.List(ctx)
}

// A fleet is a provider with many running pods on the stand-in for ECI.
type fleet struct {
	server   *ecitest.Server
	backend  stepped
	notified atomic.Int64
	// stop ends the provider, and lets go of it.
	stop func()
}

func startFleet(tb testing.TB, size int) *fleet {
	f := &fleet{server: ecitest.New(ecitest.Options{AutoRun: true})}
	client, err := eciclient.New(eciclient.Config{
		Node: "node", Region: ecitest.Region, Endpoint: "https://127.0.0.1", Transport: inProcess{f.server},
		Credentials: eciclient.Static(eciclient.Credentials{AccessKeyID: ecitest.AccessKeyID, AccessKeySecret: ecitest.AccessKeySecret}),
	})
	require.NoError(tb, err)
	f.backend = stepped{client, make(chan struct{}), make(chan struct{})}
	p, err := provider.New(f.backend, provider.Config{
		Node: plan.Node{Name: "node"}, PollInterval: time.Millisecond,
		Source: provider.StaticSource(plan.Sources{Secrets: []*v1.Secret{login()}, Tokens: map[string]string{"vault": "a token"}}),
	})
	require.NoError(tb, err)

	ctx, cancel := context.WithCancel(context.Background())
	var running atomic.Int64
	p.NotifyPods(ctx, func(pod *v1.Pod) {
		if f.notified.Add(1); pod.Status.Phase == v1.PodRunning {
			running.Add(1)
		}
	})
	var run sync.WaitGroup
	run.Go(func() { assert.NoError(tb, p.Run(ctx)) })
	f.stop = func() {
		cancel()
		run.Wait()
		runtime.KeepAlive(p)
		f.stop = func() {}
	}
	tb.Cleanup(func() { f.stop() })
	for i := range size {
		require.NoError(tb, p.CreatePod(ctx, newPod(fmt.Sprint("shop-", i), asService)))
	}
	require.Eventually(tb, func() bool { return running.Load() == int64(size) }, 5*time.Minute, 10*time.Millisecond)
	<-f.backend.waits
	return f
}

// round lets the provider list once, and returns when it has taken the list in.
func (f *fleet) round() {
	f.backend.proceed <- struct{}{}
	<-f.backend.waits
}

func TestRoundOnAStandInCostsACallPerPage(t *testing.T) {
	f := startFleet(t, 100)
	calls, notified := f.server.Calls(""), f.notified.Load()
	f.round()
	f.round()
	f.stop()
	assert.Equal(t, 2*100/20, f.server.Calls("")-calls)
	assert.Equal(t, notified, f.notified.Load())
}

// inUse returns the bytes of live heap and stacks.
func inUse() float64 {
	// The second collection empties the pools.
	runtime.GC()
	runtime.GC()
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return float64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
}

// BenchmarkTenThousandPods times a round in which nothing has changed, with the work of
// the client and the stand-in. The provider's own memory is what goes when it does.
func BenchmarkTenThousandPods(b *testing.B) {
	const size = 10_000
	began := time.Now()
	f := startFleet(b, size)
	startup, starting := time.Since(began), f.server.Calls("")
	notified := f.notified.Load()
	for b.Loop() {
		f.round()
	}
	b.ReportMetric(float64(f.server.Calls("")-starting)/float64(b.N), "calls/round")
	b.ReportMetric(float64(f.notified.Load()-notified)/float64(b.N), "notifications/round")
	b.ReportMetric(float64(starting)/size, "calls/start")
	b.ReportMetric(float64(notified)/size, "notifications/start")
	b.ReportMetric(size/startup.Seconds(), "starts/s")
	b.ReportMetric(float64(runtime.NumGoroutine()), "goroutines")
	with := inUse()
	f.stop()
	b.ReportMetric((with-inUse())/(1<<20), "own-MiB")
	runtime.KeepAlive(f)
}
