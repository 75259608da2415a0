package hyperclient

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/hyper/internal/podstate"
	"github.com/podbridge/podbridge/internal/restart"
)

// A memory is what the client remembers of pods between calls. A host that loses it only
// asks the engine again, or takes a step early.
type memory struct {
	// firstDelay is Config.RestartDelay.
	firstDelay time.Duration

	mu   sync.Mutex
	pods map[podbridge.Identity]*podMemory
}

type podMemory struct {
	// listed is what the last List said, if the pod was at rest.
	listed *listing
	// changedAt is when the client last changed the pod in a way that a list does not show.
	changedAt time.Time
	// messages holds the termination messages that were read last.
	messages map[endedRun]string
	holds    map[holdKey]*hold
}

type holdKey struct {
	action    podstate.Action
	container string
}

// A hold keeps a step back for a time.
type hold struct {
	until time.Time
	// step is the restart that until was worked out for.
	step    podstate.Step
	backoff restart.Backoff
}

// with runs use on what is remembered of a pod, under the lock.
func (m *memory) with(id podbridge.Identity, use func(*podMemory)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.pods[id] == nil {
		m.pods[id] = &podMemory{}
	}
	use(m.pods[id])
}

// keep forgets all but the given pods.
func (m *memory) keep(pods map[podbridge.Identity][]container.Summary) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.pods, func(id podbridge.Identity, _ *podMemory) bool { return pods[id] == nil })
}

func (m *memory) forget(id podbridge.Identity) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.pods, id)
}

// changed makes the next List inspect the pod.
func (m *memory) changed(id podbridge.Identity) {
	m.with(id, func(pod *podMemory) { pod.listed, pod.changedAt = nil, time.Now() })
}

func (p *podMemory) hold(step podstate.Step) *hold {
	key := holdKey{step.Action, step.ID}
	if p.holds == nil {
		p.holds = map[holdKey]*hold{}
	}
	if p.holds[key] == nil {
		p.holds[key] = &hold{}
	}
	return p.holds[key]
}

// due returns the steps that are not held back. A restart's delay counts from when its run
// was first seen to have ended. One that is held back holds up no later step: Next lists
// those only if they don't depend on it.
func (m *memory) due(id podbridge.Identity, steps []podstate.Step) []podstate.Step {
	return slices.DeleteFunc(steps, func(step podstate.Step) (held bool) {
		m.with(id, func(pod *podMemory) {
			if step.Action == podstate.Restart {
				if h := pod.hold(step); h.step != step {
					h.backoff.Initial = m.firstDelay
					h.step, h.until = step, time.Now().Add(h.backoff.Next(step.StartedAt, step.FinishedAt))
				}
			}
			h := pod.holds[holdKey{step.Action, step.ID}]
			held = h != nil && time.Now().Before(h.until)
		})
		return held
	})
}

// failedToStart makes the next try count as another, though the container's times are the same.
func (m *memory) failedToStart(id podbridge.Identity, step podstate.Step) {
	if step.Action == podstate.Restart {
		m.with(id, func(pod *podMemory) { pod.hold(step).step = podstate.Step{} })
	}
}

// stopping spares a container a second signal, which many take as an order to quit at once.
func (m *memory) stopping(id podbridge.Identity, step podstate.Step) {
	m.with(id, func(pod *podMemory) { pod.hold(step).until = time.Now().Add(step.Grace) })
}

// released returns the pods with a hold that ended between the two times.
func (m *memory) released(after, until time.Time) (pods []podbridge.Identity) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, pod := range m.pods {
		for _, h := range pod.holds {
			if h.until.After(after) && !h.until.After(until) {
				pods = append(pods, id)
				break
			}
		}
	}
	return pods
}
