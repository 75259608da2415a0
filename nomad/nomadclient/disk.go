package nomadclient

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// DiskUsage measures containers' logs, and the emptyDirs of a pod that has a limit on disk.
// Nomad does not tell the size of a writable layer.
func (c *Client) DiskUsage(ctx context.Context, id podbridge.Identity) (backend.DiskUsage, error) {
	usage := backend.DiskUsage{Volumes: map[string]int64{}, Containers: map[string]int64{}}
	p, err := c.placement(ctx, id)
	if err != nil || p.alloc == nil || len(p.alloc.TaskStates) == 0 || podjob.Over(p.alloc) {
		return usage, err
	}
	logs, err := c.logDirectory(ctx, p.alloc.ID)
	for _, file := range logs {
		if task, _, _ := strings.Cut(file.Name, "."); slices.Contains(podjob.Containers(p.job.Meta), task) {
			usage.Containers[podjob.ContainerName(task)] += file.Size
		}
	}
	dirs := podjob.List(p.job.Meta[podjob.MetaMeasured])
	if len(dirs) == 0 || !p.runs(podjob.Helper) {
		return usage, err
	}
	// The exit code tells only of files that went away meanwhile.
	var output bytes.Buffer
	_, err = c.exec(ctx, forDuty, p.alloc.ID, podjob.Helper, append([]string{"du", "-skx"}, dirs...), backend.Streams{Stdout: &output})
	for line := range strings.Lines(output.String()) {
		size, dir, _ := strings.Cut(strings.TrimSpace(line), "\t")
		if kib, err := strconv.ParseInt(size, 10, 53); err == nil {
			usage.Volumes[path.Base(dir)] = kib << 10
		}
	}
	return usage, err
}

// DiskSpace returns the most room among the few machines that had the most when their agents started.
func (c *Client) DiskSpace(ctx context.Context) (space backend.DiskSpace, err error) {
	const asked = 8
	_, machines, err := c.learnSettings(ctx)
	slices.SortFunc(machines, func(a, b *api.NodeListStub) int {
		return cmp.Compare(b.NodeResources.Disk.DiskMB, a.NodeResources.Disk.DiskMB)
	})
	for _, m := range machines[:min(len(machines), asked)] {
		stats, failure := do[api.HostStats](ctx, c.api, call{method: http.MethodGet, path: "/v1/client/stats", query: url.Values{"node_id": {m.ID}}})
		if disk := stats.AllocDirStats; disk != nil && int64(disk.Available) >= space.Available {
			space = backend.DiskSpace{Capacity: int64(disk.Size), Available: int64(disk.Available)}
		}
		err = cmp.Or(err, failure)
	}
	if space.Capacity > 0 {
		return space, nil
	}
	return space, err
}
