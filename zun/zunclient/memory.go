package zunclient

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/zun"
)

// turns lets one Create, Advance or Delete at a time work on a pod.
type turns struct {
	busy sync.Map // from a capsule's name to a channel that is closed when the turn ends
}

func (t *turns) take(ctx context.Context, id podbridge.Identity) (done func(), err error) {
	name, mine := zun.CapsuleName(id), make(chan struct{})
	for {
		other, taken := t.busy.LoadOrStore(name, mine)
		if !taken {
			return func() { t.busy.Delete(name); close(mine) }, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, podbridge.Errorf(podbridge.ErrTransient, "zun: wait for another call on %s: %w", id, ctx.Err())
		}
	}
}

// doomed holds the capsules that this client has asked Zun to delete, by UUID. Zun
// itself shows no sign of that until they are gone.
type doomed struct {
	mu       sync.Mutex
	capsules map[string]lastStatus
}

// lastStatus is a capsule's status before the first attempt to delete it.
type lastStatus struct{ status, reason string }

func (d *doomed) add(one capsule) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.capsules == nil {
		d.capsules = map[string]lastStatus{}
	}
	if _, ok := d.capsules[one.UUID]; !ok {
		d.capsules[one.UUID] = lastStatus{one.Status, one.StatusReason}
	}
}

func (d *doomed) before(uuid string) (lastStatus, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	last, ok := d.capsules[uuid]
	return last, ok
}

func (d *doomed) has(uuid string) bool {
	_, ok := d.before(uuid)
	return ok
}

func (d *doomed) all() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Keys(d.capsules))
}

func (d *doomed) forget(uuids ...string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, uuid := range uuids {
		delete(d.capsules, uuid)
	}
}
