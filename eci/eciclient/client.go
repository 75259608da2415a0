// Package eciclient runs pods on Alibaba Cloud's Elastic Container Instance. A [Client]
// is a backend.Backend that also reads changes, logs and stats, runs commands, changes
// images and, from inside the VPC, dials pods.
//
// Calls are signed by Alibaba's SDK and sent as HTTPS form bodies, so no secret is in a
// URL. They are paced to ECI's quotas. The client calls its endpoint, and the host that
// ECI names for a command's stream. It looks up neither credentials nor endpoints, and follows
// no redirect.
package eciclient

import (
	"cmp"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/utils/lru"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
)

// rememberedPods is for how many pods without a group a client remembers anything.
const rememberedPods = 1024

const stateRunning = "Running"

// Client is a back end for one cluster's node. It is safe for concurrent use.
type Client struct {
	cfg      Config
	endpoint string
	http     *http.Client
	pacers   map[string]*clientkit.Pacer
	index    index
	// groups and metrics read by a group's ID.
	groups   batcher[group]
	metrics  batcher[metricRecord]
	lastLook atomic.Pointer[look]
	// deleted maps a group's name to the ID of the last group of that name that Delete
	// saw go. The next group of that name needs another token.
	deleted *lru.Cache
	// missing maps a pod to the time when Get last found no group of it.
	missing *lru.Cache
	// unlisted holds the pods whose group Create has asked for, and has not seen listed.
	unlisted *lru.Cache
	// legacy is nil until the old provider's groups have been listed.
	legacy atomic.Pointer[legacyPods]
}

var _ interface {
	backend.Backend
	backend.Owner
	backend.Delegator
	backend.ChangeReader
	backend.Logger
	backend.Execer
	backend.StatsReader
	backend.TrafficReader
	backend.Updater
	backend.Dialer
} = (*Client)(nil)

// New checks the configuration and returns a client. It makes no call.
func New(cfg Config) (*Client, error) {
	endpoint, err := cfg.endpoint()
	switch {
	case err != nil:
		return nil, err
	case cfg.Credentials == nil:
		return nil, invalid("Credentials (ECI_ACCESS_KEY and ECI_SECRET_KEY) are required")
	case !(cfg.RateShare >= 0):
		return nil, invalid("RateShare must not be negative, and must be a number")
	case cfg.PollInterval < 0:
		return nil, invalid("PollInterval must not be negative")
	}
	if err := cfg.Translate.Validate(); err != nil {
		return nil, err
	}
	transport, err := cfg.transport()
	if err != nil {
		return nil, err
	}
	cfg.Cluster = cmp.Or(cfg.Cluster, podbridge.DefaultCluster)
	cfg.PollInterval = cmp.Or(cfg.PollInterval, 2*time.Second)
	cfg.Capacity = cfg.Capacity.DeepCopy()
	c := &Client{
		cfg: cfg, endpoint: endpoint,
		// Reads are POSTs too, so the lease is checked by action and not by the transport.
		http:   &http.Client{Transport: transport, CheckRedirect: httpx.NoRedirects},
		pacers: newPacers(cmp.Or(cfg.RateShare, 1)), index: index{byPod: map[podbridge.Identity]knownGroup{}},
		deleted: lru.New(rememberedPods), missing: lru.New(rememberedPods), unlisted: lru.New(rememberedPods),
	}
	linger := retry.Delays(cfg.Retry).InitialInterval
	c.groups = batcher[group]{fetch: c.describeByID, linger: linger}
	c.metrics = batcher[metricRecord]{fetch: c.describeMetrics, linger: linger}
	return c, nil
}

// Owner returns the cluster and the node that the client serves.
func (c *Client) Owner() (cluster, node string) { return c.cfg.Cluster, c.cfg.Node }

// Duties returns those that a group may leave to the host. The rest stay with ECI.
func (c *Client) Duties() podbridge.Duties { return c.cfg.Translate.Duties() }

// Close ends the client's idle connections. It always returns nil.
func (c *Client) Close() error {
	c.http.CloseIdleConnections()
	return nil
}
