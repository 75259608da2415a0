package hyper

import (
	"path"
	"slices"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/hyper/internal/layout"
	"github.com/podbridge/podbridge/plan"
)

const etcHosts = "/etc/hosts"

// podVolume gives the sandbox the volume for /etc/hosts and the termination messages, which
// hyperclient fills. An engine that can't mount a single file of it writes its own /etc/hosts.
func (x *translator) podVolume(cfg *container.Config, host *container.HostConfig) {
	aliases := x.plan.HostAliases.Take(x.Tracker)
	if x.cfg.lacks(subPathAPI) {
		for _, alias := range aliases {
			for _, name := range alias.Hostnames {
				host.ExtraHosts = append(host.ExtraHosts, name+":"+alias.IP)
			}
		}
		x.Approximate(plan.At("spec.hostAliases").NodeScope(), podbridge.CodeDiffers,
			"Before API 1.45 (Engine 26), /etc/hosts has the same names as on a kubelet, but in the engine's layout. Upgrade the engine if a program parses the file.")
		return
	}
	cfg.Labels[layout.Hosts] = x.plan.HostsFile([]string{layout.HostsPodIP}, layout.HostsNode)
	host.Mounts = append(host.Mounts, mount.Mount{
		Type: mount.TypeVolume, Source: x.podName + layout.PodVolume, Target: layout.VolumeRoot + "/" + layout.PodVolume,
		VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: x.labels},
	})
}

// podFiles mounts the files of that volume, where the container mounts nothing of its own.
func (x *translator) podFiles(host *container.HostConfig, c *plan.Container) {
	if x.cfg.lacks(subPathAPI) {
		return
	}
	add := func(file, target string) bool {
		if target == "/" || slices.ContainsFunc(host.Mounts, func(m mount.Mount) bool { return m.Target == target }) {
			return false
		}
		host.Mounts = append(host.Mounts, mount.Mount{
			Type: mount.TypeVolume, Source: x.podName + layout.PodVolume, Target: target,
			VolumeOptions: &mount.VolumeOptions{NoCopy: true, Subpath: file},
		})
		return true
	}
	add(layout.HostsFile, etcHosts)
	if add(layout.MessageFile(c.Name, 0), messagePath(c)) {
		x.Done(c.MessagePath.Field)
	}
}

func messagePath(c *plan.Container) string { return path.Join("/", c.MessagePath.Value) }
