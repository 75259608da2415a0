package hyperclient

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/hyper/internal/podstate"
)

// A listing spares List the inspection of a pod that has not changed.
//
// The engine's list has neither start times nor restart counts. A restart between
// two lists shows only in that "Up 3 seconds" is less than it should be by then.
type listing struct {
	workload backend.Workload
	runs     []run
}

// A run is what a list said of a container.
type run struct {
	id, name string
	progress
	// latest is a time, by this host's clock, at which the run had begun.
	latest time.Time
}

// A span holds the moment at which the engine made a list.
type span struct{ from, to time.Time }

// young is the uptime below which the text is too coarse to show a restart. A
// container that was inspected so early is inspected once more.
const young = 5 * time.Second

// recall returns the pod's workload, if the list shows it as it was.
func (m *memory) recall(id podbridge.Identity, summaries []container.Summary, when span) (backend.Workload, bool) {
	var known *listing
	m.with(id, func(pod *podMemory) { known = pod.listed })
	if known == nil || !slices.EqualFunc(known.runs, summaries, func(r run, s container.Summary) bool { return r.continues(newRun(&s, when), when) }) {
		return backend.Workload{}, false
	}
	return detached(known.workload), true
}

// remember keeps a pod that is at rest, if the list and the inspection agree on it. A start
// that fails changes nothing that a list shows, so a pod with a step to take is not at rest.
func (m *memory) remember(w backend.Workload, state podstate.State, summaries []container.Summary, when span) {
	runs := make([]run, len(summaries))
	for i := range summaries {
		runs[i] = newRun(&summaries[i], when)
	}
	atRest := len(podstate.Next(state).Steps) == 0 &&
		slices.EqualFunc(runs, state.Containers, func(r run, c container.InspectResponse) bool { return r.describes(&c) })
	m.with(w.Identity, func(pod *podMemory) {
		pod.listed = nil
		if atRest && when.from.After(pod.changedAt) {
			pod.listed = &listing{detached(w), runs}
		}
	})
}

// detached returns a copy that shares no memory that a caller is likely to change.
func detached(w backend.Workload) backend.Workload {
	w.AwaitsRestart = slices.Clone(w.AwaitsRestart)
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

func newRun(s *container.Summary, when span) run {
	r := run{id: s.ID, name: nameOf(*s), progress: parseStatus(s.Status)}
	r.latest = when.to.Add(-r.least)
	return r
}

func (r run) continues(now run, when span) bool {
	if r.id != now.id || r.name != now.name || r.state != now.state || r.note != now.note {
		return false
	}
	restarted, grewUp := when.from.Add(-now.most).After(r.latest), r.least < young && now.least >= young
	return r.state != container.StateRunning || !restarted && !grewUp
}

func (r run) describes(c *container.InspectResponse) bool {
	var note string
	switch {
	case c.State.Status == container.StateExited:
		note = strconv.Itoa(c.State.ExitCode)
	case c.State.Status == container.StateRunning && c.State.Health != nil:
		note = c.State.Health.Status
	}
	return r.id == c.ID && r.name == c.Name && r.state == c.State.Status && r.note == note
}

// progress is the STATUS column of docker ps, taken apart. The state is empty for
// a container that is in between, and for text that is not understood.
type progress struct {
	state container.ContainerState
	// note is the health of a running container, or the exit code of one that ended.
	note string
	// least and most bound the uptime.
	least, most time.Duration
}

var timeUnits = map[string]time.Duration{
	"second": time.Second, "minute": time.Minute, "hour": time.Hour, "day": 24 * time.Hour,
	"week": 7 * 24 * time.Hour, "month": 30 * 24 * time.Hour, "year": 365 * 24 * time.Hour,
}

func parseStatus(text string) progress {
	text, note, _ := strings.Cut(text, " (")
	note, _, _ = strings.Cut(strings.TrimPrefix(note, "health: "), ")")
	switch text {
	case "Created":
		return progress{state: container.StateCreated}
	case "Exited":
		return progress{state: container.StateExited, note: note}
	}
	uptime, up := strings.CutPrefix(text, "Up ")
	i := strings.LastIndexByte(uptime, ' ')
	unit := timeUnits[strings.TrimSuffix(uptime[i+1:], "s")]
	if !up || i < 0 || unit == 0 {
		return progress{}
	}
	n, err := strconv.Atoi(uptime[:i])
	switch {
	case uptime[:i] == "Less than a":
	case strings.HasPrefix(uptime, "About "):
		n = 1
	case err != nil:
		return progress{}
	}
	// The engine cuts most units down, and rounds hours.
	whole := time.Duration(n) * unit
	return progress{state: container.StateRunning, note: note, least: whole - unit/2, most: whole + unit}
}

func nameOf(s container.Summary) string { return strings.Join(s.Names, ",") }
