package host

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	statsv1 "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
)

// The names and labels are those of a kubelet's /metrics/resource.
var (
	nodeMetrics      = newUsageMetrics("node")
	podMetrics       = newUsageMetrics("pod", "namespace", "pod")
	containerMetrics = newUsageMetrics("container", "namespace", "pod", "container")
	containerStart   = prometheus.NewDesc("container_start_time_seconds", "When the container started, in seconds since 1970.", []string{"namespace", "pod", "container"}, nil)
)

type usageMetrics struct{ cpu, memory *prometheus.Desc }

func newUsageMetrics(of string, labels ...string) usageMetrics {
	return usageMetrics{
		cpu:    prometheus.NewDesc(of+"_cpu_usage_seconds_total", "The CPU time that the "+of+" has used, in core-seconds.", labels, nil),
		memory: prometheus.NewDesc(of+"_memory_working_set_bytes", "The working set of the "+of+".", labels, nil),
	}
}

// collect sends each value with the time of its measurement, from which metrics-server
// computes rates.
func (m usageMetrics) collect(to chan<- prometheus.Metric, cpu *statsv1.CPUStats, memory *statsv1.MemoryStats, labels ...string) {
	if cpu != nil {
		to <- prometheus.NewMetricWithTimestamp(cpu.Time.Time,
			prometheus.MustNewConstMetric(m.cpu, prometheus.CounterValue, float64(*cpu.UsageCoreNanoSeconds)/1e9, labels...))
	}
	if memory.WorkingSetBytes != nil {
		to <- prometheus.NewMetricWithTimestamp(memory.Time.Time,
			prometheus.MustNewConstMetric(m.memory, prometheus.GaugeValue, float64(*memory.WorkingSetBytes), labels...))
	}
}

// GetMetricsResource serves /metrics/resource, which metrics-server reads for kubectl top
// and for autoscalers.
func (p *Provider) GetMetricsResource(ctx context.Context) ([]*dto.MetricFamily, error) {
	summary, err := p.summary(ctx, withoutTraffic)
	if err != nil {
		return nil, err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(unchecked(func(to chan<- prometheus.Metric) {
		nodeMetrics.collect(to, summary.Node.CPU, summary.Node.Memory)
		for _, pod := range summary.Pods {
			namespace, name := pod.PodRef.Namespace, pod.PodRef.Name
			podMetrics.collect(to, pod.CPU, pod.Memory, namespace, name)
			for _, c := range pod.Containers {
				containerMetrics.collect(to, c.CPU, c.Memory, namespace, name, c.Name)
				to <- prometheus.MustNewConstMetric(containerStart, prometheus.GaugeValue, float64(c.StartTime.UnixNano())/1e9, namespace, name, c.Name)
			}
		}
	}))
	return registry.Gather()
}
