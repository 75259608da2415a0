package eciclient

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
)

// A batcher joins reads of single groups into calls for up to 20. A read goes at once if no
// call is under way. Otherwise it waits a little for others. It never joins a call that has
// left, so what it returns is fresh.
type batcher[T any] struct {
	fetch func(ctx context.Context, ids []string) (map[string]T, error)
	// linger is the longest that a read waits for others.
	linger time.Duration

	mu sync.Mutex
	// open is the batch that reads can join. It is one of the unfinished ones.
	open       *batch[T]
	unfinished int
}

// A batch is one call of fetch.
type batch[T any] struct {
	ids    []string
	traces []backend.Trace
	// The call is cancelled when none of its readers waits any longer.
	readers int
	cancel  context.CancelFunc
	// ready says that the batch need not linger, and done that the result is set.
	ready, done chan struct{}
	found       map[string]T
	err         error
}

// get reads one group, and reports whether ECI showed it.
func (b *batcher[T]) get(ctx context.Context, id string) (value T, found bool, err error) {
	mine := b.join(ctx, id)
	defer b.leave(mine)
	select {
	case <-ctx.Done():
		return value, false, httpx.TransportError("eci: reading a container group", ctx.Err())
	case <-mine.done:
		value, found = mine.found[id]
		return value, found, mine.err
	}
}

func (b *batcher[T]) join(ctx context.Context, id string) *batch[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open == nil {
		shared, cancel := context.WithCancel(context.WithoutCancel(ctx))
		b.open = &batch[T]{cancel: cancel, ready: make(chan struct{}), done: make(chan struct{})}
		b.unfinished++
		go b.run(shared, b.open)
	}
	mine := b.open
	mine.readers++
	mine.traces = append(mine.traces, backend.TraceOf(ctx))
	if !slices.Contains(mine.ids, id) {
		mine.ids = append(mine.ids, id)
	}
	if b.unfinished == 1 || len(mine.ids) == pageSize {
		b.open = nil
		close(mine.ready)
	}
	return mine
}

func (b *batcher[T]) leave(mine *batch[T]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	mine.readers--
	if mine.readers == 0 {
		mine.cancel()
		b.close(mine)
	}
}

// close keeps further reads out of a batch. The caller holds the lock.
func (b *batcher[T]) close(mine *batch[T]) {
	if b.open == mine {
		b.open = nil
	}
}

func (b *batcher[T]) run(ctx context.Context, mine *batch[T]) {
	retry.Await(ctx, mine.ready, b.linger)
	b.mu.Lock()
	b.close(mine)
	b.mu.Unlock()
	ctx = backend.WithTrace(ctx, backend.Trace{OnThrottle: func() {
		for _, trace := range mine.traces {
			trace.OnThrottle()
		}
	}})
	mine.found, mine.err = b.fetch(ctx, mine.ids)

	b.mu.Lock()
	defer b.mu.Unlock()
	b.unfinished--
	close(mine.done)
}
