package host

import (
	"context"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/podbridge/podbridge/provider"
)

// The names, labels and buckets are those of a kubelet's /metrics/probes.
var (
	probeTotal = prometheus.NewDesc("prober_probe_total", "The probes of a container, by result.",
		[]string{"probe_type", "container", "pod", "namespace", "pod_uid", "result"}, nil)
	probeDuration = prometheus.NewDesc("prober_probe_duration_seconds", "How long the successful probes of a container took.",
		[]string{"probe_type", "container", "pod", "namespace"}, nil)
)

// probeMetrics counts the probes of each pod until it has finished or gone.
type probeMetrics struct {
	caches *caches
	mu     sync.Mutex
	pods   map[types.UID]map[probeName]*probeCounts
}

type probeName struct{ container, probeType string }

type probeCounts struct {
	successful, failed uint64
	seconds            float64
	// within counts the successes that took no longer than each of prometheus.DefBuckets.
	within []uint64
}

func newProbeMetrics(c *caches) *probeMetrics {
	m := &probeMetrics{caches: c, pods: map[types.UID]map[probeName]*probeCounts{}}
	// Only an informer that has stopped refuses a handler.
	_, _ = c.pods.Informer().AddEventHandler(podEvents(func(*v1.Pod) {}, m.forget))
	return m
}

func (m *probeMetrics) forget(pod *v1.Pod) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.pods, pod.UID)
}

func (m *probeMetrics) count(result provider.ProbeResult) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// A probe may end after its pod was forgotten.
	pod := m.caches.pod(cache.NewObjectName(result.Pod.Namespace, result.Pod.Name))
	if pod == nil || pod.UID != result.Pod.UID {
		return
	}
	if m.pods[pod.UID] == nil {
		m.pods[pod.UID] = map[probeName]*probeCounts{}
	}
	probes, name := m.pods[pod.UID], probeName{result.Container, result.Type}
	if probes[name] == nil {
		probes[name] = &probeCounts{within: make([]uint64, len(prometheus.DefBuckets))}
	}
	probes[name].add(result)
}

func (c *probeCounts) add(result provider.ProbeResult) {
	if !result.Passed {
		c.failed++
		return
	}
	c.successful++
	c.seconds += result.Duration.Seconds()
	for i, bound := range prometheus.DefBuckets {
		if result.Duration.Seconds() <= bound {
			c.within[i]++
		}
	}
}

// collect serves /metrics/probes.
func (m *probeMetrics) collect(_ context.Context, to chan<- prometheus.Metric) {
	for _, pod := range m.caches.listPods() {
		if finished(pod) {
			continue
		}
		m.mu.Lock()
		for name, counts := range m.pods[pod.UID] {
			counts.collect(to, pod, name)
		}
		m.mu.Unlock()
	}
}

// collect sends a result's series only once there has been such a result, as a kubelet does.
func (c *probeCounts) collect(to chan<- prometheus.Metric, pod *v1.Pod, name probeName) {
	labels := []string{name.probeType, name.container, pod.Name, pod.Namespace}
	if c.failed > 0 {
		to <- prometheus.MustNewConstMetric(probeTotal, prometheus.CounterValue, float64(c.failed), append(labels, string(pod.UID), "failed")...)
	}
	if c.successful == 0 {
		return
	}
	to <- prometheus.MustNewConstMetric(probeTotal, prometheus.CounterValue, float64(c.successful), append(labels, string(pod.UID), "successful")...)
	buckets := map[float64]uint64{}
	for i, bound := range prometheus.DefBuckets {
		buckets[bound] = c.within[i]
	}
	to <- prometheus.MustNewConstHistogram(probeDuration, c.successful, c.seconds, buckets, labels...)
}
