package live

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/retry"
)

const (
	cleanUpTime = 15 * time.Minute
	// lateTime is how long a request that was cut off may still take effect, or a list may lag.
	lateTime = 30 * time.Second
)

// A journal is a file with a line for each node of a run, and for each pod that was planned.
// A pod is there because a Create that is cut off can leave things that no list shows.
type journal string

func (j journal) add(id podbridge.Identity) error {
	file, err := os.OpenFile(string(j), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "%q %q %q %q %q %q\n", id.Cluster, id.Node, id.Namespace, id.Name, id.UID, id.ClusterUID)
	return errors.Join(err, file.Close())
}

// read returns the pods of each node. A node is an identity with no pod's name.
func (j journal) read() (map[podbridge.Identity][]podbridge.Identity, error) {
	data, err := os.ReadFile(string(j))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	nodes := map[podbridge.Identity][]podbridge.Identity{}
	for line := range strings.Lines(string(data)) {
		var id podbridge.Identity
		if _, err := fmt.Sscanf(line, "%q %q %q %q %q %q", &id.Cluster, &id.Node, &id.Namespace, &id.Name, &id.UID, &id.ClusterUID); err != nil {
			return nil, fmt.Errorf("%s: the line %q: %w", j, line, err)
		}
		node := podbridge.Identity{Cluster: id.Cluster, Node: id.Node}
		nodes[node] = slices.DeleteFunc(append(nodes[node], id), func(pod podbridge.Identity) bool { return pod == node })
	}
	return nodes, nil
}

// cleanUp empties the journal's nodes twice, with time between for what comes late.
func (r *run) cleanUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, cleanUpTime)
	defer cancel()
	r.printf("\nRemoving what the run has created. Please wait.\n")
	nodes, err := r.journal.read()
	if err != nil {
		return err
	}
	_ = r.emptyAll(ctx, nodes) // The second pass tries again.
	if r.Play == nil {
		retry.Sleep(ctx, lateTime)
	}
	if err := r.emptyAll(ctx, nodes); err != nil {
		return fmt.Errorf("workloads may be left, which the next run removes; %s names their nodes: %w", r.journal, err)
	}
	r.printf("Nothing is left.\n")
	if err := os.Remove(string(r.journal)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (r *run) emptyAll(ctx context.Context, nodes map[podbridge.Identity][]podbridge.Identity) error {
	var group errgroup.Group
	group.SetLimit(4)
	for node, pods := range nodes {
		group.Go(func() error { return r.empty(ctx, node, pods) })
	}
	return group.Wait()
}

// empty deletes the given pods of a node, and all that it lists.
func (r *run) empty(ctx context.Context, node podbridge.Identity, pods []podbridge.Identity) error {
	client, err := r.service.Connect(node.Cluster, node.Node)
	if err != nil {
		return err
	}
	listed, err := client.List(ctx)
	for _, w := range listed {
		pods = append(pods, w.Identity)
	}
	for _, id := range pods {
		err = errors.Join(err, client.Delete(ctx, id, backend.DeleteOptions{GracePeriod: ptr.To(time.Duration(0))}))
	}
	return err
}
