package zunclient

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/zun"
)

// maxWait ends a wait for Zun that the caller's context does not, after any grace period.
const maxWait = 5 * time.Minute

// A request is for one of the two kinds of workload.
type request struct {
	capsule *zun.Request
	plain   *zun.PlainRequest
}

// Create makes the pod's capsule or plain container, unless it has either. For a plain
// container it waits until the image has been pulled.
//
// Zun has no idempotency key, and names need not be unique. So Create looks before each
// request and after it, and of twins keeps the oldest. It removes what a failed request
// left behind. If Zun finds no host, or the quota is used up, the error is
// podbridge.ErrNoCapacity.
func (c *Client) Create(ctx context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	return clientkit.Creation[request]{
		Backend:   "zun",
		Cluster:   c.cfg.Cluster,
		Node:      c.cfg.Node,
		Translate: c.translate,
		Mutate:    c.mutate,
		Address:   request.address,
		Locks:     &c.locks,
		Send: func(ctx context.Context, req request) error {
			if req.plain != nil {
				return c.createPlain(ctx, p, req.plain)
			}
			return c.createCapsule(ctx, p, req.capsule)
		},
	}.Run(ctx, p)
}

// translate prefers a plain container where the settings and the pod allow one. A pod that
// only a capsule can run, such as one with an image's digest, still gets that.
func (c *Client) translate(p *plan.Plan) (request, []podbridge.Finding, error) {
	asCapsule := func() (request, []podbridge.Finding, error) {
		req, findings, err := zun.Translate(p, c.cfg.Translate)
		return request{capsule: req}, findings, err
	}
	if !c.cfg.Translate.PlainContainers || len(p.InitContainers)+len(p.Containers) > 1 {
		return asCapsule()
	}
	req, findings, err := zun.TranslatePlain(p, c.cfg.Translate)
	if podbridge.KindOf(err) == podbridge.ErrRefused {
		other, otherFindings, otherErr := asCapsule()
		if podbridge.KindOf(otherErr) != podbridge.ErrRefused {
			return other, otherFindings, otherErr
		}
	}
	return request{plain: req}, findings, err
}

func (c *Client) mutate(id podbridge.Identity, req request) error {
	switch {
	case req.plain != nil && c.cfg.MutatePlain != nil:
		return c.cfg.MutatePlain(id, req.plain)
	case req.capsule != nil && c.cfg.Mutate != nil:
		return c.cfg.Mutate(id, req.capsule)
	}
	return nil
}

// address returns what the client finds a workload by.
func (r request) address() map[string]string {
	address := map[string]string{}
	var labels map[string]string
	if r.plain != nil {
		address["the container's name"], labels = r.plain.Container.Name, r.plain.Container.Labels
	} else {
		address["the capsule's name"], labels = r.capsule.Template.Metadata.Name, r.capsule.Template.Metadata.Labels
	}
	for key, value := range labels {
		address["the label "+key] = value
	}
	return address
}

// Get returns the pod's capsule or plain container.
func (c *Client) Get(ctx context.Context, id podbridge.Identity) (backend.Workload, error) {
	kinds := []func(context.Context, podbridge.Identity) (backend.Workload, bool, error){c.getCapsule, c.getPlain}
	if c.cfg.Translate.PlainContainers {
		slices.Reverse(kinds)
	}
	for _, get := range kinds {
		w, found, err := get(ctx, id)
		if found || err != nil {
			return w, err
		}
	}
	return backend.Workload{}, notFound(id)
}

// List returns a workload for each of the node's pods, of either kind. Zun can't filter by
// label, so it reads all of the project's, at one call for each page. Zun's list of plain
// containers is up to a minute old, so List also reads those that are starting or have
// stopped, and up to 64 running ones in turn.
func (c *Client) List(ctx context.Context) ([]backend.Workload, error) {
	preferred, err := c.listCapsuleWorkloads(ctx)
	if err != nil {
		return nil, err
	}
	others, err := c.listPlainWorkloads(ctx)
	if err != nil {
		return nil, err
	}
	if c.cfg.Translate.PlainContainers {
		preferred, others = others, preferred
		c.sweepLogins(ctx)
	}
	// A pod that has both kinds is shown as Get shows it.
	rest := make(map[podbridge.Identity]backend.Workload, len(others))
	for _, w := range others {
		rest[w.Identity] = w
	}
	for _, w := range preferred {
		delete(rest, w.Identity)
	}
	return slices.AppendSeq(preferred, maps.Values(rest)), nil
}

// Advance removes the twins of a pod's workload. One appears when a request that was
// given up for lost reaches Zun after Create has returned.
func (c *Client) Advance(ctx context.Context, id podbridge.Identity) error {
	return c.locked(ctx, id, func() error {
		if _, _, err := c.keepOneCapsule(ctx, id); err != nil {
			return err
		}
		return c.removePlainTwins(ctx, id)
	})
}

// Delete removes the pod's workload and any twin, and waits until Zun no longer shows them,
// for five minutes at most after the grace period. A capsule gets no grace period.
func (c *Client) Delete(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	if !c.owns(id) {
		return nil
	}
	return c.locked(ctx, id, func() error {
		if err := c.deletePlain(ctx, id, opts.GracePeriod); err != nil {
			return err
		}
		return c.removeCapsules(ctx, id, func(capsule) bool { return false })
	})
}

func (c *Client) locked(ctx context.Context, id podbridge.Identity, work func() error) error {
	unlock, err := c.locks.Lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	return work()
}

// byPod groups workloads by their pods, and keeps their order.
func byPod[T any](all []T, identity func(T) podbridge.Identity) [][]T {
	var groups [][]T
	position := make(map[podbridge.Identity]int, len(all))
	for _, one := range all {
		at, twin := position[identity(one)]
		if !twin {
			at = len(groups)
			position[identity(one)] = at
			groups = append(groups, nil)
		}
		groups[at] = append(groups[at], one)
	}
	return groups
}

func notFound(id podbridge.Identity) error {
	return podbridge.Errorf(podbridge.ErrNotFound, "zun: pod %s has no capsule or container", id)
}
