package engineclient

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/engine/podstate"
)

// Stats implements backend.StatsReader, on Docker.
func (c *Client) Stats(ctx context.Context, id podbridge.Identity) ([]backend.ContainerStats, error) {
	if c.cfg.hyperSh() {
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "stats are not read from Hyper.sh")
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
		stats, err := e.stats(ctx, member)
		if unlessGone(err) != nil {
			return nil, err
		}
		if !stats.Time.IsZero() { // The engine has no time for a container that has just ended.
			all = append(all, stats)
		}
	}
	return all, nil
}

func (e engine) stats(ctx context.Context, c *podstate.Container) (backend.ContainerStats, error) {
	measured, err := call(ctx, e, "get stats", func(ctx context.Context, api *client.Client) (measured container.StatsResponse, err error) {
		answer, err := api.ContainerStatsOneShot(ctx, c.ID)
		if err != nil {
			return measured, err
		}
		defer answer.Body.Close()
		err = json.NewDecoder(answer.Body).Decode(&measured)
		return measured, err
	})
	// The names with "total_" are those of cgroup v1.
	usage, detail := measured.MemoryStats.Usage, measured.MemoryStats.Stats
	return backend.ContainerStats{
		Container: c.Member(), StartedAt: c.StartedAt(), Time: measured.Read,
		CPUTime:         time.Duration(measured.CPUStats.CPUUsage.TotalUsage),
		WorkingSetBytes: usage - min(usage, cmp.Or(detail["total_inactive_file"], detail["inactive_file"])),
		MemoryBytes:     usage,
		RSSBytes:        cmp.Or(detail["total_rss"], detail["anon"]),
	}, err
}
