package provider

import (
	"context"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/lifecycle"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/internal/scrub"
	"github.com/podbridge/podbridge/plan"
)

// imageLimit bounds the look-ups for one pod.
const imageLimit = time.Minute

// ImageSource is a [Source] that can read facts about images from their registries. The
// provider asks only when the back end needs them for a pod.
type ImageSource interface {
	// Image looks the container's Image up, with its Credentials. After an error the
	// pod stays Pending, and the container shows the error's Reason, or ErrImagePull.
	Image(ctx context.Context, container *plan.Container) (plan.ImageFacts, error)
}

// lookUpImages returns the facts about images that a back end's error asks for, if any. A
// look-up that fails counts as a failed pull. It runs without the lock.
func lookUpImages(ctx context.Context, src ImageSource, pl *plan.Plan, refusal error) (map[string]plan.ImageFacts, error) {
	ctx, cancel := context.WithTimeout(ctx, imageLimit)
	defer cancel()
	images := map[string]plan.ImageFacts{}
	for _, c := range plan.MissingImages(pl, retry.Details(refusal).Findings) {
		if _, done := images[c.Image.Value]; done {
			continue
		}
		facts, err := src.Image(ctx, c)
		if err != nil {
			failure := podbridge.Errorf(podbridge.ErrTransient, "looking up the image %q: %w", c.Image.Value, err)
			if failure.Reason == "" || retry.Throttled(failure) {
				failure.Reason = lifecycle.ReasonErrImagePull
			}
			backend.TraceOf(ctx).OnPull(backend.Pull{Container: c.Name, Image: c.Image.Value, Stage: backend.PullFailed, Message: err.Error()})
			return nil, scrub.Error(failure, pl.Scrub)
		}
		images[c.Image.Value] = facts
	}
	return images, nil
}
