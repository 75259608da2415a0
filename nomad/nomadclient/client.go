// Package nomadclient runs pods on HashiCorp Nomad. Its [Client] is a backend.Backend
// with all of the optional interfaces.
//
// A pod is a job and one or two Variables. The client keeps nothing that it can't
// read back from them, so a host can be killed at any step and carry on.
package nomadclient

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

var _ interface {
	backend.Backend
	backend.Logger
	backend.Execer
	backend.Watcher
	backend.Advancer
	backend.Stopper
} = (*Client)(nil)

// Client runs one virtual node's pods on Nomad. It is safe for concurrent use.
type Client struct {
	cfg    Config
	prefix string
	api    *conn
	cache  *cache
}

// New checks the configuration and returns a client. It does not call Nomad.
func New(cfg Config) (*Client, error) {
	if err := cfg.Translate.Validate(); err != nil {
		return nil, err
	}
	if cfg.MaxPods < 0 || cfg.ChecksPerList < 0 {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "nomad: MaxPods and ChecksPerList can't be negative")
	}
	cfg.MaxPods, cfg.ChecksPerList = cmp.Or(cfg.MaxPods, 1000), cmp.Or(cfg.ChecksPerList, 16)
	conn, err := newConn(&cfg)
	if err != nil {
		return nil, err
	}
	return &Client{cfg: cfg, prefix: podjob.Prefix(cfg.Cluster, cfg.Node), api: conn, cache: &cache{}}, nil
}

// Format prints where the client points, and nothing secret.
func (c *Client) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "nomadclient.Client{%v}", c.cfg) }

// Close closes idle connections. It always returns nil, and the client still works.
func (c *Client) Close() error {
	c.api.calls.CloseIdleConnections()
	return nil
}

func (c *Client) owns(id podbridge.Identity) bool { return id.OwnedBy(c.cfg.Cluster, c.cfg.Node) }

func notFound(id podbridge.Identity) error {
	return podbridge.Errorf(podbridge.ErrNotFound, "nomad: no job for pod %s", id)
}

// WaitForChange blocks on Nomad's allocations. It returns after five seconds at the
// latest, and sooner while a readiness probe fails: a job that can't be placed and
// the results of checks change no allocation.
func (c *Client) WaitForChange(ctx context.Context, mark string) (string, error) {
	// A query that is given up keeps its connection until its wait ends, so it is short.
	wait := 5 * time.Second
	if c.cache.awaitsChecks() {
		wait = time.Second
	}
	query := url.Values{"per_page": {"1"}, "task_states": {"false"}}
	if _, err := strconv.ParseUint(mark, 10, 64); err == nil {
		query.Set("index", mark)
		query.Set("wait", wait.String())
	}
	return c.api.block(ctx, "/v1/allocations", query, wait)
}

// allocation returns the allocation in which a pod runs, and the state of a container's task.
func (c *Client) allocation(ctx context.Context, id podbridge.Identity, container string) (*api.AllocationListStub, *api.TaskState, error) {
	if !c.owns(id) {
		return nil, nil, notFound(id)
	}
	r, err := c.readJob(ctx, podjob.JobID(id))
	if err != nil {
		return nil, nil, err
	}
	if r.job == nil {
		return nil, nil, notFound(id)
	}
	name := podjob.TaskName(container)
	inits := r.job.Meta[podjob.MetaInit]
	alloc, _ := podjob.Allocation(r.job, r.allocations)
	switch {
	case alloc != nil && alloc.TaskStates[name] != nil && !alloc.TaskStates[name].StartedAt.IsZero():
		return alloc, alloc.TaskStates[name], nil
	case name != "" && (podjob.Listed(r.job.Meta[podjob.MetaApps], name) || podjob.Listed(inits, name) || podjob.Listed(inits, podjob.SidecarMark+name)):
		return nil, nil, podbridge.Errorf(podbridge.ErrInvalid, "nomad: container %q in pod %s has not started", container, id)
	}
	return nil, nil, podbridge.Errorf(podbridge.ErrNotFound, "nomad: no container %q in pod %s", container, id)
}
