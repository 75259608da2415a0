package provider

import (
	"container/list"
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
	order   list.List
	waiting map[K]*list.Element
	// running is true for a key that was added again during its job.
	running map[K]bool
	wake    signal
}

func newQueue[K comparable]() *queue[K] {
	return &queue[K]{running: map[K]bool{}, wake: newSignal()}
}

// add asks for a run of key's job that starts after this call.
func (q *queue[K]) add(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if _, ok := q.running[key]; ok {
		q.running[key] = true
		return
	}
	if q.waiting == nil {
		q.waiting = map[K]*list.Element{}
	}
	if q.waiting[key] == nil {
		q.waiting[key] = q.order.PushBack(key)
		q.wake.raise()
	}
}

// remove takes a waiting key out of the queue.
func (q *queue[K]) remove(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if element := q.waiting[key]; element != nil {
		q.order.Remove(element)
		delete(q.waiting, key)
	}
}

// run runs jobs until ctx is done and the last has returned. It runs width at once, not counting those that have
// outlasted [patience], so a few slow jobs cannot take every place. It never runs more than limit.
func (q *queue[K]) run(ctx context.Context, width, limit int, job func(context.Context, K)) {
	var jobs sync.WaitGroup
	defer jobs.Wait()
	places, inFlight := make(chan struct{}, width), make(chan struct{}, limit)
	for send(ctx, inFlight) && send(ctx, places) {
		key, ok := q.next(ctx)
		if !ok {
			return
		}
		jobs.Go(func() {
			leave := sync.OnceFunc(func() { <-places })
			timer := time.AfterFunc(patience, leave)
			job(ctx, key)
			timer.Stop()
			q.done(key)
			leave()
			<-inFlight
		})
	}
}

func (q *queue[K]) next(ctx context.Context) (key K, ok bool) {
	for ctx.Err() == nil {
		key, ok = q.pop()
		if ok {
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
	if q.order.Len() == 0 {
		// A map keeps the room of its largest burst.
		q.waiting = nil
		return key, false
	}
	key, ok = q.order.Remove(q.order.Front()).(K)
	delete(q.waiting, key)
	q.running[key] = false
	return key, ok
}

func (q *queue[K]) done(key K) {
	q.mu.Lock()
	again := q.running[key]
	delete(q.running, key)
	q.mu.Unlock()
	if again {
		q.add(key)
	}
}

// send reports whether the channel took a value before ctx ended.
func send(ctx context.Context, to chan<- struct{}) bool {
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
