package provider

import (
	"context"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// outage reports whether the back end is away, or must not be changed for now.
func (j *job) outage(ctx context.Context) bool {
	_, err := j.get(ctx)
	return err != nil || j.checkLease() != nil
}

// kill sends a run its stop signal, and waits for its end.
func (j *job) kill(ctx context.Context) error {
	var id podbridge.Identity
	var opts backend.StopOptions
	j.locked(func() {
		j.e.StartClock(time.Now())
		id, opts = j.e.ID, j.run.StopOptions(time.Now())
	})
	err := change(ctx, j.Provider, "StopContainer", func(ctx context.Context, b backend.ContainerStopper) error {
		return b.StopContainer(ctx, id, j.Step.Run, opts)
	})
	away := err != nil && podbridge.KindOf(err) != podbridge.ErrUnsupported && j.outage(ctx)
	j.record(ctx, func() {
		switch {
		case away:
			j.e.StopClock()
		case err != nil && opts.Final && (!j.node.Runtime || j.e.deleted() && j.run.GraceIsOver(time.Now())):
			// The back end answers, so its own Stop or Delete takes over.
			j.run.LeaveToBackend()
			err = nil
		default:
			j.markStale(j.e)
		}
	})
	return err
}

// endOptions returns the identity and the options for a Stop or a Delete.
func (j *job) endOptions() (id podbridge.Identity, opts backend.DeleteOptions) {
	j.locked(func() {
		j.e.StartClock(time.Now())
		id, opts = j.e.ID, j.e.DeleteOptions(time.Now())
	})
	return id, opts
}

// stop ends the workload without deleting it, and reads how it ended.
func (j *job) stop(ctx context.Context) error {
	id, opts := j.endOptions()
	err := change(ctx, j.Provider, "Stop", func(ctx context.Context, b backend.Stopper) error { return b.Stop(ctx, id, opts) })
	kind := podbridge.KindOf(err)
	var w *backend.Workload
	if err == nil || kind == podbridge.ErrUnsupported && j.node.Runtime {
		// On a runtime the containers have been stopped already.
		w, err = j.get(ctx)
		kind = podbridge.KindOf(err)
	}
	impossible := kind == podbridge.ErrUnsupported || kind == podbridge.ErrNotFound || err == nil && w == nil
	away := err != nil && !impossible && j.outage(ctx)
	j.record(ctx, func() {
		switch e := j.e; {
		case w != nil:
			// Nothing moves any more, so no other read can be newer.
			j.observe(e, w)
			e.Stopped = true
		case away:
			e.StopClock()
		case impossible || e.deleted():
			e.NoteCannotStop()
			err = nil
		}
	})
	return err
}

// delete removes the workload.
func (j *job) delete(ctx context.Context) error {
	id, opts := j.endOptions()
	err := change(ctx, j.Provider, "Delete", func(ctx context.Context, b backend.Backend) error { return b.Delete(ctx, id, opts) })
	if err != nil && podbridge.KindOf(err) != podbridge.ErrNotFound {
		return err
	}
	j.record(ctx, func() {
		j.e.asOf = j.tick()
		j.e.NoteDeleted(time.Now())
		j.journal.Add(id)
	})
	return nil
}
