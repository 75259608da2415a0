package nomadclient

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// A gateEdit changes the items of a gate's Variable, or the notes among them.
type gateEdit func(r *record, items map[string]string, notes *podjob.Notes) error

// editGate makes an edit, and brings the gate and the tickets to what the job then needs. It
// starts over if another call wrote first. It returns what it read and wrote.
func (c *Client) editGate(ctx context.Context, id podbridge.Identity, edit gateEdit) (r *record, notes *podjob.Notes, err error) {
	if !c.owns(id) {
		return nil, nil, notFound(id)
	}
	err = retry.Poll(ctx, polling, func(ctx context.Context) (bool, error) {
		r, notes, err = c.tryEditGate(ctx, id, edit)
		return !errors.Is(err, errConflict), ignoreConflict(err)
	})
	return r, notes, err
}

func (c *Client) tryEditGate(ctx context.Context, id podbridge.Identity, edit gateEdit) (*record, *podjob.Notes, error) {
	// The gate is read first, so that one that is written is never older than one that it replaces.
	jobID := podjob.JobID(id)
	gate, err := c.variable(ctx, podjob.GatePath(jobID))
	if err != nil {
		return nil, nil, err
	}
	r, err := c.readOne(ctx, jobID)
	switch {
	case err != nil:
		return nil, nil, err
	case gate == nil && r.job == nil:
		return nil, nil, notFound(id)
	case gate == nil || r.job == nil:
		return r, &podjob.Notes{}, nil
	}
	c.cache.keepGate(gate)
	before, notes := maps.Clone(gate.Items), podjob.ReadNotes(gate.Items)
	if err := edit(r, gate.Items, notes); err != nil {
		return nil, nil, err
	}
	notes.Write(gate.Items)
	step, live := r.next(notes)
	if tied := podjob.ReadGate(before).Allocation; live && tied != "" && tied != step.Gate.Allocation {
		// The first allocation was collected, and this one is its replacement.
		return r, notes, c.deregister(ctx, jobID, false)
	}
	// A relaunch that is under way has untied the gate.
	if live && !r.awaitsRelaunch(step) {
		step.Gate.Write(gate.Items)
	}
	if !maps.Equal(before, gate.Items) {
		if err := c.writeGate(ctx, gate); err != nil {
			return nil, nil, err
		}
	}
	return r, notes, c.writeTickets(ctx, id, r, step)
}

// writeGate writes a Variable that was read, unless it has changed since.
func (c *Client) writeGate(ctx context.Context, gate *api.Variable) error {
	write := putVariable(gate, scrubber(gate))
	write.query = unchangedSince(gate.ModifyIndex)
	written, err := do[api.VariableMetadata](ctx, c.api, write)
	if err == nil {
		gate.ModifyIndex = written.ModifyIndex
		c.cache.keepGate(gate)
	}
	return err
}

// ticketChanges returns the paths of the tickets to write, and of those to delete.
func (r *record) ticketChanges(step podjob.Step) (give, take []string) {
	for _, task := range step.Tickets {
		path := podjob.TicketPath(r.jobID, task)
		if !slices.Contains(r.tickets, path) && (r.address != "" || r.job.Meta[podjob.MetaTickets] != podjob.TicketsWithAddress) {
			give = append(give, path)
		}
	}
	for _, path := range r.tickets {
		if step.Gate.Holds(path[min(len(path), len(podjob.TicketPath(r.jobID, ""))):]) {
			take = append(take, path)
		}
	}
	return give, take
}

func (c *Client) writeTickets(ctx context.Context, id podbridge.Identity, r *record, step podjob.Step) error {
	give, take := r.ticketChanges(step)
	for _, path := range give {
		// With the identity, one that is written during a Delete is listed, and so deleted too.
		ticket := &api.Variable{Namespace: r.job.Namespace, Path: path, Items: id.Labels()}
		ticket.Items[podjob.AddressItem] = r.address
		if err := c.api.run(ctx, putVariable(ticket, nil)); err != nil {
			return err
		}
	}
	for _, path := range take {
		if err := c.deleteVariable(ctx, path); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) readNotes(ctx context.Context, jobID string) (*podjob.Notes, error) {
	gate, err := c.variable(ctx, podjob.GatePath(jobID))
	if gate == nil {
		return &podjob.Notes{}, err
	}
	c.cache.keepGate(gate)
	return podjob.ReadNotes(gate.Items), nil
}

// readGates reads the notes that workloads depend on, unless they are known.
func (c *Client) readGates(ctx context.Context, rs records) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxCalls / 2)
	for _, r := range rs {
		cached := c.cache.get(r.jobID)
		notes, known := cached.notesOf(r)
		if known || r.gate == nil || r.job == nil {
			continue
		}
		// Each image that was replaced, and each release, was a write of the gate.
		if step, _ := r.next(notes); r.gate.ModifyIndex != r.gate.CreateIndex && (step.Awaited != "" || podjob.Duties(r.job.Meta).Has(podbridge.DutyImages)) {
			group.Go(func() error {
				_, err := c.readNotes(ctx, r.jobID)
				return err
			})
		}
	}
	return group.Wait()
}
