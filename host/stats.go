package host

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	statsv1 "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// statsTimeout is under the 10 s that metrics-server waits for a node.
const statsTimeout = 8 * time.Second

// A measurement is what the back end said of one pod.
type measurement struct {
	pod             *v1.Pod
	containers      []backend.ContainerStats
	traffic         []backend.Traffic
	err, trafficErr error
}

// detail says whether to measure traffic, which takes a second call for each pod.
type detail bool

const withTraffic, withoutTraffic detail = true, false

// GetStatsSummary serves /stats/summary. The node's use is the sum of its pods'. A pod that
// can't be measured in time is left out, and if none can, that is an error.
func (p *Provider) GetStatsSummary(ctx context.Context) (*statsv1.Summary, error) {
	return p.summary(ctx, withTraffic)
}

func (p *Provider) summary(ctx context.Context, traffic detail) (*statsv1.Summary, error) {
	measured, err := p.measure(ctx, traffic)
	if err != nil {
		return nil, err
	}
	return p.usage.summarize(p.cfg.nodeName(), measured, time.Now()), nil
}

// measure asks about each pod that runs.
func (p *Provider) measure(ctx context.Context, traffic detail) ([]measurement, error) {
	if p.local == nil {
		return nil, brokerLacks("stats")
	}
	if _, ok := p.backend.(backend.StatsReader); !ok {
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "this node's back end does not measure containers")
	}
	ctx, cancel := context.WithTimeout(ctx, statsTimeout)
	defer cancel()
	measured := p.podsToMeasure()
	measureEach(measured, func(m *measurement) {
		if m.containers, m.err = p.local.Stats(ctx, m.pod.Namespace, m.pod.Name); podbridge.KindOf(m.err) == podbridge.ErrNotFound {
			m.err = nil // Its object outlasts its workload.
		}
	})
	if len(measured) > 0 && !slices.ContainsFunc(measured, func(m measurement) bool { return m.err == nil }) {
		return nil, measured[0].err
	}
	// Traffic comes last, so that it takes no time from the rest. That of a pod in its machine's network is not its own.
	if _, ok := p.backend.(backend.TrafficReader); ok && traffic == withTraffic {
		measureEach(measured, func(m *measurement) {
			if len(m.containers) > 0 && !m.pod.Spec.HostNetwork {
				m.traffic, m.trafficErr = p.local.Traffic(ctx, m.pod.Namespace, m.pod.Name)
			}
		})
	}
	return measured, nil
}

// podsToMeasure returns those that have begun to run and have not finished.
func (p *Provider) podsToMeasure() []measurement {
	var measured []measurement
	running := func(s v1.ContainerStatus) bool { return s.State.Running != nil }
	for _, pod := range p.caches.listPods() {
		s := &pod.Status
		if s.Phase == v1.PodRunning || !finished(pod) && slices.ContainsFunc(slices.Concat(s.InitContainerStatuses, s.ContainerStatuses), running) {
			measured = append(measured, measurement{pod: pod})
		}
	}
	slices.SortFunc(measured, func(a, b measurement) int {
		return cmp.Or(cmp.Compare(a.pod.Namespace, b.pod.Namespace), cmp.Compare(a.pod.Name, b.pod.Name))
	})
	return measured
}

func measureEach(measured []measurement, measure func(*measurement)) {
	var group errgroup.Group
	group.SetLimit(workers)
	for i := range measured {
		group.Go(func() error {
			measure(&measured[i])
			return nil
		})
	}
	_ = group.Wait()
}

// usageHistory holds the last measurements, from which come rates, and totals of CPU time
// that do not fall when a container ends.
type usageHistory struct {
	mu      sync.Mutex
	since   time.Time
	nodeCPU time.Duration
	pods    map[types.UID]*podUsage
}

type podUsage struct {
	cpu        time.Duration
	containers map[string]containerUsage
}

type containerUsage struct {
	backend.ContainerStats
	nanoCores uint64
}

// usage is what a container, a pod or the node uses.
type usage struct {
	at                              time.Time
	cpu                             time.Duration
	nanoCores, workingSet, all, rss uint64
}

func (h *usageHistory) summarize(node string, measured []measurement, now time.Time) *statsv1.Summary {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.since = cmp.Or(h.since, now)
	summary := &statsv1.Summary{Pods: []statsv1.PodStats{}}
	known := h.pods
	h.pods = make(map[types.UID]*podUsage, len(measured))
	ofNode := usage{at: now}
	for _, m := range measured {
		history := cmp.Or(known[m.pod.UID], &podUsage{containers: map[string]containerUsage{}})
		h.pods[m.pod.UID] = history
		if m.err != nil || len(m.containers) == 0 {
			continue
		}
		before := history.cpu
		stats, ofPod := history.summarize(m)
		h.nodeCPU += history.cpu - before
		ofNode.add(ofPod)
		summary.Pods = append(summary.Pods, stats)
	}
	if len(summary.Pods) == 0 {
		// metrics-server takes 0 for a missing value, and kubectl top would call the node's use unknown.
		h.nodeCPU, ofNode.workingSet = max(h.nodeCPU, time.Microsecond), 1
	}
	ofNode.at, ofNode.cpu = now, h.nodeCPU
	if len(summary.Pods) > 0 && !slices.ContainsFunc(summary.Pods, func(pod statsv1.PodStats) bool { return pod.CPU != nil }) {
		ofNode.cpu = 0
	}
	summary.Node = statsv1.NodeStats{NodeName: node, StartTime: metav1.NewTime(h.since), CPU: ofNode.cpuStats(), Memory: ofNode.memoryStats()}
	return summary
}

func (h *podUsage) summarize(m measurement) (statsv1.PodStats, usage) {
	stats := statsv1.PodStats{
		PodRef:    statsv1.PodReference{Namespace: m.pod.Namespace, Name: m.pod.Name, UID: string(m.pod.UID)},
		StartTime: *cmp.Or(m.pod.Status.StartTime, &m.pod.CreationTimestamp),
	}
	var ofPod usage
	for _, sample := range m.containers {
		c := h.record(sample)
		used := usage{at: c.Time, cpu: c.CPUTime, nanoCores: c.nanoCores, workingSet: c.WorkingSetBytes, all: c.MemoryBytes, rss: c.RSSBytes}
		ofPod.add(used)
		stats.Containers = append(stats.Containers, statsv1.ContainerStats{
			Name: c.Container, StartTime: metav1.NewTime(c.StartedAt), CPU: used.cpuStats(), Memory: used.memoryStats(),
		})
	}
	ofPod.cpu = h.cpu
	stats.CPU, stats.Memory, stats.Network = ofPod.cpuStats(), ofPod.memoryStats(), networkStats(m.traffic)
	return stats, ofPod
}

func networkStats(traffic []backend.Traffic) *statsv1.NetworkStats {
	if len(traffic) == 0 {
		return nil
	}
	stats := &statsv1.NetworkStats{Time: metav1.NewTime(traffic[0].Time)}
	for _, t := range traffic {
		one := statsv1.InterfaceStats{Name: t.Interface, RxBytes: &t.Received.Bytes, RxErrors: t.Received.Errors, TxBytes: &t.Sent.Bytes, TxErrors: t.Sent.Errors}
		stats.Interfaces = append(stats.Interfaces, one)
		if t.Interface == "eth0" || len(traffic) == 1 {
			stats.InterfaceStats = one
		}
	}
	return stats
}

// record takes a container's sample, and returns the newest one that it has, with the rate
// since the one before or since the run began.
func (h *podUsage) record(sample backend.ContainerStats) containerUsage {
	last, ok := h.containers[sample.Container]
	if ok && !sample.Time.After(last.Time) {
		return last
	}
	if !last.StartedAt.Equal(sample.StartedAt) {
		last.Time, last.CPUTime = sample.StartedAt, 0
	}
	next := containerUsage{ContainerStats: sample}
	used := max(sample.CPUTime-last.CPUTime, 0)
	if window := sample.Time.Sub(last.Time); window > 0 {
		next.nanoCores = uint64(float64(used) / window.Seconds())
	}
	h.cpu += used
	h.containers[sample.Container] = next
	return next
}

// add adds all but the CPU time, whose total has a history.
func (u *usage) add(other usage) {
	if other.at.After(u.at) {
		u.at = other.at
	}
	u.nanoCores += other.nanoCores
	u.workingSet += other.workingSet
	u.all += other.all
	u.rss += other.rss
}

// cpuStats is nil if the back end does not measure CPU time.
func (u usage) cpuStats() *statsv1.CPUStats {
	if u.cpu == 0 {
		return nil
	}
	return &statsv1.CPUStats{Time: metav1.NewTime(u.at), UsageNanoCores: &u.nanoCores, UsageCoreNanoSeconds: ptr.To(uint64(u.cpu))}
}

func (u usage) memoryStats() *statsv1.MemoryStats {
	return &statsv1.MemoryStats{Time: metav1.NewTime(u.at), WorkingSetBytes: unlessZero(u.workingSet), UsageBytes: unlessZero(u.all), RSSBytes: unlessZero(u.rss)}
}

// unlessZero is for a figure whose 0 means that it is not known.
func unlessZero(n uint64) *uint64 {
	if n == 0 {
		return nil
	}
	return &n
}
