// Package podstate reads a pod from its containers' names, labels and states. It is pure.
package podstate

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/engine/layout"
)

// A Container is one of the engine's. It is the sandbox or, as a rule, one run of a pod's container.
// The engine restarts the containers of earlier releases in place.
type Container struct{ *container.InspectResponse }

// Member returns the container's name in the pod.
func (c *Container) Member() string { return c.Config.Labels[layout.Container] }

// StartedAt is zero if the container's process has never run.
func (c *Container) StartedAt() time.Time { return layout.ParseTime(c.State.StartedAt) }

// Running includes paused: the process is still there.
func (c *Container) Running() bool {
	return c.State.Status == container.StateRunning || c.State.Status == container.StatePaused
}

// Alive reports whether the container runs, or the engine is about to run it again.
func (c *Container) Alive() bool { return c.Running() || c.State.Status == container.StateRestarting }

// Ran reports whether the container counts as a run. One that was only created does not.
func (c *Container) Ran() bool {
	return !c.StartedAt().IsZero() || c.Alive() || c.State.Status == container.StateExited || c.failedToStart()
}

// failedToStart reports whether the process itself could not be started. The engine records
// its own trouble in the same place, such as a missing mount or a client that has gone.
func (c *Container) failedToStart() bool {
	const notExecutable, notFound = 126, 127
	text := c.State.Error
	return text != "" && c.StartedAt().IsZero() && !strings.Contains(text, "context canceled") &&
		(strings.Contains(text, "OCI runtime") || c.State.ExitCode == notExecutable || c.State.ExitCode == notFound)
}

// Restarts returns the number of the container's present or last run.
func (c *Container) Restarts() int32 {
	restarts := layout.ParseName(c.Name).Restarts + c.RestartCount
	if c.State.Status == container.StateRestarting {
		restarts-- // The engine counts a restart when it plans one, a kubelet when it makes one.
	}
	return int32(max(0, min(restarts, math.MaxInt32)))
}

// State is what the engine holds for one pod.
type State struct {
	HyperSh bool
	// Containers are all of the pod's, the sandbox too. Earlier runs come before later ones.
	Containers []*Container
	// Anchor has the labels and the seal of the whole pod. It is nil if it was removed.
	Anchor *Container
	// Sandbox is the anchor on Docker, and nil on Hyper.sh.
	Sandbox *Container
}

// Read sorts out what docker inspect says of a pod's containers.
func Read(inspected []container.InspectResponse, hyperSh bool) State {
	s := State{HyperSh: hyperSh, Containers: make([]*Container, 0, len(inspected))}
	for i := range inspected {
		c := &Container{&inspected[i]}
		if c.ContainerJSONBase == nil || c.State == nil || c.Config == nil {
			continue
		}
		s.Containers = append(s.Containers, c)
		if c.Config.Labels[layout.Members] != "" {
			s.Anchor = c
		}
	}
	if s.Anchor != nil && s.Anchor.Member() == "" && !hyperSh {
		s.Sandbox = s.Anchor
	}
	slices.SortStableFunc(s.Containers, func(a, b *Container) int { return cmp.Compare(a.Restarts(), b.Restarts()) })
	return s
}

// Label returns a label of the whole pod.
func (s State) Label(key string) string {
	if s.Anchor == nil {
		return ""
	}
	return s.Anchor.Config.Labels[key]
}

// Seal is empty unless the pod has been stopped for good.
func (s State) Seal() string {
	if s.Anchor == nil {
		return ""
	}
	return layout.ParseName(s.Anchor.Name).Seal
}

// Runs returns the latest run of one of the pod's containers, and the one before. Either may be nil.
func (s State) Runs(member string) (latest, previous *Container) {
	for _, c := range s.Containers {
		if member != "" && c.Member() == member && c.Ran() {
			latest, previous = c, latest
		}
	}
	return latest, previous
}

// Unused reports whether no container has started since the sandbox did.
func (s State) Unused() bool {
	return !slices.ContainsFunc(s.Containers, func(c *Container) bool { return c != s.Sandbox && !c.StartedAt().Before(s.Sandbox.StartedAt()) })
}

// Incomplete reports whether a Create was cut short before anything ran. Such a pod is safe to make anew.
func (s State) Incomplete() bool {
	return s.Seal() == "" && (s.Anchor == nil || s.Sandbox != nil) && !slices.ContainsFunc(s.Containers, func(c *Container) bool {
		return c.Ran() && (c != s.Sandbox || !c.failedToStart())
	})
}

// Duties returns what the pod leaves to the host. That includes the probes for which an earlier
// release made a health check: the engine does not act on a check, and a new run has none.
func (s State) Duties() podbridge.Duties {
	duties, _ := podbridge.ParseDuties(s.Label(layout.Duties)) // A later release may know more.
	for _, m := range layout.ParseMembers(s.Label(layout.Members)) {
		if m.Checks(layout.Liveness) || m.Checks(layout.Readiness) || m.Checks(layout.Startup) {
			duties |= podbridge.DutyProbes
		}
	}
	return duties
}
