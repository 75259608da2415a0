package zunclient

import (
	"context"
	"errors"
	"slices"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/status"
	"github.com/podbridge/podbridge/zun"
	"github.com/podbridge/podbridge/zun/internal/record"
)

// A capsule is one of this node's.
type capsule struct {
	zun.State
	id podbridge.Identity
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
	_, deleting := c.deleting.get(one.UUID)
	return one.placed() && !deleting
}

// getCapsule takes one call, unless the capsule has a twin.
func (c *Client) getCapsule(ctx context.Context, id podbridge.Identity) (backend.Workload, bool, error) {
	found, err := c.findCapsules(ctx, id)
	if len(found) == 0 {
		return backend.Workload{}, false, err
	}
	return c.capsuleWorkload(found), true, nil
}

func (c *Client) listCapsuleWorkloads(ctx context.Context) ([]backend.Workload, error) {
	all, err := c.listCapsules(ctx)
	var workloads []backend.Workload
	for _, twins := range byPod(all, func(one capsule) podbridge.Identity { return one.id }) {
		workloads = append(workloads, c.capsuleWorkload(twins))
	}
	return workloads, err
}

// capsuleWorkload sums up one pod's capsules.
func (c *Client) capsuleWorkload(twins []capsule) backend.Workload {
	i := slices.IndexFunc(twins, c.usable)
	if i < 0 {
		i = slices.IndexFunc(twins, capsule.placed)
	}
	if i < 0 {
		return incomplete(twins[0].id, twins[0].StatusReason)
	}
	state := twins[i].State
	if before, ok := c.deleting.get(state.UUID); ok {
		// A failed delete puts the capsule in Error, and says nothing of its containers.
		state.Status, state.StatusReason = before.status, before.reason
	}
	return backend.Workload{Identity: twins[i].id, Observation: zun.Observe(state), NeedsAdvance: len(twins) > 1, Duties: record.DutiesOf(state.Labels)}
}

// incomplete is for a workload of which nothing has run, so that its pod has not failed:
// another Create may succeed.
func incomplete(id podbridge.Identity, reason string) backend.Workload {
	return backend.Workload{Identity: id, Incomplete: true, Observation: status.Observation{Message: reason}}
}

// findCapsules returns the pod's capsules, oldest first.
func (c *Client) findCapsules(ctx context.Context, id podbridge.Identity) ([]capsule, error) {
	if !c.owns(id) {
		return nil, nil
	}
	name := zun.CapsuleName(id)
	state, err := show(ctx, c, "get the capsule of "+id.String(), "capsules/"+name, capsuleHeader)
	var found []capsule
	switch {
	case podbridge.KindOf(err) == podbridge.ErrNotFound:
	case errors.Is(err, errConflict): // Several have the name.
		found, err = c.listCapsules(ctx)
		if err != nil {
			return nil, err
		}
	case err != nil:
		return nil, err
	case c.ours(capsuleHeader(&state)):
		found = append(found, newCapsule(state))
	}
	return slices.DeleteFunc(found, func(one capsule) bool { return one.Name != name }), nil
}

// listCapsules returns the node's capsules, oldest first.
func (c *Client) listCapsules(ctx context.Context) ([]capsule, error) {
	gone := c.deleting.uuids()
	states, err := listing[zun.State]{collection: "capsules", header: capsuleHeader, ours: c.ours}.read(ctx, c)
	if err != nil {
		return nil, err
	}
	all := make([]capsule, len(states))
	for i, state := range states {
		all[i] = newCapsule(state)
		delete(gone, state.UUID)
	}
	c.deleting.forget(gone)
	return all, nil
}

func capsuleHeader(s *zun.State) header { return header{s.UUID, s.Name, s.Labels} }

func newCapsule(state zun.State) capsule {
	id, _ := podbridge.IdentityFromLabels(state.Labels)
	return capsule{State: state, id: id}
}
