package nomadclient

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// A gateEdit changes the items of a gate's Variable, or the record's notes.
type gateEdit func(r *record, items map[string]string) error

// editGate makes an edit, and brings the gate and the tickets to what the job then needs. It
// starts over if another call wrote first. It returns what it read and wrote.
func (c *Client) editGate(ctx context.Context, id podbridge.Identity, edit gateEdit) (r *record, err error) {
	if !c.owns(id) {
		return nil, notFound(id)
	}
	err = retry.Poll(ctx, polling, func(ctx context.Context) (bool, error) {
		r, err = c.tryEditGate(ctx, id, edit)
		return !errors.Is(err, errConflict), ignoreConflict(err)
	})
	return r, err
}

func (c *Client) tryEditGate(ctx context.Context, id podbridge.Identity, edit gateEdit) (*record, error) {
	// The gate is read first, so that one that is written is never older than one that it replaces.
	jobID := podjob.JobID(id)
	gate, err := c.variable(ctx, podjob.GatePath(jobID))
	if err != nil {
		return nil, err
	}
	r, err := c.readOne(ctx, jobID)
	switch {
	case err != nil:
		return nil, err
	case gate == nil && r.job == nil, r.job != nil && isForeign(id, r.job.Meta), gate != nil && isForeign(id, gate.Items):
		return nil, notFound(id)
	case gate == nil || r.job == nil:
		return r, nil
	}
	c.cache.keepGate(gate)
	before := maps.Clone(gate.Items)
	r.gate, r.notes = podjob.ReadGate(gate.Items), podjob.ReadNotes(gate.Items)
	if err := edit(r, gate.Items); err != nil {
		return nil, err
	}
	r.notes.Write(gate.Items)
	// A relaunch that is under way has untied the gate.
	moves := r.live() && !r.awaitsRelaunch()
	if moves {
		if tied := r.gate.Allocation; tied != "" && tied != r.allocation().ID {
			// The first allocation was collected, and this one is its replacement.
			return r, c.deregister(ctx, jobID, false)
		}
		r.gate = r.gate.Next(r.job.Meta, r.allocation(), r.notes)
		r.gate.Write(gate.Items)
	}
	if !maps.Equal(before, gate.Items) {
		err = c.writeGate(ctx, gate, scrubber(gate))
	}
	if err != nil || !moves {
		return r, err
	}
	return r, c.writeTickets(ctx, id, r)
}

// writeGate writes a gate's Variable, unless that has changed since it was read.
func (c *Client) writeGate(ctx context.Context, gate *api.Variable, clean func(string) string) error {
	written, err := do[api.VariableMetadata](ctx, c.api, putUnlessChanged(gate, clean))
	if err == nil {
		gate.ModifyIndex = written.ModifyIndex
		c.cache.keepGate(gate)
	}
	return err
}

// awaitsHost reports whether the gate holds a container's task until StartContainer.
func (r *record) awaitsHost(task string) bool {
	var state *api.TaskState
	if alloc := r.allocation(); alloc != nil {
		state = alloc.TaskStates[task]
	}
	return r.gate.AwaitsHost(r.job.Meta, task, state, r.notes)
}

// ticketChanges returns the paths of a live job's tickets to write, and of those to delete.
func (r *record) ticketChanges() (give, take []string) {
	for _, task := range r.gate.Tickets(r.job.Meta, r.allocation()) {
		ticket := podjob.TicketPath(r.jobID, task)
		if !slices.Contains(r.tickets, ticket) && (r.address != "" || r.job.Meta[podjob.MetaTickets] != podjob.TicketsWithAddress) {
			give = append(give, ticket)
		}
	}
	return give, slices.DeleteFunc(slices.Clone(r.tickets), func(ticket string) bool { return !r.gate.Holds(path.Base(ticket)) })
}

func (c *Client) writeTickets(ctx context.Context, id podbridge.Identity, r *record) error {
	give, take := r.ticketChanges()
	for _, at := range give {
		// With the identity, one that is written during a Delete is listed, and so deleted too.
		ticket := &api.Variable{Namespace: r.job.Namespace, Path: at, Items: id.Labels()}
		ticket.Items[podjob.AddressItem] = r.address
		if err := c.api.run(ctx, putVariable(ticket, nil)); err != nil {
			return err
		}
	}
	return c.deleteVariables(ctx, take...)
}

// readGate returns a job's gate and notes, which are empty if it has none.
func (c *Client) readGate(ctx context.Context, jobID string) (podjob.Gate, *podjob.Notes, error) {
	gate, err := c.variable(ctx, podjob.GatePath(jobID))
	if gate == nil {
		return podjob.Gate{}, &podjob.Notes{}, err
	}
	c.cache.keepGate(gate)
	return podjob.ReadGate(gate.Items), podjob.ReadNotes(gate.Items), nil
}

// readGates gives the records their gates and notes. It reads those that the cache lacks.
func (c *Client) readGates(ctx context.Context, rs records) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxCalls / 2)
	for _, r := range rs {
		switch cached := c.cache.get(r.jobID); {
		case r.gateVariable == nil || r.job == nil:
		case cached.gateIndex >= r.gateVariable.ModifyIndex && cached.notes != nil:
			r.gate, r.notes = cached.gate, cached.notes
		default:
			group.Go(func() (err error) {
				r.gate, r.notes, err = c.readGate(ctx, r.jobID)
				return err
			})
		}
	}
	return group.Wait()
}
