// Package retry carries out a backend.RetryPolicy for every client, and waits between tries.
package retry

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// maxRetryAfter is the longest Retry-After that Do waits out. A longer one goes back
// to the caller, in the error.
const maxRetryAfter = time.Minute

// Do calls op until it succeeds, fails with anything but ErrTransient, or the
// attempts or ctx run out. The context that op gets ends when op returns, so op must
// have read its whole answer by then. An error that op's deadline caused is
// transient; when ctx ends, the error is transient and wraps ctx.Err().
func Do[T any](ctx context.Context, p backend.RetryPolicy, op func(context.Context) (T, error)) (T, error) {
	return Stream(ctx, p, func(ctx context.Context) (T, error) {
		try, cancel := context.WithTimeout(ctx, Timeout(p))
		defer cancel()
		value, err := op(try)
		if err != nil && try.Err() != nil && podbridge.KindOf(err) == "" {
			err = podbridge.Errorf(podbridge.ErrTransient, "no answer in time: %w", try.Err())
		}
		return value, err
	})
}

// Timeout returns how long one try may take.
func Timeout(p backend.RetryPolicy) time.Duration { return cmp.Or(p.Timeout, 30*time.Second) }

// Run is Do for an op without a result.
func Run(ctx context.Context, p backend.RetryPolicy, op func(context.Context) error) error {
	_, err := Do(ctx, p, func(ctx context.Context) (struct{}, error) { return struct{}{}, op(ctx) })
	return err
}

// Stream is Do without the timeout on each try, for an op whose result outlives it
// or that is meant to block.
func Stream[T any](ctx context.Context, p backend.RetryPolicy, op func(context.Context) (T, error)) (T, error) {
	var last error
	value, err := backoff.Retry(ctx, func() (value T, err error) {
		if ctx.Err() != nil {
			return value, ctx.Err()
		}
		value, last = op(ctx)
		if last == nil {
			return value, nil
		}
		if Throttled(last) {
			backend.TraceOf(ctx).OnThrottle()
		}
		return value, whenToRetry(ctx, last)
	}, backoff.WithBackOff(Delays(p)), backoff.WithMaxTries(uint(max(1, cmp.Or(p.Attempts, 5)))), backoff.WithMaxElapsedTime(0))
	switch {
	case err == nil:
		return value, nil
	case ctx.Err() != nil:
		return value, ended(ctx, last)
	}
	return value, last
}

// Throttled reports whether the server has asked the client to slow down.
func Throttled(err error) bool { return Details(err).Reason == backend.ReasonThrottled }

// Details returns the outermost podbridge.Error in err, or an empty one.
func Details(err error) podbridge.Error {
	var e *podbridge.Error
	if errors.As(err, &e) {
		return *e
	}
	return podbridge.Error{}
}

// whenToRetry tells the backoff library what to do after err.
func whenToRetry(ctx context.Context, err error) error {
	e := Details(err)
	if e.Kind != podbridge.ErrTransient || e.RetryAfter > maxRetryAfter {
		return backoff.Permanent(err)
	}
	if e.RetryAfter <= 0 {
		return err
	}
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < e.RetryAfter {
		return backoff.Permanent(err)
	}
	return &backoff.RetryAfterError{Duration: e.RetryAfter}
}

// Poll calls done, with the policy's delays in between, until it reports true or
// fails, or ctx ends.
func Poll(ctx context.Context, p backend.RetryPolicy, done func(context.Context) (bool, error)) error {
	delays := Delays(p)
	for {
		if ok, err := done(ctx); ok || err != nil {
			return err
		}
		if !Sleep(ctx, delays.NextBackOff()) {
			return ended(ctx, nil)
		}
	}
}

// Delays returns the policy's series of delays.
func Delays(p backend.RetryPolicy) *backoff.ExponentialBackOff {
	longest := cmp.Or(p.MaxDelay, max(p.MinDelay, 10*time.Second))
	return &backoff.ExponentialBackOff{
		InitialInterval:     min(cmp.Or(p.MinDelay, 200*time.Millisecond), longest),
		MaxInterval:         longest,
		Multiplier:          2,
		RandomizationFactor: 0.5,
	}
}

func ended(ctx context.Context, last error) error {
	if podbridge.KindOf(last) == "" || errors.Is(last, ctx.Err()) {
		return podbridge.Errorf(podbridge.ErrTransient, "%w", ctx.Err())
	}
	err := podbridge.Errorf(podbridge.ErrTransient, "%w, after: %s", ctx.Err(), last.Error())
	if Throttled(last) {
		err.Reason = backend.ReasonThrottled
	}
	return err
}
