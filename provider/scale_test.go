//go:build unix

package provider_test

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/journal"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
	"github.com/podbridge/podbridge/status"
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

// A warehouse is a back end in memory that keeps nothing but its workloads. It runs their
// probes itself, so the provider has no duty.
type warehouse struct {
	backend.Backend
	journal.Journal
	mu        sync.Mutex
	workloads map[types.UID]backend.Workload
}

func (h *warehouse) put(w backend.Workload) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.workloads[w.Identity.UID] = w
	h.Add(w.Identity)
}

func (h *warehouse) Create(_ context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	w := backend.Workload{Identity: p.Identity, Observation: status.Observation{IPs: []string{"10.0.0.7"}}}
	for _, c := range p.Containers {
		w.Observation.Containers = append(w.Observation.Containers, status.Container{Name: c.Name, State: status.Running, StartedAt: time.Now()})
	}
	h.put(w)
	return nil, nil
}

// answer returns a copy, as a client that decodes an answer does.
func answer(w backend.Workload) backend.Workload {
	w.Observation.IPs, w.Observation.Containers = slices.Clone(w.Observation.IPs), slices.Clone(w.Observation.Containers)
	return w
}

func (h *warehouse) Get(_ context.Context, id podbridge.Identity) (backend.Workload, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if w, ok := h.workloads[id.UID]; ok {
		return answer(w), nil
	}
	return backend.Workload{}, podbridge.ErrNotFound
}

func (h *warehouse) List(context.Context) ([]backend.Workload, error) {
	h.mu.Lock()
	all := slices.AppendSeq(make([]backend.Workload, 0, len(h.workloads)), maps.Values(h.workloads))
	h.mu.Unlock()
	for i := range all {
		all[i] = answer(all[i])
	}
	return all, nil
}

// A fleet is a provider with default settings, a lister, and many running pods.
type fleet struct {
	backend *warehouse
	// restarted receives a value when the host is told of a restart.
	restarted chan struct{}
	// stop ends the provider, and lets go of it.
	stop func()
}

func startFleet(tb testing.TB, size int) *fleet {
	f := &fleet{backend: &warehouse{workloads: map[types.UID]backend.Workload{}}, restarted: make(chan struct{}, 1)}
	// The lister has only what the provider reads of it, to keep the host's memory out of the figures.
	stored := make(map[string]*v1.Pod, size)
	running := v1.PodStatus{Phase: v1.PodRunning, Conditions: []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}}
	for i := range size {
		name := fmt.Sprint("shop-", i)
		stored[name] = &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID(name), ResourceVersion: "1"}, Status: running}
	}
	p, err := provider.New(f.backend, provider.Config{
		Node:   plan.Node{Name: "node"},
		Source: provider.StaticSource(plan.Sources{Secrets: []*v1.Secret{login()}, Tokens: map[string]string{"vault": "a token"}}),
		Pods:   func(_, name string) (*v1.Pod, error) { return stored[name], nil },
	})
	require.NoError(tb, err)

	ctx, cancel := context.WithCancel(context.Background())
	var started atomic.Int64
	p.NotifyPods(ctx, func(pod *v1.Pod) {
		if pod.Status.ContainerStatuses[0].RestartCount > 0 {
			f.restarted <- struct{}{}
		} else if pod.Status.Phase == v1.PodRunning {
			started.Add(1)
		}
	})
	var run sync.WaitGroup
	run.Go(func() { assert.NoError(tb, p.Run(ctx)) })
	f.stop = func() {
		cancel()
		run.Wait()
		runtime.KeepAlive(p)
		f.stop = func() { runtime.KeepAlive(stored) }
	}
	tb.Cleanup(func() { f.stop() })
	for name := range stored {
		require.NoError(tb, p.CreatePod(ctx, newPod(name, asService)))
	}
	require.Eventually(tb, func() bool { return started.Load() >= int64(size) }, 10*time.Minute, 10*time.Millisecond)
	return f
}

// restart has a container restart, and returns once the host knows.
func (f *fleet) restart(tb testing.TB, name string) {
	w, err := f.backend.Get(tb.Context(), podbridge.Identity{UID: types.UID(name)})
	require.NoError(tb, err)
	w.Observation.Containers[0].Restarts++
	f.backend.put(w)
	<-f.restarted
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

func cpuTime(tb testing.TB) time.Duration {
	var usage syscall.Rusage
	require.NoError(tb, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkTenThousandPods takes over two minutes, most of which it waits.
func BenchmarkTenThousandPods(b *testing.B) {
	const size = 10_000
	began := time.Now()
	f := startFleet(b, size)
	startup := time.Since(began)
	withProvider := inUse()

	b.Run("change", func(b *testing.B) {
		var took []time.Duration
		for b.Loop() {
			began := time.Now()
			f.restart(b, fmt.Sprint("shop-", len(took)%size))
			took = append(took, time.Since(began))
		}
		slices.Sort(took)
		b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
	})
	// Go collects garbage every two minutes even in an idle program, so this waits for that
	// long. The time is the whole process's: the back end's lists and the collection count.
	b.Run("idle", func(b *testing.B) {
		const minutes = 2
		before := cpuTime(b)
		time.Sleep(minutes*time.Minute + time.Second)
		b.ReportMetric((cpuTime(b)-before).Seconds()/minutes, "CPU-s/minute")
	})
	// The provider's own memory is what goes when it does.
	b.Run("memory", func(b *testing.B) {
		f.stop()
		b.ReportMetric((withProvider-inUse())/size/1024, "KiB/pod")
		b.ReportMetric(size/startup.Seconds(), "starts/s")
		b.ReportMetric(0, "ns/op")
	})
}
