package hyper

import (
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/hyper/internal/layout"
	"github.com/podbridge/podbridge/plan"
)

// Hyper.sh's labels and limits.
const (
	labelSize = "sh_hyper_instancetype"
	// labelNoAutoVolume spares the account a billed volume for each VOLUME of an image.
	labelNoAutoVolume = "sh_hyper_noauto_volume"

	maxHyperName    = 48
	maxHyperPorts   = 32
	maxHyperVolumes = 4
)

func (x *translator) hyperSh() {
	// There is no room for a container's name, so it is known by its place.
	x.name(maxHyperName - layout.MaxSuffix - len("-"+strconv.Itoa(len(x.all)-1)))
	attached := map[*plan.Volume]bool{}
	for i, c := range x.all {
		out := x.member(x.podName+"-"+strconv.Itoa(i), c)
		cfg, host := out.Create.Config, out.Create.HostConfig
		cfg.Hostname = x.plan.Hostname.Take(x.Tracker)
		cfg.Labels[labelSize], cfg.Labels[labelNoAutoVolume] = x.size(c), "true"
		if host.RestartPolicy.IsUnlessStopped() {
			host.RestartPolicy.Name = container.RestartPolicyAlways
		}
		host.ReadonlyRootfs = c.Security.ReadOnlyRoot.Take(x.Tracker)
		x.hyperPorts(out, c)
		x.hyperMounts(out, c, attached)
		x.request.Containers = append(x.request.Containers, *out)
	}
	x.apart()
	for _, v := range x.plan.Volumes {
		if v.Claim != nil && x.claimed(v) == "" {
			x.unmapped(v)
		}
	}
}

// apart tells of containers that run beside the first app, whose address is the pod's.
func (x *translator) apart() {
	const message = "On Hyper.sh each container is a machine with its own address, so this one is reached neither at localhost nor at the pod's IP. Put processes that need that in one container."
	for _, c := range x.plan.InitContainers {
		x.Approximate(c.Sidecar.Field, podbridge.CodeDiffers, message)
	}
	for _, c := range x.plan.Containers[1:] {
		x.Approximate(c.Field, podbridge.CodeDiffers, message)
	}
}

func (x *translator) hyperPorts(out *Container, c *plan.Container) {
	if c.Init && !c.Sidecar.Value {
		return
	}
	within := plan.Container{}
	for _, p := range c.Ports {
		switch {
		case !p.HostPort.Set():
		case p.Protocol == v1.ProtocolSCTP:
			x.Drop(p.Field, podbridge.CodeUnsupported, "Hyper.sh publishes TCP and UDP ports only, and not this one. Use one of those.")
		case len(within.Ports) < maxHyperPorts:
			within.Ports = append(within.Ports, p)
			x.Approximate(p.HostPort.Field, podbridge.CodeDiffers, "The port is published on the container's own machine, not on the node. Attach a floating IP to reach it from outside.")
		default:
			x.Drop(p.HostPort.Field, podbridge.CodeUnsupported, "Hyper.sh publishes at most 32 ports of a container, and not this one. Reach it at the pod's IP.")
		}
	}
	x.publish(out, &within)
}

// hyperMounts mounts what Hyper.sh can: block volumes, each in one place.
func (x *translator) hyperMounts(out *Container, c *plan.Container, attached map[*plan.Volume]bool) {
	cfg, host := out.Create.Config, out.Create.HostConfig
	for i := range c.Mounts {
		m := &c.Mounts[i]
		v, claimed := m.Volume, x.claimed(m.Volume)
		if v.Files != nil && !v.Field.IsNodeScope() {
			x.Refuse(v.Field, podbridge.CodeUnsupported, "Hyper.sh's API has no way to put files in a container, so they would be missing. Pass the values as env, or build them into the image.")
		}
		if v.EmptyDir == nil && claimed == "" {
			continue
		}
		x.Done(v.Field)
		switch {
		case attached[v]:
			x.Refuse(m.Field, podbridge.CodeUnsupported, "On Hyper.sh a volume is mounted in one place only, so it would be missing here. Give each container its own.")
			continue
		case len(cfg.Volumes)+len(host.Binds) == maxHyperVolumes:
			x.Refuse(m.Field, podbridge.CodeUnsupported, "Hyper.sh gives a container at most 4 volumes, so this one would be missing. Use fewer.")
			continue
		case m.Path == "/" || strings.Contains(m.Path, ":"):
			x.Refuse(m.Field, podbridge.CodeUnsupported, "Hyper.sh mounts nothing at / or at a path with a colon, so the volume would be missing. Choose another path.")
			continue
		case claimed != "":
			bind := claimed + ":" + m.Path
			if m.ReadOnly.Take(x.Tracker) {
				bind += ":ro"
			}
			host.Binds = append(host.Binds, bind)
			x.replacedByOperator(v)
		default:
			if cfg.Volumes == nil {
				cfg.Volumes = map[string]struct{}{}
			}
			cfg.Volumes[m.Path] = struct{}{}
			x.Refuse(v.EmptyDir.Memory.Field, podbridge.CodeUnsupported, "Hyper.sh has no tmpfs mounts, so the directory would be on disk. Remove the medium, or run the pod on a real node.")
			x.Approximate(v.Field, podbridge.CodeDiffers, "The directory is a billed 10 GB volume that belongs to root, and goes with the pod. For scratch files, use the container's own file system.")
		}
		attached[v] = true
		x.Done(m.Field)
	}
}
