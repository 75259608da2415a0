package engineclient

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/docker/docker/api/types/container"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/internal/engine/podstate"
)

// listingAge bounds how long a pod goes without an inspection. A list does not show that
// someone has restarted a container, and the event that tells of it may be lost.
const listingAge = 5 * time.Minute

// A memory is what the client remembers between calls. A host that loses it only asks the engine again.
type memory struct {
	mu   sync.Mutex
	pods map[podbridge.Identity]*podMemory
}

type podMemory struct {
	// listed is what the last inspection showed, if the pod was at rest.
	listed *listing
	// changedAt is when the pod was last known to change.
	changedAt time.Time
	// messages holds the termination messages that were read last.
	messages map[endedRun]string
	// filled is the start time of the sandbox whose volumes this client has filled.
	filled time.Time
}

// A listing spares the client the inspection of a pod that has not changed. It never changes.
type listing struct {
	at       time.Time
	workload backend.Workload
	// outline is what the engine's list said of the pod then.
	outline string
	// running holds the IDs of the containers that ran, by their names in the pod.
	running map[string]string
}

func outline(summaries []container.Summary) string {
	var parts []string
	for _, s := range summaries {
		parts = append(parts, s.ID, nameOf(s), s.State)
		if s.NetworkSettings != nil {
			parts = append(parts, layout.AddressesIn(nil, s.NetworkSettings.Networks)...)
		}
	}
	return strings.Join(parts, " ")
}

func nameOf(s container.Summary) string { return strings.Join(s.Names, ",") }

// with runs use on what is remembered of a pod, under the lock.
func (m *memory) with(id podbridge.Identity, use func(*podMemory)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	id = clientkit.Unstamped(id)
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

// changed makes the next call inspect the pod.
func (m *memory) changed(id podbridge.Identity) {
	m.with(id, func(pod *podMemory) { pod.listed, pod.changedAt = nil, time.Now() })
}

// allChanged is changed for every pod.
func (m *memory) allChanged() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, pod := range m.pods {
		pod.listed, pod.changedAt = nil, time.Now()
	}
}

// recall returns the pod's listing if that is recent, or nil.
func (m *memory) recall(id podbridge.Identity) *listing {
	if known := m.lastListing(id); known != nil && time.Since(known.at) <= listingAge {
		return known
	}
	return nil
}

// lastListing returns the pod's listing, however old, or nil.
func (m *memory) lastListing(id podbridge.Identity) (known *listing) {
	m.with(id, func(pod *podMemory) { known = pod.listed })
	if known == nil || !clientkit.SameCluster(id, known.workload.Identity) {
		return nil
	}
	return known
}

// remember keeps a pod if a list will show its next change. Asked is when the summaries were asked for.
func (m *memory) remember(w backend.Workload, state podstate.State, summaries []container.Summary, asked time.Time) {
	known := &listing{at: asked, workload: detached(w), outline: outline(summaries), running: map[string]string{}}
	atRest := len(summaries) == len(state.Containers)
	for _, c := range state.Containers {
		agreed := slices.ContainsFunc(summaries, func(s container.Summary) bool { return s.ID == c.ID && s.State == c.State.Status })
		changesUnseen := !c.Ran() || c.Alive() && (engineRestarts(c) || c.State.Health != nil)
		atRest = atRest && agreed && !changesUnseen
		if c.State.Status == container.StateRunning {
			known.running[c.Member()] = c.ID
		}
	}
	m.with(w.Identity, func(pod *podMemory) {
		pod.listed = nil
		if atRest && asked.After(pod.changedAt) {
			pod.listed = known
		}
	})
}

// engineRestarts reports whether an earlier release gave the container a restart policy.
func engineRestarts(c *podstate.Container) bool {
	return c.HostConfig != nil && !c.HostConfig.RestartPolicy.IsNone()
}

// detached returns a copy that shares no memory that a caller is likely to change.
func detached(w backend.Workload) backend.Workload {
	w.Observation.Containers, w.Observation.IPs = slices.Clone(w.Observation.Containers), slices.Clone(w.Observation.IPs)
	for i := range w.Observation.Containers {
		c := &w.Observation.Containers[i]
		c.Resources, c.User = c.Resources.DeepCopy(), c.User.DeepCopy()
		if c.Last != nil {
			c.Last = ptr.To(*c.Last)
		}
	}
	return w
}

// anyRunning returns a pod whose sandbox ran when it was last inspected, or nil.
func (m *memory) anyRunning() *podbridge.Identity {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, pod := range m.pods {
		if pod.listed != nil && pod.listed.running[""] != "" {
			return &pod.listed.workload.Identity
		}
	}
	return nil
}
