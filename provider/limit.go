package provider

import (
	"context"
	"sync"
	"time"
)

// patience is how long a call may keep the next one waiting for its place.
const patience = time.Second

// limits has one limit for each kind of call, so that those that hang hold up no other kind.
type limits struct {
	create, change, read, stop, files, notify limit
	// reaching bounds the probes and hooks that are on their way to a container.
	reaching chan struct{}
}

func newLimits(workers int) limits {
	return limits{
		create: newLimit(workers, 8), change: newLimit(workers, 8), read: newLimit(workers, 8),
		// Each stop may last for a grace period.
		stop:  newLimit(workers, 32),
		files: newLimit(16, 1), notify: newLimit(notifiers, 16), reaching: make(chan struct{}, 1024),
	}
}

// A limit bounds the calls that are under way, first come first served. Those that outlast
// [patience] give up their places, up to a second bound, so a few slow calls can't take all.
type limit struct{ places, all chan struct{} }

func newLimit(places, factor int) limit {
	return limit{make(chan struct{}, places), make(chan struct{}, factor*places)}
}

// enter waits for a place, and reports false if ctx ended first.
func (l limit) enter(ctx context.Context) (leave func(), ok bool) {
	if !send(ctx, l.all) {
		return nil, false
	}
	if !send(ctx, l.places) {
		<-l.all
		return nil, false
	}
	yield := sync.OnceFunc(func() { <-l.places })
	timer := time.AfterFunc(patience, yield)
	return func() {
		timer.Stop()
		yield()
		<-l.all
	}, true
}

// do makes a call within the limit, and within a time.
func (l limit) do(ctx context.Context, timeout time.Duration, call func(context.Context) error) error {
	leave, ok := l.enter(ctx)
	if !ok {
		return ctx.Err()
	}
	defer leave()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return call(ctx)
}

// send reports whether the channel took a value before ctx ended.
func send(ctx context.Context, to chan<- struct{}) bool {
	if ctx.Err() != nil {
		return false
	}
	select {
	case to <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// A signal wakes one goroutine. Raising it never blocks, and raises that nobody has seen yet count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
