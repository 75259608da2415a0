package hyperclient

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/client"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/hyper/internal/layout"
	"github.com/podbridge/podbridge/hyper/internal/podstate"
)

// upload puts files into the volumes of a sandbox.
func (e engine) upload(ctx context.Context, sandbox string, files []hyper.File) error {
	if len(files) == 0 {
		return nil
	}
	archive, err := pack(files)
	if err != nil {
		return podbridge.Errorf(podbridge.ErrInvalid, "pack files: %w", err)
	}
	return e.run(ctx, "upload files", func(ctx context.Context, api *client.Client) error {
		return api.CopyToContainer(ctx, sandbox, layout.VolumeRoot, bytes.NewReader(archive), container.CopyToContainerOptions{})
	})
}

func pack(files []hyper.File) ([]byte, error) {
	var archive bytes.Buffer
	w, now := tar.NewWriter(&archive), time.Now().Truncate(time.Second)
	for _, f := range files {
		content := f.Content.Reveal()
		header := tar.Header{Name: f.Path, Mode: int64(f.Mode), Uid: int(f.UID), Gid: int(f.GID), Size: int64(len(content)), ModTime: now}
		if f.Dir {
			header.Typeflag, header.Name = tar.TypeDir, f.Path+"/"
		}
		if err := w.WriteHeader(&header); err != nil {
			return nil, err
		}
		if _, err := io.WriteString(w, content); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return archive.Bytes(), err
}

// makeSubPaths makes the subpaths that a container is about to mount, where they are
// missing. It can't be done earlier: an init container may put a file there.
func (e engine) makeSubPaths(ctx context.Context, state podstate.State, id string) error {
	sandbox := sandboxOf(state)
	c := &state.Containers[slices.IndexFunc(state.Containers, func(c container.InspectResponse) bool { return c.ID == id })]
	if sandbox == nil || sandbox.HostConfig == nil || c.HostConfig == nil {
		return nil
	}
	group, _ := strconv.ParseInt(sandbox.Config.Labels[layout.FSGroup], 10, 64) // Without one it is 0.
	for _, m := range c.HostConfig.Mounts {
		if m.VolumeOptions == nil || m.VolumeOptions.Subpath == "" {
			continue
		}
		i := slices.IndexFunc(sandbox.HostConfig.Mounts, func(held mount.Mount) bool { return held.Source == m.Source && !held.ReadOnly })
		if i < 0 {
			continue
		}
		dirs, err := e.missingDirs(ctx, sandbox.ID, sandbox.HostConfig.Mounts[i].Target, m.VolumeOptions.Subpath, group)
		if err == nil {
			err = e.upload(ctx, sandbox.ID, dirs)
		}
		// What the engine refuses here it refuses at the start too, and then the
		// container's status tells of it.
		if outOfReach(err) {
			return err
		}
	}
	return nil
}

// missingDirs returns the directories to make, with the mode of the one that holds them.
func (e engine) missingDirs(ctx context.Context, sandbox, root, subpath string, group int64) ([]hyper.File, error) {
	var dirs []hyper.File
	for at := path.Join(root, subpath); strings.HasPrefix(at, root); at = path.Dir(at) {
		stat, err := call(ctx, e, "stat", func(ctx context.Context, api *client.Client) (container.PathStat, error) {
			return api.ContainerStatPath(ctx, sandbox, at)
		})
		if errors.Is(err, podbridge.ErrNotFound) {
			dirs = append(dirs, hyper.File{Path: strings.TrimPrefix(at, layout.VolumeRoot+"/"), Dir: true})
			continue
		}
		if err != nil || !stat.Mode.IsDir() {
			return nil, err
		}
		slices.Reverse(dirs)
		for i := range dirs {
			if dirs[i].Mode = int32(stat.Mode.Perm()); stat.Mode&fs.ModeSetgid != 0 {
				dirs[i].Mode, dirs[i].GID = dirs[i].Mode|0o2000, group
			}
		}
		return dirs, nil
	}
	return nil, nil
}
