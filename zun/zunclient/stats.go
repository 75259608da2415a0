package zunclient

import (
	"context"
	"fmt"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/units"
)

// A usage is Zun's measurement of a plain container.
type usage struct {
	// MiB leaves out the inactive file cache.
	MiB float64 `json:"MEM USAGE(MiB)"`
	// Traffic is written "received/sent".
	Traffic string `json:"NET I/O(B)"`
}

// Stats returns the memory that a plain container uses. CPUTime stays 0: Zun tells only the
// container's share of all processor time since its host was booted. A capsule has no stats.
func (c *Client) Stats(ctx context.Context, id podbridge.Identity) ([]backend.ContainerStats, error) {
	one, used, err := c.measure(ctx, id)
	if used == nil {
		return nil, err
	}
	_, container := one.observe()
	return []backend.ContainerStats{{
		Container: container.Name, StartedAt: container.StartedAt, Time: time.Now(), WorkingSetBytes: uint64(max(used.MiB, 0) * float64(units.MiB)),
	}}, nil
}

// Traffic returns the bytes that have passed all of a plain container's interfaces.
func (c *Client) Traffic(ctx context.Context, id podbridge.Identity) ([]backend.Traffic, error) {
	_, used, err := c.measure(ctx, id)
	if used == nil {
		return nil, err
	}
	all := backend.Traffic{Time: time.Now()}
	if _, err := fmt.Sscanf(used.Traffic, "%d/%d", &all.Received.Bytes, &all.Sent.Bytes); err != nil {
		return nil, podbridge.Errorf(podbridge.ErrTransient, "zun: the stats of %s hold no traffic", id)
	}
	return []backend.Traffic{all}, nil
}

// measure returns no usage for a container that does not run.
func (c *Client) measure(ctx context.Context, id podbridge.Identity) (plain, *usage, error) {
	one, err := c.inspectedContainer(ctx, id, "", "stats")
	if err != nil || one.Status != "Running" {
		return one, nil, err
	}
	used, err := get[*usage](ctx, c, "get the stats of "+id.String(), one.path("/stats"), nil)
	return one, used, err
}
