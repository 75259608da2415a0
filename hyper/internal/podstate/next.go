package podstate

import (
	"slices"
	"strconv"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/hyper/internal/layout"
	"github.com/podbridge/podbridge/status"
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
	// Mark only renames. The new name records a decision, such as that the pod is over.
	Mark Action = "mark"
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
	// StartedAt and FinishedAt are those of the run that a Restart follows.
	StartedAt, FinishedAt time.Time
}

// Due is what a pod waits for.
type Due struct {
	// Steps are all stops, which may run at once, or to be taken in their order.
	Steps []Step
	// Release and Restarts are the host's to decide, as in backend.Workload.
	Release  status.Run
	Restarts []status.Run
}

// Next returns what is due. The engine knows nothing of order, so this is what runs
// init containers one by one, starts the apps after them, acts on a failed health
// check, and stops the sidecars and the sandbox after the apps.
//
// Call Next again with the state that its steps result in. It reads nothing but names,
// labels and states, so any host can carry on where another stopped.
func Next(s State) Due {
	g := read(s)
	switch {
	case g.incomplete:
		return Due{}
	case g.over:
		return Due{Steps: slices.DeleteFunc(g.end(), g.leftToHost)}
	case slices.ContainsFunc(g.members, func(u unit) bool { return g.cutOff(&u) }):
		return Due{Steps: g.stopMembers()}
	case g.sandbox.exists() && !g.sandbox.alive():
		return Due{Steps: []Step{g.sandbox.restart()}}
	}
	due := g.starts()
	stops := g.stops(func(u *unit) bool { return u.replaced || u.Has(layout.Liveness) && u.health() == container.Unhealthy })
	if len(stops) > 0 {
		due.Steps = stops
	}
	return due
}

// Shutdown is Next for a pod that must end now. Once it returns no step, nothing of
// the pod runs, and Next starts nothing again.
func Shutdown(s State) []Step {
	g := read(s)
	return g.end()
}

// end first seals a pod whose exit codes alone would not show that it is over, or why.
func (g *group) end() []Step {
	if g.anchor.exists() && g.seal == "" {
		switch {
		case g.broken != "":
			return []Step{g.anchor.mark(layout.Lost)}
		case !g.over:
			return []Step{g.anchor.mark(layout.Ended)}
		}
	}
	steps := g.stopMembers()
	if len(steps) == 0 && g.sandbox.alive() {
		return []Step{{Action: Stop, ID: g.sandbox.ID}}
	}
	return steps
}

// leftToHost reports whether a step of a pod that is over would stop a container before
// the host has run the preStop hooks.
func (g *group) leftToHost(step Step) bool {
	i := slices.IndexFunc(g.members, func(u unit) bool { return u.exists() && u.ID == step.ID })
	if i < 0 || step.Action != Stop || g.members[i].Role == ephemeral {
		return false
	}
	hooked := func(u unit) bool { return u.running() && u.Has(layout.PreStop) }
	return g.seal == layout.Stopping || g.seal == "" && slices.ContainsFunc(g.members, hooked)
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
			seconds, _ := strconv.ParseInt(u.Config.Labels[layout.Grace], 10, 32) // Out of range gives the largest.
			steps = append(steps, Step{Action: Stop, ID: u.ID, Grace: time.Duration(seconds) * time.Second})
		}
	}
	return steps
}

// starts goes through the members until one holds up those after it. Ephemeral
// containers wait for none.
func (g *group) starts() Due {
	var due Due
	held := false
	for i := range g.members {
		u := &g.members[i]
		switch passed := i < g.reached; {
		case held && u.Role != ephemeral:
		case u.Role == layout.Init:
			// As on a kubelet, init containers run again in a new sandbox.
			if passed || u.lost() || u.succeeded() && (g.current(u) || u.Restart == layout.Never || !g.sandbox.exists()) {
				continue
			}
			if !u.alive() {
				g.start(u, &due)
			}
			held = true
		default:
			if !u.alive() && !u.done() {
				g.start(u, &due)
			}
			if !passed && u.holdsUp() {
				held = true
				if u.running() && u.Has(layout.Release) && u.engineName.Mark == "" {
					due.Release = u.run()
				}
			}
		}
	}
	return due
}

// holdsUp reports whether the containers after a sidecar or an app must wait for it. As on
// a kubelet, an app that fails in its postStart hook holds up nothing.
func (u *unit) holdsUp() bool {
	unreleased := u.Has(layout.Release) && u.engineName.Mark != layout.Released
	if u.Role == layout.Sidecar {
		return !u.running() || unreleased || u.Has(layout.Startup) && u.health() != container.Healthy
	}
	return unreleased && !u.lost() && u.previous == nil && (u.running() || !u.tried())
}

func (g *group) start(u *unit, due *Due) {
	switch {
	case !u.tried() && u.State.Error == "":
		due.Steps = append(due.Steps, Step{Action: Start, ID: u.ID})
	case u.tried() && g.duties.Has(podbridge.DutyRestarts):
		due.Restarts = append(due.Restarts, u.run())
	case u.started.IsZero():
		due.Steps = append(due.Steps, u.restart())
	default:
		name := layout.Name{Base: u.engineName.Base, Restarts: layout.Restarts(u.InspectResponse) + 1}
		if !g.sandbox.exists() {
			name.Restarts = min(name.Restarts, layout.MaxRestarts)
		}
		step := u.restart()
		step.Rename = name.String()
		due.Steps = append(due.Steps, step)
	}
}

func (u *unit) restart() Step {
	return Step{Action: Restart, ID: u.ID, StartedAt: u.started, FinishedAt: layout.ParseTime(u.State.FinishedAt)}
}

func (u *unit) mark(mark string) Step {
	name := u.engineName
	name.Mark = mark
	return Step{Action: Mark, ID: u.ID, Rename: name.String()}
}

// Release returns the step that records a run's release, if the pod waits for that.
func Release(s State, started status.Run) []Step {
	if started.Container == "" || Next(s).Release != started {
		return nil
	}
	g := read(s)
	return []Step{g.member(started.Container).mark(layout.Released)}
}

// StopRun returns what to record before a run is stopped, and the ID of its container.
// The ID is empty if the run has ended. Final says that the whole pod is ending.
func StopRun(s State, run status.Run, final bool) (marks []Step, id string) {
	g := read(s)
	if final && !g.over && g.anchor.exists() {
		marks = []Step{g.anchor.mark(layout.Stopping)}
	}
	u := g.member(run.Container)
	if u == nil || !u.alive() || u.run() != run || !final && !u.running() {
		return marks, ""
	}
	if !final && !g.over && u.Restart == layout.OnFailure && u.engineName.Mark != layout.Killed {
		marks = []Step{u.mark(layout.Killed)}
	}
	return marks, u.ID
}
