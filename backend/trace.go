package backend

import (
	"context"
	"time"
)

// ReasonThrottled is the Reason of a podbridge.ErrTransient error that a back end gave
// because it was called too often. The back end is up, so this is no outage.
const ReasonThrottled = "Throttled"

// ReasonQuotaExceeded is the Reason of a podbridge.ErrNoCapacity error for a quota that finished
// workloads count against. The host then deletes the oldest of those, with its logs.
const ReasonQuotaExceeded = "QuotaExceeded"

// Trace receives what happens inside a call of a back end. Either function may be nil.
// Both may be called concurrently, and must return at once.
type Trace struct {
	// OnPull is called as a back end gets an image within a call.
	OnPull func(Pull)
	// OnThrottle is called each time that the server asks the client to slow down.
	OnThrottle func()
}

// Pull is one step in getting a container's image.
type Pull struct {
	// Container is the container's name in the pod.
	Container, Image string
	Stage            PullStage
	// Took is how long a pull that has ended took, if that is known.
	Took time.Duration
	// Message says why a pull failed. It holds no secret.
	Message string
}

// PullStage is how far a pull has come.
type PullStage string

const (
	// PullStarted is when the download begins.
	PullStarted PullStage = "Started"
	// PullDone is when the image has arrived.
	PullDone PullStage = "Done"
	// PullFailed is when the image could not be pulled.
	PullFailed PullStage = "Failed"
	// PullSkipped is for an image that was there already.
	PullSkipped PullStage = "Skipped"
)

type traceKey struct{}

// WithTrace returns a context whose calls report to t, in place of any earlier trace.
func WithTrace(ctx context.Context, t Trace) context.Context {
	return context.WithValue(ctx, traceKey{}, t)
}

// TraceOf returns the context's trace, in which neither function is nil.
func TraceOf(ctx context.Context) Trace {
	t, _ := ctx.Value(traceKey{}).(Trace)
	if t.OnPull == nil {
		t.OnPull = func(Pull) {}
	}
	if t.OnThrottle == nil {
		t.OnThrottle = func() {}
	}
	return t
}
