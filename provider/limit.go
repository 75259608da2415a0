package provider

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// slowCall is how long a call may keep the next one waiting for its place.
const slowCall = time.Second

// A limit bounds the calls that are under way, first come first served. A slow call gives up
// its place, so a few of them can't take all. A second bound counts the slow calls too.
type limit struct{ quick, all *semaphore.Weighted }

func newLimit(places, factor int) *limit {
	return &limit{semaphore.NewWeighted(int64(places)), semaphore.NewWeighted(int64(factor * places))}
}

// do makes the call once it has a place, unless ctx ends first. A nil limit always has one.
func (l *limit) do(ctx context.Context, call func()) {
	if l != nil {
		if l.all.Acquire(ctx, 1) != nil {
			return
		}
		defer l.all.Release(1)
		if l.quick.Acquire(ctx, 1) != nil {
			return
		}
		makeRoom := sync.OnceFunc(func() { l.quick.Release(1) })
		defer makeRoom()
		defer time.AfterFunc(slowCall, makeRoom).Stop()
	}
	call()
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
