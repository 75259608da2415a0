package provider

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/lifecycle"
)

// These are a kubelet's defaults.
const (
	// Collection begins when highPercent of the disk is in use, and goes on down to lowPercent.
	highPercent, lowPercent = 85, 80
	// minImageAge keeps an image that has just been pulled until its container is made.
	minImageAge = 2 * time.Minute
	// imagePeriod is how often the images' use is noted while the disk has room.
	imagePeriod = 5 * time.Minute
)

// imageUse is what has been seen of the images that the node has pulled. As on a kubelet, an
// image that was there at the start counts as old.
type imageUse struct {
	listedAt time.Time
	byID     map[string]imageTimes
}

type imageTimes struct{ firstSeen, lastUsed time.Time }

// collectImages makes room on a full disk, and reports whether it has removed any image.
func (p *Provider) collectImages(ctx context.Context, space backend.DiskSpace) (removed bool) {
	use := &p.disk.images
	full := space.Capacity > 0 && 100-space.Available*100/space.Capacity >= highPercent
	if !has[backend.ImageCollector](p.backend) || !full && time.Since(use.listedAt) < imagePeriod {
		return false
	}
	images, err := call(ctx, p, "PulledImages", func(ctx context.Context, b backend.ImageCollector) ([]backend.Image, error) {
		return b.PulledImages(ctx)
	})
	if err != nil {
		p.cfg.Logger.WarnContext(ctx, "listing the node's images failed", "error", err)
		return false
	}
	unused := use.note(images, time.Now())
	if !full {
		return false
	}
	lacking := space.Capacity*(100-lowPercent)/100 - space.Available
	for _, image := range unused {
		if err := change(ctx, p, "RemoveImage", func(ctx context.Context, b backend.ImageCollector) error { return b.RemoveImage(ctx, image.ID) }); err != nil {
			p.cfg.Logger.WarnContext(ctx, "removing an image failed", "image", image.ID, "error", err)
			continue
		}
		p.cfg.Logger.InfoContext(ctx, "removed an image to make room", "image", image.ID, "bytes", image.Bytes)
		if removed, lacking = true, lacking-image.Bytes; lacking <= 0 {
			return true
		}
	}
	const reason = "FreeDiskSpaceFailed"
	p.emitForNode(reason+time.Now().Format(time.DateOnly), lifecycle.Event{Type: v1.EventTypeWarning, Reason: reason, Message: fmt.Sprintf(
		"%d%% or more of the disk is in use, and the node has no more unused images of its own to remove. It lacks %d bytes.", highPercent, lacking)})
	return removed
}

// note takes in a list, and returns the images that may go, the least recently used first.
func (u *imageUse) note(images []backend.Image, now time.Time) (unused []backend.Image) {
	seen := make(map[string]imageTimes, len(images))
	for _, image := range images {
		times, known := u.byID[image.ID]
		if !known && u.byID != nil {
			times.firstSeen = now
		}
		if image.InUse {
			times.lastUsed = now
		} else if now.Sub(times.firstSeen) >= minImageAge {
			unused = append(unused, image)
		}
		seen[image.ID] = times
	}
	u.byID, u.listedAt = seen, now
	slices.SortStableFunc(unused, func(a, b backend.Image) int {
		return cmp.Or(seen[a.ID].lastUsed.Compare(seen[b.ID].lastUsed), seen[a.ID].firstSeen.Compare(seen[b.ID].firstSeen))
	})
	return unused
}
