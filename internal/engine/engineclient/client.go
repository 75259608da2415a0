// Package engineclient is the runtime that Docker and Hyper.sh share.
//
// It holds none of a kubelet's rules, and keeps no state that it needs: all is in the names
// and labels of the engine's containers and volumes.
package engineclient

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/docker/docker/client"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/engine/podstate"
)

// parallel bounds the requests that one call has under way.
const parallel = 8

var errClosed = podbridge.Errorf(podbridge.ErrTransient, "the client was being closed")

// Client is a backend.Runtime. The abilities that Hyper.sh lacks answer podbridge.ErrUnsupported there.
type Client struct {
	cfg        Config
	endpoint   endpoint
	transport  *transport
	negotiated atomic.Pointer[client.Client]

	locks   clientkit.Locks
	memory  memory
	members clientkit.Members
	// pulling holds the names of the intents whose pulls are under way.
	pulling sync.Map

	machine   atomic.Pointer[machine]
	measuring singleflight.Group
	// stopMeasuring ends the latest measurement, which may have outlived its caller.
	stopMeasuring atomic.Pointer[context.CancelFunc]
	// choosingGPUs is held from a choice until the sandbox that records it exists.
	choosingGPUs *semaphore.Weighted
}

// New returns a client. It checks the settings, and does not contact the engine.
func New(cfg Config) (*Client, error) {
	if err := cfg.Settings.Validate(); err != nil {
		return nil, err
	}
	end, err := cfg.endpoint()
	if err != nil {
		return nil, err
	}
	cfg.Capacity = cfg.Capacity.DeepCopy()
	c := &Client{
		cfg: cfg, endpoint: end, transport: &transport{base: clientkit.Leased(end.transport), sign: cfg.Sign},
		memory:       memory{pods: map[podbridge.Identity]*podMemory{}},
		choosingGPUs: semaphore.NewWeighted(1),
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
func (c *Client) String() string { return "Client(" + c.endpoint.host + ")" }

// GoString is String, for %#v.
func (c *Client) GoString() string { return c.String() }

// Owner implements backend.Owner.
func (c *Client) Owner() (cluster, node string) { return c.cfg.Cluster, c.cfg.Node }

// Duties implements backend.Delegator.
func (c *Client) Duties() podbridge.Duties { return c.cfg.Settings.Duties() }

// Close ends a survey that is under way, and closes idle connections. The client stays usable.
func (c *Client) Close() error {
	if stop := c.stopMeasuring.Load(); stop != nil {
		(*stop)()
	}
	<-c.measuring.DoChan("", func() (any, error) { return nil, errClosed })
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

// locked runs act while no other call changes the pod.
func (c *Client) locked(ctx context.Context, id podbridge.Identity, act func() error) error {
	return c.locks.Do(ctx, id, func() error {
		defer c.memory.changed(id)
		return act()
	})
}

// change is locked for a pod that exists, and gives act its state.
func (e engine) change(ctx context.Context, id podbridge.Identity, act func(engine, podstate.State) error) error {
	return e.locked(ctx, id, func() error {
		state, err := e.load(ctx, id)
		if err != nil {
			return err
		}
		return act(e.hidingState(state), state)
	})
}

// each calls do for all items at once, and returns the first error when all have returned.
func each[T any](items []T, do func(int, T) error) error {
	var group errgroup.Group
	for i, item := range items {
		group.Go(func() error { return do(i, item) })
	}
	return group.Wait()
}

// together is each for calls of different kinds.
func together(calls ...func() error) error {
	return each(calls, func(_ int, do func() error) error { return do() })
}
