package zunclient

import (
	"slices"
	"strings"
	"time"

	"github.com/podbridge/podbridge/zun"
)

// A sighting is the latest reading of a plain container.
type sighting struct {
	plain
	at time.Time
	// actions is the length of Zun's list of actions, and since is when that last changed.
	actions int
	since   time.Time
}

// remember stores a reading, and amends it with what only earlier ones can tell.
func (c *Client) remember(one plain) plain {
	now := time.Now()
	newlyAbandoned := false
	c.sightings.update(one.UUID, func(last *sighting) {
		if last.since.IsZero() || last.actions != len(one.Actions) {
			last.actions, last.since = len(one.Actions), now
		}
		waited := now.Sub(last.since)
		if one.queued() && one.TaskState == "" && waited > maxWait {
			one.Actions = one.Actions[1:] // The compute host never got it.
		}
		one.abandoned = one.unscheduled() && (one.abandoned || last.abandoned || waited > c.session.timeout())
		newlyAbandoned = one.abandoned && !last.abandoned
		if sameExit(last.plain, one) {
			// Zun rounds an exit's age more as it grows, so the first reading tells its time best.
			one.StatusDetail, one.UpdatedAt = last.StatusDetail, last.UpdatedAt
		}
		last.plain, last.at = one, now
	})
	if newlyAbandoned {
		c.cfg.Logger.Warn("Zun broke off a create request, and keeps a container in Creating that only an administrator can delete. It runs nothing, but counts towards the quota.",
			"pod", one.id.String(), "remove", "openstack appcontainer delete --force "+one.UUID)
	}
	return one
}

func sameExit(before, after plain) bool {
	code, _, _ := strings.Cut(after.StatusDetail, " ")
	return strings.HasPrefix(code, "Exited(") && strings.HasPrefix(before.StatusDetail, code) &&
		before.Status == after.Status && !before.queued() && slices.Equal(starts(before), starts(after))
}

func starts(one plain) []zun.Action {
	return slices.DeleteFunc(slices.Clone(one.Actions), func(a zun.Action) bool { return a.Action != "start" })
}
