package eciclient

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/clientkit"
)

// An index remembers each pod's group as it was last seen. ECI reads many groups at once
// only by their IDs, and tells of changes without the tags that name the pod.
type index struct {
	mu sync.Mutex
	// byPod has identities without their stamps.
	byPod map[podbridge.Identity]knownGroup
}

type knownGroup struct {
	rank
	pod        podbridge.Identity
	status, ip string
	seenAt     time.Time
}

// note remembers a group, unless its pod has one that ranks before it.
func (x *index) note(g *group) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if other, ok := x.byPod[clientkit.Unstamped(g.identity)]; !ok || other.id == g.ID || g.rank().compare(other.rank) < 0 {
		x.byPod[clientkit.Unstamped(g.identity)] = knownGroup{g.rank(), g.identity, g.Status, g.IntranetIP, time.Now()}
	}
}

// ofPod returns the pod's group, or one that differs from that only in its stamp.
func (x *index) ofPod(id podbridge.Identity) (knownGroup, bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	known, ok := x.byPod[clientkit.Unstamped(id)]
	return known, ok
}

func (x *index) all() []knownGroup {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Collect(maps.Values(x.byPod))
}

func (x *index) forget(g knownGroup) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.byPod[clientkit.Unstamped(g.pod)].id == g.id {
		delete(x.byPod, clientkit.Unstamped(g.pod))
	}
}

func (x *index) forgetUnseenSince(then time.Time) {
	x.mu.Lock()
	defer x.mu.Unlock()
	maps.DeleteFunc(x.byPod, func(_ podbridge.Identity, known knownGroup) bool { return known.seenAt.Before(then) })
}
