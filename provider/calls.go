package provider

import (
	"cmp"
	"context"
	"io"
	"net"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
)

// Call is a finished call of the back end, for metrics.
type Call struct {
	// Operation is the method's name in package backend, such as "Create". Changes,
	// WaitForChange, Exec and Attach last until something happens.
	Operation string
	Duration  time.Duration
	// Kind is empty if the call succeeded. An error without a kind counts as transient.
	Kind podbridge.Kind
	// Throttles is how often the server asked the client to slow down.
	Throttles int
}

// A caller makes all of the provider's calls of the back end, and reports each to
// Config.OnCall. It has every ability, and answers podbridge.ErrUnsupported for those
// that the back end lacks.
type caller struct {
	backend backend.Backend
	onCall  func(Call)
}

// call runs do with the back end's ability A.
func call[A, T any](ctx context.Context, c caller, operation string, do func(context.Context, A) (T, error)) (result T, err error) {
	ability, ok := c.backend.(A)
	if !ok {
		return result, podbridge.Errorf(podbridge.ErrUnsupported, "this node's back end does not support %s", operation)
	}
	if c.onCall == nil {
		return do(ctx, ability)
	}
	var throttles atomic.Int64
	outer, began := backend.TraceOf(ctx), time.Now()
	trace := outer
	trace.OnThrottle = func() {
		throttles.Add(1)
		outer.OnThrottle()
	}
	result, err = do(backend.WithTrace(ctx, trace), ability)
	done := Call{Operation: operation, Duration: time.Since(began), Throttles: int(throttles.Load())}
	if err != nil {
		done.Kind = cmp.Or(podbridge.KindOf(err), podbridge.ErrTransient)
	}
	c.onCall(done)
	return result, err
}

// command is call for a method that returns only an error.
func command[A any](ctx context.Context, c caller, operation string, do func(context.Context, A) error) error {
	_, err := call(ctx, c, operation, func(ctx context.Context, ability A) (struct{}, error) {
		return struct{}{}, do(ctx, ability)
	})
	return err
}

func (c caller) Create(ctx context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	return call(ctx, c, "Create", func(ctx context.Context, b backend.Backend) ([]podbridge.Finding, error) { return b.Create(ctx, p) })
}

func (c caller) Get(ctx context.Context, id podbridge.Identity) (backend.Workload, error) {
	return call(ctx, c, "Get", func(ctx context.Context, b backend.Backend) (backend.Workload, error) { return b.Get(ctx, id) })
}

func (c caller) List(ctx context.Context) ([]backend.Workload, error) {
	return call(ctx, c, "List", func(ctx context.Context, b backend.Backend) ([]backend.Workload, error) { return b.List(ctx) })
}

func (c caller) Delete(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	return command(ctx, c, "Delete", func(ctx context.Context, b backend.Backend) error { return b.Delete(ctx, id, opts) })
}

func (c caller) Capacity(ctx context.Context) (v1.ResourceList, error) {
	return call(ctx, c, "Capacity", func(ctx context.Context, b backend.Backend) (v1.ResourceList, error) { return b.Capacity(ctx) })
}

func (c caller) WaitForChange(ctx context.Context, mark string) (string, error) {
	return call(ctx, c, "WaitForChange", func(ctx context.Context, b backend.Watcher) (string, error) { return b.WaitForChange(ctx, mark) })
}

func (c caller) Changes(ctx context.Context, mark string) (backend.Changes, error) {
	return call(ctx, c, "Changes", func(ctx context.Context, b backend.ChangeReader) (backend.Changes, error) {
		return b.Changes(ctx, mark)
	})
}

func (c caller) Advance(ctx context.Context, id podbridge.Identity) error {
	return command(ctx, c, "Advance", func(ctx context.Context, b backend.Advancer) error { return b.Advance(ctx, id) })
}

func (c caller) Stop(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	return command(ctx, c, "Stop", func(ctx context.Context, b backend.Stopper) error { return b.Stop(ctx, id, opts) })
}

func (c caller) StopContainer(ctx context.Context, id podbridge.Identity, run backend.Run, opts backend.StopOptions) error {
	return command(ctx, c, "StopContainer", func(ctx context.Context, b backend.ContainerStopper) error {
		return b.StopContainer(ctx, id, run, opts)
	})
}

func (c caller) RestartContainer(ctx context.Context, id podbridge.Identity, ended backend.Run) error {
	return command(ctx, c, "RestartContainer", func(ctx context.Context, b backend.ContainerRestarter) error {
		return b.RestartContainer(ctx, id, ended)
	})
}

func (c caller) Release(ctx context.Context, id podbridge.Identity, started backend.Run) error {
	return command(ctx, c, "Release", func(ctx context.Context, b backend.Releaser) error { return b.Release(ctx, id, started) })
}

func (c caller) ReplaceFiles(ctx context.Context, id podbridge.Identity, volumes []*plan.Volume) error {
	return command(ctx, c, "ReplaceFiles", func(ctx context.Context, b backend.FileReplacer) error { return b.ReplaceFiles(ctx, id, volumes) })
}

func (c caller) Update(ctx context.Context, p *plan.Plan) error {
	return command(ctx, c, "Update", func(ctx context.Context, b backend.Updater) error { return b.Update(ctx, p) })
}

func (c caller) Logs(ctx context.Context, id podbridge.Identity, container string, opts backend.LogOptions) (io.ReadCloser, error) {
	return call(ctx, c, "Logs", func(ctx context.Context, b backend.Logger) (io.ReadCloser, error) {
		return b.Logs(ctx, id, container, opts)
	})
}

func (c caller) Exec(ctx context.Context, id podbridge.Identity, container string, argv []string, streams backend.Streams) (int, error) {
	return call(ctx, c, "Exec", func(ctx context.Context, b backend.Execer) (int, error) {
		return b.Exec(ctx, id, container, argv, streams)
	})
}

func (c caller) Attach(ctx context.Context, id podbridge.Identity, container string, streams backend.Streams) error {
	return command(ctx, c, "Attach", func(ctx context.Context, b backend.Attacher) error { return b.Attach(ctx, id, container, streams) })
}

func (c caller) Dial(ctx context.Context, id podbridge.Identity, opts backend.DialOptions) (net.Conn, error) {
	return call(ctx, c, "Dial", func(ctx context.Context, b backend.Dialer) (net.Conn, error) { return b.Dial(ctx, id, opts) })
}

func (c caller) Stats(ctx context.Context, id podbridge.Identity) ([]backend.ContainerStats, error) {
	return call(ctx, c, "Stats", func(ctx context.Context, b backend.StatsReader) ([]backend.ContainerStats, error) {
		return b.Stats(ctx, id)
	})
}
