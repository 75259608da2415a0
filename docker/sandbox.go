package docker

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/internal/engine/layout"
)

const (
	sandboxUser = "65535:65535"
	// reaperScript is the first process of a pod whose containers share their processes. A shell
	// reaps orphans while it waits, and the kernel spares the first process the signals that it
	// does not catch. So it outlives whatever the pod does to its sleep.
	reaperScript = `trap "" INT; while :; do sleep 2147483647; done`
)

// sandbox returns the container that owns what the pod's containers share. The engine
// never restarts it: the others would stay behind in its old network.
func (x *translation) sandbox() *Container {
	p, t, out := x.Plan, x.Tracker, newContainer(x.PodName, x.Config(""), 0)
	cfg, host := out.Create.Config, out.Create.HostConfig
	out.PullPolicy = v1.PullIfNotPresent
	cfg.Image, cfg.User, cfg.Labels[layout.Grace] = cmp.Or(x.cfg.SandboxImage, layout.BusyBox), sandboxUser, "0"
	switch shared := p.ShareProcessNamespace.Take(t); {
	case len(x.cfg.SandboxCommand) > 0: // An empty list would clear the image's entrypoint.
		cfg.Entrypoint = slices.Clone(x.cfg.SandboxCommand)
		if shared {
			host.Init = ptr.To(true) // The pod's first process must reap orphans.
		}
	case !x.cfg.HasBusyBox(): // A pause image reaps them itself.
	case shared:
		cfg.Entrypoint = []string{"sh", "-c", reaperScript}
	default:
		cfg.Entrypoint = []string{"sleep", "2147483647"}
	}
	host.LogConfig.Type = "none"
	host.CapDrop, host.SecurityOpt = []string{"ALL"}, []string{noNewPrivileges}
	if x.cfg.HasBusyBox() {
		host.CapAdd = []string{"CAP_DAC_OVERRIDE"} // With this, root can measure directories that are closed to it.
	}
	host.OomScoreAdj = -998 // As on a kubelet: to kill it frees nothing, and ends the pod.

	host.NetworkMode, host.IpcMode = container.NetworkMode(x.cfg.Network), container.IPCModeShareable
	if p.HostNetwork.Take(t) {
		host.NetworkMode, cfg.Labels[layout.PodIP] = "host", p.NodeIP
	}
	if p.HostIPC.Take(t) {
		host.IpcMode = container.IPCModeHost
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
func (x *translation) names(cfg *container.Config, host *container.HostConfig) {
	p, t := x.Plan, x.Tracker
	cfg.Hostname = p.Hostname.Take(t)
	if domain := p.Domain.Take(t); !strings.HasSuffix(cfg.Hostname, "."+domain) {
		cfg.Domainname = domain
	}
	host.DNS, host.DNSSearch, host.DNSOptions = slices.Clone(p.DNS.Servers.Take(t)), slices.Clone(p.DNS.Searches.Take(t)), slices.Clone(p.DNS.Options.Take(t))
	if len(host.DNS) > 0 && len(host.DNSSearch) == 0 && !p.DNS.Inherit.Value {
		host.DNSSearch = []string{"."} // This is the engine's word for none, as opposed to its host's.
	}
}

func (x *translation) namespaces(host *container.HostConfig) {
	sandbox := "container:" + x.PodName
	host.NetworkMode, host.IpcMode = container.NetworkMode(sandbox), container.IpcMode(sandbox)
	if x.Plan.HostIPC.Value {
		host.IpcMode = container.IPCModeHost
	}
	if x.Plan.HostNetwork.Value {
		host.UTSMode = "host"
	}
	if x.Plan.HostPID.Take(x.Tracker) {
		host.PidMode = "host"
	} else if x.Plan.ShareProcessNamespace.Value {
		host.PidMode = container.PidMode(sandbox)
	}
}
