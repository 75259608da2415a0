package provider

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/lifecycle"
)

// pressureHold is how long DiskPressure outlasts its cause, so that it does not flap.
const pressureHold = 5 * time.Minute

// disk is the state of the back end's disk.
type disk struct {
	pressure bool
	// since is when that last changed, and lowAt when the disk was last too full.
	since, lowAt time.Time
	images       imageUse
}

func (p *Provider) diskUsage(ctx context.Context, id podbridge.Identity) (backend.DiskUsage, error) {
	return call(ctx, p, "DiskUsage", func(ctx context.Context, b backend.DiskReader) (backend.DiskUsage, error) {
		return b.DiskUsage(ctx, id)
	})
}

// measureDisk records what a pod with limits on its disk has written.
func (j *job) measureDisk(ctx context.Context) (err error) {
	j.e.Disk, err = j.diskUsage(ctx, j.e.ID)
	return err
}

// watchDisk checks the back end's disk at intervals.
func (p *Provider) watchDisk(ctx context.Context) {
	for p.sleep(ctx, 6*p.cfg.PollInterval) {
		if err := p.checkDisk(ctx); err != nil {
			p.pauseAfter(ctx, "measuring the back end's disk failed", err, 0)
		}
	}
}

// checkDisk reports DiskPressure if less than a tenth of the disk is free, as a kubelet does. It then
// evicts one pod, unless it could remove images.
func (p *Provider) checkDisk(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	space, err := call(ctx, p, "DiskSpace", func(ctx context.Context, b backend.DiskReader) (backend.DiskSpace, error) { return b.DiskSpace(ctx) })
	if err != nil {
		return err
	}
	d, now, low := &p.disk, time.Now(), space.Available < space.Capacity/10
	if pressure := low || now.Sub(d.lowAt) < pressureHold; pressure != d.pressure {
		d.pressure, d.since = pressure, now
	}
	if low {
		d.lowAt = now
	}
	if collected := p.collectImages(ctx, space); low && !collected {
		p.evictForSpace(ctx, space)
	}
	return nil
}

// evictForSpace ends the pod that a kubelet would choose: of those that have written more than
// they request, the one with the lowest priority and then the largest excess. Other programs may
// have filled the disk, so a pod whose end would free less than a hundredth of it is spared.
func (p *Provider) evictForSpace(ctx context.Context, space backend.DiskSpace) {
	var victim *entry
	var lowest int32
	var largest int64
	for _, e := range p.entries() {
		if !e.Evictable() {
			continue
		}
		usage, err := p.diskUsage(ctx, e.ID)
		priority, excess := ptr.Deref(e.Object.Spec.Priority, 0), lifecycle.DiskExcess(e.Object, usage)
		if err == nil && excess > space.Capacity/100 && (victim == nil || priority < lowest || priority == lowest && excess > largest) {
			victim, lowest, largest = e, priority, excess
		}
	}
	if victim != nil && victim.Evictable() {
		victim.Fail(lifecycle.Cause{Reason: ReasonEvicted, Message: fmt.Sprintf("The node was low on resource: ephemeral-storage. Threshold quantity: %d, available: %s. ",
			space.Capacity/10, resource.NewQuantity(space.Available, resource.BinarySI))}, time.Now())
		p.sync(victim)
	}
}
