// Package clientkit holds what the clients of all back ends do alike.
package clientkit

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/scrub"
	"github.com/podbridge/podbridge/plan"
)

// A Creation is the steps of a Create that differ from back end to back end. R is its request.
type Creation[R any] struct {
	// Backend starts the text of errors, as in "nomad".
	Backend string
	// Cluster and Node are those that the client serves.
	Cluster, Node string
	Translate     func(*plan.Plan) (R, []podbridge.Finding, error)
	// Mutate is the operator's hook, and may be nil.
	Mutate func(podbridge.Identity, R) error
	// Address returns all of a request that the client finds the workload by, or relies on,
	// each under a name for errors, as in "the label podbridge.uid". Mutate may add to it, but
	// may neither change nor remove any of it.
	Address func(R) map[string]string
	// Send makes the workload, unless it exists.
	Send func(context.Context, R) error
}

// Run carries out backend.Backend's Create. It refuses before any I/O, and its error holds
// none of the pod's secrets.
func (c Creation[R]) Run(ctx context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	request, findings, err := c.Prepare(p)
	if err != nil {
		return findings, err
	}
	return findings, scrub.Error(c.Send(ctx, request), p.Scrub)
}

// Prepare is the part of Run that does no I/O. It returns the request to send.
func (c Creation[R]) Prepare(p *plan.Plan) (R, []podbridge.Finding, error) {
	request, findings, err := c.Translate(p)
	if err != nil {
		return request, findings, err
	}
	id := p.Identity
	if !id.OwnedBy(c.Cluster, c.Node) {
		return request, findings, podbridge.Errorf(podbridge.ErrInvalid, "%s: pod %s was planned for node %q of cluster %q, but the client serves node %q of cluster %q",
			c.Backend, id, id.Node, id.Cluster, c.Node, cmp.Or(c.Cluster, podbridge.DefaultCluster))
	}
	return request, findings, scrub.Error(c.mutate(id, request), p.Scrub)
}

// mutate runs the operator's hook. Its error keeps its kind, so that a transient one is tried again.
func (c Creation[R]) mutate(id podbridge.Identity, request R) error {
	if c.Mutate == nil {
		return nil
	}
	before := maps.Clone(c.Address(request))
	if err := c.Mutate(id, request); err != nil {
		return podbridge.Errorf(cmp.Or(podbridge.KindOf(err), podbridge.ErrInvalid), "%s: Mutate: %w", c.Backend, err)
	}
	after := c.Address(request)
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if value, ok := after[name]; !ok || value != before[name] {
			return podbridge.Errorf(podbridge.ErrInvalid, "%s: Mutate may not change %s, which the client relies on", c.Backend, name)
		}
	}
	return nil
}
