package provider

import (
	"context"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/status"
)

// An entry is all that the provider knows of one identity. Provider.mu guards it, as
// it does the methods of Provider that take an entry and no context.
type entry struct {
	id podbridge.Identity

	// pod is the host's pod with the provider's status. It is replaced, never changed,
	// so it can be read without the lock. It is nil until the host claims the workload.
	pod *v1.Pod
	// shown is the observation that the status was computed from.
	shown status.Observation
	// unsent is set while the host has not been given the status.
	unsent bool
	// applied is the pod as it was before an update that has yet to be judged.
	applied *v1.Pod
	// told holds the reasons of the events that are sent only once.
	told []string
	host hostView

	// workload is the back end's last word. It is replaced only when it differs.
	workload *backend.Workload
	// asOf is when the workload was last read or changed. A read that began earlier
	// may be stale.
	asOf tick
	// created is set once a whole workload has existed. It is never created again.
	created bool
	// absent is set while it is certain that the back end holds nothing.
	absent bool
	// creating is set during a Create, whose half-done work is no news.
	creating bool
	// missingSince is when the workload was first missed, blockedSince when the back
	// end first had no room or was away.
	missingSince, blockedSince time.Time

	goal goal
	// verdict is why the provider ends the pod, if it does.
	verdict verdict
	grace   *time.Duration
	// replaced is set when a namesake has taken the pod's place.
	replaced bool
	// goneAt is when the deletion was done.
	goneAt time.Time

	delays  *backoff.ExponentialBackOff
	retryAt time.Time
	timer   *time.Timer
	// abort cancels the step that is under way.
	abort context.CancelFunc
}

// A goal is what is to become of a workload.
type goal int

const (
	// goalRun creates the workload if the pod has never had one, and then follows it.
	goalRun goal = iota
	// goalHalt ends the workload, keeps its logs if it can, and goes back to goalRun.
	goalHalt
	goalDelete
	// goalGone is after the deletion. The entry stays for a while, in case a Create
	// that was given up on arrives late.
	goalGone
)

type verdict struct{ reason, message string }

type tick uint64

func (p *Provider) tick() tick {
	p.ticks++
	return p.ticks
}

func nameOf(id podbridge.Identity) types.NamespacedName {
	return types.NamespacedName{Namespace: id.Namespace, Name: id.Name}
}

func (p *Provider) entries(yield func(*entry) bool) {
	for _, namesakes := range p.names {
		for _, e := range namesakes {
			if !yield(e) {
				return
			}
		}
	}
}

// entryFor returns the identity's entry, which it adds if there is none.
func (p *Provider) entryFor(id podbridge.Identity) *entry {
	name := nameOf(id)
	for _, e := range p.names[name] {
		if e.id.UID == id.UID {
			return e
		}
	}
	e := &entry{id: id}
	p.names[name] = slices.Insert(p.names[name], 0, e)
	return e
}

// current returns the entry that the name stands for, or nil.
func (p *Provider) current(name types.NamespacedName) *entry {
	var leaving *entry
	for _, e := range slices.Backward(p.names[name]) {
		if !e.deleted() {
			return e
		}
		if leaving == nil && e.visible() {
			leaving = e
		}
	}
	return leaving
}

// promote gives the name to e, and deletes the workloads that had it before.
func (p *Provider) promote(e *entry) {
	name := nameOf(e.id)
	others := slices.DeleteFunc(p.names[name], func(other *entry) bool { return other == e })
	for _, other := range others {
		other.replaced = true
		p.remove(other, nil)
	}
	p.names[name] = append(others, e)
}

func (p *Provider) forget(e *entry) {
	e.stopTimer()
	name := nameOf(e.id)
	p.names[name] = slices.DeleteFunc(p.names[name], func(other *entry) bool { return other == e })
	if len(p.names[name]) == 0 {
		delete(p.names, name)
	}
}

// setGoal gives up what is being done for the pod, and starts on the new goal at once.
func (p *Provider) setGoal(e *entry, g goal) {
	e.goal = g
	if e.abort != nil {
		e.abort()
	}
	p.hurry(e)
}

// hurry asks for a step now, whatever failed before.
func (p *Provider) hurry(e *entry) {
	e.delays, e.retryAt = nil, time.Time{}
	p.wake(e)
}

func (e *entry) stopTimer() {
	if e.timer != nil {
		e.timer.Stop()
		e.timer = nil
	}
}

func (e *entry) deleted() bool { return e.goal >= goalDelete }

// visible reports whether the host can still find the pod.
func (e *entry) visible() bool { return e.goneAt.IsZero() && !e.replaced }

func (e *entry) finished() bool { return e.pod != nil && podspec.Terminal(e.pod.Status.Phase) }

// live reports whether the host has claimed the pod, and it is meant to run.
func (e *entry) live() bool { return e.pod != nil && e.goal == goalRun && !e.finished() }

// tellOnce reports whether no event with the reason was sent yet, and notes that one is.
func (e *entry) tellOnce(reason string) bool {
	if slices.Contains(e.told, reason) {
		return false
	}
	e.told = append(e.told, reason)
	return true
}
