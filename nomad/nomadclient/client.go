// Package nomadclient runs pods on HashiCorp Nomad. Its [Client] is a backend.Backend
// with the abilities that Nomad allows.
//
// A pod is a job and a few Variables. The client keeps nothing that it can't
// read back from them, so a host can be killed at any step and carry on.
package nomadclient

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

var _ interface {
	backend.Backend
	backend.Logger
	backend.Execer
	backend.Delegator
	backend.DiskReader
	backend.Advancer
	backend.Stopper
	backend.Owner
	backend.ChangeReader
	backend.Dialer
	backend.ContainerStopper
	backend.ContainerStarter
	backend.FileReplacer
	backend.Updater
	backend.StatsReader
	backend.TrafficReader
	backend.Networker
} = (*Client)(nil)

// Client runs one virtual node's pods on Nomad. It is safe for concurrent use.
type Client struct {
	cfg    Config
	prefix string
	api    *conn
	cache  cache
	// fileLocks lets one call at a time replace a pod's files, and volumeLocks work on a provisioned volume.
	fileLocks, volumeLocks clientkit.Locks
	// listedAt is when the latest list began, in Unix nanoseconds.
	listedAt atomic.Int64
	// learned holds the settings with what Nomad last told of its machines.
	learned atomic.Pointer[learnedSettings]
	// machines holds the latest list of them.
	machines atomic.Pointer[machineList]
	// members holds those that are in the pod network.
	members clientkit.Members
	// forwarders holds the IDs of the forwarders that this client has started, one call at a time for each pod.
	forwarders     sync.Map
	forwarderLocks clientkit.Locks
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
	return &Client{cfg: cfg, prefix: podjob.Prefix(cfg.Cluster, cfg.Node), api: conn}, nil
}

// Format prints where the client points, and nothing secret.
func (c *Client) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "nomadclient.Client{%v}", c.cfg) }

// Close closes idle connections. It always returns nil, and the client still works.
func (c *Client) Close() error {
	c.api.calls.CloseIdleConnections()
	return nil
}

// Owner returns the cluster and the node that the client serves.
func (c *Client) Owner() (cluster, node string) { return c.cfg.Cluster, c.cfg.Node }

// Duties returns every duty that a pod may leave to the host.
func (c *Client) Duties() podbridge.Duties { return c.cfg.Translate.Duties() }

func (c *Client) owns(id podbridge.Identity) bool { return id.OwnedBy(c.cfg.Cluster, c.cfg.Node) }

// isForeign reports whether a job's Meta or a Variable's items have another cluster's stamp.
func isForeign(id podbridge.Identity, labels map[string]string) bool {
	stored, _ := podbridge.IdentityFromLabels(labels)
	return !clientkit.SameCluster(id, stored)
}

func noContainer(id podbridge.Identity, container string) error {
	return podbridge.Errorf(podbridge.ErrNotFound, "nomad: no container %q in pod %s", container, id)
}

func notFound(id podbridge.Identity) error {
	return podbridge.Errorf(podbridge.ErrNotFound, "nomad: no job for pod %s", id)
}

// A placement is a job and the allocation in which its pod runs, which is nil if there is none yet.
type placement struct {
	job   *api.JobListStub
	alloc *api.AllocationListStub
}

func (c *Client) placement(ctx context.Context, id podbridge.Identity) (placement, error) {
	if !c.owns(id) {
		return placement{}, notFound(id)
	}
	p, err := c.placementOf(ctx, podjob.JobID(id))
	if err == nil && (p.job == nil || isForeign(id, p.job.Meta)) {
		err = notFound(id)
	}
	return p, err
}

// placementOf has no job if there is none.
func (c *Client) placementOf(ctx context.Context, jobID string) (placement, error) {
	// The order is the one that read explains.
	allocations, err := c.allocationsOf(ctx, jobID)
	if err != nil {
		return placement{}, err
	}
	job, err := c.job(ctx, jobID)
	return placement{job, podjob.Allocation(job, allocations)}, err
}

// runs reports whether a task's process runs.
func (p placement) runs(task string) bool {
	return p.alloc != nil && !podjob.Over(p.alloc) && p.alloc.TaskStates[task] != nil && p.alloc.TaskStates[task].State == podjob.TaskRunning
}

// A startedTask is the task of a container that has started.
type startedTask struct {
	placement
	name    string
	state   *api.TaskState
	history podjob.History
}

func (c *Client) startedTask(ctx context.Context, id podbridge.Identity, container string) (*startedTask, error) {
	p, err := c.placement(ctx, id)
	if err != nil {
		return nil, err
	}
	name, meta := podjob.TaskName(container), p.job.Meta
	if !slices.Contains(podjob.Containers(meta), name) {
		return nil, noContainer(id, container)
	}
	if p.alloc == nil || p.alloc.TaskStates[name] == nil || p.alloc.TaskStates[name].StartedAt.IsZero() {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "nomad: container %q in pod %s has not started", container, id)
	}
	state := p.alloc.TaskStates[name]
	return &startedTask{p, name, state, podjob.ReadHistory(meta, name, state)}, nil
}
