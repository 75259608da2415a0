package engineclient

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/engine/podstate"
)

var errNoStats = podbridge.Errorf(podbridge.ErrUnsupported, "stats are not read from Hyper.sh")

// Stats implements backend.StatsReader, on Docker.
func (c *Client) Stats(ctx context.Context, id podbridge.Identity) ([]backend.ContainerStats, error) {
	if c.cfg.hyperSh() {
		return nil, errNoStats
	}
	e := c.engine()
	state, err := e.load(ctx, id)
	if err != nil {
		return nil, err
	}
	var all []backend.ContainerStats
	for _, member := range state.Containers {
		if member.State.Status != container.StateRunning || member.Member() == "" {
			continue
		}
		measured, err := e.stats(ctx, member)
		if err != nil {
			return nil, err
		}
		if !measured.Read.IsZero() {
			all = append(all, containerStats(member, &measured))
		}
	}
	return all, nil
}

// Traffic implements backend.TrafficReader, on Docker.
func (c *Client) Traffic(ctx context.Context, id podbridge.Identity) ([]backend.Traffic, error) {
	if c.cfg.hyperSh() {
		return nil, errNoStats
	}
	e := c.engine()
	state, err := e.load(ctx, id)
	if err != nil || state.Sandbox == nil {
		return nil, err
	}
	measured, err := e.stats(ctx, state.Sandbox)
	var all []backend.Traffic
	for _, name := range slices.Sorted(maps.Keys(measured.Networks)) {
		n := measured.Networks[name]
		all = append(all, backend.Traffic{
			Interface: name, Time: measured.Read,
			Received: backend.Flow{Bytes: n.RxBytes, Packets: &n.RxPackets, Dropped: &n.RxDropped, Errors: &n.RxErrors},
			Sent:     backend.Flow{Bytes: n.TxBytes, Packets: &n.TxPackets, Dropped: &n.TxDropped, Errors: &n.TxErrors},
		})
	}
	return all, err
}

// stats has no time and no figures for a container that has ended or gone.
func (e engine) stats(ctx context.Context, c *podstate.Container) (container.StatsResponse, error) {
	measured, err := call(ctx, e, "get stats", func(ctx context.Context, api *client.Client) (measured container.StatsResponse, err error) {
		answer, err := api.ContainerStatsOneShot(ctx, c.ID)
		if err != nil {
			return measured, err
		}
		defer answer.Body.Close()
		err = json.NewDecoder(answer.Body).Decode(&measured)
		return measured, err
	})
	return measured, clientkit.IgnoreNotFound(err)
}

func containerStats(c *podstate.Container, measured *container.StatsResponse) backend.ContainerStats {
	// The names with "total_" are those of cgroup v1.
	usage, detail := measured.MemoryStats.Usage, measured.MemoryStats.Stats
	stats := backend.ContainerStats{
		Container: c.Member(), StartedAt: c.StartedAt(), Time: measured.Read,
		CPUTime:         time.Duration(measured.CPUStats.CPUUsage.TotalUsage),
		WorkingSetBytes: usage - min(usage, cmp.Or(detail["total_inactive_file"], detail["inactive_file"])),
		MemoryBytes:     usage,
		RSSBytes:        cmp.Or(detail["total_rss"], detail["anon"]),
	}
	if len(detail) > 0 {
		stats.CacheBytes = ptr.To(cmp.Or(detail["total_cache"], detail["file"]))
	}
	if t := measured.CPUStats.ThrottlingData; t.Periods > 0 {
		stats.Throttling = &backend.Throttling{Periods: t.Periods, ThrottledPeriods: t.ThrottledPeriods, ThrottledTime: time.Duration(t.ThrottledTime)}
	}
	return stats
}
