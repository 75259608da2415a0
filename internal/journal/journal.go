// Package journal remembers which pods have changed lately, for backend.ChangeReader.
package journal

import (
	"context"
	"crypto/rand"
	"strconv"
	"strings"
	"sync"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// kept is how many changes a reader may fall behind before it has to list.
const kept = 4096

// A Journal is a bounded record of changes. The zero value is ready, and records nothing until
// it has had a reader. It is safe for concurrent use.
type Journal struct {
	mu sync.Mutex
	// epoch tells this journal's marks from those of an earlier process.
	epoch string
	// ring holds change n at n % kept, and count is the number of changes so far.
	ring  []podbridge.Identity
	count uint64
	// added is closed at the next change.
	added chan struct{}
}

// Add records that a pod has changed. It never blocks.
func (j *Journal) Add(id podbridge.Identity) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ring == nil {
		return
	}
	j.ring[j.count%kept] = id
	j.count++
	close(j.added)
	j.added = make(chan struct{})
}

// Changes implements backend.ChangeReader. When the context ends it returns no change, and no error.
func (j *Journal) Changes(ctx context.Context, mark string) (backend.Changes, error) {
	changes, added := j.since(mark)
	if changes.Mark != mark {
		return changes, nil
	}
	select {
	case <-added:
	case <-ctx.Done():
	}
	changes, _ = j.since(mark)
	return changes, nil
}

func (j *Journal) since(mark string) (backend.Changes, <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ring == nil {
		j.epoch, j.ring, j.added = rand.Text()+"-", make([]podbridge.Identity, kept), make(chan struct{})
	}
	changes := backend.Changes{Mark: j.epoch + strconv.FormatUint(j.count, 10)}
	if mark == "" {
		return changes, j.added
	}
	number, ours := strings.CutPrefix(mark, j.epoch)
	from, err := strconv.ParseUint(number, 10, 64)
	if !ours || err != nil || from > j.count || j.count-from > kept {
		changes.Missed = true
		return changes, j.added
	}
	named := map[podbridge.Identity]bool{}
	for n := from; n < j.count; n++ {
		if id := j.ring[n%kept]; !named[id] {
			named[id] = true
			changes.Pods = append(changes.Pods, id)
		}
	}
	return changes, j.added
}
