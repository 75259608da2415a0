package provider

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// Call is a finished call of the back end, for metrics.
type Call struct {
	// Operation is the method's name in package backend, such as "Create". Changes, Exec and
	// Attach last until something happens.
	Operation string
	Duration  time.Duration
	// Kind is empty if the call succeeded. An error without a kind counts as transient.
	Kind podbridge.Kind
	// Throttles is how often the server asked the client to slow down.
	Throttles int
}

// reasonNoLease is the Reason of a call that was not made, since another host may be at work.
const reasonNoLease = "LeaseNotHeld"

func (p *Provider) checkLease() error {
	if p.cfg.Lease == nil {
		return nil
	}
	if err := p.cfg.Lease(); err != nil {
		return &podbridge.Error{Kind: podbridge.ErrTransient, Reason: reasonNoLease, Message: "nothing is changed without the node's lease: " + err.Error()}
	}
	return nil
}

// call runs do with the back end's ability A, and reports that to Config.OnCall. It gives
// podbridge.ErrUnsupported if the back end lacks the ability. It releases the lock meanwhile.
func call[A, T any](ctx context.Context, p *Provider, operation string, do func(context.Context, A) (T, error)) (result T, err error) {
	ability, ok := p.backend.(A)
	if !ok {
		return result, podbridge.Errorf(podbridge.ErrUnsupported, "this node's back end does not support %s", operation)
	}
	p.mu.Unlock()
	defer p.mu.Lock()
	var throttles atomic.Int64
	outer, began := backend.TraceOf(ctx), time.Now()
	ctx = backend.WithTrace(backend.WithLease(ctx, p.checkLease), backend.Trace{OnPull: outer.OnPull, OnThrottle: func() {
		throttles.Add(1)
		outer.OnThrottle()
	}})
	result, err = do(ctx, ability)
	if p.cfg.OnCall != nil {
		p.cfg.OnCall(Call{Operation: operation, Duration: time.Since(began), Kind: kindOf(err), Throttles: int(throttles.Load())})
	}
	return result, err
}

// change is call for a method that changes something, which it does only under the lease.
func change[A any](ctx context.Context, p *Provider, operation string, do func(context.Context, A) error) error {
	if err := p.checkLease(); err != nil {
		return err
	}
	_, err := call(ctx, p, operation, func(ctx context.Context, ability A) (struct{}, error) { return struct{}{}, do(ctx, ability) })
	return err
}

// launch is change for a method that may start something. If the job is given up meanwhile, it ends with the answer.
func launch[A any](ctx context.Context, j *job, operation string, do func(context.Context, A) error) error {
	j.launching = true
	err := change(ctx, j.Provider, operation, do)
	if j.launching = false; j.givenUp {
		j.end()
	}
	return err
}

// kindOf is empty only for nil. An error without a kind counts as transient.
func kindOf(err error) podbridge.Kind {
	if err == nil {
		return ""
	}
	return cmp.Or(podbridge.KindOf(err), podbridge.ErrTransient)
}
