package nomadclient

import (
	"archive/tar"
	"bytes"
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/podshell"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

// replaceScript unpacks its input in the volume's directory $1 as the generation $2, and publishes
// it. The archive's last entry shows that none was lost.
const replaceScript = "set -eu\n" + podjob.PublishScript + `cd "$1"
new=$(mktemp -d "$2.XXXXXX")
if tar -x -C "$new" && rm "$new/` + lastEntry + `"; then adopt "$new"; else rm -rf "$new"; exit 1; fi
`

// lastEntry can't be a file of a volume, since none starts with two dots.
const lastEntry = "..end"

// ReplaceFiles changes each volume all at once, through the pod's helper task, which it starts
// if that waits. The service account's own volume needs no helper: Nomad replaces each of its
// files by itself, about five seconds later.
func (c *Client) ReplaceFiles(ctx context.Context, id podbridge.Identity, volumes []*plan.Volume) error {
	unlock, err := c.fileLocks.Lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	var stale map[*plan.Volume]string
	_, err = c.editGate(ctx, id, func(r *record, items map[string]string) error {
		stale = map[*plan.Volume]string{}
		for _, v := range volumes {
			if v.Name == r.job.Meta[podjob.MetaToken] {
				for i := range v.Files.List {
					name, value := podjob.RenewedItem(&v.Files.List[i])
					items[name] = value
				}
			}
			name, digest := podjob.DigestItem(v)
			if dir := publishedDir(r.job.Meta, v); dir != "" && items[name] != digest {
				// Until the new digest is written, it is not known what the volume holds.
				delete(items, name)
				stale[v], r.notes.HelperWanted = dir, true
			}
		}
		return nil
	})
	if err != nil || len(stale) == 0 {
		return err
	}
	allocID, err := c.awaitHelper(ctx, id)
	if err != nil || allocID == "" {
		return err
	}
	for v, dir := range stale {
		if err := c.publish(ctx, allocID, v, dir); err != nil {
			return err
		}
	}
	_, err = c.editGate(ctx, id, func(_ *record, items map[string]string) error {
		for v := range stale {
			name, digest := podjob.DigestItem(v)
			items[name] = digest
		}
		return nil
	})
	return err
}

func publishedDir(meta map[string]string, v *plan.Volume) string {
	for _, dir := range podjob.List(meta[podjob.MetaFiles]) {
		if path.Base(dir) == v.Name {
			return dir
		}
	}
	return ""
}

// awaitHelper returns the allocation once its helper runs, or "" if the pod has ended.
func (c *Client) awaitHelper(ctx context.Context, id podbridge.Identity) (allocID string, err error) {
	err = retry.Poll(ctx, polling, func(ctx context.Context) (bool, error) {
		p, err := c.placement(ctx, id)
		switch {
		case err != nil:
			return false, err
		case p.runs(podjob.Helper):
			allocID = p.alloc.ID
			return true, nil
		case p.job.Stop, p.alloc != nil && podjob.Over(p.alloc) && !podjob.Relaunches(p.job, p.alloc):
			return true, nil
		case !p.helperIsStarting():
			return false, podbridge.Errorf(podbridge.ErrTransient, "nomad: the helper task of pod %s can't run yet", id)
		}
		return false, nil
	})
	return allocID, err
}

// helperIsStarting reports whether the helper's turn has come, and it has not failed.
func (p placement) helperIsStarting() bool {
	if p.alloc == nil || podjob.Over(p.alloc) {
		return false
	}
	helper := p.alloc.TaskStates[podjob.Helper]
	if helper == nil || helper.State != podjob.TaskPending || helper.Restarts > 0 {
		return false
	}
	// An agent reports a task's state at once, but its events up to a second later. So the app
	// containers can show that the helper's turn has come before the helper does.
	return len(helper.Events) > 1 || !slices.ContainsFunc(podjob.List(p.job.Meta[podjob.MetaApps]), func(name string) bool {
		app := p.alloc.TaskStates[name]
		return app == nil || app.State == podjob.TaskPending
	})
}

func (c *Client) publish(ctx context.Context, allocID string, v *plan.Volume, dir string) error {
	archive, err := pack(v.Files.List)
	if err != nil {
		return podbridge.Errorf(podbridge.ErrInvalid, "nomad: volume %q: %w", v.Name, err)
	}
	var output bytes.Buffer
	argv := []string{"sh", "-c", replaceScript, "replace", dir, podshell.Generation(time.Now())}
	code, err := c.exec(ctx, forDuty, allocID, podjob.Helper, argv, backend.Streams{Stdin: bytes.NewReader(archive), Stderr: &output})
	if err == nil && code != 0 {
		return podshell.Failure("nomad: replacing the files of volume "+v.Name, code, strings.TrimSpace(output.String()))
	}
	return err
}

func pack(files []plan.File) ([]byte, error) {
	var archive clientkit.Archive
	for _, file := range append(slices.Clip(files), plan.File{Path: lastEntry}) {
		header := tar.Header{Name: "./" + file.Path, Mode: int64(file.Mode.Value), Format: tar.FormatGNU}
		if owner := file.Owner; owner.Set() {
			header.Uid, header.Gid, header.Mode = int(owner.Value.UID), int(owner.Value.GID), int64(owner.Value.Mode)
		}
		archive.Put(header, file.Content.Reveal())
	}
	return archive.Pack()
}
