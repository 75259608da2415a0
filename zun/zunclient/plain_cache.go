package zunclient

import (
	"slices"
	"strings"
	"time"

	"github.com/podbridge/podbridge/zun"
)

// cacheTime is how long the client keeps what it has learnt of a workload. None of it is
// needed after a restart.
const cacheTime = time.Hour

// A cachedStatus is the latest reading of a plain container.
type cachedStatus struct {
	plain
	readAt time.Time
	// actions is the length of Zun's list of actions, and changedAt is when that last changed.
	actions   int
	changedAt time.Time
}

func (c *Client) cached(uuid string) cachedStatus {
	value, _ := c.statuses.Get(uuid)
	last, _ := value.(cachedStatus)
	return last
}

// remember stores a reading, and amends it with what only earlier ones can tell.
func (c *Client) remember(one plain) plain {
	c.statusMu.Lock()
	defer c.statusMu.Unlock()
	now, last := time.Now(), c.cached(one.UUID)
	if last.changedAt.IsZero() || last.actions != len(one.Actions) {
		last.actions, last.changedAt = len(one.Actions), now
	}
	waited := now.Sub(last.changedAt)
	if one.queued() && one.TaskState == "" && waited > maxWait {
		one.Actions = one.Actions[1:] // The compute host never got it.
	}
	one.abandoned = one.unscheduled() && (one.abandoned || last.abandoned || waited > c.session.timeout())
	if one.abandoned && !last.abandoned {
		c.cfg.Logger.Warn("Zun broke off a create request, and keeps a container in Creating that only an administrator can delete. It runs nothing, but counts towards the quota.",
			"pod", one.id.String(), "remove", "openstack appcontainer delete --force "+one.UUID)
	}
	if sameExit(last.plain, one) {
		// Zun rounds an exit's age more as it grows, so the first reading tells its time best.
		one.StatusDetail, one.UpdatedAt = last.StatusDetail, last.UpdatedAt
	}
	last.plain, last.readAt = one, now
	c.statuses.Set(one.UUID, last, cacheTime)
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
