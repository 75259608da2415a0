package zunclient

import (
	"context"
	"slices"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/status"
	"github.com/podbridge/podbridge/zun"
	"github.com/podbridge/podbridge/zun/internal/record"
)

// A capsule is one of this node's.
type capsule struct{ zun.State }

func (c capsule) id() podbridge.Identity {
	id, _ := podbridge.IdentityFromLabels(c.Labels)
	return id
}

// What Zun's API writes when its scheduler finds no host, and when that fails.
const (
	reasonNoHost         = "There are not enough hosts available."
	reasonSchedulerError = "Unexpected exception occurred."
)

// unfinished reports whether Zun is still reading the create request, or broke off.
func (c capsule) unfinished() bool { return c.Status == "Creating" && c.Memory == "" }

// placed reports whether the capsule was handed to a host, and so may have run.
func (c capsule) placed() bool {
	rejected := c.Status == "Error" && (c.StatusReason == reasonNoHost || c.StatusReason == reasonSchedulerError)
	return !rejected && !c.unfinished()
}

// usable reports whether a capsule can stand for its pod. Of twins, the oldest usable one
// does, so that clients that race agree on it.
func (c *Client) usable(one capsule) bool {
	_, deleting := c.deleting.Get(one.UUID)
	return one.placed() && !deleting
}

// capsuleWorkload sums up one pod's capsules.
func (c *Client) capsuleWorkload(twins []capsule) backend.Workload {
	i := slices.IndexFunc(twins, c.usable)
	if i < 0 {
		i = slices.IndexFunc(twins, capsule.placed)
	}
	if i < 0 {
		return incomplete(twins[0].id(), twins[0].StatusReason)
	}
	state := twins[i].State
	if before, ok := c.deleting.Get(state.UUID); ok {
		// A failed delete puts the capsule in Error, and says nothing of its containers.
		state.Status, state.StatusReason = before.(capsuleStatus).status, before.(capsuleStatus).reason
	}
	return backend.Workload{Identity: twins[i].id(), Observation: zun.Observe(state), NeedsAdvance: len(twins) > 1, Duties: record.DutiesOf(state.Labels)}
}

// incomplete is for a workload of which nothing has run, so that its pod has not failed:
// another Create may succeed.
func incomplete(id podbridge.Identity, reason string) backend.Workload {
	return backend.Workload{Identity: id, Incomplete: true, Observation: status.Observation{Message: reason}}
}

// findCapsules returns the pod's capsules, oldest first.
func (c *Client) findCapsules(ctx context.Context, id podbridge.Identity) ([]capsule, error) {
	return capsules.find(ctx, c, zun.CapsuleName(id), c.sameCluster(id))
}
