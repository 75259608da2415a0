package host

import (
	"cmp"
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/provider"
)

var (
	podsDesc   = prometheus.NewDesc("podbridge_pods", "The node's pods, by phase.", []string{"phase"}, nil)
	leaderDesc = prometheus.NewDesc("podbridge_leader", "1 if this process does the node's work, and 0 if it stands by.", nil, nil)
)

// openEnded holds the calls that last until something happens, and so have no latency.
var openEnded = map[string]bool{"Changes": true, "Exec": true, "Attach": true}

// metrics is the prometheus.Collector of a Provider.
type metrics struct {
	provider                           *Provider
	findings, calls, errors, throttles *prometheus.CounterVec
	latency                            *prometheus.HistogramVec
	probes                             *probeMetrics
}

// Collector returns the podbridge_* metrics, for a kubelet that has a registry of its own.
func (p *Provider) Collector() prometheus.Collector { return p.metrics }

func newMetrics(p *Provider) *metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	return &metrics{
		provider:  p,
		probes:    newProbeMetrics(p.caches),
		findings:  counter("podbridge_findings_total", "Findings that were reported.", "code", "severity"),
		calls:     counter("podbridge_backend_calls_total", "Finished calls of the back end.", "operation"),
		errors:    counter("podbridge_backend_errors_total", "Calls of the back end that failed.", "operation", "kind"),
		throttles: counter("podbridge_backend_throttles_total", "Times that the back end asked its client to slow down.", "operation"),
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "podbridge_backend_call_duration_seconds",
			Help:    "How long calls of the back end took, with their retries.",
			Buckets: prometheus.ExponentialBuckets(0.005, 3, 11),
		}, []string{"operation"}),
	}
}

func (m *metrics) countFindings(findings []podbridge.Finding) {
	for _, f := range findings {
		m.findings.WithLabelValues(string(f.Code), string(f.Severity)).Inc()
	}
}

func (m *metrics) countCall(call provider.Call) {
	m.calls.WithLabelValues(call.Operation).Inc()
	m.throttles.WithLabelValues(call.Operation).Add(float64(call.Throttles))
	if call.Kind != "" {
		m.errors.WithLabelValues(call.Operation, string(call.Kind)).Inc()
	}
	if !openEnded[call.Operation] {
		m.latency.WithLabelValues(call.Operation).Observe(call.Duration.Seconds())
	}
}

func (m *metrics) vectors() []prometheus.Collector {
	return []prometheus.Collector{m.findings, m.calls, m.errors, m.throttles, m.latency}
}

func (m *metrics) Describe(to chan<- *prometheus.Desc) {
	to <- podsDesc
	to <- leaderDesc
	for _, vector := range m.vectors() {
		vector.Describe(to)
	}
}

func (m *metrics) Collect(to chan<- prometheus.Metric) {
	phases := map[v1.PodPhase]float64{v1.PodPending: 0, v1.PodRunning: 0, v1.PodSucceeded: 0, v1.PodFailed: 0}
	for _, pod := range m.provider.caches.listPods() {
		phases[cmp.Or(pod.Status.Phase, v1.PodPending)]++
	}
	for phase, count := range phases {
		to <- prometheus.MustNewConstMetric(podsDesc, prometheus.GaugeValue, count, string(phase))
	}
	to <- prometheus.MustNewConstMetric(leaderDesc, prometheus.GaugeValue, oneIf(m.provider.working.Load()))
	for _, vector := range m.vectors() {
		vector.Collect(to)
	}
}

func oneIf(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}

// collectedNow serves the metrics that collect gives for each request.
func collectedNow(collect func(context.Context, chan<- prometheus.Metric)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		registry := prometheus.NewRegistry()
		registry.MustRegister(unchecked(func(to chan<- prometheus.Metric) { collect(r.Context(), to) }))
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
	}
}

// unchecked describes nothing. A prometheus.CollectorFunc would collect once more for that.
type unchecked func(chan<- prometheus.Metric)

func (unchecked) Describe(chan<- *prometheus.Desc)      {}
func (u unchecked) Collect(to chan<- prometheus.Metric) { u(to) }
