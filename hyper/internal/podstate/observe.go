package podstate

import (
	"math"

	"github.com/docker/docker/api/types/container"

	"github.com/podbridge/podbridge/hyper/internal/layout"
	"github.com/podbridge/podbridge/internal/scrub"
	"github.com/podbridge/podbridge/status"
)

// Observe is hyper.Observe.
func Observe(s State) status.Observation {
	g := read(s)
	seen := status.Observation{Containers: make([]status.Container, 0, len(g.members))}
	if g.anchor.exists() {
		seen.StartedAt = layout.ParseTime(g.anchor.Created)
	}
	scheme, alive := "docker://", false
	if s.HyperSh {
		scheme = "hyper://"
	}
	for i := range g.members {
		u := &g.members[i]
		alive = alive || u.alive()
		switch {
		case u.exists():
			seen.Containers = append(seen.Containers, u.observe(scheme, g.over))
		case !g.incomplete && (u.Role != layout.Init || i > g.reached):
			seen.Containers = append(seen.Containers, status.Container{Name: u.Name, State: status.Exited})
		}
	}
	if home := g.home(); home != nil {
		seen.IPs = layout.Addresses(home.InspectResponse)
	}
	switch {
	case g.broken != "" && !alive:
		seen.Outcome, seen.Reason, seen.Message = status.Failed, "ContainerLost", g.broken
	case g.over && !alive:
		seen.Outcome = status.Ended
	case !g.over && g.sandbox.exists() && !g.sandbox.alive() && g.sandbox.State.Error != "":
		seen.Reason, seen.Message = "FailedCreatePodSandBox", g.sandbox.State.Error
	}
	return seen
}

// home returns the container whose address is the pod's: the sandbox, or else the first app.
func (g *group) home() *unit {
	if g.sandbox.exists() {
		return &g.sandbox
	}
	for i := range g.members {
		if u := &g.members[i]; u.Role == layout.App && u.exists() {
			return u
		}
	}
	return nil
}

func (u *unit) observe(scheme string, over bool) status.Container {
	c := status.Container{Name: u.Name, ID: scheme + u.ID, ImageID: u.Image, State: status.Waiting}
	restarts := layout.Restarts(u.InspectResponse)
	switch {
	case u.running():
		u.observeRunning(&c)
	case u.is(container.StateRestarting):
		// The engine counts a restart when it plans one, a kubelet when it makes one.
		c.Last, restarts = new(u.exit()), restarts-1
	case !u.tried() && u.is(container.StateCreated):
		c.ID = ""
	case !u.lost() && !u.is(container.StateExited) && !u.is(container.StateCreated):
		c.State = status.Unknown
	case !u.tried():
		c.State = status.Exited
	case over || u.done():
		c.State, c.Exit = status.Exited, u.exit()
	default:
		if c.Last = new(u.exit()); u.State.Error != "" {
			c.Reason, c.Message = "RunContainerError", c.Last.Message
		}
	}
	c.Restarts = int32(max(0, min(restarts, math.MaxInt32)))
	return c
}

func (u *unit) observeRunning(c *status.Container) {
	c.State, c.StartedAt = status.Running, u.started
	if u.Checks(layout.Startup) {
		c.Started = new(u.health() == container.Healthy)
	}
	if u.Checks(layout.Readiness) {
		c.Ready = new(u.health() == container.Healthy)
	}
	if u.is(container.StatePaused) {
		c.Ready = new(false)
	}
}

func (u *unit) exit() status.Exit {
	exit := status.Exit{Code: new(int32(u.State.ExitCode)), StartedAt: u.started, FinishedAt: layout.ParseTime(u.State.FinishedAt)}
	if u.State.Error != "" {
		exit.Message = scrub.Text(u.State.Error, layout.Secrets(u.Config)...)
	}
	switch {
	case u.started.IsZero() && u.State.Error != "":
		if exit.Reason = "StartError"; u.State.ExitCode == 0 {
			exit.Code = nil
		}
	case u.State.OOMKilled:
		exit.Reason = "OOMKilled"
	}
	return exit
}
