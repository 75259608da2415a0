package podstate

import (
	"slices"
	"strconv"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/podbridge/podbridge/hyper/internal/layout"
)

// Action is what a Step does to its container.
type Action string

const (
	// Start starts a container that has not been tried yet.
	Start Action = "start"
	// Restart starts a container that has ended or failed to start. Whoever carries
	// out steps must space these out, or a crash loop becomes a busy one.
	Restart Action = "restart"
	// Stop stops a container.
	Stop Action = "stop"
	// Seal only renames. The new name records that the pod is over.
	Seal Action = "seal"
)

// Step is one thing to ask of the engine.
type Step struct {
	Action Action
	// ID is the container's.
	ID string
	// Grace is how long a Stop waits before it kills.
	Grace time.Duration
	// Rename, if set, is the name to give the container once the action has succeeded.
	Rename string
}

// Next returns the steps that are due. The engine knows nothing of order, so this
// is what runs init containers one by one, starts the apps after them, acts on a
// failed liveness probe, and stops the sidecars and the sandbox after the apps.
//
// The steps are all stops, which may run at once, or to be taken in their order.
// Call Next again with the state that results. It reads nothing but names,
// labels and states, so any host can carry on where another stopped.
func Next(s State) []Step {
	g := read(s)
	switch {
	case g.incomplete:
		return nil
	case g.over:
		return g.end()
	case slices.ContainsFunc(g.members, func(u unit) bool { return g.cutOff(&u) }):
		return g.stopMembers()
	case g.sandbox.exists() && !g.sandbox.alive():
		return []Step{{Action: Restart, ID: g.sandbox.ID}}
	}
	if steps := g.stops(func(u *unit) bool { return u.Checks(layout.Liveness) && u.health() == container.Unhealthy }); len(steps) > 0 {
		return steps
	}
	return g.starts()
}

// Shutdown is Next for a pod that must end now. Once it returns no step, nothing of
// the pod runs, and Next starts nothing again.
func Shutdown(s State) []Step {
	g := read(s)
	return g.end()
}

// end first seals a pod whose exit codes alone would not show that it is over, or why.
func (g *group) end() []Step {
	if g.anchor.exists() && g.seal == "" && (!g.over || g.broken != "") {
		name := layout.ParseName(g.anchor.ContainerJSONBase.Name)
		if name.Seal = layout.Ended; g.broken != "" {
			name.Seal = layout.Lost
		}
		return []Step{{Action: Seal, ID: g.anchor.ID, Rename: name.String()}}
	}
	steps := g.stopMembers()
	if len(steps) == 0 && g.sandbox.alive() {
		return []Step{{Action: Stop, ID: g.sandbox.ID}}
	}
	return steps
}

// stopMembers stops all but the sidecars together, and then the sidecars, last first.
func (g *group) stopMembers() []Step {
	if steps := g.stops(func(u *unit) bool { return u.alive() && u.Role != layout.Sidecar }); len(steps) > 0 {
		return steps
	}
	steps := g.stops((*unit).alive)
	return slices.Clip(steps[max(0, len(steps)-1):])
}

func (g *group) stops(due func(*unit) bool) []Step {
	var steps []Step
	for i := range g.members {
		if u := &g.members[i]; due(u) {
			seconds, _ := strconv.ParseInt(u.Config.Labels[layout.Grace], 10, 32) // out of range gives the largest
			steps = append(steps, Step{Action: Stop, ID: u.ID, Grace: time.Duration(seconds) * time.Second})
		}
	}
	return steps
}

// starts goes through the members until one holds up those after it.
func (g *group) starts() []Step {
	var steps []Step
	for i := range g.members {
		u := &g.members[i]
		passed := i < g.reached
		if u.Role == layout.Init {
			// As on a kubelet, init containers run again in a new sandbox.
			if passed || u.lost() || u.succeeded() && (g.current(u) || u.Restart == layout.Never || !g.sandbox.exists()) {
				continue
			}
			if !u.alive() {
				steps = append(steps, u.start())
			}
			return steps
		}
		if !u.alive() && !u.done() {
			steps = append(steps, u.start())
		}
		if u.Role == layout.Sidecar && !passed && (!u.running() || u.Checks(layout.Startup) && u.health() != container.Healthy) {
			return steps
		}
	}
	return steps
}

func (u *unit) start() Step {
	switch {
	case !u.tried() && u.State.Error == "":
		return Step{Action: Start, ID: u.ID}
	case u.started.IsZero():
		return Step{Action: Restart, ID: u.ID}
	}
	name := layout.ParseName(u.ContainerJSONBase.Name)
	name.Restarts = layout.Restarts(u.InspectResponse) + 1
	return Step{Action: Restart, ID: u.ID, Rename: name.String()}
}
