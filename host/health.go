package host

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	v1 "k8s.io/api/core/v1"
)

func (p *Provider) healthRoutes() *http.ServeMux {
	registry := prometheus.NewRegistry()
	registry.MustRegister(p.Collector(), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	// A restart would not bring a back end or an API server back, so neither counts here.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := p.checkReady(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok")
	})
	return mux
}

var healthCheck = prometheus.NewDesc("kubernetes_healthcheck", "1 if the check passes, and 0 otherwise.", []string{"name", "type"}, nil)

// healthMetrics serves /metrics/slis, which kube-prometheus expects of every kubelet.
func (p *Provider) healthMetrics(ctx context.Context, to chan<- prometheus.Metric) {
	to <- prometheus.MustNewConstMetric(healthCheck, prometheus.GaugeValue, oneIf(p.checkReady(ctx) == nil), "backend", "readyz")
}

// checkReady says why this process can't do the node's work. One that stands by is ready
// if it could take over, since a rolling upgrade waits for that before it stops the leader.
// Anyone may ask, so the details go to the log.
func (p *Provider) checkReady(ctx context.Context) error {
	if !p.working.Load() {
		if _, err := p.capacity(ctx); err != nil {
			p.cfg.Logger.Warn("the back end does not answer", "error", err)
			return errors.New("the back end does not answer")
		}
		return nil
	}
	if !p.started.Load() {
		return errors.New("the node is starting")
	}
	conditions, err := p.runner.NodeConditions(ctx)
	ready := func(c v1.NodeCondition) bool { return c.Type == v1.NodeReady && c.Status == v1.ConditionTrue }
	if err != nil || !slices.ContainsFunc(conditions, ready) {
		return errors.New("the back end does not answer")
	}
	return nil
}
