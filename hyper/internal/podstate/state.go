// Package podstate reads a pod from its containers' names, labels and states: what
// its status is, and which step is due. It is pure.
package podstate

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/hyper/internal/layout"
)

// State is what the engine holds for one pod.
type State struct {
	HyperSh bool
	// Containers are all of the pod's containers, the sandbox too, in any order.
	Containers []container.InspectResponse
	// Messages holds termination messages by container ID.
	Messages map[string]string
}

// Sandbox returns the pod's sandbox, or nil.
func (s State) Sandbox() *container.InspectResponse { return s.Latest("") }

// Latest returns the newest of the containers that have the given name in the pod, or nil.
// Where the host restarts containers, each run has one of its own.
func (s State) Latest(name string) *container.InspectResponse {
	runs := s.Runs(name)
	if len(runs) == 0 {
		return nil
	}
	return runs[len(runs)-1]
}

// Runs returns the containers that have the given name in the pod, oldest first.
func (s State) Runs(name string) []*container.InspectResponse {
	var runs []*container.InspectResponse
	for i := range s.Containers {
		if c := &s.Containers[i]; c.Config.Labels[layout.Container] == name {
			runs = append(runs, c)
		}
	}
	slices.SortFunc(runs, func(a, b *container.InspectResponse) int { return layout.CompareNames(a.Name, b.Name) })
	return runs
}

// Duties returns what the pod leaves to the host.
func (s State) Duties() podbridge.Duties { return read(s).duties }

// Over reports whether no container of the pod will start again.
func (s State) Over() bool { return read(s).over }

// Done reports whether the named container has ended, and its restart policy leaves it so.
func (s State) Done(name string) bool {
	g := read(s)
	u := g.member(name)
	return u == nil || u.done()
}

// Unused reports whether no container has started since the sandbox did.
func (s State) Unused() bool { return read(s).reached < 0 }

// Incomplete reports whether the pod's creation was cut short: containers are
// missing, and none of the pod's own has run. Such a pod is safe to make anew.
func (s State) Incomplete() bool { return read(s).incomplete }

// ephemeral is the role of a container that was added to the running pod.
const ephemeral = "ephemeral"

// A unit is one container. Its InspectResponse is nil if the engine does not have it.
// Its Name is the one in the pod.
type unit struct {
	layout.Member
	*container.InspectResponse
	engineName layout.Name
	started    time.Time
	// previous is the container of the run before, if that had one of its own.
	previous *unit
	// replaced is set while the container of the next run waits for this one to stop.
	replaced bool
}

func newUnit(c *container.InspectResponse) unit {
	return unit{InspectResponse: c, engineName: layout.ParseName(c.Name), started: layout.ParseTime(c.State.StartedAt)}
}

// currentRun picks the container that stands for a member from those of its runs.
func currentRun(runs []unit) unit {
	if len(runs) == 0 {
		return unit{}
	}
	slices.SortFunc(runs, func(a, b unit) int { return a.engineName.Compare(b.engineName) })
	latest := runs[len(runs)-1]
	for i := range runs {
		if runs[i].engineName.Restarts < latest.engineName.Restarts {
			latest.previous = &runs[i]
		}
	}
	if previous := latest.previous; previous != nil && previous.alive() && !latest.tried() {
		previous.replaced = true
		return *previous
	}
	return latest
}

func (u *unit) exists() bool { return u.InspectResponse != nil }

func (u *unit) is(state container.ContainerState) bool { return u.exists() && u.State.Status == state }

// running includes paused: the process is still there.
func (u *unit) running() bool { return u.is(container.StateRunning) || u.is(container.StatePaused) }

// alive reports whether the container runs, or the engine is about to run it again.
func (u *unit) alive() bool { return u.running() || u.is(container.StateRestarting) }

// lost reports whether the container can never be started.
func (u *unit) lost() bool {
	return !u.exists() || u.is(container.StateDead) || u.is(container.StateRemoving)
}

// tried reports whether a start was ever seen through. One that fails leaves an error behind.
func (u *unit) tried() bool {
	return u.exists() && (!u.started.IsZero() || u.State.Error != "" && !u.abandoned() || u.alive() || u.is(container.StateExited))
}

// abandoned reports whether the engine gave up the last start because its client had
// gone. It records that as it does a failure of the container's, but nothing has run.
func (u *unit) abandoned() bool {
	return u.State.ExitCode == 128 && strings.Contains(u.State.Error, "context canceled")
}

func (u *unit) succeeded() bool {
	return u.tried() && !u.alive() && u.State.ExitCode == 0 && !u.is(container.StateCreated)
}

// done reports whether the container has ended and its restart policy leaves it so.
func (u *unit) done() bool {
	if u.lost() {
		return true
	}
	return u.tried() && !u.alive() && (u.Restart == layout.Never || u.Restart == layout.OnFailure && u.succeeded() && !u.failedLiveness())
}

// failedLiveness tells a container that was stopped for its probe, and perhaps
// exited with 0, from one that has done its work.
func (u *unit) failedLiveness() bool {
	health, check := u.State.Health, u.Config.Healthcheck
	return u.engineName.Mark == layout.Killed || u.Has(layout.Liveness) && health != nil && check != nil && health.FailingStreak >= max(1, check.Retries)
}

func (u *unit) health() container.HealthStatus {
	if !u.running() || u.State.Health == nil {
		return container.NoHealthcheck
	}
	return u.State.Health.Status
}

// A group is a State, sorted out.
type group struct {
	// anchor lists the members and carries the seal. It is the sandbox, if there is one.
	anchor, sandbox unit
	// members are in the order in which they start, and end with the ephemeral containers.
	members []unit
	duties  podbridge.Duties
	// reached is the last member that was started in the sandbox's current run, or -1.
	reached int

	seal       string
	incomplete bool
	// over is set when no container will be started again. Then broken, if set,
	// says what was taken away from the pod.
	over   bool
	broken string
}

func read(s State) group {
	g := group{reached: -1}
	runs := make(map[string][]unit, len(s.Containers))
	for i := range s.Containers {
		c := &s.Containers[i]
		if c.ContainerJSONBase == nil || c.State == nil || c.Config == nil {
			continue
		}
		u := newUnit(c)
		if c.Config.Labels[layout.Members] != "" {
			g.anchor = u
		}
		if name := c.Config.Labels[layout.Container]; name != "" {
			runs[name] = append(runs[name], u)
		} else {
			g.sandbox = u
		}
	}
	if g.anchor.exists() {
		for _, m := range layout.ParseMembers(g.anchor.Config.Labels[layout.Members]) {
			g.add(m, runs[m.Name])
			delete(runs, m.Name)
		}
		g.seal = g.anchor.engineName.Seal()
		g.duties, _ = podbridge.ParseDuties(g.anchor.Config.Labels[layout.Duties]) // A later release may know more.
	}
	// Without the anchor, the other containers' roles are not known.
	for _, name := range slices.Sorted(maps.Keys(runs)) {
		m := layout.Member{Name: name}
		if runs[name][0].Config.Labels[layout.Ephemeral] == "true" {
			m.Role, m.Restart = ephemeral, layout.Never
		}
		if m.Role == ephemeral || !g.anchor.exists() {
			g.add(m, runs[name])
		}
	}
	g.judge()
	return g
}

func (g *group) add(m layout.Member, runs []unit) {
	u := currentRun(runs)
	u.Member = m
	g.members = append(g.members, u)
}

func (g *group) member(name string) *unit {
	i := slices.IndexFunc(g.members, func(u unit) bool { return u.Name == name })
	if i < 0 {
		return nil
	}
	return &g.members[i]
}

func (g *group) judge() {
	missing, lastTried := !g.anchor.exists(), -1
	for i := range g.members {
		u := &g.members[i]
		if u.Role == ephemeral {
			continue
		}
		missing = missing || !u.exists()
		if u.tried() || u.previous != nil {
			lastTried = i
		}
		if g.current(u) || u.previous != nil && g.current(u.previous) {
			g.reached = i
		}
	}
	g.incomplete = missing && lastTried < 0 && g.seal == ""
	if g.incomplete {
		return
	}
	switch {
	case g.seal == layout.Lost:
		g.broken = cmp.Or(g.damage(lastTried), "The pod lost its sandbox or one of its containers.")
	case g.seal != "", g.anchor.exists() && g.finished(lastTried):
		g.over = true
	default:
		g.broken = g.damage(lastTried)
	}
	g.over = g.over || g.broken != ""
}

// current reports whether a container's last run began in the sandbox's current one.
func (g *group) current(u *unit) bool {
	return !u.started.IsZero() && !u.started.Before(g.sandbox.started)
}

// cutOff reports whether a container lives on in the network of a sandbox that has
// stopped, or has been restarted since.
func (g *group) cutOff(u *unit) bool {
	return g.sandbox.exists() && u.alive() && (!g.sandbox.alive() || !g.current(u))
}

// sandboxEnded reports whether the sandbox's run, or the one in which a container
// last began, is over.
func (g *group) sandboxEnded() bool {
	return g.sandbox.is(container.StateExited) ||
		slices.ContainsFunc(g.members, func(u unit) bool { return !u.started.IsZero() && !g.current(&u) })
}

// finished reports whether an init container failed for good, or every app container is done.
func (g *group) finished(lastTried int) bool {
	for i := range g.members {
		switch u := &g.members[i]; {
		case u.Role == layout.Init && i >= lastTried && !u.lost() && u.done() && !u.succeeded():
			return true
		case u.Role == layout.App && (!u.done() || u.lost() && u.Restart == layout.Always):
			return false
		}
	}
	return true
}

// damage says why a pod that has not finished can't go on, if it can't. The
// engine keeps no spec from which to make a container again.
func (g *group) damage(lastTried int) string {
	if !g.anchor.exists() || g.sandbox.exists() && g.sandbox.lost() {
		return "The pod's sandbox or first container was removed from the engine."
	}
	for i := range g.members {
		if u := &g.members[i]; u.lost() && (u.Restart == layout.Always || u.Role == layout.Init && i >= lastTried) {
			return "Container " + u.Name + " was removed from the engine."
		}
	}
	if !g.sandbox.exists() || !g.sandboxEnded() {
		return ""
	}
	if g.sandbox.Config.Labels[layout.OneRun] == "true" {
		return "The pod's sandbox stopped, and its containers were given an address that it no longer has."
	}
	// What they left in memory or in the network is gone. A kubelet gives up here too.
	spent := func(u unit) bool { return u.Role == layout.Init && u.Restart == layout.Never && u.tried() }
	if lastTried >= 0 && g.members[lastTried].Role != layout.App && slices.ContainsFunc(g.members, spent) {
		return "The pod's sandbox stopped, and its restart policy lets no init container run again."
	}
	return ""
}

// Logs returns the containers that hold the logs of the named one's present run and of the
// run before. While it waits to restart, its last run is both. Previous is nil if the
// run before has no container of its own.
func (s State) Logs(name string) (current, previous *container.InspectResponse) {
	g := read(s)
	u := g.member(name)
	switch {
	case u == nil || !u.exists():
		return nil, nil
	case u.previous != nil && !u.tried():
		return u.previous.InspectResponse, u.previous.InspectResponse
	case u.is(container.StateRestarting), u.tried() && !u.alive() && !u.done() && !g.over:
		return u.InspectResponse, u.InspectResponse
	case u.previous != nil:
		return u.InspectResponse, u.previous.InspectResponse
	}
	return u.InspectResponse, nil
}
