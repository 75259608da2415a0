package eciclient

import (
	"context"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/retry"
)

// Delete removes the pod's container group, and waits until ECI no longer lists it.
// A grace period of zero kills the containers at once. ECI takes no other: the one that
// the pod had when it was created holds.
func (c *Client) Delete(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	force := opts.GracePeriod != nil && *opts.GracePeriod <= 0
	accepted := map[string]bool{}
	var last string
	lookups := 0
	return retry.Poll(ctx, c.cfg.Retry, func(ctx context.Context) (bool, error) {
		found, err := c.find(ctx, id)
		if err != nil {
			return false, err
		}
		// A Create that was cut short may have made a group that ECI does not list yet.
		lookups++
		if _, unlisted := c.unlisted.Get(eci.GroupName(id)); unlisted && len(found) == 0 && lookups < maxLookups {
			return false, nil
		}
		c.unlisted.Remove(eci.GroupName(id))
		if len(found) == 0 && last != "" {
			c.deleted.Add(eci.GroupName(id), last)
		}
		for i := range found {
			g := &found[i]
			last = g.ID
			if accepted[g.ID] || g.Status == "Terminating" && !force {
				continue
			}
			if accepted[g.ID], err = c.remove(ctx, g.ID, force); err != nil {
				return false, err
			}
		}
		return len(found) == 0, nil
	})
}

// remove asks ECI to delete a group. It reports false if ECI can't in the group's
// present state.
func (c *Client) remove(ctx context.Context, groupID string, force bool) (bool, error) {
	params := map[string]string{"ContainerGroupId": groupID}
	if force {
		params["Force"] = "true"
	}
	_, err := c.send(ctx, call{action: actionDelete, params: params})
	if hasCode(err, "IncorrectStatus", "OperationConflict") {
		return false, nil
	}
	return clientkit.IgnoreNotFound(err) == nil, clientkit.IgnoreNotFound(err)
}
