package host

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/backend"
)

// The names, labels and types are those of a kubelet's /metrics/cadvisor.
var (
	cpuUsage         = cgroupCounter("cpu_usage_seconds_total", "The CPU time used, in core-seconds.", "cpu")
	cpuPeriods       = cgroupCounter("cpu_cfs_periods_total", "The periods in which a CPU limit was enforced.")
	throttledPeriods = cgroupCounter("cpu_cfs_throttled_periods_total", "The periods in which the CPU limit was reached.")
	throttledTime    = cgroupCounter("cpu_cfs_throttled_seconds_total", "The time spent waiting at the CPU limit.")
	memoryWorkingSet = cgroupGauge("memory_working_set_bytes", "The memory in use, less the cache that can be dropped.")
	memoryUsage      = cgroupGauge("memory_usage_bytes", "The memory in use, with all cache.")
	memoryRSS        = cgroupGauge("memory_rss", "The anonymous memory, in bytes.")
	memoryCache      = cgroupGauge("memory_cache", "The page cache, in bytes.")
	startTime        = cgroupGauge("start_time_seconds", "When the container started, in seconds since 1970.")
	lastSeen         = cgroupGauge("last_seen", "When the container was last measured, in seconds since 1970.")
	received, sent   = newFlowSeries("receive", "received"), newFlowSeries("transmit", "sent")

	machineCores  = prometheus.NewDesc("machine_cpu_cores", "The node's CPU capacity.", nil, nil)
	machineMemory = prometheus.NewDesc("machine_memory_bytes", "The node's memory capacity.", nil, nil)
	scrapeError   = prometheus.NewDesc("container_scrape_error", "1 if a pod could not be measured, and 0 otherwise.", nil, nil)
)

// sandboxImage stands where a kubelet names its pause image. Queries select on image!="".
const sandboxImage = "sandbox"

// A cgroupSeries has one value for each cgroup.
type cgroupSeries struct {
	desc      *prometheus.Desc
	valueType prometheus.ValueType
}

func cgroupCounter(name, help string, more ...string) cgroupSeries {
	labels := append([]string{"id", "name", "image", "namespace", "pod", "container"}, more...)
	return cgroupSeries{prometheus.NewDesc("container_"+name, help, labels, nil), prometheus.CounterValue}
}

func cgroupGauge(name, help string) cgroupSeries {
	return cgroupSeries{cgroupCounter(name, help).desc, prometheus.GaugeValue}
}

type flowSeries struct{ bytes, packets, dropped, errors cgroupSeries }

func newFlowSeries(direction, done string) flowSeries {
	prefix := "network_" + direction
	return flowSeries{
		bytes:   cgroupCounter(prefix+"_bytes_total", "The bytes "+done+".", "interface"),
		packets: cgroupCounter(prefix+"_packets_total", "The packets "+done+".", "interface"),
		dropped: cgroupCounter(prefix+"_packets_dropped_total", "The packets dropped while being "+done+".", "interface"),
		errors:  cgroupCounter(prefix+"_errors_total", "The errors while packets were "+done+".", "interface"),
	}
}

// A cgroup sends the values of the node, a sandbox or a container, as measured at one time.
type cgroup struct {
	to                                         chan<- prometheus.Metric
	at                                         time.Time
	id, name, image, namespace, pod, container string
}

// podCgroup has the id that a kubelet would give it. The back end's own cgroups are not known.
func podCgroup(to chan<- prometheus.Metric, at time.Time, pod *v1.Pod, name string) cgroup {
	class := strings.ToLower(string(pod.Status.QOSClass))
	if pod.Status.QOSClass == v1.PodQOSGuaranteed {
		class = ""
	}
	return cgroup{to: to, at: at, id: path.Join("/kubepods", class, "pod"+string(pod.UID), name), name: name, namespace: pod.Namespace, pod: pod.Name}
}

func (g cgroup) send(s cgroupSeries, value float64, more ...string) {
	labels := append([]string{g.id, g.name, g.image, g.namespace, g.pod, g.container}, more...)
	metric, err := prometheus.NewConstMetric(s.desc, s.valueType, value, labels...)
	if err == nil { // A back end may name an interface with bytes that are not UTF-8.
		g.to <- prometheus.NewMetricWithTimestamp(g.at, metric)
	}
}

func (g cgroup) sendIfKnown(s cgroupSeries, value *uint64, more ...string) {
	if value != nil {
		g.send(s, float64(*value), more...)
	}
}

// cadvisorMetrics serves /metrics/cadvisor. Like cAdvisor, it answers with what it has, and
// tells of a failure in a series.
func (p *Provider) cadvisorMetrics(ctx context.Context, to chan<- prometheus.Metric) {
	if node := p.reported.Load(); node != nil && node.Status.Capacity != nil {
		to <- prometheus.MustNewConstMetric(machineCores, prometheus.GaugeValue, node.Status.Capacity.Cpu().AsApproximateFloat64())
		to <- prometheus.MustNewConstMetric(machineMemory, prometheus.GaugeValue, node.Status.Capacity.Memory().AsApproximateFloat64())
	}
	measured, err := p.measure(ctx, withTraffic)
	failed := err != nil || slices.ContainsFunc(measured, func(m measurement) bool { return m.err != nil || m.trafficErr != nil })
	to <- prometheus.MustNewConstMetric(scrapeError, prometheus.GaugeValue, oneIf(failed))
	if err != nil {
		return
	}
	node := p.usage.summarize(p.cfg.nodeName(), measured, time.Now()).Node
	root := cgroup{to: to, at: node.Memory.Time.Time, id: "/"}
	if node.CPU != nil {
		root.send(cpuUsage, float64(*node.CPU.UsageCoreNanoSeconds)/1e9, "total")
	}
	root.sendIfKnown(memoryWorkingSet, node.Memory.WorkingSetBytes)
	for _, m := range measured {
		for _, c := range m.containers {
			collectContainer(to, m.pod, c)
		}
		for _, traffic := range m.traffic {
			g := podCgroup(to, traffic.Time, m.pod, string(m.pod.UID))
			g.image = sandboxImage
			received.collect(g, traffic.Received, traffic.Interface)
			sent.collect(g, traffic.Sent, traffic.Interface)
		}
	}
}

func collectContainer(to chan<- prometheus.Metric, pod *v1.Pod, c backend.ContainerStats) {
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses)
	i := slices.IndexFunc(statuses, func(s v1.ContainerStatus) bool { return s.Name == c.Container })
	if i < 0 {
		return
	}
	_, id, _ := strings.Cut(statuses[i].ContainerID, "://")
	g := podCgroup(to, c.Time, pod, cmp.Or(id, c.Container))
	g.image, g.container = statuses[i].Image, c.Container

	g.send(startTime, float64(c.StartedAt.Unix()))
	g.send(lastSeen, float64(c.Time.Unix()))
	if c.CPUTime > 0 {
		g.send(cpuUsage, c.CPUTime.Seconds(), "total")
	}
	if t := c.Throttling; t != nil {
		g.sendIfKnown(cpuPeriods, unlessZero(t.Periods))
		g.send(throttledPeriods, float64(t.ThrottledPeriods))
		g.send(throttledTime, t.ThrottledTime.Seconds())
	}
	g.sendIfKnown(memoryWorkingSet, unlessZero(c.WorkingSetBytes))
	g.sendIfKnown(memoryUsage, unlessZero(c.MemoryBytes))
	g.sendIfKnown(memoryRSS, unlessZero(c.RSSBytes))
	g.sendIfKnown(memoryCache, c.CacheBytes)
}

func (s flowSeries) collect(g cgroup, flow backend.Flow, device string) {
	g.send(s.bytes, float64(flow.Bytes), device)
	g.sendIfKnown(s.packets, flow.Packets, device)
	g.sendIfKnown(s.dropped, flow.Dropped, device)
	g.sendIfKnown(s.errors, flow.Errors, device)
}
