// Package zunclient runs pods on OpenStack Zun, as plain containers or as capsules.
//
// With zun.Config.PlainContainers, a pod that has one container becomes a plain container,
// which has logs, exec, files and exit codes. Other pods become capsules, for which such calls
// give podbridge.ErrUnsupported. A [Client] lists and deletes both kinds, whatever the setting.
package zunclient

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/internal/units"
	"github.com/podbridge/podbridge/zun"
)

// Client manages one node's workloads in one OpenStack project. It is safe for
// concurrent use.
type Client struct {
	cfg     *Config
	session *session
	locks   clientkit.Locks
	// deleting holds the capsules that this client has asked Zun to delete. Zun itself shows
	// no sign of that until they are gone.
	deleting memory[capsuleStatus]
	// sightings holds the plain containers that it has read.
	sightings memory[sighting]
	// swept is set once the logins of an earlier process have been removed.
	swept atomic.Bool
}

var _ interface {
	backend.Backend
	backend.Owner
	backend.Advancer
	backend.Stopper
	backend.Logger
	backend.Execer
	backend.Attacher
	backend.Dialer
	backend.ContainerStopper
	backend.ContainerRestarter
	backend.FileReplacer
	backend.StatsReader
} = (*Client)(nil)

// New checks the settings and returns a client. It calls no server.
func New(cfg Config) (*Client, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	cfg.Capacity = cfg.Capacity.DeepCopy()
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	s, err := newSession(&cfg)
	if err != nil {
		return nil, err
	}
	return &Client{cfg: &cfg, session: s}, nil
}

// Owner returns Config.Cluster and Config.Node.
func (c *Client) Owner() (cluster, node string) { return c.cfg.Cluster, c.cfg.Node }

// Close closes idle connections. The client stays usable.
func (c *Client) Close() error {
	c.session.zun.HTTPClient.CloseIdleConnections()
	return nil
}

// Format prints the settings that are not secret.
func (c *Client) Format(f fmt.State, verb rune) { c.cfg.Format(f, verb) }

// Capacity returns Config.Capacity and, for what that leaves out, the project's Zun
// quota. Where the quota is unlimited or may not be read, it returns 20 CPUs, 100Gi
// and 20 pods.
func (c *Client) Capacity(ctx context.Context) (v1.ResourceList, error) {
	capacity := v1.ResourceList{}
	for name, amount := range c.cfg.Capacity {
		capacity[name] = amount.DeepCopy()
	}
	var quota map[string]int64
	for _, r := range []struct {
		name           v1.ResourceName
		key            string
		fallback, unit int64
		format         resource.Format
	}{
		{v1.ResourceCPU, "cpu", 20, 1, resource.DecimalSI},
		{v1.ResourceMemory, "memory", 100 << 10, units.MiB, resource.BinarySI},
		{v1.ResourcePods, "containers", 20, 1, resource.DecimalSI},
	} {
		if _, given := capacity[r.name]; given {
			continue
		}
		if quota == nil {
			var err error
			quota, err = retry.Do(ctx, c.cfg.Retry, c.quota)
			if err != nil {
				return nil, err
			}
		}
		limit, ok := quota[r.key]
		if !ok || limit < 0 {
			limit = r.fallback
		}
		capacity[r.name] = *resource.NewQuantity(limit*r.unit, r.format)
	}
	return capacity, nil
}

func (c *Client) quota(ctx context.Context) (map[string]int64, error) {
	project, err := c.session.open(ctx)
	if err != nil {
		return nil, err
	}
	quota, err := get[map[string]int64](ctx, c, "read the quota", "quotas/"+url.PathEscape(project.id))
	if forbidden(err) {
		return map[string]int64{}, nil
	}
	return quota, err
}

// get makes one try at reading a document.
func get[T any](ctx context.Context, c *Client, op, path string) (T, error) {
	data, err := c.session.send(ctx, call{op: op, method: http.MethodGet, path: path})
	if err != nil {
		var zero T
		return zero, err
	}
	return httpx.Decode[T]("zun: "+op, data)
}

func (c *Client) owns(id podbridge.Identity) bool { return id.OwnedBy(c.cfg.Cluster, c.cfg.Node) }

// ours reports whether a workload is this node's. One that has the labels under another name
// is somebody's copy, which no Get or Delete would find.
func (c *Client) ours(h header) bool {
	id, ok := podbridge.IdentityFromLabels(h.Labels)
	return ok && c.owns(id) && h.Name == zun.CapsuleName(id)
}

// show reads one workload, and tries again by the retry policy.
func show[T any](ctx context.Context, c *Client, op, path string, headerOf func(*T) header) (T, error) {
	return retry.Do(ctx, c.cfg.Retry, func(ctx context.Context) (T, error) {
		state, err := get[T](ctx, c, op, path)
		if err == nil && headerOf(&state).UUID == "" {
			err = podbridge.Errorf(podbridge.ErrTransient, "zun: %s: the answer is no workload", op)
		}
		return state, err
	})
}

// repeat tries again, by the retry policy, work that may take longer than one call's timeout.
func (c *Client) repeat(ctx context.Context, work func(context.Context) error) error {
	_, err := retry.Stream(ctx, c.cfg.Retry, func(ctx context.Context) (struct{}, error) { return struct{}{}, work(ctx) })
	return err
}

// maxPollDelay keeps the end of a long wait, such as a pull, from being noticed late.
const maxPollDelay = 2 * time.Second

// poll calls done until it reports true or fails.
func (c *Client) poll(ctx context.Context, done func(context.Context) (bool, error)) error {
	policy := c.cfg.Retry
	policy.MaxDelay = min(cmp.Or(policy.MaxDelay, maxPollDelay), maxPollDelay)
	return retry.Poll(ctx, policy, done)
}
