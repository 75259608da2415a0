package engineclient

import (
	"context"
	"io/fs"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/internal/engine/podstate"
	"github.com/podbridge/podbridge/plan"
)

// needsFiles reports whether the sandbox's volumes may be empty, as those in memory are when it
// has just started. No container starts before they are filled.
func (e engine) needsFiles(id podbridge.Identity, state podstate.State) (needed bool) {
	e.memory.with(id, func(pod *podMemory) { needed = !pod.filled.Equal(state.Sandbox.StartedAt()) })
	return needed && state.Unused()
}

// fillVolumes puts all of the pod's files into its volumes, with one upload.
func (e engine) fillVolumes(ctx context.Context, id podbridge.Identity, state podstate.State, request *docker.Request) error {
	sandbox := state.Sandbox
	a := archiveFor(sandbox)
	renewed := layout.ParseRenewed(sandbox.Config.Labels[layout.Renewed])
	contents := map[string][]docker.File{}
	for _, f := range request.Files {
		volume, inside, _ := strings.Cut(f.Path, "/")
		if _, ok := renewed[volume]; ok && inside != "" {
			f.Path = inside
			contents[volume] = append(contents[volume], f)
		} else if heldVolume(sandbox, volume) != nil {
			a.addWithParents(f)
		}
	}
	for volume, points := range renewed {
		newGeneration(volume, contents[volume], points).addFirst(a)
	}
	for _, c := range request.Containers {
		if last, _ := state.Runs(c.Create.Labels[layout.Container]); last == nil && heldVolume(sandbox, layout.PodVolume) != nil {
			a.addMessageFile(c.Create.HostConfig)
		}
	}
	err := e.giveVolumesToGroup(ctx, id, sandbox)
	if err == nil {
		err = e.addHostsFile(ctx, a, sandbox)
	}
	if err == nil {
		err = e.upload(ctx, sandbox.ID, a)
	}
	if err == nil {
		e.memory.with(id, func(pod *podMemory) { pod.filled = sandbox.StartedAt() })
	}
	return vanished(err)
}

// addMessageFile adds an empty file for a container's termination message, which any user can write.
func (a *archive) addMessageFile(host *container.HostConfig) {
	if file := layout.MessageMount(host.Mounts); file != nil {
		a.add(docker.File{Path: layout.PodVolume + "/" + file.Subpath, Mode: 0o666})
	}
}

// addHostsFile adds the pod's /etc/hosts for the sandbox's present address.
func (e engine) addHostsFile(ctx context.Context, a *archive, sandbox *podstate.Container) error {
	label := sandbox.Config.Labels[layout.Hosts]
	if label == "" || sandbox.HostConfig == nil {
		return nil
	}
	var nodeHosts, extra string
	if sandbox.HostConfig.NetworkMode.IsHost() {
		// The engine has given the sandbox a copy of its host's file.
		var err error
		nodeHosts, err = e.download(ctx, sandbox.ID, "/etc/hosts", maxDownload)
		if err != nil {
			return err
		}
	} else {
		extra = extraHosts(sandbox.HostConfig)
	}
	content := layout.FillHosts(label, layout.Addresses(sandbox.InspectResponse), nodeHosts) + extra
	a.add(docker.File{Path: layout.PodVolume + "/" + layout.HostsFile, Mode: plainFile, Content: plan.PlainText(content)})
	return nil
}

// extraHosts returns a line for each address that Mutate has added to the sandbox's ExtraHosts.
func extraHosts(host *container.HostConfig) string {
	var lines strings.Builder
	for _, entry := range host.ExtraHosts {
		name, ip, _ := strings.Cut(entry, ":")
		if _, err := netip.ParseAddr(ip); err == nil {
			lines.WriteString(ip + "\t" + name + "\n")
		}
	}
	return lines.String()
}

// makeSubPaths makes the subpaths that a container is about to mount, where they are
// missing. It can't be done earlier: an init container may put a file there.
func (e engine) makeSubPaths(ctx context.Context, sandbox *podstate.Container, mounts []mount.Mount) error {
	for _, m := range mounts {
		if m.VolumeOptions == nil || m.VolumeOptions.Subpath == "" || layout.OfPodVolume(m) {
			continue
		}
		i := slices.IndexFunc(sandbox.HostConfig.Mounts, func(held mount.Mount) bool { return held.Source == m.Source && !held.ReadOnly })
		if i < 0 {
			continue
		}
		// What the engine refuses here, it refuses at the start too.
		if err := e.makeDirs(ctx, sandbox, sandbox.HostConfig.Mounts[i].Target, m.VolumeOptions.Subpath); outOfReach(err) {
			return err
		}
	}
	return nil
}

// makeDirs makes what is missing of a path, with the mode of the directory that holds it.
func (e engine) makeDirs(ctx context.Context, sandbox *podstate.Container, root, subpath string) error {
	var missing []string
	for at := path.Join(root, subpath); strings.HasPrefix(at, root); at = path.Dir(at) {
		stat, err := e.stat(ctx, sandbox.ID, at)
		if podbridge.KindOf(err) == podbridge.ErrNotFound {
			missing = append(missing, strings.TrimPrefix(at, layout.VolumeRoot+"/"))
			continue
		}
		a := archiveFor(sandbox)
		dir := a.directory("")
		switch {
		case err != nil:
			return err
		case stat.Mode.IsDir():
			dir.Mode = int32(stat.Mode.Perm())
			if stat.Mode&fs.ModeSticky != 0 {
				dir.Mode |= sticky
			}
			if stat.Mode&fs.ModeSetgid != 0 {
				dir.Mode |= setgid
			} else {
				dir.GID = 0
			}
		case at != root+"/"+layout.DataLink:
			return nil
		}
		for _, dir.Path = range slices.Backward(missing) {
			a.add(dir)
		}
		return e.upload(ctx, sandbox.ID, a)
	}
	return nil
}
