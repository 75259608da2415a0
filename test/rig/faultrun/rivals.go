package faultrun

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
)

// Two rivals share the back end and the node's name for the whole run. One is a leader that
// has lost its lease, and the other is a node of another cluster. Neither knows any pod, so each
// takes every workload for a leftover. If one of them removes any, the audit sees it vanish.

const otherStamp = "uid-of-another-cluster"

func lostLease() error { return podbridge.Errorf(podbridge.ErrTransient, "the lease is lost") }

// startRivals returns a function that ends them.
func (r *run) startRivals(ctx context.Context) (stop func(), err error) {
	transport := r.proxy.Client()
	client, err := r.connect(transport)
	if err != nil {
		return nil, err
	}
	var rivals []*provider.Provider
	for _, cfg := range []provider.Config{{Node: plan.Node{ClusterUID: stamp}, Lease: lostLease}, {Node: plan.Node{ClusterUID: otherStamp}}} {
		cfg.Node.Cluster, cfg.Node.Name = Cluster, Node
		cfg.Pods = func(_, _ string) (*v1.Pod, error) { return nil, podbridge.ErrNotFound }
		cfg.PollInterval, cfg.SettleTime = 500*time.Millisecond, 100*time.Millisecond
		// Without the client's other abilities, a rival only lists and deletes.
		rival, err := provider.New(struct{ backend.Backend }{client}, cfg)
		if err != nil {
			return nil, err
		}
		rivals = append(rivals, rival)
	}

	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, rival := range rivals {
		running.Go(func() { r.audit.noteError("a rival's Run", rival.Run(ctx)) })
	}
	running.Go(func() { r.deleteAsRivals(ctx, client) })
	return func() {
		cancel()
		running.Wait()
		transport.CloseIdleConnections()
	}, nil
}

// tempt offers the rivals a workload, if they are idle.
func (r *run) tempt(workloads []Workload) {
	if len(workloads) == 0 {
		return
	}
	select {
	case r.targets <- workloads[r.ended%len(workloads)].Identity:
	default:
	}
}

// deleteAsRivals makes the calls that a provider's own checks would hold back, since the client
// must refuse them too. What it answers does not matter, only what it does.
func (r *run) deleteAsRivals(ctx context.Context, client backend.Backend) {
	for {
		select {
		case <-ctx.Done():
			return
		case id := <-r.targets:
			_ = client.Delete(backend.WithLease(ctx, lostLease), id, backend.DeleteOptions{})
			id.ClusterUID = otherStamp
			_ = client.Delete(ctx, id, backend.DeleteOptions{})
		}
	}
}
