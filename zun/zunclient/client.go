// Package zunclient runs pods on OpenStack Zun, as plain containers or as capsules.
//
// A pod that has one container becomes a plain container, which has logs, exec, files and exit
// codes. Other pods become capsules if the policy allows that, and such calls then give
// podbridge.ErrUnsupported. A [Client] lists and deletes both kinds, whatever its settings.
package zunclient

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/zun"
	"github.com/podbridge/podbridge/zun/internal/record"
)

// Client manages one node's workloads in one OpenStack project. It is safe for
// concurrent use.
type Client struct {
	cfg     *Config
	session *session
	locks   clientkit.Locks
	// deleting holds a capsuleStatus for each capsule that this client has asked Zun to delete,
	// by UUID. Zun itself shows no sign of that until the capsule is gone.
	deleting *cache.Expiring
	// statuses holds a cachedStatus for each plain container, by UUID. Changing one takes statusMu.
	statuses *cache.Expiring
	statusMu sync.Mutex
	// swept is set once the logins of an earlier process have been removed.
	swept atomic.Bool
}

var _ interface {
	backend.Backend
	backend.Owner
	backend.Delegator
	backend.Advancer
	backend.Stopper
	backend.Logger
	backend.Execer
	backend.Attacher
	backend.Dialer
	backend.ContainerStopper
	backend.ContainerStarter
	backend.FileReplacer
	backend.StatsReader
	backend.TrafficReader
} = (*Client)(nil)

// New checks the settings and returns a client. It calls no server.
func New(cfg Config) (*Client, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	cfg.Capacity = cfg.Capacity.DeepCopy()
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	if cfg.Transport == nil {
		cfg.Transport = clientkit.NewTransport(nil)
	}
	s, err := newSession(&cfg)
	if err != nil {
		return nil, err
	}
	return &Client{cfg: &cfg, session: s, deleting: cache.NewExpiring(), statuses: cache.NewExpiring()}, nil
}

// Owner returns Config.Cluster and Config.Node.
func (c *Client) Owner() (cluster, node string) { return c.cfg.Cluster, c.cfg.Node }

// Duties returns what the client may leave to the host.
func (c *Client) Duties() podbridge.Duties {
	return podbridge.DutyProbes | podbridge.DutyHooks | podbridge.DutyRestarts | podbridge.DutyFiles | podbridge.DutyDeadline | podbridge.DutyMessages
}

// Close closes idle connections. The client stays usable.
func (c *Client) Close() error {
	(&http.Client{Transport: c.cfg.Transport}).CloseIdleConnections()
	return nil
}

// Format prints the settings that are not secret.
func (c *Client) Format(f fmt.State, verb rune) { c.cfg.Format(f, verb) }

// ours reports whether a workload is this node's, whatever its stamp. One that has the labels
// under another name is somebody's copy, which no Get or Delete would find.
func (c *Client) ours(h header) bool {
	id, ok := podbridge.IdentityFromLabels(h.Labels)
	return ok && id.OwnedBy(c.cfg.Cluster, c.cfg.Node) && strings.TrimSuffix(h.Name, record.StoppedSuffix) == zun.CapsuleName(id)
}

// sameCluster returns a filter for this node's workloads that have the pod's stamp or none.
// Every call on a pod finds its workloads through it, and so touches no other cluster's.
func (c *Client) sameCluster(pod podbridge.Identity) func(header) bool {
	return func(h header) bool {
		id, _ := podbridge.IdentityFromLabels(h.Labels)
		return c.ours(h) && clientkit.SameCluster(pod, id)
	}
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
