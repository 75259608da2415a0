package zunclient

import (
	"context"
	"slices"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/zun"
)

// capsuleStatus is a capsule's status before the first attempt to delete it.
type capsuleStatus struct{ status, reason string }

// removeCapsules deletes all of the pod's capsules but those to spare.
//
// The one sign of a failed delete is the status Error, which stays while the next attempt
// runs and may have been there before. So a capsule that shows it is asked at every look.
func (c *Client) removeCapsules(ctx context.Context, id podbridge.Identity, spare func(capsule) bool) error {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	asked := map[string]bool{}
	lastError := ""
	err := c.poll(ctx, func(ctx context.Context) (bool, error) {
		found, err := c.findCapsules(ctx, id)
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
	if err != nil && ctx.Err() != nil && len(asked) > 0 {
		return podbridge.Errorf(podbridge.ErrTransient, "zun: a capsule of %s is not gone yet%s: %w", id, lastError, ctx.Err())
	}
	return err
}

func (c *Client) askToDelete(ctx context.Context, one capsule) error {
	if err := backend.CheckLease(ctx); err != nil {
		return podbridge.Errorf(podbridge.ErrTransient, "zun: delete the capsule of %s: %w", one.id(), err)
	}
	// This comes before the call, whose answer may be lost.
	if _, again := c.deleting.Get(one.UUID); !again {
		c.deleting.Set(one.UUID, capsuleStatus{one.Status, one.StatusReason}, cacheTime)
		c.warnOfLeak(one)
	}
	return capsules.remove(ctx, c, one.UUID)
}

// warnOfLeak tells the operator what to remove after a capsule that failed. When its driver
// fails, Zun forgets the capsule's host, and a delete then removes only the database's rows.
// Zun shows the host to administrators alone, so it is not known whether that has happened.
func (c *Client) warnOfLeak(one capsule) {
	if one.Status != "Error" || !one.placed() {
		return
	}
	remove := "crictl rmp --force $(crictl pods --quiet --name " + one.UUID + ")"
	if c.cfg.Translate.Driver == zun.Docker {
		remove = "docker rm --force zun-" + one.UUID
		for _, container := range slices.Concat(one.InitContainers, one.Containers) {
			remove += " zun-" + container.UUID
		}
	}
	c.cfg.Logger.Warn("Deleting a capsule that failed may leave its containers running. Remove them on the compute host, and delete any Neutron port that is left.",
		"pod", one.id().String(), "capsule", one.UUID, "remove", remove, "ports", "openstack port list --device-id "+one.UUID)
}
