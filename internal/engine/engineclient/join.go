package engineclient

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/mount"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/plan"
)

// fit completes the container's request for its image, and for the sandbox as that is now.
func (r newRun) fit(image *engineImage) error {
	labels := r.want.Create.Labels
	labels[layout.ImageID], labels[layout.Members], labels[layout.Duties] = image.name, "", ""
	r.want.Name = layout.Name{Base: r.want.Name, Restarts: r.number}.String()
	if err := settleUser(r.want, image.user); err != nil || r.state.Sandbox == nil {
		return err
	}
	r.assignGPUs()
	return cmp.Or(r.joinNamespaces(), r.fillInAddresses(), r.settleMounts())
}

// prepareMounts puts into the sandbox what the container will mount.
func (r newRun) prepareMounts(ctx context.Context) error {
	sandbox := r.state.Sandbox
	if sandbox == nil {
		return nil
	}
	if r.needsFiles(r.plan.Identity, r.state) {
		if err := r.fillVolumes(ctx, r.plan.Identity, r.state, r.request); err != nil {
			return err
		}
	}
	// The message file of a first run came with the pod's other files.
	host := r.want.Create.HostConfig
	ephemeral := slices.ContainsFunc(r.plan.EphemeralContainers, func(c *plan.Container) bool { return c.Name == r.member() })
	if file := layout.MessageMount(host.Mounts); file != nil && (r.number > 0 || ephemeral) {
		file.Subpath = layout.MessageFile(r.member(), r.number)
		var a archive
		a.addMessageFile(host)
		if err := r.upload(ctx, sandbox.ID, &a); err != nil {
			return vanished(err)
		}
	}
	return r.makeSubPaths(ctx, sandbox, host.Mounts)
}

// joinNamespaces puts IDs in place of the names of other containers, since names change.
func (r newRun) joinNamespaces() error {
	host, pod := r.want.Create.HostConfig, r.request.Containers[0].Name
	for _, mode := range []*string{(*string)(&host.NetworkMode), (*string)(&host.IpcMode), (*string)(&host.PidMode)} {
		if *mode == "container:"+pod {
			*mode = "container:" + r.state.Sandbox.ID
		} else if member, ok := strings.CutPrefix(*mode, "container:"+pod+"-"); ok {
			target, _ := r.state.Runs(member)
			if target == nil || !target.Running() {
				return clientkit.Because("CreateContainerError", podbridge.ErrTransient, "the target %q of ephemeral container %q is not running", member, r.member())
			}
			*mode = "container:" + target.ID
		}
	}
	return nil
}

// fillInAddresses writes the addresses of the pod and its machine where env and argv ask for them.
func (r newRun) fillInAddresses() (err error) {
	value := func(fieldPath string) string {
		ips := r.podIPs(r.state.Sandbox)
		if strings.HasPrefix(fieldPath, "status.hostIP") {
			ips = strings.Fields(r.hostIP(r.state.Label(layout.HostIP)))
		}
		switch {
		case len(ips) == 0:
			err = clientkit.Because("CreateContainerConfigError", podbridge.ErrTransient, "container %q needs %s, and the engine tells no such address", r.member(), fieldPath)
			return ""
		case strings.HasSuffix(fieldPath, "IPs"):
			return strings.Join(ips, ",")
		}
		return ips[0]
	}
	cfg := r.want.Create.Config
	for _, list := range [][]string{cfg.Env, cfg.Entrypoint, cfg.Cmd} {
		for i, text := range list {
			list[i] = layout.FillGaps(text, value)
		}
	}
	return err
}

// settleMounts keeps the container to the volumes that the sandbox has. They are not those of
// the request if an earlier release made the pod, or if the settings have changed since.
func (r newRun) settleMounts() error {
	host, sandbox := r.want.Create.HostConfig, r.state.Sandbox
	if heldVolume(sandbox, layout.PodVolume) == nil {
		host.Mounts = slices.DeleteFunc(host.Mounts, layout.OfPodVolume)
	} else if !sandbox.HostConfig.NetworkMode.IsUserDefined() || !r.state.Duties().Has(podbridge.DutyEnv) {
		// The pod has no such file. Releases that wrote none had no DutyEnv either.
		host.Mounts = slices.DeleteFunc(host.Mounts, func(m mount.Mount) bool { return layout.OfPodVolume(m) && m.VolumeOptions.Subpath == layout.ResolvFile })
	}
	planned, renewed := r.request.Containers[0].Create, layout.ParseRenewed(r.state.Label(layout.Renewed))
	for i, m := range host.Mounts {
		at := slices.IndexFunc(planned.HostConfig.Mounts, func(held mount.Mount) bool { return held.Source == m.Source })
		if at < 0 || m.VolumeOptions == nil {
			continue
		}
		name := path.Base(planned.HostConfig.Mounts[at].Target)
		held := heldVolume(sandbox, name)
		if held == nil { // The engine would make an empty volume, which nothing deletes.
			return clientkit.Because("CreateContainerError", podbridge.ErrUnsupported, "container %q mounts at %s a volume that the pod did not start with", r.member(), m.Target)
		}
		host.Mounts[i].Source = held.Source
		_, isRenewed := renewed[name]
		_, plannedRenewed := layout.ParseRenewed(planned.Labels[layout.Renewed])[name]
		switch subpath := &m.VolumeOptions.Subpath; {
		case *subpath == "" || isRenewed == plannedRenewed:
		case isRenewed:
			*subpath = layout.DataLink + "/" + *subpath
		default:
			*subpath = strings.TrimPrefix(*subpath, layout.DataLink+"/")
		}
	}
	return nil
}
