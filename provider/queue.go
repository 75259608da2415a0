package provider

import (
	"context"
	"sync"
	"time"
)

// patience is how long a job may keep the next one waiting for its place.
const patience = time.Second

// A queue runs one job per key, first come first served. Jobs for one key never overlap, and a key that is added
// while it waits is not added twice. A waiting key costs no goroutine.
type queue[K comparable] struct {
	mu      sync.Mutex
	waiting []K
	states  map[K]jobState
	wake    signal
}

type jobState int

const (
	jobNone jobState = iota
	jobWaiting
	jobRunning
	jobRunAgain
)

func newQueue[K comparable]() *queue[K] {
	return &queue[K]{states: map[K]jobState{}, wake: newSignal()}
}

// add asks for a run of key's job that starts after this call.
func (q *queue[K]) add(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch q.states[key] {
	case jobNone:
		q.states[key] = jobWaiting
		q.waiting = append(q.waiting, key)
		q.wake.raise()
	case jobRunning:
		q.states[key] = jobRunAgain
	}
}

// run runs jobs until ctx is done and the last has returned. It runs width at once, not counting those that have
// outlasted [patience]: that bounds the load on whatever they call, yet slow jobs cannot take every place.
func (q *queue[K]) run(ctx context.Context, width int, job func(context.Context, K)) {
	var jobs sync.WaitGroup
	defer jobs.Wait()
	places := make(chan struct{}, width)
	for {
		select {
		case places <- struct{}{}:
		case <-ctx.Done():
			return
		}
		key, ok := q.next(ctx)
		if !ok {
			return
		}
		jobs.Go(func() {
			leave := sync.OnceFunc(func() { <-places })
			defer leave()
			defer time.AfterFunc(patience, leave).Stop()
			defer q.done(key)
			job(ctx, key)
		})
	}
}

func (q *queue[K]) next(ctx context.Context) (key K, ok bool) {
	for ctx.Err() == nil {
		if key, ok = q.pop(); ok {
			break
		}
		select {
		case <-q.wake:
		case <-ctx.Done():
		}
	}
	return key, ok
}

func (q *queue[K]) pop() (key K, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		return key, false
	}
	key, q.waiting[0] = q.waiting[0], key
	q.waiting = q.waiting[1:]
	q.states[key] = jobRunning
	return key, true
}

func (q *queue[K]) done(key K) {
	q.mu.Lock()
	again := q.states[key] == jobRunAgain
	delete(q.states, key)
	q.mu.Unlock()
	if again {
		q.add(key)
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
