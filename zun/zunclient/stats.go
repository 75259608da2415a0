package zunclient

import (
	"context"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/units"
)

// Stats returns the memory that a plain container uses. CPUTime stays 0: Zun tells only the
// container's share of all processor time since its host was booted. A capsule has no stats.
func (c *Client) Stats(ctx context.Context, id podbridge.Identity) ([]backend.ContainerStats, error) {
	one, err := c.container(ctx, id, "", "stats")
	if err == nil {
		one, err = c.inspect(ctx, one)
	}
	if err != nil || one.Status != "Running" {
		return nil, err
	}
	type answer struct {
		// MiB leaves out the inactive file cache.
		MiB float64 `json:"MEM USAGE(MiB)"`
	}
	used, err := get[answer](ctx, c, "get the stats of "+id.String(), one.path("/stats"), nil)
	if err != nil {
		return nil, err
	}
	_, container := one.observe()
	return []backend.ContainerStats{{
		Container: container.Name, StartedAt: container.StartedAt, Time: time.Now(), WorkingSetBytes: uint64(max(used.MiB, 0) * float64(units.MiB)),
	}}, nil
}
