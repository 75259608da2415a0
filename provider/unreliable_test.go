package provider_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// dice is a seeded source of chance for many goroutines.
type dice struct {
	mu   sync.Mutex
	rand *rand.Rand
}

func (d *dice) roll(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.rand.IntN(n)
}

// mishap makes a call slow, at times for longer than the settle time, or fails it.
func (d *dice) mishap(ctx context.Context, uid types.UID) error {
	longest := 2 * time.Second
	if d.roll(20) == 0 {
		longest = 2 * settle
	}
	if err := take(time.Duration(1+d.roll(int(longest.Milliseconds())))*time.Millisecond)(ctx, uid); err != nil || d.roll(5) > 0 {
		return err
	}
	return []hook{failWith(podbridge.ErrTransient), failWrappingNotFound, throttle}[d.roll(3)](ctx, uid)
}

// unreliable is a fake with a wrong clock, lists that lag or leave workloads out for a
// while, and changes that are lost, late and repeated.
type unreliable struct {
	journaled
	dice *dice
	skew time.Duration
	// These are the abilities that it has.
	stops, namesChanges bool

	mu      sync.Mutex
	old     []backend.Workload
	omitted types.UID
	late    []podbridge.Identity
}

func (u *unreliable) skewed(w backend.Workload) backend.Workload {
	w.Observation.Containers = slices.Clone(w.Observation.Containers)
	shiftClock(u.skew)(&w)
	w.Observation.StartedAt = w.Observation.Containers[0].StartedAt
	return w
}

func (u *unreliable) Get(ctx context.Context, id podbridge.Identity) (backend.Workload, error) {
	w, err := u.fake.Get(ctx, id)
	if err != nil {
		return w, err
	}
	return u.skewed(w), nil
}

func (u *unreliable) List(ctx context.Context) (listed []backend.Workload, _ error) {
	all, err := u.fake.List(ctx)
	if err != nil {
		return nil, err
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	switch roll := u.dice.roll(16); {
	case roll == 0:
		u.old = all
	case roll == 1:
		all = u.old
	case roll < 4 && len(all) > 0:
		u.omitted = all[u.dice.roll(len(all))].Identity.UID
	}
	for _, w := range all {
		if w.Identity.UID != u.omitted || u.dice.roll(8) == 0 {
			listed = append(listed, u.skewed(w))
		}
	}
	return listed, nil
}

func (u *unreliable) Stop(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	if !u.stops {
		return podbridge.ErrUnsupported
	}
	return u.able.Stop(ctx, id, opts)
}

func (u *unreliable) Changes(ctx context.Context, mark string) (backend.Changes, error) {
	if !u.namesChanges {
		return backend.Changes{}, podbridge.ErrUnsupported
	}
	changes, err := u.journaled.Changes(ctx, mark)
	u.mu.Lock()
	defer u.mu.Unlock()
	named := changes.Pods
	changes.Pods, u.late = u.late, nil
	for _, id := range named {
		if u.dice.roll(4) > 0 {
			changes.Pods = append(changes.Pods, id)
		}
		if u.dice.roll(4) == 0 {
			u.late = append(u.late, id)
		}
	}
	return changes, err
}
