package zunclient

import (
	"archive/tar"
	"context"
	"errors"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/podshell"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/zun"
)

// Files reach a container as a tar archive that Docker unpacks, so its image needs no shell. An
// archive can't delete anything, but an entry replaces whatever has its name, a whole directory too.
//
// As on a kubelet, each of a volume's files is a link through "..data", which in turn links
// to the directory that holds them. That lies in mainSlot, and in spareSlot while mainSlot
// is filled anew. So a renewal needs no memory of the one before, and leaves nothing of it.
const (
	mainSlot  = "..main"
	spareSlot = "..spare"
	dirMode   = 0o755
)

// upload gives a container that has not started its directories and files.
func (c *plainCreation) upload(ctx context.Context, one plain, uploads []zun.Upload) error {
	if len(uploads) == 0 {
		return nil
	}
	content := &archive{}
	paths := make([]string, len(uploads))
	for i, u := range uploads {
		paths[i] = u.Path
	}
	for _, u := range uploads {
		if u.IsFile() {
			content.addFiles(u.Path, u.Files)
			continue
		}
		if err := c.hideImageFiles(ctx, one, u.Path); err != nil {
			return err
		}
		content.add(tar.Header{Typeflag: tar.TypeDir, Name: u.Path, Mode: int64(u.Mode)}, "")
		if u.Volume == "" {
			content.addFiles(u.Path, u.Files)
			continue
		}
		content.fillSlot(u.Path, mainSlot, u.Files)
		content.addLinks(u.Path, u.Files, paths)
	}
	return c.putArchive(ctx, one, content, c.plan.Scrub)
}

// hideImageFiles empties a directory, as a mount over it would. At a VOLUME of the image Docker
// empties it too, but then fails to remove it, and Zun hides why. So that failure is passed over.
//
// With a Cinder volume it does nothing, since a link in the image might lead into that.
func (c *plainCreation) hideImageFiles(ctx context.Context, one plain, dir string) error {
	if slices.ContainsFunc(c.req.Container.Mounts, func(m zun.PlainMount) bool { return m.Type != "bind" }) {
		return nil
	}
	a := &archive{}
	a.empty(dir)
	err := c.sendArchive(ctx, one, a, nil)
	if errors.Is(err, errInternal) {
		return nil
	}
	return err
}

// ReplaceFiles renews volumes in a plain container. The files of a volume change together. A
// key that was removed stays as a link to nothing, since Zun has no way to delete a file.
func (c *Client) ReplaceFiles(ctx context.Context, id podbridge.Identity, volumes []*plan.Volume) error {
	one, err := c.container(ctx, id, "", "files")
	if err != nil {
		return err
	}
	if !one.record.Duties.Has(podbridge.DutyFiles) {
		return podbridge.Errorf(podbridge.ErrUnsupported, "zun: the container of %s was created with files that are not renewed", id)
	}
	paths := slices.Sorted(maps.Keys(one.record.Mounts))
	a := &archive{}
	for _, v := range volumes {
		for _, dir := range paths {
			if one.record.Mounts[dir] != v.Name || v.Files == nil {
				continue
			}
			files := zun.UploadFiles(v.Files.List)
			if slices.Contains(one.record.Public, v.Name) && slices.ContainsFunc(files, func(f zun.File) bool { return f.Content.Secret() }) {
				return podbridge.Errorf(podbridge.ErrUnsupported, "zun: volume %s of %s now holds a Secret, and the pod was created without the waiver SecretExposed", v.Name, id)
			}
			// This replaces a link that the process may have put in the directory's place.
			a.add(tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: dirMode}, "")
			a.fillSlot(dir, spareSlot, files)
			a.addLinks(dir, files, paths)
			a.fillSlot(dir, mainSlot, files)
			a.empty(path.Join(dir, spareSlot))
		}
	}
	if a.Empty() {
		return nil
	}
	// Zun's own errors might quote the archive, and this call knows no plan to scrub them with.
	return c.putArchive(ctx, one, a, func(string) string { return "" })
}

func (c *Client) putArchive(ctx context.Context, one plain, a *archive, scrub func(string) string) error {
	return retry.Run(ctx, c.cfg.Retry, func(ctx context.Context) error { return c.sendArchive(ctx, one, a, scrub) })
}

func (c *Client) sendArchive(ctx context.Context, one plain, a *archive, scrub func(string) string) error {
	op := "upload files to the container of " + one.id.String()
	packed, err := a.Pack()
	if err != nil {
		return invalid("%s: %w", op, err)
	}
	_, err = c.session.send(ctx, call{op: op, method: http.MethodPost, path: one.path("/put_archive?path=%2F"), body: map[string][]byte{"data": packed}, scrub: scrub})
	return err
}

// An archive takes entries with absolute names, in the order in which Docker is to make them.
type archive struct{ clientkit.Archive }

func (a *archive) add(header tar.Header, content string) {
	header.Name = strings.TrimPrefix(header.Name, "/")
	a.Put(header, content)
}

// empty replaces a directory with a file, and that with a directory.
func (a *archive) empty(dir string) {
	a.add(tar.Header{Typeflag: tar.TypeReg, Name: dir}, "")
	a.add(tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: dirMode}, "")
}

// addFiles leaves the directories between to Docker, which makes them with the mode 0755.
func (a *archive) addFiles(dir string, files []zun.File) {
	for _, f := range files {
		a.add(tar.Header{Typeflag: tar.TypeReg, Name: path.Join(dir, f.Path), Mode: int64(f.Mode), Uid: int(f.UID), Gid: int(f.GID)}, f.Content.Reveal())
	}
}

// fillSlot writes the files, and then makes them the current ones. Their directory gets a new
// name each time, since some programs notice a change by that.
func (a *archive) fillSlot(dir, slot string, files []zun.File) {
	generation := path.Join(slot, podshell.Generation(time.Now()))
	a.empty(path.Join(dir, slot))
	a.add(tar.Header{Typeflag: tar.TypeDir, Name: path.Join(dir, generation), Mode: dirMode}, "")
	a.addFiles(path.Join(dir, generation), files)
	a.add(tar.Header{Typeflag: tar.TypeSymlink, Name: path.Join(dir, podshell.DataLink), Linkname: generation}, "")
}

// addLinks links each top-level name, unless another of the container's mounts covers it.
func (a *archive) addLinks(dir string, files []zun.File, mounts []string) {
	linked := map[string]bool{}
	for _, f := range files {
		name, _, _ := strings.Cut(f.Path, "/")
		link := path.Join(dir, name)
		covered := slices.ContainsFunc(mounts, func(mount string) bool { return strings.HasPrefix(mount+"/", link+"/") })
		if !covered && !linked[name] {
			a.add(tar.Header{Typeflag: tar.TypeSymlink, Name: link, Linkname: path.Join(podshell.DataLink, name)}, "")
		}
		linked[name] = true
	}
}
