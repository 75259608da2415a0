package engineclient

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/internal/engine/podstate"
	"github.com/podbridge/podbridge/internal/podshell"
	"github.com/podbridge/podbridge/plan"
)

// ReplaceFiles implements backend.FileReplacer as a kubelet does: it uploads a new directory,
// and turns the link ..data to it. A volume that has these files already is left alone.
func (c *Client) ReplaceFiles(ctx context.Context, id podbridge.Identity, volumes []*plan.Volume) error {
	return c.engine().change(ctx, id, func(e engine, state podstate.State) error {
		sandbox := state.Sandbox
		if sandbox == nil {
			return podbridge.Errorf(podbridge.ErrUnsupported, "pod %s has no sandbox through which to replace files", id)
		}
		renewed := layout.ParseRenewed(sandbox.Config.Labels[layout.Renewed])
		for _, v := range volumes {
			points, ok := renewed[v.Name]
			if !ok || v.Files == nil {
				return podbridge.Errorf(podbridge.ErrUnsupported, "volume %q of pod %s was not made to be renewed", v.Name, id)
			}
			if err := e.swap(ctx, id, state, newGeneration(v.Name, filesOf(v), points)); err != nil {
				return err
			}
		}
		return nil
	})
}

func filesOf(v *plan.Volume) []docker.File {
	files := make([]docker.File, len(v.Files.List))
	for i := range files {
		f := &v.Files.List[i]
		owner := layout.Ownership(f)
		files[i] = docker.File{Path: f.Path, Mode: owner.Mode, UID: owner.UID, GID: owner.GID, Content: f.Content}
	}
	return files
}

func (e engine) swap(ctx context.Context, id podbridge.Identity, state podstate.State, g generation) error {
	sandbox, root := state.Sandbox, layout.VolumeRoot+"/"+g.volume
	present, err := e.stat(ctx, sandbox.ID, root+"/"+layout.DataLink)
	if err != nil || path.Ext(present.LinkTarget) == path.Ext(g.name) {
		return vanished(err)
	}
	a := archiveFor(sandbox)
	g.addFiles(a)
	if err := e.upload(ctx, sandbox.ID, a); err != nil {
		return vanished(err)
	}
	argv := podshell.Swap(root, g.name, g.mountedByDirectory(state))
	var output strings.Builder
	code, err := e.exec(ctx, id, "", container.ExecOptions{Cmd: argv, User: "0:0"}, backend.Streams{Stdout: &output, Stderr: &output})
	if err == nil && code != 0 {
		err = podshell.Failure("replace the files of volume "+g.volume, code, output.String())
	}
	return vanished(err)
}

// A generation is one version of a renewed volume's files. They lie in a directory of their
// own, and a container finds each through a link that leads through ..data.
type generation struct {
	volume string
	// name is the directory's. It starts with the time, and ends in a dot and a digest of the files.
	name string
	// files have paths inside the volume.
	files  []docker.File
	points []layout.MountPoint
	// realDirs are the directories that hold links. One that has a mount point in it can't be
	// a link itself: the mount would stay behind in the old generation.
	realDirs map[string]bool
}

func newGeneration(volume string, files []docker.File, points []layout.MountPoint) generation {
	digest := sha256.New()
	for _, f := range files {
		fmt.Fprintf(digest, "%q %o %d %d %q\n", f.Path, f.Mode, f.UID, f.GID, f.Content.Reveal())
	}
	name := fmt.Sprintf("%s.%x", podshell.Generation(time.Now()), digest.Sum(nil)[:8])
	g := generation{volume: volume, name: name, files: files, points: points, realDirs: map[string]bool{".": true}}
	for _, point := range points {
		dir := point.Path
		if !point.Dir {
			dir = path.Dir(dir)
		}
		for ; dir != "." && !inData(point); dir = path.Dir(dir) {
			g.realDirs[dir] = true
		}
	}
	return g
}

func inData(point layout.MountPoint) bool { return strings.HasPrefix(point.Path, layout.DataLink+"/") }

func pointAt(name string, point layout.MountPoint) docker.File {
	if point.Dir {
		return docker.File{Path: name, Dir: true, Mode: plainDir}
	}
	return docker.File{Path: name, Mode: plainFile}
}

// addFiles adds the generation's directory.
func (g generation) addFiles(a *archive) {
	dir := g.volume + "/" + g.name
	a.add(a.directory(dir))
	for _, f := range g.files {
		f.Path = dir + "/" + f.Path
		a.addWithParents(f)
	}
	for _, point := range g.points {
		if name := dir + strings.TrimPrefix(point.Path, layout.DataLink); inData(point) && !a.paths[name] {
			a.addWithParents(pointAt(name, point))
		}
	}
}

// addFirst adds all that a new volume holds.
func (g generation) addFirst(a *archive) {
	g.addFiles(a)
	a.addLink(g.volume+"/"+layout.DataLink, g.name)
	for _, point := range g.points {
		if inData(point) {
			continue
		}
		f := pointAt(point.Path, point)
		if i := slices.IndexFunc(g.files, func(covered docker.File) bool { return covered.Path == f.Path }); i >= 0 {
			f = g.files[i]
		}
		f.Path = g.volume + "/" + f.Path
		a.addWithParents(f)
	}
	for link, target := range g.links() {
		if name := g.volume + "/" + link; !a.paths[name] {
			a.addLink(name, target)
		}
	}
}

// links maps each link that the files need to its target.
func (g generation) links() map[string]string {
	links := map[string]string{}
	for _, f := range g.files {
		link := f.Path
		for !g.realDirs[path.Dir(link)] {
			link = path.Dir(link)
		}
		if !g.realDirs[link] {
			links[link] = strings.Repeat("../", strings.Count(link, "/")) + layout.DataLink + "/" + link
		}
	}
	return links
}

// mountedByDirectory reports whether a running container may have a directory of an older
// generation as its subPath. A mounted file outlives its removal, but a directory is emptied.
func (g generation) mountedByDirectory(state podstate.State) bool {
	volume := layout.ParseName(state.Sandbox.Name).Base + "-" + g.volume
	directory := func(m mount.Mount) bool {
		if m.Source != volume || m.VolumeOptions == nil || m.VolumeOptions.Subpath == "" {
			return false
		}
		return !slices.ContainsFunc(g.files, func(f docker.File) bool { return layout.DataLink+"/"+f.Path == m.VolumeOptions.Subpath })
	}
	return slices.ContainsFunc(state.Containers, func(c *podstate.Container) bool {
		return c.State.Running && c.HostConfig != nil && slices.ContainsFunc(c.HostConfig.Mounts, directory)
	})
}
