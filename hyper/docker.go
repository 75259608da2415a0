package hyper

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-connections/nat"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/hyper/internal/layout"
	"github.com/podbridge/podbridge/internal/units"
	"github.com/podbridge/podbridge/plan"
)

const (
	defaultSandboxImage = "busybox:1.37"
	sandboxUser         = "65535:65535"
	maxPodName          = 63
	minMemory           = 6 * units.MiB
)

func (x *translator) docker() {
	x.name(maxPodName)
	sandbox := x.sandbox()
	x.volumes(sandbox.Create.HostConfig)
	x.podVolume(sandbox.Create.Config, sandbox.Create.HostConfig)
	x.request.Containers = append(make([]Container, 0, len(x.all)+1), *sandbox)
	for _, c := range x.all {
		x.request.Containers = append(x.request.Containers, *x.dockerMember(c))
		x.publish(sandbox, c)
	}
	for _, c := range x.plan.EphemeralContainers {
		x.request.Ephemeral = append(x.request.Ephemeral, *x.ephemeral(c))
	}
	if len(x.renewed) > 0 {
		sandbox.Create.Labels[layout.Renewed] = layout.FormatRenewed(x.renewed)
	}
	x.engineDifferences()
	x.Done(x.plan.FSGroup.Field, x.plan.SupplementalGroups.Field)
	if x.podIP != nil && !x.plan.HostNetwork.Value {
		sandbox.Create.Labels[layout.OneRun] = "true"
		x.Approximate(x.podIP, podbridge.CodeDiffers, "The address is written in once, so the pod fails if the engine or its host restarts, where a kubelet would give it a new one. Let a controller replace the pod.")
	}
}

func (x *translator) dockerMember(c *plan.Container) *Container {
	out := x.member(x.podName+"-"+c.Name, c)
	host := out.Create.HostConfig
	out.Create.StopSignal = string(c.StopSignal.Take(x.Tracker))
	x.namespaces(host)
	x.resources(&host.Resources, c)
	x.security(out, c)
	x.probes(out, c)
	x.mounts(host, c)
	x.podFiles(host, c)
	return out
}

// ephemeral returns a container that joins the running pod. As on a kubelet, its target
// counts only where the pod's containers don't share their processes anyway.
func (x *translator) ephemeral(c *plan.Container) *Container {
	out := x.dockerMember(c)
	out.Create.Labels[layout.Ephemeral] = "true"
	if target, host := c.Target.Take(x.Tracker), out.Create.HostConfig; target != "" && host.PidMode == "" {
		host.PidMode = container.PidMode("container:" + x.podName + "-" + target)
	}
	return out
}

// sandbox returns the container that owns what the pod's containers share. The engine
// never restarts it: the others would stay behind in its old network.
func (x *translator) sandbox() *Container {
	p, t, out := x.plan, x.Tracker, x.container(x.podName, "")
	cfg, host := out.Create.Config, out.Create.HostConfig
	out.PullPolicy = v1.PullIfNotPresent
	cfg.Image, cfg.User = cmp.Or(x.cfg.SandboxImage, defaultSandboxImage), sandboxUser
	if len(x.cfg.SandboxCommand) > 0 { // An empty list would clear the image's entrypoint.
		cfg.Entrypoint = slices.Clone(x.cfg.SandboxCommand)
	} else if x.cfg.SandboxImage == "" {
		cfg.Entrypoint = []string{"sleep", "2147483647"}
	}
	cfg.Labels[layout.Grace], *cfg.StopTimeout = "0", 0
	host.RestartPolicy.Name = container.RestartPolicyDisabled
	host.CapDrop, host.SecurityOpt = []string{"ALL"}, []string{noNewPrivileges}
	host.OomScoreAdj = -998 // As on a kubelet: to kill it frees nothing, and ends the pod.

	host.NetworkMode, host.IpcMode = container.NetworkMode(x.cfg.Network), container.IPCModeShareable
	if p.HostNetwork.Take(t) {
		host.NetworkMode, cfg.Labels[layout.PodIP] = "host", p.NodeIP
	}
	if p.HostIPC.Take(t) {
		host.IpcMode = container.IPCModeHost
	}
	if p.ShareProcessNamespace.Take(t) {
		host.Init = ptr.To(true) // The pod's first process must reap orphans.
	}
	if p.FSGroup.Set() {
		cfg.Labels[layout.FSGroup] = strconv.FormatInt(p.FSGroup.Value, 10)
	}
	if sysctls := x.SharedKernelSysctls(); len(sysctls) > 0 {
		host.Sysctls = make(map[string]string, len(sysctls))
		for _, s := range sysctls {
			host.Sysctls[s.Name] = s.Value
		}
	}
	x.names(cfg, host)
	return out
}

// names sets the host name and /etc/resolv.conf.
func (x *translator) names(cfg *container.Config, host *container.HostConfig) {
	p, t := x.plan, x.Tracker
	cfg.Hostname = p.Hostname.Take(t)
	if domain := p.Domain.Take(t); !strings.HasSuffix(cfg.Hostname, "."+domain) {
		cfg.Domainname = domain
	}
	host.DNS, host.DNSSearch, host.DNSOptions = slices.Clone(p.DNS.Servers.Take(t)), slices.Clone(p.DNS.Searches.Take(t)), slices.Clone(p.DNS.Options.Take(t))
	if len(host.DNS) > 0 && len(host.DNSSearch) == 0 && !p.DNS.Inherit.Value {
		host.DNSSearch = []string{"."} // This is the engine's word for none, as opposed to its host's.
	}
}

func (x *translator) namespaces(host *container.HostConfig) {
	sandbox := "container:" + x.podName
	host.NetworkMode, host.IpcMode = container.NetworkMode(sandbox), container.IpcMode(sandbox)
	if x.plan.HostIPC.Value {
		host.IpcMode = container.IPCModeHost
	}
	if x.plan.HostNetwork.Value {
		host.UTSMode = "host"
	}
	if x.plan.HostPID.Take(x.Tracker) {
		host.PidMode = "host"
	} else if x.plan.ShareProcessNamespace.Value {
		host.PidMode = container.PidMode(sandbox)
	}
}

// publish publishes c's host ports on the container that has the network. A kubelet
// publishes none of a plain init container.
func (x *translator) publish(on *Container, c *plan.Container) {
	cfg, host := on.Create.Config, on.Create.HostConfig
	for _, p := range c.Ports {
		if !p.HostPort.Set() || c.Init && !c.Sidecar.Value {
			continue
		}
		if host.NetworkMode == "host" { // The process has the port itself, and the engine would warn.
			x.Done(p.HostPort.Field, p.HostIP.Field)
			continue
		}
		if cfg.ExposedPorts == nil {
			cfg.ExposedPorts, host.PortBindings = nat.PortSet{}, nat.PortMap{}
		}
		port := nat.Port(strconv.Itoa(int(p.Port)) + "/" + strings.ToLower(string(p.Protocol)))
		cfg.ExposedPorts[port] = struct{}{}
		binding := nat.PortBinding{HostPort: strconv.Itoa(int(p.HostPort.Take(x.Tracker)))}
		if x.cfg.Dialect == Docker {
			binding.HostIP = p.HostIP.Take(x.Tracker)
		}
		host.PortBindings[port] = append(host.PortBindings[port], binding)
	}
}

func (x *translator) resources(out *container.Resources, c *plan.Container) {
	r := c.Resources
	r.CPULimit, r.MemoryLimit = x.limit(r.CPULimit, x.plan.Resources.CPULimit), x.limit(r.MemoryLimit, x.plan.Resources.MemoryLimit)
	if pod := &x.plan.Resources; len(x.all) == 1 {
		x.Done(r.CPURequest.Field, r.MemoryRequest.Field)
		r.CPURequest, r.MemoryRequest = cmp.Or(pod.CPURequest, r.CPURequest), cmp.Or(pod.MemoryRequest, r.MemoryRequest)
	}
	x.Done(r.CPURequest.Field)
	// A quota, unlike NanoCpus, may be more than the engine's host has.
	out.CPUShares, out.CPUQuota = r.CPUShares(), r.CPUQuota()
	if out.CPUQuota > 0 {
		out.CPUPeriod = plan.CPUPeriod
	}
	out.Memory = x.memory(r.MemoryLimit)
	out.MemorySwap = out.Memory // Memory and swap together: no swap.
	if r.MemoryRequest.Value != r.MemoryLimit.Value {
		out.MemoryReservation = min(x.memory(r.MemoryRequest), cmp.Or(out.Memory, math.MaxInt64))
	} else {
		out.MemoryReservation = out.Memory
		x.Done(r.MemoryRequest.Field)
	}
	for _, e := range r.Extended {
		if e.Name == "nvidia.com/gpu" {
			x.Approximate(e.Field, podbridge.CodeDiffers, "The container gets the engine's first GPUs, and other containers may get the same ones. Run one GPU pod on the engine at a time.")
			out.DeviceRequests = []container.DeviceRequest{{Driver: "nvidia", Count: int(min(e.Amount, 1<<16)), Capabilities: [][]string{{"gpu"}}}}
		}
	}
}

// limit returns a container's own limit, else the pod's.
func (x *translator) limit(own, pods plan.Part[int64]) plan.Part[int64] {
	x.Done(own.Field)
	switch {
	case own.Set() && (!pods.Set() || own.Value <= pods.Value):
		if len(x.all) == 1 {
			x.Done(pods.Field)
		}
		return own
	case len(x.all) > 1:
		x.Approximate(pods.Field, podbridge.CodeDiffers, "Each container without a limit of its own gets this one, so together they may use more. Set a limit on each.")
	default:
		x.Done(pods.Field)
	}
	return pods
}

func (x *translator) memory(amount plan.Part[int64]) int64 {
	x.Done(amount.Field)
	if amount.Set() && amount.Value < minMemory {
		x.Approximate(amount.Field, podbridge.CodeRounded, "The engine takes no less than 6Mi, so that is what is set.")
		return minMemory
	}
	return amount.Value
}
