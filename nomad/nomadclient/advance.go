package nomadclient

import (
	"context"
	"errors"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// Advance does what Nomad can't do by itself. It ties the pod to its first allocation,
// lets the next init container start, and stops a job whose containers have all ended
// or whose allocation Nomad would replace.
func (c *Client) Advance(ctx context.Context, id podbridge.Identity) error {
	if !c.owns(id) {
		return notFound(id)
	}
	jobID := podjob.JobID(id)
	// The gate is read first, so that one that is written is never older than one that
	// it replaces.
	gate, err := c.variable(ctx, podjob.GatePath(jobID))
	if err != nil {
		return err
	}
	r, err := c.readJob(ctx, jobID)
	if err != nil {
		return err
	}
	step, live := r.next()
	switch {
	case gate == nil && r.job == nil:
		return notFound(id)
	case step.Finished:
		return c.deregister(ctx, jobID, false)
	case !live || gate == nil:
		return nil
	}
	return c.setGate(ctx, gate, step.Gate)
}

// next returns the step that a job needs, and whether its allocation is live.
func (r *record) next() (podjob.Step, bool) {
	alloc, replaced := podjob.Allocation(r.job, r.allocations)
	switch {
	case alloc == nil || r.job == nil || r.job.Stop:
		return podjob.Step{}, false
	case replaced || podjob.Disruption(r.job, alloc, replaced) != "":
		return podjob.Step{Finished: true}, false
	case podjob.Over(alloc):
		return podjob.Step{}, false
	}
	return podjob.Next(r.job.Meta, alloc.ID, alloc.TaskStates), true
}

// needsAdvance makes no call. Where the gate's content matters and is not known, it
// asks for an Advance, which reads it.
func (c *Client) needsAdvance(r *record) bool {
	step, live := r.next()
	if step.Finished || !live || r.gate == nil {
		return step.Finished
	}
	if cached := c.cache.get(r.jobID); cached.gateIndex == r.gate.ModifyIndex {
		return cached.gate != step.Gate
	}
	return step.Due || r.gate.ModifyIndex == r.gate.CreateIndex
}

func (c *Client) setGate(ctx context.Context, v *api.Variable, want podjob.Gate) error {
	have := podjob.ReadGate(v.Items)
	if have.Allocation != "" && have.Allocation != want.Allocation {
		// The first allocation was collected, and this one is its replacement.
		return c.deregister(ctx, podjob.JobOfPath(v.Path), false)
	}
	if have != want {
		want.Write(v.Items)
		write := putVariable(v, scrubber(v))
		write.query = unchangedSince(v.ModifyIndex)
		written, err := do[api.VariableMetadata](ctx, c.api, write)
		if errors.Is(err, errConflict) {
			// This write went through unanswered, or another did, or the pod is deleted.
			// The next list shows whether a step is still due.
			return nil
		}
		if err != nil {
			return err
		}
		v.ModifyIndex = written.ModifyIndex
	}
	c.cache.update(podjob.JobOfPath(v.Path), func(e *entry) { e.gate, e.gateIndex = want, v.ModifyIndex })
	return nil
}
