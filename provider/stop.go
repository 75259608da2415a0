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
	e := j.e
	e.ResumeGrace(time.Now())
	id, opts := e.ID, j.run.StopOptions(time.Now())
	err := change(ctx, j.Provider, "StopContainer", func(ctx context.Context, b backend.ContainerStopper) error {
		return b.StopContainer(ctx, id, j.step.Run, opts)
	})
	away := err != nil && podbridge.KindOf(err) != podbridge.ErrUnsupported && j.outage(ctx)
	switch {
	case interrupted(ctx):
	case away:
		e.PauseGrace()
	case err != nil && opts.Final && (!j.node.Runtime || e.deleted() && j.run.GraceIsOver(time.Now())):
		// The back end answers, so its own Stop or Delete takes over.
		j.run.LeaveToBackend()
		return nil
	default:
		j.markStale(e)
	}
	return err
}

// stop ends the workload without deleting it, and reads how it ended.
func (j *job) stop(ctx context.Context) error {
	e := j.e
	e.ResumeGrace(time.Now())
	id, opts := e.ID, e.DeleteOptions(time.Now())
	err := change(ctx, j.Provider, "Stop", func(ctx context.Context, b backend.Stopper) error { return b.Stop(ctx, id, opts) })
	var w *backend.Workload
	// A runtime needs no Stop, since its containers have been stopped already.
	if err == nil || podbridge.KindOf(err) == podbridge.ErrUnsupported && j.node.Runtime {
		w, err = j.get(ctx)
	}
	kind := kindOf(err)
	away := kind != "" && kind != podbridge.ErrUnsupported && kind != podbridge.ErrNotFound && j.outage(ctx)
	switch {
	case interrupted(ctx):
	case w != nil:
		// The workload can't change any more, so no other read can be newer.
		j.observe(e, w)
		e.Stopped = true
	case away:
		e.PauseGrace()
	case kind == "", kind == podbridge.ErrUnsupported, kind == podbridge.ErrNotFound, e.deleted():
		e.NoteCannotStop()
		return nil
	}
	return err
}

// delete removes the workload.
func (j *job) delete(ctx context.Context) error {
	e := j.e
	e.ResumeGrace(time.Now())
	id, opts := e.ID, e.DeleteOptions(time.Now())
	err := change(ctx, j.Provider, "Delete", func(ctx context.Context, b backend.Backend) error { return b.Delete(ctx, id, opts) })
	if err != nil && podbridge.KindOf(err) != podbridge.ErrNotFound || interrupted(ctx) {
		return err
	}
	e.readAt = j.tick()
	// The host waits to hear that the pod has gone, even if it has its last status already.
	e.unsent = e.unsent || e.deleted() && e.Claimed() && e.Visible()
	e.NoteDeleted(time.Now())
	return nil
}
