package zunclient

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/internal/scrub"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/zun"
)

// Create makes the pod's capsule, unless it has one.
//
// Zun has no idempotency key, and names need not be unique. So Create looks before each
// request and after it, and of twins keeps the oldest. It removes what a failed request
// left behind. If Zun finds no host, the error is podbridge.ErrNoCapacity.
func (c *Client) Create(ctx context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	req, findings, err := zun.Translate(p, c.cfg.Translate)
	if err != nil {
		return findings, err
	}
	id := p.Identity
	if !c.owns(id) {
		return findings, invalid("pod %s was planned for node %q of cluster %q, which is not this client's", id, id.Node, id.Cluster)
	}
	if err := c.mutate(req, id); err != nil {
		return findings, scrub.Error(err, p.Scrub)
	}
	done, err := c.turns.take(ctx, id)
	if err != nil {
		return findings, err
	}
	defer done()
	job := creation{Client: c, id: id, post: call{
		op: "create the capsule of " + id.String(), method: http.MethodPost, path: "capsules",
		version: versionFor(req), body: req.Reveal(), scrub: p.Scrub,
	}}
	_, err = retry.Stream(ctx, c.cfg.Retry, func(ctx context.Context) (struct{}, error) { return struct{}{}, job.try(ctx) })
	return findings, err
}

// Advance removes the twins of a pod's capsule. One appears when a request that was
// given up for lost reaches Zun after Create has returned.
func (c *Client) Advance(ctx context.Context, id podbridge.Identity) error {
	done, err := c.turns.take(ctx, id)
	if err != nil {
		return err
	}
	defer done()
	_, _, err = (&creation{Client: c, id: id}).keepOne(ctx)
	return err
}

func (c *Client) mutate(req *zun.Request, id podbridge.Identity) error {
	if c.cfg.Mutate == nil {
		return nil
	}
	if err := c.cfg.Mutate(id, req); err != nil {
		kind := podbridge.KindOf(err)
		if kind == "" {
			kind = podbridge.ErrInvalid
		}
		return podbridge.Errorf(kind, "zun: the Mutate hook: %w", err)
	}
	meta := req.Template.Metadata
	if one, ok := c.claim(zun.State{Name: meta.Name, Labels: meta.Labels}); !ok || one.Name != zun.CapsuleName(id) {
		return invalid("the Mutate hook changed the capsule's name or identity labels, so it could not be found again")
	}
	return nil
}

// versionFor returns the oldest microversion whose servers carry out the request. An
// older server then refuses it, where it would otherwise leave out the init containers.
func versionFor(req *zun.Request) string {
	spec := &req.Template.Spec
	interactive := func(c zun.Container) bool { return c.Stdin || c.TTY }
	switch {
	case slices.ContainsFunc(spec.Containers, interactive), slices.ContainsFunc(spec.InitContainers, interactive):
		return "1.37"
	case len(spec.InitContainers) > 0:
		return "1.34"
	}
	return baseVersion
}

// A creation is one call of Create.
type creation struct {
	*Client
	id   podbridge.Identity
	post call
	// unsure is set once a request got no answer from Zun, and so may yet take effect.
	unsure bool
}

func (c *creation) try(ctx context.Context) error {
	if found, kept, err := c.keepOne(ctx); kept || err != nil {
		return err
	} else if len(found) > 0 {
		if err := c.remove(ctx, c.id, c.usable); err != nil {
			return err
		}
	}
	if _, err := c.session.send(ctx, c.post); err != nil {
		c.afterFailure(ctx, err)
		return err
	}
	found, kept, err := c.keepOne(ctx)
	if kept || err != nil {
		return err
	}
	if err := c.remove(ctx, c.id, c.usable); err != nil {
		return err
	}
	if slices.ContainsFunc(found, func(one capsule) bool { return one.StatusReason == reasonNoHost }) {
		return podbridge.Errorf(podbridge.ErrNoCapacity, "zun: %s: %s", c.post.op, reasonNoHost)
	}
	return podbridge.Errorf(podbridge.ErrTransient, "zun: %s: the request was accepted, but no capsule reached a host", c.post.op)
}

// keepOne looks for the pod's capsules. If one is usable, it removes the others.
func (c *creation) keepOne(ctx context.Context) (found []capsule, kept bool, err error) {
	if found, err = c.settled(ctx); err != nil {
		return nil, false, err
	}
	i := slices.IndexFunc(found, c.usable)
	if i >= 0 && len(found) > 1 {
		err = c.remove(ctx, c.id, func(one capsule) bool { return one.UUID == found[i].UUID })
	}
	return found, i >= 0, err
}

// settled returns the pod's capsules once Zun has finished with their create requests.
// One that it has not finished with after a whole timeout is taken for broken off.
func (c *creation) settled(ctx context.Context) (found []capsule, err error) {
	deadline := time.Now().Add(c.session.timeout())
	err = retry.Poll(ctx, c.cfg.Retry, func(ctx context.Context) (bool, error) {
		var err error
		found, err = c.find(ctx, c.id)
		return !slices.ContainsFunc(found, capsule.unfinished) || time.Now().After(deadline), err
	})
	return found, err
}

// afterFailure removes the row that Zun writes before it has checked a request.
func (c *creation) afterFailure(ctx context.Context, failure error) {
	switch {
	case !errors.Is(failure, errAnswered):
		c.unsure = true
	case !errors.Is(failure, errTaken):
		// The row may look like a capsule that is starting. So may that of an earlier try.
		spare := func(one capsule) bool { return c.usable(one) && (c.unsure || one.Status != "Creating") }
		_ = c.remove(ctx, c.id, spare) // What stays is listed, and goes with the next Create or Delete.
	}
}
