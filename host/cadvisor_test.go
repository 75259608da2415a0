package host

import (
	"context"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/provider"
)

// scrape returns the lines that a handler serves at a path, without the help.
func scrape(t *testing.T, h http.Handler, path string) string {
	t.Helper()
	answer := httptest.NewRecorder()
	h.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
	require.Equal(t, http.StatusOK, answer.Code, answer.Body)
	return regexp.MustCompile(`(?m)^# HELP.*\n`).ReplaceAllString(answer.Body.String(), "")
}

func TestAContainerHasTheSeriesThatWereMeasured(t *testing.T) {
	pod := testPod("web")
	pod.Status = v1.PodStatus{QOSClass: v1.PodQOSBurstable, ContainerStatuses: []v1.ContainerStatus{{Name: "app", Image: "app:1", ContainerID: "docker://abc"}}}
	series := func(stats backend.ContainerStats) string {
		stats.Container, stats.StartedAt, stats.Time = "app", time.Unix(100, 0), time.Unix(200, 0)
		text := scrape(t, collectedNow(func(_ context.Context, to chan<- prometheus.Metric) { collectContainer(to, pod, stats) }), "/")
		return strings.NewReplacer(
			`container="app",`, "", `id="/kubepods/burstable/podweb/abc",image="app:1",name="abc",namespace="default",pod="web"`, "", " 200000\n", "\n",
		).Replace(text)
	}
	assert.Equal(t, `# TYPE container_cpu_cfs_periods_total counter
container_cpu_cfs_periods_total{} 30
# TYPE container_cpu_cfs_throttled_periods_total counter
container_cpu_cfs_throttled_periods_total{} 0
# TYPE container_cpu_cfs_throttled_seconds_total counter
container_cpu_cfs_throttled_seconds_total{} 0
# TYPE container_cpu_usage_seconds_total counter
container_cpu_usage_seconds_total{cpu="total",} 1.5
# TYPE container_last_seen gauge
container_last_seen{} 200
# TYPE container_memory_cache gauge
container_memory_cache{} 0
# TYPE container_memory_rss gauge
container_memory_rss{} 4
# TYPE container_memory_usage_bytes gauge
container_memory_usage_bytes{} 6
# TYPE container_memory_working_set_bytes gauge
container_memory_working_set_bytes{} 5
# TYPE container_start_time_seconds gauge
container_start_time_seconds{} 100
`, series(backend.ContainerStats{
		CPUTime: 1500 * time.Millisecond, WorkingSetBytes: 5, MemoryBytes: 6, RSSBytes: 4, CacheBytes: ptr.To[uint64](0), Throttling: &backend.Throttling{Periods: 30},
	}))
	assert.NotRegexp(t, "cpu|rss|cache|usage", series(backend.ContainerStats{WorkingSetBytes: 5}))
	assert.NotContains(t, series(backend.ContainerStats{CPUTime: time.Second}), "memory")
}

func TestABackEndThatMeasuresNothingIsStillATarget(t *testing.T) {
	routes := testProvider(t, idleBackend{}, newCluster("v1.34.3"), Config{}).routes()
	assert.Equal(t, "# TYPE container_scrape_error gauge\ncontainer_scrape_error 1\n", scrape(t, routes, "/metrics/cadvisor"))
	assert.Empty(t, scrape(t, routes, "/metrics/probes"))
	assert.Contains(t, scrape(t, routes, "/metrics/slis"), `kubernetes_healthcheck{name="backend",type="readyz"} 1`)
}

func TestProbesAreCountedUntilTheirPodGoes(t *testing.T) {
	client := newCluster("v1.34.3")
	pods := client.CoreV1().Pods("default")
	_, err := pods.Create(t.Context(), testPod("web"), metav1.CreateOptions{})
	require.NoError(t, err)
	p := testProvider(t, idleBackend{}, client, Config{})
	require.NoError(t, p.caches.start(t.Context()))
	onProbe, probes := p.providerConfig("").OnProbe, p.metrics.probes
	probe := func(passed bool, took time.Duration) {
		onProbe(provider.ProbeResult{
			Pod: podbridge.Identity{Namespace: "default", Name: "web", UID: "web"}, Container: "app", Type: "Readiness", Passed: passed, Duration: took,
		})
	}
	probe(true, 250*time.Millisecond)
	probe(true, 2*time.Second)
	probe(false, time.Minute)
	text := scrape(t, p.routes(), "/metrics/probes")
	for _, line := range []string{
		`prober_probe_total{container="app",namespace="default",pod="web",pod_uid="web",probe_type="Readiness",result="successful"} 2`,
		`prober_probe_total{container="app",namespace="default",pod="web",pod_uid="web",probe_type="Readiness",result="failed"} 1`,
		`prober_probe_duration_seconds_bucket{container="app",namespace="default",pod="web",probe_type="Readiness",le="0.25"} 1`,
		`prober_probe_duration_seconds_bucket{container="app",namespace="default",pod="web",probe_type="Readiness",le="2.5"} 2`,
		`prober_probe_duration_seconds_sum{container="app",namespace="default",pod="web",probe_type="Readiness"} 2.25`,
	} {
		assert.Contains(t, text, line+"\n")
	}

	require.NoError(t, pods.Delete(t.Context(), "web", metav1.DeleteOptions{}))
	require.Eventually(t, func() bool {
		probe(true, 0)
		probes.mu.Lock()
		defer probes.mu.Unlock()
		return len(probes.pods) == 0
	}, time.Minute, time.Millisecond)
	assert.Empty(t, scrape(t, p.routes(), "/metrics/probes"))
}
