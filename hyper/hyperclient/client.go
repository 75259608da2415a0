// Package hyperclient runs pods on a Docker Engine or on Hyper.sh.
//
// A [Client] keeps no state that it needs: all is in the containers' names and
// labels. The engine does not know in which order a pod's containers start, so the
// host calls [Client.Advance] for each workload that asks for it. It also carries out
// the duties that a workload leaves to it. Package provider does both.
package hyperclient

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/docker/docker/client"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/hyper/internal/podstate"
	"github.com/podbridge/podbridge/internal/clientkit"
)

// parallel bounds the requests that one call has under way.
const parallel = 8

// Client is a backend.Backend with all of that package's abilities. Those that Hyper.sh
// lacks answer podbridge.ErrUnsupported there.
type Client struct {
	cfg        Config
	endpoint   endpoint
	transport  *transport
	negotiated atomic.Pointer[client.Client]

	locks   clientkit.Locks
	memory  memory
	machine atomic.Pointer[machine]
}

var _ interface {
	backend.Backend
	backend.Logger
	backend.Execer
	backend.Advancer
	backend.Stopper
	backend.Watcher
	backend.Owner
	backend.ChangeReader
	backend.Dialer
	backend.ContainerStopper
	backend.ContainerRestarter
	backend.Releaser
	backend.FileReplacer
	backend.Updater
	backend.StatsReader
	backend.Attacher
} = (*Client)(nil)

// New returns a client. It checks the settings, and does not contact the engine.
func New(cfg Config) (*Client, error) {
	if err := cfg.Translate.Validate(); err != nil {
		return nil, err
	}
	end, err := cfg.endpoint()
	if err != nil {
		return nil, err
	}
	cfg.Capacity = cfg.Capacity.DeepCopy()
	c := &Client{cfg: cfg, endpoint: end, transport: &transport{base: end.transport}}
	c.memory.firstDelay, c.memory.pods = cfg.RestartDelay, map[podbridge.Identity]*podMemory{}
	if cfg.hyperSh() {
		if cfg.AccessKey == "" || cfg.SecretKey == "" {
			return nil, podbridge.Errorf(podbridge.ErrInvalid, "Hyper.sh needs AccessKey and SecretKey")
		}
		c.transport.signer = &signer{cfg.AccessKey, cfg.SecretKey, cmp.Or(cfg.Region, defaultRegion)}
	}
	if version := cfg.pinnedVersion(); version != "" {
		api, err := c.speaking(version)
		if err != nil {
			return nil, podbridge.Errorf(podbridge.ErrInvalid, "the engine's address: %w", err)
		}
		c.negotiated.Store(api)
	}
	return c, nil
}

// String names the engine, and no credential.
func (c *Client) String() string { return "hyperclient.Client(" + c.endpoint.host + ")" }

// GoString is String, for %#v.
func (c *Client) GoString() string { return c.String() }

// Owner implements backend.Owner.
func (c *Client) Owner() (cluster, node string) { return c.cfg.Cluster, c.cfg.Node }

// Close closes idle connections. The client stays usable.
func (c *Client) Close() error {
	c.endpoint.transport.CloseIdleConnections()
	return nil
}

func (c *Client) owns(id podbridge.Identity) bool { return id.OwnedBy(c.cfg.Cluster, c.cfg.Node) }

func notFound(id podbridge.Identity) error {
	return podbridge.Errorf(podbridge.ErrNotFound, "pod %s has no containers on this node", id)
}

func noSuchContainer(id podbridge.Identity, name string) error {
	return podbridge.Errorf(podbridge.ErrNotFound, "pod %s has no container %q", id, name)
}

// change runs act on the state of a pod that exists, while no other call changes the pod.
func (c *Client) change(ctx context.Context, id podbridge.Identity, act func(engine, podstate.State) error) error {
	unlock, err := c.locks.Lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	e := c.engine()
	state, err := e.loadExisting(ctx, id)
	if err != nil {
		return err
	}
	return act(e.hidingState(state), state)
}
