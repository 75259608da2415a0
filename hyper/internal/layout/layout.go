// Package layout is how a pod is written into an engine's names and labels. That
// is all the state there is, so every later release must read this format.
package layout

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"

	"github.com/podbridge/podbridge"
)

// Labels beside those of podbridge.Identity. An empty one counts as absent.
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
	// Duties lists what the pod leaves to the host, on the anchor.
	Duties = podbridge.DutiesLabel
	// Hosts is the pod's /etc/hosts, with gaps, on the sandbox. It is written again when
	// the sandbox gets another address.
	Hosts = "podbridge.hosts"
	// Renewed holds, on the sandbox, the volumes whose files can be replaced: see [FormatRenewed].
	Renewed = "podbridge.renewed"
	// Ephemeral is "true" on an ephemeral container. Members does not list those.
	Ephemeral = "podbridge.ephemeral"
	// Image is the image as the pod names it.
	Image = "podbridge.image"
	// ImageID is the image's name by digest.
	ImageID = "podbridge.image-id"
)

// Reserve adds, empty, the labels that a container lacks, so that it can't inherit them
// from its image.
func Reserve(labels map[string]string) {
	for _, key := range [...]string{Members, SecretEnv, OneRun, PodIP, FSGroup, Duties, Hosts, Renewed, Ephemeral} {
		if _, ok := labels[key]; !ok {
			labels[key] = ""
		}
	}
}

// OldestAPI is the oldest version of Docker's API that requests are written for.
const OldestAPI = "1.41"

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

	// The container's health check stands for these probes.
	Startup   = "startup"
	Readiness = "readiness"
	Liveness  = "liveness"
	// Release says that the containers after it wait until the host releases it.
	Release = "release"
	// PreStop says that the host runs a hook before the container stops.
	PreStop = "prestop"
)

// A Member is one of the pod's containers.
type Member struct {
	Name, Role, Restart string
	// Flags holds any of Startup, Readiness, Liveness, Release and PreStop, joined by "+".
	Flags string
}

// Has reports whether the member has the flag.
func (m *Member) Has(flag string) bool { return strings.Contains(m.Flags, flag) }

// Add gives the member a flag.
func (m *Member) Add(flag string) { m.Flags = strings.TrimPrefix(m.Flags+"+"+flag, "+") }

// FormatMembers returns the value of the label Members.
func FormatMembers(members []Member) string {
	label := make([]byte, 0, 256)
	for _, m := range members {
		for _, part := range [...]string{",", m.Role, ":", m.Restart, ":", m.Flags, ":", m.Name} {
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
		m.Flags, m.Name, _ = strings.Cut(rest, ":")
		members = append(members, m)
	}
	return members
}

// Whole reports whether none of a pod's containers is missing.
func Whole(containers []container.InspectResponse) bool {
	var members []Member
	present := make(map[string]bool, len(containers))
	for i := range containers {
		labels := containers[i].Config.Labels
		present[labels[Container]] = true
		if labels[Members] != "" {
			members = ParseMembers(labels[Members])
		}
	}
	return members != nil && !slices.ContainsFunc(members, func(m Member) bool { return !present[m.Name] })
}

// Addresses returns a container's addresses.
func Addresses(c *container.InspectResponse) []string {
	if c.NetworkSettings == nil {
		return AddressesIn(c.Config.Labels, nil)
	}
	return AddressesIn(c.Config.Labels, c.NetworkSettings.Networks)
}

// AddressesIn returns the addresses in the first network that has any, IPv4 first.
func AddressesIn(labels map[string]string, networks map[string]*network.EndpointSettings) []string {
	if ip := labels[PodIP]; ip != "" && labels[Container] == "" {
		return []string{ip}
	}
	for _, name := range slices.Sorted(maps.Keys(networks)) {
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
