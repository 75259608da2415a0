package engineclient

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"path"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/internal/engine/podstate"
)

const (
	plainDir  = 0o755
	plainFile = 0o644
	setgid    = 0o2000
	sticky    = 0o1000
	// maxDownload bounds a file that is read from a sandbox.
	maxDownload = 16 << 20
)

// An archive is what one upload puts into a sandbox's volumes. Its paths start with a
// volume's name. The zero value is empty.
type archive struct {
	clientkit.Archive
	paths map[string]bool
	// fsGroup is the pod's, if it has one.
	fsGroup *int64
}

// archiveFor returns an empty archive for a sandbox's volumes of files.
func archiveFor(sandbox *podstate.Container) *archive {
	if group, err := strconv.ParseInt(sandbox.Config.Labels[layout.FSGroup], 10, 64); err == nil {
		return &archive{fsGroup: &group}
	}
	return &archive{}
}

// directory returns a directory as a kubelet makes it in a volume of files.
func (a *archive) directory(name string) docker.File {
	if a.fsGroup != nil {
		return docker.File{Path: name, Dir: true, Mode: plainDir | setgid, GID: *a.fsGroup}
	}
	return docker.File{Path: name, Dir: true, Mode: plainDir}
}

func (a *archive) put(header tar.Header, content string) {
	if a.paths == nil {
		a.paths = map[string]bool{}
	}
	a.paths[header.Name] = true
	a.Put(header, content)
}

// add adds a file or directory whose parent exists.
func (a *archive) add(f docker.File) {
	header := tar.Header{Typeflag: tar.TypeReg, Name: f.Path, Mode: int64(f.Mode), Uid: int(f.UID), Gid: int(f.GID)}
	if f.Dir {
		header.Typeflag = tar.TypeDir
	}
	a.put(header, f.Content.Reveal())
}

// addWithParents also adds the directories between the volume and the file. Not every engine
// makes them.
func (a *archive) addWithParents(f docker.File) {
	if dir := path.Dir(f.Path); strings.Contains(dir, "/") && !a.paths[dir] {
		a.addWithParents(a.directory(dir))
	}
	a.add(f)
}

func (a *archive) addLink(name, target string) {
	a.put(tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}, "")
}

// upload unpacks an archive in the volumes of a sandbox.
func (e engine) upload(ctx context.Context, sandbox string, a *archive) error {
	return e.unpack(ctx, "upload files", sandbox, layout.VolumeRoot, a)
}

// unpack unpacks an archive in a container's directory.
func (e engine) unpack(ctx context.Context, op, id, dir string, a *archive) error {
	if a.Empty() {
		return nil
	}
	packed, err := a.Pack()
	if err != nil {
		return podbridge.Errorf(podbridge.ErrInvalid, "pack files: %w", err)
	}
	return e.run(ctx, op, func(ctx context.Context, api *client.Client) error {
		return api.CopyToContainer(ctx, id, dir, bytes.NewReader(packed), container.CopyToContainerOptions{})
	})
}

// download returns the last bytes of a file in a sandbox, which need not be running.
func (e engine) download(ctx context.Context, sandbox, name string, last int64) (string, error) {
	return call(ctx, e, "download "+path.Base(name), func(ctx context.Context, api *client.Client) (string, error) {
		body, stat, err := api.CopyFromContainer(ctx, sandbox, name)
		if err != nil {
			return "", err
		}
		defer body.Close()
		if stat.Size > maxDownload {
			return "", podbridge.Errorf(podbridge.ErrInvalid, "the file is larger than %d bytes", maxDownload)
		}
		packed := tar.NewReader(body)
		header, err := packed.Next()
		if err != nil {
			return "", errors.Join(errMalformed, err)
		}
		if _, err := io.CopyN(io.Discard, packed, max(0, header.Size-last)); err != nil {
			return "", err
		}
		text, err := io.ReadAll(packed)
		return string(text), err
	})
}

func (e engine) stat(ctx context.Context, sandbox, name string) (container.PathStat, error) {
	return call(ctx, e, "stat", func(ctx context.Context, api *client.Client) (container.PathStat, error) {
		return api.ContainerStatPath(ctx, sandbox, name)
	})
}
