package podstate

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/internal/scrub"
	"github.com/podbridge/podbridge/status"
)

// Observe says what the state means for the pod. Messages holds termination messages by container ID.
func (s State) Observe(messages map[string]string) status.Observation {
	seen := status.Observation{HostIP: s.Label(layout.HostIP)}
	members, alive := layout.ParseMembers(s.Label(layout.Members)), false
	for _, c := range s.Containers {
		alive = alive || c.Member() != "" && c.Alive()
		if !slices.ContainsFunc(members, func(m layout.Member) bool { return m.Name == c.Member() }) {
			members = append(members, layout.Member{Name: c.Member()}) // It is an ephemeral container, or the sandbox.
		}
	}
	for _, m := range members {
		if latest, previous := s.Runs(m.Name); latest != nil {
			seen.Containers = append(seen.Containers, s.observe(m, latest, previous, messages))
		}
	}
	if s.Anchor != nil {
		seen.StartedAt = layout.ParseTime(s.Anchor.Created)
	}
	if s.Sandbox != nil {
		seen.IPs = layout.Addresses(s.Sandbox.InspectResponse)
	} else if i := slices.IndexFunc(members, func(m layout.Member) bool { return m.Role == layout.App }); i >= 0 {
		// On Hyper.sh the first app's machine stands for the pod's.
		if app, _ := s.Runs(members[i].Name); app != nil {
			seen.IPs = layout.Addresses(app.InspectResponse)
		}
		if len(seen.IPs) > 0 {
			seen.HostIP = seen.IPs[0]
		}
	}
	switch seal := s.Seal(); {
	case seal == "" || alive:
	case seal == layout.Lost:
		seen.Outcome, seen.Reason, seen.Message = status.Failed, "ContainerLost", "The pod lost its sandbox or one of its containers."
	default:
		seen.Outcome = status.Ended
	}
	return seen
}

func (s State) observe(m layout.Member, c, previous *Container, messages map[string]string) status.Container {
	labels, scheme := c.Config.Labels, "docker://"
	if s.HyperSh {
		scheme = "hyper://"
	}
	seen := status.Container{
		Name: m.Name, ID: scheme + c.ID, Restarts: c.Restarts(),
		Image: labels[layout.Image], ImageID: cmp.Or(labels[layout.ImageID], c.Image),
		Resources: resources(c.HostConfig), User: user(c.InspectResponse),
	}
	if previous != nil && !previous.Alive() {
		seen.Last = ptr.To(previous.exit(messages))
	}
	switch {
	case c.Running():
		seen.State, seen.StartedAt = status.Running, c.StartedAt()
		if health := c.State.Health; health != nil && m.Checks(layout.Startup) {
			seen.Started = ptr.To(health.Status == container.Healthy)
		} else if health != nil && m.Checks(layout.Readiness) {
			seen.Ready = ptr.To(health.Status == container.Healthy)
		}
		if c.State.Status == container.StatePaused {
			seen.Ready = ptr.To(false)
		}
	case c.Alive():
		seen.State, seen.Last = status.Waiting, ptr.To(c.exit(messages))
	default:
		seen.State, seen.Exit = status.Exited, c.exit(messages)
	}
	return seen
}

func (c *Container) exit(messages map[string]string) status.Exit {
	exit := status.Exit{
		Code: ptr.To(int32(c.State.ExitCode)), StartedAt: c.StartedAt(), FinishedAt: layout.ParseTime(c.State.FinishedAt),
		TerminationMessage: messages[c.ID],
	}
	if c.State.Error != "" {
		exit.Message = scrub.Text(c.State.Error, layout.Secrets(c.Config)...)
	}
	switch {
	case c.failedToStart(): // The engine keeps no time of the try, which follows the creation at once.
		tried := layout.ParseTime(c.Created)
		exit.Reason, exit.Code, exit.StartedAt, exit.FinishedAt = "StartError", ptr.To[int32](128), tried, tried
	case c.State.OOMKilled:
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
