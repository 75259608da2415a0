package engineclient

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/engine/layout"
)

// diskScript prints the size of the disk that holds containers and volumes, and the room on it, in KiB.
const diskScript = `df -Pk / | awk 'END { print $2, $4 }'`

func parseDiskSpace(text string) backend.DiskSpace {
	var capacity, available int64
	if _, err := fmt.Sscan(text, &capacity, &available); err != nil {
		return backend.DiskSpace{}
	}
	return backend.DiskSpace{Capacity: capacity << 10, Available: available << 10}
}

var errNoShell = podbridge.Errorf(podbridge.ErrUnsupported, "the disk is measured only on Docker, through a sandbox that has BusyBox")

// DiskSpace implements backend.DiskReader. It asks a running sandbox. While there is none, and so
// no pod to evict, the figures may be some minutes old.
func (c *Client) DiskSpace(ctx context.Context) (backend.DiskSpace, error) {
	if !c.cfg.Settings.HasBusyBox() {
		return backend.DiskSpace{}, errNoShell
	}
	e := c.engine()
	id, err := e.anyRunningPod(ctx)
	if err != nil {
		return backend.DiskSpace{}, err
	}
	if id == nil {
		m, err := e.measure(ctx, true)
		return ptr.Deref(m, machine{}).disk, err
	}
	var out strings.Builder
	_, err = e.exec(ctx, *id, "", container.ExecOptions{Cmd: []string{"sh", "-c", diskScript, "podbridge-df"}}, backend.Streams{Stdout: &out})
	return parseDiskSpace(out.String()), vanished(err)
}

// anyRunningPod returns a pod whose sandbox runs, or nil.
func (e engine) anyRunningPod(ctx context.Context) (*podbridge.Identity, error) {
	if id := e.memory.anyRunning(); id != nil {
		return id, nil
	}
	summaries, err := e.containers(ctx, e.ofNode())
	for _, s := range summaries {
		if id, ok := e.identify(s.Labels); ok && isAnchor(s) && s.State == container.StateRunning {
			return &id, nil
		}
	}
	return nil, err
}

// DiskUsage implements backend.DiskReader. The engine does not tell the size of a log, so that is left out.
func (c *Client) DiskUsage(ctx context.Context, id podbridge.Identity) (backend.DiskUsage, error) {
	usage := backend.DiskUsage{Volumes: map[string]int64{}, Containers: map[string]int64{}}
	if !c.cfg.Settings.HasBusyBox() {
		return usage, errNoShell
	}
	e := c.engine()
	summaries, err := e.containersOf(ctx, id)
	if err != nil || len(summaries) == 0 {
		return usage, cmp.Or(err, notFound(id))
	}
	for _, s := range summaries {
		switch member := s.Labels[layout.Container]; {
		case s.State != container.StateRunning:
		case member != "":
			usage.Containers[member], err = e.layerSize(ctx, s.ID)
		case s.Labels[layout.EmptyDirs] != "":
			err = e.volumeSizes(ctx, id, strings.Split(s.Labels[layout.EmptyDirs], ","), usage.Volumes)
		}
		if clientkit.IgnoreNotFound(err) != nil {
			return backend.DiskUsage{}, err
		}
	}
	return usage, nil
}

func (e engine) layerSize(ctx context.Context, id string) (int64, error) {
	return call(ctx, e, "measure container", func(ctx context.Context, api *client.Client) (int64, error) {
		c, _, err := api.ContainerInspectWithRaw(ctx, id, true)
		if err != nil || c.ContainerJSONBase == nil {
			return 0, cmp.Or(err, errMalformed)
		}
		return max(0, ptr.Deref(c.SizeRw, 0)), nil
	})
}

// volumeSizes ignores du's exit code, which is 1 if a file has gone while it was counted.
func (e engine) volumeSizes(ctx context.Context, id podbridge.Identity, names []string, sizes map[string]int64) error {
	var out strings.Builder
	argv := append([]string{"sh", "-c", `cd ` + layout.VolumeRoot + ` && exec du -skx -- "$@"`, "podbridge-du"}, names...)
	_, err := e.exec(ctx, id, "", container.ExecOptions{Cmd: argv, User: "0:0"}, backend.Streams{Stdout: &out})
	for line := range strings.Lines(out.String()) {
		var (
			kibibytes int64
			name      string
		)
		if _, err := fmt.Sscan(line, &kibibytes, &name); err == nil {
			sizes[name] = kibibytes << 10
		}
	}
	return err
}
