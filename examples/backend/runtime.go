package localexec

import (
	"cmp"
	"context"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
)

// Runtime is a backend.Runtime that serves one node of one cluster.
type Runtime struct {
	Cluster, Node string
	Config        Config
	// Sandboxes holds a *sandbox for each identity. All nodes share it, as they would share a server.
	Sandboxes *sync.Map
}

// Duties says what the runtime leaves to the host.
func (r Runtime) Duties() podbridge.Duties { return duties }

// Create makes the pod's sandbox, unless it has one. It starts nothing.
func (r Runtime) Create(ctx context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	req, findings, err := Translate(p, r.Config)
	if err := cmp.Or(err, cancelled(ctx), backend.CheckLease(ctx)); err != nil {
		return findings, err
	}
	r.Sandboxes.LoadOrStore(p.Identity, &sandbox{duties: req.Duties, runs: map[string]*run{}})
	return findings, nil
}

// RunContainer starts a run of one container, as the plan has it now.
func (r Runtime) RunContainer(ctx context.Context, p *plan.Plan, run backend.Run) error {
	s, err := r.find(ctx, p.Identity)
	if err := cmp.Or(err, backend.CheckLease(ctx)); err != nil {
		return err
	}
	all := p.AllContainers()
	c := all[slices.IndexFunc(all, func(c *plan.Container) bool { return c.Name == run.Container })]
	s.start(run, processOf(p.Track(), c, r.Config))
	return nil
}

// StopContainer ends a run, unless the container has moved on to a later one.
func (r Runtime) StopContainer(ctx context.Context, id podbridge.Identity, run backend.Run, opts backend.StopOptions) error {
	s, err := r.find(ctx, id)
	if err := cmp.Or(err, backend.CheckLease(ctx)); err != nil {
		return err
	}
	if latest := s.latest(run.Container); latest != nil && latest.restarts == run.Restarts {
		latest.stop(ctx, opts.GracePeriod)
	}
	return cancelled(ctx)
}

// Get returns the latest run of each container that has had one.
func (r Runtime) Get(ctx context.Context, id podbridge.Identity) (backend.Workload, error) {
	s, err := r.find(ctx, id)
	if err != nil {
		return backend.Workload{}, err
	}
	return s.workload(id), nil
}

// List returns this node's workloads, finished ones too.
func (r Runtime) List(ctx context.Context) (all []backend.Workload, _ error) {
	for key, s := range r.Sandboxes.Range {
		if id := key.(podbridge.Identity); id.OwnedBy(r.Cluster, r.Node) {
			all = append(all, s.(*sandbox).workload(id))
		}
	}
	return all, cancelled(ctx)
}

// Delete kills what still runs, and removes the sandbox.
func (r Runtime) Delete(ctx context.Context, id podbridge.Identity, _ backend.DeleteOptions) error {
	if err := backend.CheckLease(ctx); err != nil {
		return err
	}
	if s, err := r.find(ctx, id); err == nil {
		for _, c := range s.workload(id).Observation.Containers {
			s.latest(c.Name).stop(ctx, 0)
		}
		r.Sandboxes.Delete(id)
	}
	return cancelled(ctx)
}

// Capacity returns what the scheduler may put on the node.
func (r Runtime) Capacity(context.Context) (v1.ResourceList, error) {
	return v1.ResourceList{"cpu": resource.MustParse("1"), "memory": resource.MustParse("1Gi"), "pods": resource.MustParse("20")}, nil
}

func (r Runtime) find(ctx context.Context, id podbridge.Identity) (*sandbox, error) {
	if err := cancelled(ctx); err != nil {
		return nil, err
	}
	if s, exists := r.Sandboxes.Load(id); exists && id.OwnedBy(r.Cluster, r.Node) {
		return s.(*sandbox), nil
	}
	return nil, podbridge.Errorf(podbridge.ErrNotFound, "localexec: pod %s has no sandbox", id)
}

// cancelled gives the context's error a kind, as every error of a back end has.
func cancelled(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return podbridge.Errorf(podbridge.ErrTransient, "localexec: %w", err)
	}
	return nil
}
