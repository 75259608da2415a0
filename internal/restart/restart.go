// Package restart holds the one rule for when a container starts again: a kubelet's back-off.
package restart

import (
	"cmp"
	"fmt"
	"time"

	"github.com/podbridge/podbridge"
)

const (
	// DefaultDelay is a kubelet's first delay.
	DefaultDelay = 10 * time.Second
	// With the default delay, the longest one is 5 minutes, and a run of over 10 minutes
	// resets the back-off.
	maxFactor, resetFactor = 30, 60
)

// Backoff paces the restarts of one container. The first restart comes at once, and the
// later ones after 10 s, 20 s, 40 s and so on. The zero value is ready for use.
type Backoff struct {
	// Initial replaces [DefaultDelay]. The other times scale with it.
	Initial time.Duration

	next time.Duration
}

// Next returns the delay between the end of a run and the start of the next. Call it once
// for each run. Both times are the back end's, and either is zero if it is not known.
func (b *Backoff) Next(startedAt, finishedAt time.Time) time.Duration {
	initial := cmp.Or(b.Initial, DefaultDelay)
	// Servers also write the start of Unix time for a container that never started.
	if startedAt.Unix() > 0 && finishedAt.Sub(startedAt) > resetFactor*initial {
		b.Reset()
	}
	delay := b.next
	b.next = Longer(delay, initial)
	return delay
}

// Longer returns the delay that follows another, for restarts and for pulls.
func Longer(delay, initial time.Duration) time.Duration {
	return min(max(2*delay, initial), maxFactor*initial)
}

// Reset makes the next restart immediate, as a new image does on a kubelet.
func (b *Backoff) Reset() { b.next = 0 }

// Message returns what a kubelet says of a container in CrashLoopBackOff.
func Message(delay time.Duration, id podbridge.Identity, container string) string {
	return fmt.Sprintf("back-off %s restarting failed container=%s pod=%s_%s(%s)", delay, container, id.Name, id.Namespace, id.UID)
}
