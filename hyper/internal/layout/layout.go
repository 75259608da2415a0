// Package layout is how a pod is written into an engine's names and labels. That
// is all the state there is, so every later release must read this format.
package layout

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/podbridge/podbridge"
)

// Labels beside those of podbridge.Identity. A container inherits its image's
// labels, so each of these is always written, empty if need be.
const (
	// Workload is on every container and volume, with a value that Key gives.
	Workload = "podbridge.workload"
	// Container is the container's name in the pod. The sandbox's is empty.
	Container = "podbridge.container"
	// Members lists the pod's containers in the order in which they start. It is
	// empty but on the anchor: the sandbox or, without one, the first container.
	Members = "podbridge.members"
	// Grace is the pod's grace period in seconds.
	Grace = "podbridge.grace"
	// SecretEnv names the variables whose values are secret, joined by "=".
	SecretEnv = "podbridge.secret-env"
	// OneRun is "true" on a sandbox that is of no use once it has stopped, since its
	// address is written into the containers.
	OneRun = "podbridge.one-run"
	// PodIP is the node's address, on a sandbox in the host's network.
	PodIP = "podbridge.pod-ip"
	// FSGroup is the pod's fsGroup, on the sandbox.
	FSGroup = "podbridge.fs-group"
)

// OldestAPI is the oldest version of Docker's API that requests are written for.
const OldestAPI = "1.41"

// VolumeRoot is where the sandbox mounts each volume, writable, under the volume's name.
const VolumeRoot = "/volumes"

// Key returns the value of the label Workload.
func Key(id podbridge.Identity) string { return id.WorkloadName(0) }

// KeyIn returns the Key that any WorkloadName ends in.
func KeyIn(workloadName string) string {
	return workloadName[strings.LastIndexByte(workloadName, '-')+1:]
}

// The values of a Member's fields.
const (
	Init    = "init"
	Sidecar = "sidecar"
	App     = "app"

	Always    = "always"
	OnFailure = "on-failure"
	Never     = "never"

	Startup   = "startup"
	Readiness = "readiness"
	Liveness  = "liveness"
)

// A Member is one of the pod's containers.
type Member struct {
	Name, Role, Restart string
	// Probe lists the probes that the container's health check stands for, joined by "+".
	Probe string
}

// Checks reports whether the health check stands for the probe.
func (m *Member) Checks(probe string) bool { return strings.Contains(m.Probe, probe) }

// FormatMembers returns the value of the label Members.
func FormatMembers(members []Member) string {
	label := make([]byte, 0, 256)
	for _, m := range members {
		for _, part := range [...]string{",", m.Role, ":", m.Restart, ":", m.Probe, ":", m.Name} {
			label = append(label, part...)
		}
	}
	return string(label[min(1, len(label)):])
}

// ParseMembers reads what FormatMembers wrote.
func ParseMembers(label string) []Member {
	if label == "" {
		return nil
	}
	members := make([]Member, 0, strings.Count(label, ",")+1)
	for rest := range strings.SplitSeq(label, ",") {
		var m Member
		m.Role, rest, _ = strings.Cut(rest, ":")
		m.Restart, rest, _ = strings.Cut(rest, ":")
		m.Probe, m.Name, _ = strings.Cut(rest, ":")
		members = append(members, m)
	}
	return members
}

// Whole reports whether none of a pod's containers is missing.
func Whole(containers []container.InspectResponse) bool {
	for i := range containers {
		if labels := containers[i].Config.Labels; labels[Members] != "" {
			want := strings.Count(labels[Members], ",") + 1
			if labels[Container] == "" {
				want++
			}
			return len(containers) == want
		}
	}
	return false
}

// Addresses returns a container's addresses, by network name and IPv4 first.
func Addresses(c *container.InspectResponse) []string {
	if ip := c.Config.Labels[PodIP]; ip != "" && c.Config.Labels[Container] == "" {
		return []string{ip}
	}
	if c.NetworkSettings == nil {
		return nil
	}
	networks := c.NetworkSettings.Networks
	names := slices.AppendSeq(make([]string, 0, 2), maps.Keys(networks))
	slices.Sort(names)
	for _, name := range names {
		if n := networks[name]; n != nil && (n.IPAddress != "" || n.GlobalIPv6Address != "") {
			return slices.DeleteFunc([]string{n.IPAddress, n.GlobalIPv6Address}, func(ip string) bool { return ip == "" })
		}
	}
	return nil
}

// Restarts returns how often a container was restarted, by the engine or the host.
func Restarts(c *container.InspectResponse) int { return ParseName(c.Name).Restarts + c.RestartCount }

// ParseTime gives the zero time for the engine's "0001-01-01T00:00:00Z", and for nonsense.
func ParseTime(text string) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, text)
	return t
}

// SecretNames returns the names of the variables whose values are secret.
func SecretNames(cfg *container.Config) map[string]bool {
	names := map[string]bool{}
	for name := range strings.SplitSeq(cfg.Labels[SecretEnv], "=") {
		names[name] = true
	}
	return names
}

// Secrets returns the secret values in a container's environment. A secret gets
// into argv only by way of one of them.
func Secrets(cfg *container.Config) []string {
	names := SecretNames(cfg)
	var secrets []string
	for _, env := range cfg.Env {
		if name, value, _ := strings.Cut(env, "="); names[name] {
			secrets = append(secrets, value)
		}
	}
	return secrets
}

// A Name is a container's name, taken apart. Labels can't change, so the two
// facts that must outlive the host are kept in the name: "base_r3_end".
type Name struct {
	// Base holds no underscore.
	Base string
	// Restarts counts the restarts up to the last start by the host, at which the
	// engine set its own count back to zero.
	Restarts int
	// Seal, on the anchor, is Ended or Lost once nothing of the pod may start again.
	Seal string
}

const (
	// Ended is the seal of a pod that was told to stop.
	Ended = "_end"
	// Lost is the seal of a pod that lost something it can't go on without.
	Lost = "_lost"

	restarts    = "_r"
	maxRestarts = 9999

	// MaxSuffix is the most that a Name adds to its Base.
	MaxSuffix = len(restarts+"9999") + len(Lost)
)

// ParseName reads a name as the engine gives it.
func ParseName(text string) Name {
	var n Name
	text = strings.TrimPrefix(text, "/")
	for _, seal := range [...]string{Ended, Lost} {
		if rest, ok := strings.CutSuffix(text, seal); ok {
			text, n.Seal = rest, seal
		}
	}
	base, count, counted := strings.Cut(text, restarts)
	if n.Base = base; counted {
		n.Restarts, _ = strconv.Atoi(count) // a name that someone else gave counts as none
	}
	return n
}

func (n Name) String() string {
	text := n.Base
	if n.Restarts > 0 {
		text += restarts + strconv.Itoa(min(n.Restarts, maxRestarts))
	}
	return text + n.Seal
}
