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
	// Members lists the pod's containers. It is empty but on the anchor, which is the sandbox.
	// On Hyper.sh that never runs, and earlier releases used the first container instead.
	Members = "podbridge.members"
	// Grace is the pod's grace period in seconds.
	Grace = "podbridge.grace"
	// SecretEnv names the variables whose values are secret, joined by "=".
	SecretEnv = "podbridge.secret-env"
	// HostIP is the address that the engine's machine had when the sandbox was made.
	HostIP = "podbridge.host-ip"
	// GPUs lists, on the sandbox, the numbers of the GPUs that the pod holds, joined by ",".
	// Another container has it empty, unless it uses GPUs that its sandbox does not hold.
	GPUs = "podbridge.gpus"
	// EmptyDirs lists, on the sandbox, the emptyDir volumes that are on disk, joined by ",".
	EmptyDirs = "podbridge.empty-dirs"
	// PodIP is the node's address, on a sandbox in the host's network.
	PodIP = "podbridge.pod-ip"
	// FSGroup is the pod's fsGroup, on the sandbox.
	FSGroup = "podbridge.fs-group"
	// FSGroupVolumes holds, on the sandbox, the fsGroupChangePolicy, a colon, and the volumes that it is for, joined by ",".
	FSGroupVolumes = "podbridge.fs-group-volumes"
	// Duties lists what the pod leaves to the host, on the anchor.
	Duties = podbridge.DutiesLabel
	// Hosts is the pod's /etc/hosts, with gaps, on the sandbox. It is written again when
	// the sandbox gets another address.
	Hosts = "podbridge.hosts"
	// Renewed holds, on the sandbox, the volumes whose files can be replaced: see [FormatRenewed].
	Renewed = "podbridge.renewed"
	// Image is the image as the pod names it.
	Image = "podbridge.image"
	// ImageID is the image's name by digest.
	ImageID = "podbridge.image-id"
	// HyperSize is the label from which Hyper.sh takes the size of a container's machine.
	HyperSize = "sh_hyper_instancetype"
)

// Reserve adds, empty, the labels that a container lacks, so that it can't inherit them
// from its image.
func Reserve(labels map[string]string) {
	for _, key := range [...]string{Members, SecretEnv, HostIP, GPUs, EmptyDirs, PodIP, FSGroup, FSGroupVolumes, Duties, Hosts, Renewed} {
		if _, ok := labels[key]; !ok {
			labels[key] = ""
		}
	}
}

// OldestAPI is the oldest version of Docker's API that requests are written for.
const OldestAPI = "1.41"

// BusyBox is the default image of a sandbox.
const BusyBox = "busybox:1.37"

// MaxPodName is the length of a sandbox's name on Docker.
const MaxPodName = 63

// Key returns the value of the label Workload.
func Key(id podbridge.Identity) string { return id.WorkloadName(0) }

// KeyIn returns the Key that any WorkloadName ends in.
func KeyIn(workloadName string) string {
	return workloadName[strings.LastIndexByte(workloadName, '-')+1:]
}

// The roles of a Member.
const (
	Init    = "init"
	Sidecar = "sidecar"
	App     = "app"
)

// The probes that a Member's health check can stand for. Only earlier releases made such checks.
const (
	Startup   = "startup"
	Readiness = "readiness"
	Liveness  = "liveness"
)

// A Member is one of the pod's containers.
type Member struct {
	Name, Role string
	flags      string
}

// Checks reports whether the container's health check stands for the probe.
func (m Member) Checks(probe string) bool { return strings.Contains(m.flags, probe) }

// FormatMembers returns the value of the label Members.
func FormatMembers(members []Member) string {
	label := make([]byte, 0, 256)
	for _, m := range members {
		for _, part := range [...]string{",", m.Role, ":::", m.Name} {
			label = append(label, part...)
		}
	}
	return string(label[min(1, len(label)):])
}

// ParseMembers reads the label Members. Earlier releases wrote "role:restart policy:flags:name".
func ParseMembers(label string) []Member {
	if label == "" {
		return nil
	}
	members := make([]Member, 0, strings.Count(label, ",")+1)
	for rest := range strings.SplitSeq(label, ",") {
		var m Member
		m.Role, rest, _ = strings.Cut(rest, ":")
		_, rest, _ = strings.Cut(rest, ":")
		m.flags, m.Name, _ = strings.Cut(rest, ":")
		members = append(members, m)
	}
	return members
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
