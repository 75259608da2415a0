package zunclient

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/status"
)

const (
	// refreshesPerList bounds how many running containers one List asks Docker about.
	refreshesPerList = 64
	refreshesAtOnce  = 8
	// refreshTime bounds them all, so that a compute host that hangs does not hold a List up.
	refreshTime = 15 * time.Second
)

// listPlain returns the node's plain containers, oldest first.
func (c *Client) listPlain(ctx context.Context) ([]plain, error) {
	rows, err := containers.list(ctx, c, "", c.ours)
	if c.lacksPlain(err) {
		return nil, nil
	}
	rows = c.refreshAll(ctx, rows)
	if err == nil && ctx.Err() != nil {
		err = podbridge.Errorf(podbridge.ErrTransient, "zun: list containers: %w", ctx.Err())
	}
	return rows, err
}

// refreshAll brings a list's rows up to date, and leaves out those that have gone since.
func (c *Client) refreshAll(ctx context.Context, rows []plain) []plain {
	ctx, cancel := context.WithTimeout(ctx, refreshTime)
	defer cancel()
	latest := make([]plain, len(rows))
	lastRead := make([]time.Time, len(rows))
	var changed, running []int
	for i, row := range rows {
		last := c.cached(row.UUID)
		latest[i], lastRead[i] = last.plain, last.readAt
		switch {
		case last.Status != row.Status:
			changed = append(changed, i)
		case row.Status == "Running":
			running = append(running, i)
		case !last.final():
			changed = append(changed, i)
		}
	}
	slices.SortStableFunc(running, func(a, b int) int { return lastRead[a].Compare(lastRead[b]) })

	var group errgroup.Group
	group.SetLimit(refreshesAtOnce)
	for _, i := range slices.Concat(changed, running[:min(len(running), refreshesPerList)]) {
		group.Go(func() error {
			latest[i] = c.refresh(ctx, rows[i], latest[i])
			return nil
		})
	}
	_ = group.Wait() // None of them fails.
	return slices.DeleteFunc(latest, func(one plain) bool { return one.UUID == "" })
}

// final reports whether a container will stay as it is until its status changes, or this client starts it.
func (p plain) final() bool {
	seen, container := p.observe()
	return p.complete() && (seen.Outcome != status.Active || container.State == status.Exited)
}

// refresh returns the zero value for a container that has gone. One that can't be read must
// not fail the list of the whole node, so it stays as it was last seen, or is unknown.
func (c *Client) refresh(ctx context.Context, row, last plain) plain {
	one := row
	var err error
	if row.Status == "Running" {
		one, err = c.reread(ctx, row)
	}
	if err == nil && one.Status == "Running" && last.Status == "Running" {
		one.Actions = last.Actions
		return c.remember(one)
	}
	if err == nil {
		one, err = c.inspect(ctx, one)
	}
	switch {
	case err == nil:
		return one
	case podbridge.KindOf(err) == podbridge.ErrNotFound:
		return plain{}
	case last.Status == row.Status:
		return last
	case !row.started():
		return row
	}
	row.Status, row.StatusReason = "Unknown", err.Error()
	return row
}
