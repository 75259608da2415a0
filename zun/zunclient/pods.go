package zunclient

import (
	"context"
	"errors"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/zun"
)

// maxWait ends a wait for Zun that the caller's context does not, after any grace period.
const maxWait = 5 * time.Minute

// Create makes the pod's capsule or plain container, unless it has either. For a plain
// container it waits until the image has been pulled. Where Zun turns out to have no plain
// containers, the pod is translated again as one that needs a capsule.
//
// Zun has no idempotency key, and names need not be unique. So Create looks before each
// request and after it, and of twins keeps the oldest. It removes what a failed request
// left behind. If Zun finds no host, or the quota is used up, the error is
// podbridge.ErrNoCapacity.
func (c *Client) Create(ctx context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	cfg, noPlain := c.cfg.Translate, false
	creation := clientkit.Creation[*zun.PodRequest]{
		Backend:   "zun",
		Cluster:   c.cfg.Cluster,
		Node:      c.cfg.Node,
		Translate: func(p *plan.Plan) (*zun.PodRequest, []podbridge.Finding, error) { return zun.TranslatePod(p, cfg) },
		Mutate:    c.mutate,
		Address:   address,
		Send: func(ctx context.Context, req *zun.PodRequest) error {
			err := c.locks.Do(ctx, p.Identity, func() error { return c.create(ctx, p, req) })
			noPlain = errors.Is(err, errNoPlain)
			return err
		},
	}
	findings, err := creation.Run(ctx, p)
	if noPlain {
		cfg.CapsulesOnly = true
		return creation.Run(ctx, p)
	}
	return findings, err
}

func (c *Client) create(ctx context.Context, p *plan.Plan, req *zun.PodRequest) error {
	if err := c.checkOldProvider(ctx, p.Identity); err != nil {
		return err
	}
	if req.Capsule != nil {
		return c.createCapsule(ctx, p, req.Capsule)
	}
	return c.createPlain(ctx, p, req.Plain)
}

// checkOldProvider keeps a pod from running twice. Virtual-kubelet's own OpenStack provider
// named a capsule "namespace-name", and labelled it so.
func (c *Client) checkOldProvider(ctx context.Context, id podbridge.Identity) error {
	found, err := collection[header](capsules).find(ctx, c, id.Namespace+"-"+id.Name, func(h header) bool {
		return h.Labels["NodeName"] == id.Node && h.Labels["Namespace"] == id.Namespace && h.Labels["PodName"] == id.Name
	})
	if len(found) == 0 {
		return err
	}
	return clientkit.Because("ContainerCreating", podbridge.ErrTransient,
		"zun: virtual-kubelet's own OpenStack provider runs this pod, so it starts here only after: openstack capsule delete %s", found[0].UUID)
}

func (c *Client) mutate(id podbridge.Identity, req *zun.PodRequest) error {
	switch {
	case req.Plain != nil && c.cfg.MutatePlain != nil:
		return c.cfg.MutatePlain(id, req.Plain)
	case req.Capsule != nil && c.cfg.Mutate != nil:
		return c.cfg.Mutate(id, req.Capsule)
	}
	return nil
}

// address returns what the client finds a workload by.
func address(r *zun.PodRequest) map[string]string {
	parts := map[string]string{}
	var labels map[string]string
	if r.Plain != nil {
		parts["the container's name"], labels = r.Plain.Container.Name, r.Plain.Container.Labels
	} else {
		parts["the capsule's name"], labels = r.Capsule.Template.Metadata.Name, r.Capsule.Template.Metadata.Labels
	}
	for key, value := range labels {
		parts["the label "+key] = value
	}
	return parts
}

// Get returns the pod's plain container or capsule.
func (c *Client) Get(ctx context.Context, id podbridge.Identity) (backend.Workload, error) {
	plains, err := c.findPlain(ctx, id)
	var others []capsule
	if err == nil && len(withoutAbandoned(plains)) == 0 {
		others, err = c.findCapsules(ctx, id)
	}
	if err != nil {
		return backend.Workload{}, err
	}
	if found := c.workloads(plains, others); len(found) > 0 {
		return found[0], nil
	}
	return backend.Workload{}, notFound(id)
}

// List returns a workload for each of the node's pods, of either kind. Zun can't filter by
// label, so it reads all of the project's, at one call for each page. Zun's list of plain
// containers is up to a minute old, so List also reads those that are starting or have
// stopped, and up to 64 running ones in turn.
func (c *Client) List(ctx context.Context) ([]backend.Workload, error) {
	others, err := capsules.list(ctx, c, "", c.ours)
	if err != nil {
		return nil, err
	}
	plains, err := c.listPlain(ctx)
	if err != nil {
		return nil, err
	}
	return c.workloads(plains, others), nil
}

// workloads returns one workload for each pod. For a pod that has both kinds, that is its plain container.
func (c *Client) workloads(plains []plain, others []capsule) []backend.Workload {
	var all []backend.Workload
	isPlain := map[podbridge.Identity]bool{}
	for _, twins := range byPod(withoutAbandoned(plains), func(one plain) podbridge.Identity { return one.id }) {
		all, isPlain[twins[0].id] = append(all, plainWorkload(twins)), true
	}
	for _, twins := range byPod(others, capsule.id) {
		if !isPlain[twins[0].id()] {
			all = append(all, c.capsuleWorkload(twins))
		}
	}
	for i := range all {
		all[i].Observation.Unrouted = all[i].Observation.Unrouted && !c.cfg.Translate.RouteToPods
	}
	return all
}

// Advance removes the twins of a pod's workload. One appears when a request that was
// given up for lost reaches Zun after Create has returned.
func (c *Client) Advance(ctx context.Context, id podbridge.Identity) error {
	return c.locks.Do(ctx, id, func() error {
		if _, _, err := c.keepOneCapsule(ctx, id); err != nil {
			return err
		}
		return c.removePlainTwins(ctx, id)
	})
}

// Delete removes the pod's workload and any twin, and waits until Zun no longer shows them,
// for five minutes at most after the grace period. A capsule gets no grace period.
func (c *Client) Delete(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	if !id.OwnedBy(c.cfg.Cluster, c.cfg.Node) {
		return nil
	}
	return c.locks.Do(ctx, id, func() error {
		if err := c.deletePlain(ctx, id, opts.GracePeriod); err != nil {
			return err
		}
		return c.removeCapsules(ctx, id, func(capsule) bool { return false })
	})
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
