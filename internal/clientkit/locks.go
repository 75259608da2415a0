package clientkit

import (
	"context"
	"sync"

	"github.com/podbridge/podbridge"
)

// Locks lets one call at a time work on a pod. The zero value is ready, and holds nothing for
// a pod that is not locked.
type Locks struct {
	// held maps an identity to a channel that is closed when its lock is released.
	held sync.Map
}

// Lock waits for the pod's turn, or for the context to end.
func (l *Locks) Lock(ctx context.Context, id podbridge.Identity) (unlock func(), err error) {
	id = Unstamped(id)
	released := make(chan struct{})
	for {
		other, taken := l.held.LoadOrStore(id, released)
		if !taken {
			return func() {
				l.held.Delete(id)
				close(released)
			}, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, podbridge.Errorf(podbridge.ErrTransient, "waiting for another call on pod %s: %w", id, ctx.Err())
		}
	}
}

// Do runs work in the pod's turn.
func (l *Locks) Do(ctx context.Context, id podbridge.Identity, work func() error) error {
	unlock, err := l.Lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	return work()
}
