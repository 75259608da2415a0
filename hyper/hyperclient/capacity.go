package hyperclient

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/docker/docker/client"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge/internal/retry"
)

// machineAge is how long the engine's size is remembered. To tell it, the engine runs
// several programs, and a host asks every few seconds.
const machineAge = 10 * time.Minute

// A machine is the size of the engine's host.
type machine struct {
	cores, memory int64
	asked         time.Time
}

// Capacity returns the engine's cores and memory, and room for 110 pods. Hyper.sh
// gets 20 cores, 100Gi and 20 pods. Config.Capacity replaces any of these.
func (c *Client) Capacity(ctx context.Context) (v1.ResourceList, error) {
	size, pods := &machine{cores: 20, memory: 100 << 30}, int64(20)
	if !c.cfg.hyperSh() {
		var err error
		size, err = c.engine().size(ctx)
		if err := cmp.Or(err, c.transport.refusePodman()); err != nil {
			return nil, err
		}
		pods = 110
	}
	capacity := v1.ResourceList{
		v1.ResourceCPU:    *resource.NewQuantity(size.cores, resource.DecimalSI),
		v1.ResourceMemory: *resource.NewQuantity(size.memory, resource.BinarySI),
		v1.ResourcePods:   *resource.NewQuantity(pods, resource.DecimalSI),
	}
	maps.Copy(capacity, c.cfg.Capacity.DeepCopy())
	return capacity, nil
}

// size fails if the engine is away, even while its size is remembered.
func (e engine) size(ctx context.Context) (*machine, error) {
	if known := e.machine.Load(); known != nil && time.Since(known.asked) < machineAge {
		return known, retry.Run(ctx, e.cfg.Retry, e.ping)
	}
	size, err := call(ctx, e, "get info", func(ctx context.Context, api *client.Client) (*machine, error) {
		info, err := api.Info(ctx)
		if err != nil || info.NCPU == 0 {
			return nil, cmp.Or(err, errMalformed)
		}
		return &machine{int64(info.NCPU), info.MemTotal, time.Now()}, nil
	})
	e.machine.Store(size)
	return size, misplaced(err)
}
