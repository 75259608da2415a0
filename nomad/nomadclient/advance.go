package nomadclient

import (
	"context"
	"net/http"
	"time"

	"github.com/hashicorp/nomad/api"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/restart"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// Advance does what Nomad can't do by itself. It ties the pod to its first allocation, lets the
// next container start, notes where a run's log ends, launches again what Nomad gave up
// launching, and stops a job whose containers have all ended or whose allocation Nomad would replace.
func (c *Client) Advance(ctx context.Context, id podbridge.Identity) error {
	r, notes, err := c.editGate(ctx, id, func(r *record, _ map[string]string, notes *podjob.Notes) error {
		if _, live := r.next(notes); live {
			c.noteLogEnds(ctx, r, notes)
		}
		return nil
	})
	if err != nil {
		return err
	}
	switch step, _ := r.next(notes); {
	case r.awaitsRelaunch(step):
		if c.relaunchIsDue(r) {
			return c.relaunch(ctx, r)
		}
	case step.Finished:
		return c.deregister(ctx, r.jobID, false)
	}
	return nil
}

// Release lets the containers start that wait for a run's postStart hook or startup probe.
func (c *Client) Release(ctx context.Context, id podbridge.Identity, started backend.Run) error {
	name := podjob.TaskName(started.Container)
	_, _, err := c.editGate(ctx, id, func(r *record, _ map[string]string, notes *podjob.Notes) error {
		step, _ := r.next(notes)
		if step.Awaited == name && podjob.ReadHistory(r.job.Meta, name, r.allocation().TaskStates[name]).Restarts == started.Restarts {
			notes.Released = append(notes.Released, name)
		}
		return nil
	})
	return err
}

// next returns the step that a job needs, and whether its allocation is live.
func (r *record) next(notes *podjob.Notes) (podjob.Step, bool) {
	alloc := r.allocation()
	switch {
	case alloc == nil || r.job == nil || r.job.Stop:
		return podjob.Step{}, false
	case podjob.Disruption(r.job, alloc) != "":
		return podjob.Step{Finished: true}, false
	case podjob.Over(alloc):
		return podjob.Step{}, false
	}
	return podjob.Next(r.job.Meta, alloc.ID, alloc.TaskStates, notes), true
}

// needsAdvance makes no call. Where the gate's content matters and is not known, it
// asks for an Advance, which reads it.
func (c *Client) needsAdvance(r *record) bool {
	cached := c.cache.get(r.jobID)
	notes, known := cached.notesOf(r)
	step, live := r.next(notes)
	if r.awaitsRelaunch(step) {
		return c.relaunchIsDue(r)
	}
	if step.Finished || !live || r.gate == nil {
		return step.Finished
	}
	if give, take := r.ticketChanges(step); len(give)+len(take)+len(r.unnotedEnds(notes)) > 0 {
		return true
	}
	if known {
		return cached.gate != step.Gate
	}
	return step.Due || r.gate.ModifyIndex == r.gate.CreateIndex
}

// awaitsRelaunch reports whether nothing runs until the job is launched again.
func (r *record) awaitsRelaunch(step podjob.Step) bool {
	alloc := r.allocation()
	return alloc != nil && r.gate != nil && (step.Finished || podjob.Over(alloc)) && podjob.Relaunches(r.job, alloc)
}

// relaunchIsDue reports whether a kubelet's back-off has passed since the client first saw that
// the job awaits a relaunch.
func (c *Client) relaunchIsDue(r *record) (due bool) {
	c.cache.update(r.jobID, func(e *entry) {
		if after := r.allocation().ID; e.relaunchAfter != after {
			var backoff restart.Backoff
			var delay time.Duration
			// The first delay is none, and the seventh is the longest.
			for range min(podjob.Launches(r.job.Meta), 5) + 2 {
				delay = backoff.Next(time.Time{}, time.Time{})
			}
			e.relaunchAfter, e.relaunchAt, e.relaunchTold = after, time.Now().Add(delay), false
		}
		due = time.Now().After(e.relaunchAt)
	})
	return due
}

// relaunch sets the gate back to its start, and registers the job again. If it is cut short
// in between, the job still awaits a relaunch.
func (c *Client) relaunch(ctx context.Context, r *record) error {
	gate, err := c.variable(ctx, podjob.GatePath(r.jobID))
	if err != nil || gate == nil {
		return err
	}
	job, err := c.wholeJob(ctx, r.jobID)
	if err != nil || ptr.Deref(job.Stop, false) || ptr.Deref(job.JobModifyIndex, 0) != r.job.JobModifyIndex {
		return err
	}
	notes := &podjob.Notes{Images: podjob.ReadNotes(gate.Items).Images}
	notes.Write(gate.Items)
	podjob.Next(job.Meta, "", nil, notes).Gate.Write(gate.Items)
	podjob.ForgetDigests(gate.Items)
	if err := c.writeGate(ctx, gate); err != nil {
		return ignoreConflict(err)
	}
	for _, ticket := range r.tickets {
		if err := c.deleteVariable(ctx, ticket); err != nil {
			return err
		}
	}
	podjob.Relaunch(job.Meta, r.allocation(), r.allocations)
	// The index keeps a job from coming back that was stopped or purged meanwhile.
	return ignoreConflict(c.api.run(ctx, call{
		method: http.MethodPut, path: "/v1/jobs", scrub: func(text string) string { return c.scrub(ctx, r, text) },
		body: &api.JobRegisterRequest{Job: job, EnforceIndex: true, JobModifyIndex: r.job.JobModifyIndex},
	}))
}

// wholeJob returns a job with its tasks, and so with its files.
func (c *Client) wholeJob(ctx context.Context, jobID string) (*api.Job, error) {
	return do[*api.Job](ctx, c.api, call{method: http.MethodGet, path: "/v1/job/" + jobID})
}
