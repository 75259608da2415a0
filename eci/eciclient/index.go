package eciclient

import (
	"sync"
	"time"

	"github.com/podbridge/podbridge"
)

// An index remembers each pod's group as it was last seen. ECI reads many groups at once
// only by their IDs, and tells of changes without the tags that name the pod.
type index struct {
	mu sync.Mutex
	// byPod has identities without their stamps.
	byPod map[podbridge.Identity]*knownGroup
	byID  map[string]*knownGroup
}

type knownGroup struct {
	rank
	pod        podbridge.Identity
	status, ip string
	seenAt     time.Time
}

func newIndex() *index {
	return &index{byPod: map[podbridge.Identity]*knownGroup{}, byID: map[string]*knownGroup{}}
}

// note remembers a group, unless its pod has one that ranks before it.
func (x *index) note(g *group) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if other := x.byPod[unstamped(g.identity)]; other != nil {
		if other.id != g.ID && other.compare(g.rank()) < 0 {
			return
		}
		x.remove(other)
	}
	known := &knownGroup{g.rank(), g.identity, g.Status, g.IntranetIP, time.Now()}
	x.byPod[unstamped(g.identity)], x.byID[g.ID] = known, known
}

// ofPod returns the pod's group, or one that differs from that only in its stamp.
func (x *index) ofPod(id podbridge.Identity) (*knownGroup, bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	known, ok := x.byPod[unstamped(id)]
	return known, ok
}

func (x *index) ofID(groupID string) (*knownGroup, bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	known, ok := x.byID[groupID]
	return known, ok
}

func (x *index) forget(groupID string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if known := x.byID[groupID]; known != nil {
		x.remove(known)
	}
}

func (x *index) forgetUnseenSince(then time.Time) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, known := range x.byID {
		if known.seenAt.Before(then) {
			x.remove(known)
		}
	}
}

func (x *index) remove(known *knownGroup) {
	delete(x.byPod, unstamped(known.pod))
	delete(x.byID, known.id)
}
