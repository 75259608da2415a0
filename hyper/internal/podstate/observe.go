package podstate

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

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
			seen.Containers = append(seen.Containers, u.observe(scheme, g.over, s.Messages))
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

func (u *unit) observe(scheme string, over bool, messages map[string]string) status.Container {
	labels := u.Config.Labels
	c := status.Container{
		Name: u.Name, ID: scheme + u.ID, State: status.Waiting, Restarts: u.run().Restarts,
		Image: labels[layout.Image], ImageID: cmp.Or(labels[layout.ImageID], u.Image),
		Resources: resources(u.HostConfig), User: user(u.InspectResponse),
	}
	if u.previous != nil {
		c.Last = ptr.To(u.previous.exit(messages))
	}
	switch {
	case u.running():
		u.observeRunning(&c)
	case u.is(container.StateRestarting):
		c.Last = ptr.To(u.exit(messages))
	case !u.tried() && u.is(container.StateCreated):
		c.ID = ""
		if u.previous != nil { // A restart counts once it is made.
			c.Restarts = u.previous.run().Restarts
		}
	case !u.lost() && !u.is(container.StateExited) && !u.is(container.StateCreated):
		c.State = status.Unknown
	case !u.tried():
		c.State = status.Exited
	case over || u.done():
		c.State, c.Exit = status.Exited, u.exit(messages)
	default:
		c.Last = ptr.To(u.exit(messages))
		if u.State.Error != "" {
			c.Reason, c.Message = "RunContainerError", c.Last.Message
		}
	}
	return c
}

// run names the container's present or last run.
func (u *unit) run() status.Run {
	restarts := layout.Restarts(u.InspectResponse)
	if u.is(container.StateRestarting) {
		restarts-- // The engine counts a restart when it plans one, a kubelet when it makes one.
	}
	return status.Run{Container: u.Name, Restarts: int32(max(0, min(restarts, math.MaxInt32)))}
}

func (u *unit) observeRunning(c *status.Container) {
	c.State, c.StartedAt = status.Running, u.started
	if u.Has(layout.Startup) {
		c.Started = ptr.To(u.health() == container.Healthy)
	}
	if u.Has(layout.Readiness) {
		c.Ready = ptr.To(u.health() == container.Healthy)
	}
	if u.is(container.StatePaused) {
		c.Ready = ptr.To(false)
	}
}

func (u *unit) exit(messages map[string]string) status.Exit {
	exit := status.Exit{Code: ptr.To(int32(u.State.ExitCode)), StartedAt: u.started, FinishedAt: layout.ParseTime(u.State.FinishedAt)}
	if message := cmp.Or(u.State.Error, messages[u.ID]); message != "" {
		exit.Message = scrub.Text(message, layout.Secrets(u.Config)...)
	}
	switch {
	case u.started.IsZero() && u.State.Error != "":
		exit.Reason = "StartError"
		if u.State.ExitCode == 0 {
			exit.Code = nil
		}
	case u.State.OOMKilled:
		exit.Reason = "OOMKilled"
	}
	return exit
}

// resources reads requests and limits back from what the engine enforces. Hyper.sh has none.
func resources(host *container.HostConfig) *v1.ResourceRequirements {
	const leastShares, sharesPerCore = 2, 1024
	if host == nil || host.CPUShares == 0 {
		return nil
	}
	var cpuRequest, cpuLimit int64
	if host.CPUShares > leastShares {
		cpuRequest = (host.CPUShares*1000 + sharesPerCore - 1) / sharesPerCore
	}
	if host.CPUPeriod > 0 {
		cpuLimit = host.CPUQuota / host.CPUPeriod * 1000
		cpuLimit += host.CPUQuota % host.CPUPeriod * 1000 / host.CPUPeriod
	}
	return &v1.ResourceRequirements{Requests: amounts(cpuRequest, host.MemoryReservation), Limits: amounts(cpuLimit, host.Memory)}
}

func amounts(millicores, bytes int64) v1.ResourceList {
	if millicores <= 0 && bytes <= 0 {
		return nil
	}
	list := v1.ResourceList{}
	if millicores > 0 {
		list[v1.ResourceCPU] = *resource.NewMilliQuantity(millicores, resource.DecimalSI)
	}
	if bytes > 0 {
		list[v1.ResourceMemory] = *resource.NewQuantity(bytes, resource.BinarySI)
	}
	return list
}

// user is nil unless the user and the group are numbers. Otherwise the engine takes the
// groups from the image's files, and does not tell them.
func user(c *container.InspectResponse) *v1.LinuxContainerUser {
	uid, gid, _ := strings.Cut(c.Config.User, ":")
	if gid == "" || c.HostConfig == nil {
		return nil
	}
	var ids []int64
	for _, text := range append([]string{uid, gid}, c.HostConfig.GroupAdd...) {
		id, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return nil
		}
		ids = append(ids, id)
	}
	return &v1.LinuxContainerUser{UID: ids[0], GID: ids[1], SupplementalGroups: slices.Compact(slices.Sorted(slices.Values(ids[1:])))}
}
