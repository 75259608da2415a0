package nomadclient

import (
	"context"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/restart"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// StartContainer lets a container through the gate. Nomad itself starts every run but the first.
func (c *Client) StartContainer(ctx context.Context, id podbridge.Identity, run backend.Run) error {
	name := podjob.TaskName(run.Container)
	_, err := c.editGate(ctx, id, func(r *record, _ map[string]string) error {
		if !slices.Contains(podjob.Containers(r.job.Meta), name) {
			return noContainer(id, run.Container)
		}
		if r.awaitsHost(name) {
			r.notes.Started = append(r.notes.Started, name)
		}
		return nil
	})
	return err
}

// Advance does the chores that Nomad can't do by itself. It keeps the gate up to date, notes where
// a run's log ends, launches again what Nomad gave up launching, and stops a job that can't go on.
func (c *Client) Advance(ctx context.Context, id podbridge.Identity) error {
	r, err := c.editGate(ctx, id, func(r *record, _ map[string]string) error {
		if r.live() {
			c.noteLogEnds(ctx, r)
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case r.awaitsRelaunch():
		return c.relaunch(ctx, r)
	case r.cannotGoOn():
		return c.deregister(ctx, r.jobID, false)
	}
	return nil
}

// needsAdvance makes no call.
func (c *Client) needsAdvance(r *record) bool {
	switch {
	case r.awaitsRelaunch():
		at := r.relaunchAt()
		if time.Now().Before(at) {
			c.cache.update(r.jobID, func(e *entry) { e.relaunchAt = at })
			return false
		}
		return true
	case r.cannotGoOn():
		return true
	case !r.live() || r.gateVariable == nil:
		return false
	}
	give, take := r.ticketChanges()
	return len(give)+len(take)+len(r.unnotedEnds()) > 0 || r.gate != r.gate.Next(r.job.Meta, r.allocation(), r.notes)
}

// live reports whether tasks of the job may still start.
func (r *record) live() bool {
	alloc := r.allocation()
	return alloc != nil && r.job != nil && !r.job.Stop && !podjob.Over(alloc) && podjob.Disruption(r.job, alloc) == ""
}

// cannotGoOn reports whether Nomad would replace the job's allocation, or keep it for nothing.
func (r *record) cannotGoOn() bool {
	alloc := r.allocation()
	return alloc != nil && r.job != nil && !r.job.Stop &&
		(podjob.Disruption(r.job, alloc) != "" || !podjob.Over(alloc) && podjob.Stalled(r.job.Meta, alloc))
}

// awaitsRelaunch reports whether nothing runs until the job is launched again.
func (r *record) awaitsRelaunch() bool {
	alloc := r.allocation()
	return alloc != nil && r.job != nil && r.gateVariable != nil && !r.notes.Stopping &&
		(podjob.Over(alloc) || podjob.Stalled(r.job.Meta, alloc)) && podjob.Relaunches(r.job, alloc)
}

// relaunchAt returns when a kubelet's back-off ends, counted from the allocation's last change.
func (r *record) relaunchAt() time.Time {
	var delay time.Duration
	for range min(podjob.Launches(r.job.Meta), 10) + 1 {
		delay = restart.Longer(delay, restart.DefaultDelay)
	}
	return time.Unix(0, r.allocation().ModifyTime).Add(delay)
}

// relaunch sets the gate back to its start, and registers the job again, if that is due. If it is
// cut short in between, the job still awaits a relaunch.
func (c *Client) relaunch(ctx context.Context, r *record) error {
	if time.Now().Before(r.relaunchAt()) {
		return nil
	}
	gate, err := c.variable(ctx, podjob.GatePath(r.jobID))
	if err != nil || gate == nil {
		return err
	}
	job, err := c.wholeJob(ctx, r.jobID)
	if err != nil || ptr.Deref(job.Stop, false) || ptr.Deref(job.JobModifyIndex, 0) != r.job.JobModifyIndex {
		return err
	}
	(&podjob.Notes{Images: podjob.ReadNotes(gate.Items).Images}).Write(gate.Items)
	podjob.FirstGate(job.Meta).Write(gate.Items)
	podjob.ForgetDigests(gate.Items)
	if err := c.writeGate(ctx, gate, scrubber(gate)); err != nil {
		return ignoreConflict(err)
	}
	if err := c.deleteVariables(ctx, r.tickets...); err != nil {
		return err
	}
	for name, task := range r.allocation().TaskStates {
		// Another pod may have brought the image to the machine meanwhile, with its own login.
		if config := taskOf(job, name).Config; config != nil && task != nil && podjob.PullFailed(podjob.ReadHistory(nil, name, task).Obstacle) {
			config["force_pull"] = true
		}
	}
	podjob.Relaunch(job.Meta, r.allocation(), r.allocations)
	// The index keeps a job from coming back that was stopped or purged meanwhile.
	clean := func(text string) string { return c.scrub(ctx, r, text) }
	return ignoreConflict(c.api.run(ctx, putJobUnlessChanged(job, r.job.JobModifyIndex, clean)))
}
