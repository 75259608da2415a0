package zunclient

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/retry"
)

// deleteWait ends a wait that the caller's context does not.
const deleteWait = 5 * time.Minute

// Delete removes the pod's capsule and any twin, and waits until Zun no longer shows
// them, for five minutes at most. Zun takes no grace period.
func (c *Client) Delete(ctx context.Context, id podbridge.Identity, _ backend.DeleteOptions) error {
	done, err := c.turns.take(ctx, id)
	if err != nil {
		return err
	}
	defer done()
	return c.remove(ctx, id, func(capsule) bool { return false })
}

// remove deletes all of the pod's capsules but those to spare.
//
// The one sign of a failed delete is the status Error, which stays while the next attempt
// runs and may have been there before. So a capsule that shows it is asked at every look.
func (c *Client) remove(ctx context.Context, id podbridge.Identity, spare func(capsule) bool) error {
	ctx, cancel := context.WithTimeout(ctx, deleteWait)
	defer cancel()
	asked, lastError := map[string]bool{}, ""
	err := retry.Poll(ctx, c.cfg.Retry, func(ctx context.Context) (bool, error) {
		found, err := c.find(ctx, id)
		if err != nil {
			return false, err
		}
		found = slices.DeleteFunc(found, spare)
		for _, one := range found {
			if one.Status == "Error" {
				lastError = " (its last error: " + one.StatusReason + ")"
			} else if asked[one.UUID] {
				continue
			}
			asked[one.UUID] = true
			if err := c.askToDelete(ctx, one); err != nil {
				return false, err
			}
		}
		return len(found) == 0, nil
	})
	switch {
	case err == nil:
		c.doomed.forget(slices.Collect(maps.Keys(asked))...)
	case ctx.Err() != nil && len(asked) > 0:
		return podbridge.Errorf(podbridge.ErrTransient, "zun: a capsule of %s is not gone yet%s: %w", id, lastError, ctx.Err())
	}
	return err
}

func (c *Client) askToDelete(ctx context.Context, one capsule) error {
	c.doomed.add(one) // Before the call, whose answer may be lost.
	err := retry.Run(ctx, c.cfg.Retry, func(ctx context.Context) error {
		_, err := c.session.send(ctx, call{op: "delete the capsule of " + one.id.String(), method: http.MethodDelete, path: "capsules/" + url.PathEscape(one.UUID)})
		return err
	})
	if errors.Is(err, podbridge.ErrNotFound) {
		return nil
	}
	return err
}
