package nomadclient

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// A cpuSample is the processor time that a run had used by a time.
type cpuSample struct {
	started, at time.Time
	used        time.Duration
}

// Stats estimates what Nomad does not tell. It gives a rate of CPU use, so the time is the sum of
// each rate over the time since the call before. Under cgroup v2 it gives no cache, so the working
// set includes that.
func (c *Client) Stats(ctx context.Context, id podbridge.Identity) ([]backend.ContainerStats, error) {
	p, err := c.placement(ctx, id)
	if err != nil || p.alloc == nil || podjob.Over(p.alloc) {
		return nil, err
	}
	usage, err := c.usage(ctx, p.alloc.ID)
	if err != nil {
		return nil, err
	}
	var all []backend.ContainerStats
	c.cache.update(p.job.ID, func(e *entry) {
		samples := map[string]cpuSample{}
		maps.Copy(samples, e.cpu)
		for _, name := range slices.Sorted(maps.Keys(usage.Tasks)) {
			task := usage.Tasks[name]
			if podjob.IsOwnTask(name) || !p.runs(name) || task == nil || task.ResourceUsage == nil ||
				task.ResourceUsage.CpuStats == nil || task.ResourceUsage.MemoryStats == nil {
				continue
			}
			sample := samples[name].advance(p.alloc.TaskStates[name].StartedAt, time.Unix(0, task.Timestamp), task.ResourceUsage.CpuStats.Percent)
			samples[name] = sample
			all = append(all, containerStats(name, sample, task.ResourceUsage))
		}
		e.cpu = samples
	})
	return all, nil
}

func containerStats(task string, sample cpuSample, usage *api.ResourceUsage) backend.ContainerStats {
	cpu, memory := usage.CpuStats, usage.MemoryStats
	stats := backend.ContainerStats{
		Container: podjob.ContainerName(task), StartedAt: sample.started, Time: sample.at, CPUTime: sample.used,
		WorkingSetBytes: max(memory.RSS, memory.Usage-min(memory.Usage, memory.Cache)), MemoryBytes: memory.Usage, RSSBytes: memory.RSS,
	}
	if memory.Cache > 0 { // Nomad 1.6 says that it measures the cache under cgroup v2 too, and gives 0.
		stats.CacheBytes = &memory.Cache
	}
	if slices.Contains(cpu.Measured, "Throttled Periods") {
		stats.Throttling = &backend.Throttling{ThrottledPeriods: cpu.ThrottledPeriods, ThrottledTime: time.Duration(cpu.ThrottledTime)}
	}
	return stats
}

// advance returns the sample that follows s, given the latest rate in percent of a core.
func (s cpuSample) advance(started, at time.Time, percent float64) cpuSample {
	if !s.started.Equal(started) {
		// Starting took some time, though no rate may ever show it. At 0, metrics-server would drop the pod.
		s = cpuSample{started: started, at: started, used: time.Millisecond}
	}
	if at.After(s.at) {
		s.used, s.at = s.used+time.Duration(float64(at.Sub(s.at))*max(0, percent)/100), at
	}
	return s
}

func (c *Client) usage(ctx context.Context, allocID string) (api.AllocResourceUsage, error) {
	return do[api.AllocResourceUsage](ctx, c.api, call{method: http.MethodGet, path: "/v1/client/allocation/" + allocID + "/stats"})
}
