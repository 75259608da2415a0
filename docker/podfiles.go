package docker

import (
	"path"
	"slices"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/plan"
)

const (
	etcHosts  = "/etc/hosts"
	etcResolv = "/etc/resolv.conf"
)

// podVolume gives the sandbox the volume for /etc/hosts and the termination messages, which
// dockerclient fills. An engine that can't mount a single file of it writes its own /etc/hosts.
func (x *translation) podVolume(cfg *container.Config, host *container.HostConfig) {
	aliases := x.Plan.HostAliases.Take(x.Tracker)
	if x.cfg.lacks(subPathAPI) {
		for _, alias := range aliases {
			for _, name := range alias.Hostnames {
				host.ExtraHosts = append(host.ExtraHosts, name+":"+alias.IP)
			}
		}
		x.Approximate(plan.At("spec.hostAliases").NodeScope(), podbridge.CodeDiffers,
			"Before API 1.45 (Engine 26), /etc/hosts has the same names as on a kubelet, but in the engine's layout. Upgrade the engine if a program parses the file.")
		if x.ownsResolvFile() {
			x.Approximate(x.Plan.DNS.Servers.Field, podbridge.CodeDiffers,
				"Before API 1.45 (Engine 26), /etc/resolv.conf on a named network has the engine's resolver, which asks these servers. Upgrade the engine if a program reads the file.")
		}
		return
	}
	if x.ownsResolvFile() {
		x.request.Files = append(x.request.Files, File{Path: layout.PodVolume + "/" + layout.ResolvFile, Mode: plainFile, Content: plan.PlainText(x.Plan.DNS.ResolvConf())})
	}
	cfg.Labels[layout.Hosts] = x.Plan.HostsFile([]string{layout.HostsPodIP}, layout.HostsNode)
	host.Mounts = append(host.Mounts, mount.Mount{
		Type: mount.TypeVolume, Source: x.PodName + layout.PodVolume, Target: layout.VolumeRoot + "/" + layout.PodVolume,
		VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: x.Labels},
	})
}

// podFiles mounts the files of that volume, where the container mounts nothing of its own.
func (x *translation) podFiles(host *container.HostConfig, c *plan.Container) {
	if x.cfg.lacks(subPathAPI) {
		return
	}
	add := func(file, target string) bool {
		if target == "/" || slices.ContainsFunc(host.Mounts, func(m mount.Mount) bool { return m.Target == target }) {
			return false
		}
		host.Mounts = append(host.Mounts, mount.Mount{
			Type: mount.TypeVolume, Source: x.PodName + layout.PodVolume, Target: target,
			VolumeOptions: &mount.VolumeOptions{NoCopy: true, Subpath: file},
		})
		return true
	}
	add(layout.HostsFile, etcHosts)
	if x.ownsResolvFile() && add(layout.ResolvFile, etcResolv) {
		host.Mounts[len(host.Mounts)-1].ReadOnly = host.ReadonlyRootfs
	}
	if add(layout.MessageFile(c.Name, 0), messagePath(c)) {
		x.Done(c.MessagePath.Field)
	}
}

func messagePath(c *plan.Container) string { return path.Join("/", c.MessagePath.Value) }

// ownsResolvFile reports whether the pod names its servers on a network where the engine would
// put its own resolver in their place.
func (x *translation) ownsResolvFile() bool {
	dns := &x.Plan.DNS
	return x.cfg.Network != "" && !x.Plan.HostNetwork.Value && dns.Servers.Set() && !dns.Inherit.Value
}
