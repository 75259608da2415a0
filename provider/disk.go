package provider

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/lifecycle"
	"github.com/podbridge/podbridge/internal/retry"
)

// pressureHold is how long DiskPressure outlasts its cause, so that it does not flap.
const pressureHold = 5 * time.Minute

// disk is the state of the back end's disk.
type disk struct {
	pressure bool
	// since is when that last changed, and lowAt when the disk was last too full.
	since, lowAt time.Time
}

func (p *Provider) diskUsage(ctx context.Context, id podbridge.Identity) (usage backend.DiskUsage, err error) {
	err = p.limits.files.do(ctx, callLimit, func(ctx context.Context) error {
		usage, err = call(ctx, p, "DiskUsage", func(ctx context.Context, b backend.DiskReader) (backend.DiskUsage, error) {
			return b.DiskUsage(ctx, id)
		})
		return err
	})
	return usage, err
}

// measureDisk publishes what a pod with limits on its disk has written.
func (j *job) measureDisk(ctx context.Context) error {
	for retry.Sleep(ctx, 2*j.cfg.PollInterval) {
		usage, err := j.diskUsage(ctx, j.e.identity(j.Provider))
		if err != nil {
			return err
		}
		j.record(ctx, func() { j.e.Disk = usage })
	}
	return nil
}

// watchDisk reports DiskPressure while less than a tenth of the disk is free, as a kubelet does,
// and evicts one pod in each round.
func (p *Provider) watchDisk(ctx context.Context) {
	for retry.Sleep(ctx, 6*p.cfg.PollInterval) {
		limited, cancel := context.WithTimeout(ctx, getLimit)
		space, err := call(limited, p, "DiskSpace", func(ctx context.Context, b backend.DiskReader) (backend.DiskSpace, error) {
			return b.DiskSpace(ctx)
		})
		cancel()
		if err != nil {
			p.pause(ctx, "measuring the back end's disk failed", err, 0)
			continue
		}
		low := space.Available < space.Capacity/10
		p.locked(func() {
			d, now := &p.disk, time.Now()
			if low {
				d.lowAt = now
			}
			if pressure := now.Sub(d.lowAt) < pressureHold; pressure != d.pressure {
				d.pressure, d.since = pressure, now
			}
		})
		if low {
			p.evictForSpace(ctx, space)
		}
	}
}

// evictForSpace ends the pod that a kubelet would choose: of those that have written more than
// they request, the one with the lowest priority and then the largest excess. Other programs may
// have filled the disk, so a pod whose end would free less than a hundredth of it is spared.
func (p *Provider) evictForSpace(ctx context.Context, space backend.DiskSpace) {
	type candidate struct {
		*entry
		priority int32
		excess   int64
	}
	var candidates []candidate
	for _, e := range p.snapshot() {
		var pod *v1.Pod
		p.locked(func() {
			if e.Evictable() {
				pod = e.Object
			}
		})
		if pod == nil {
			continue
		}
		usage, err := p.diskUsage(ctx, e.identity(p))
		if excess := lifecycle.DiskExcess(pod, usage); err == nil && excess > space.Capacity/100 {
			candidates = append(candidates, candidate{e, ptr.Deref(pod.Spec.Priority, 0), excess})
		}
	}
	if len(candidates) == 0 {
		return
	}
	e := slices.MinFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.priority, b.priority), cmp.Compare(b.excess, a.excess))
	}).entry
	p.locked(func() {
		if e.Evictable() {
			e.Fail(lifecycle.Cause{Reason: ReasonEvicted, Message: fmt.Sprintf("The node was low on resource: ephemeral-storage. Threshold quantity: %d, available: %s. ",
				space.Capacity/10, resource.NewQuantity(space.Available, resource.BinarySI))}, time.Now())
			p.sync(e)
		}
	})
}
