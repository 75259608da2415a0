package zunclient

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/zun"
)

func (c *Client) createCapsule(ctx context.Context, p *plan.Plan, req *zun.Request) error {
	if kept, err := c.keepOrClearPlain(ctx, p.Identity); kept || err != nil {
		return err
	}
	job := capsuleCreation{Client: c, id: p.Identity, post: call{
		op: "create the capsule of " + p.Identity.String(), method: http.MethodPost, path: "capsules",
		version: versionFor(req), body: req.Reveal(), scrub: p.Scrub,
	}}
	return c.repeat(ctx, job.try)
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

// A capsuleCreation is one call of Create.
type capsuleCreation struct {
	*Client
	id   podbridge.Identity
	post call
	// unsure is set once a request got no answer from Zun, and so may yet take effect.
	unsure bool
}

func (c *capsuleCreation) try(ctx context.Context) error {
	if kept, err := c.keepOrClearCapsules(ctx, c.id); kept || err != nil {
		return err
	}
	if _, err := c.session.send(ctx, c.post); err != nil {
		c.afterFailure(ctx, err)
		return err
	}
	found, kept, err := c.keepOneCapsule(ctx, c.id)
	if kept || err != nil {
		return err
	}
	if err := c.removeCapsules(ctx, c.id, c.usable); err != nil {
		return err
	}
	if slices.ContainsFunc(found, func(one capsule) bool { return one.StatusReason == reasonNoHost }) {
		return podbridge.Errorf(podbridge.ErrNoCapacity, "zun: %s: %s", c.post.op, reasonNoHost)
	}
	return podbridge.Errorf(podbridge.ErrTransient, "zun: %s: the request was accepted, but no capsule reached a host", c.post.op)
}

// keepOrClearCapsules reports whether the pod has a capsule that stands for it, and otherwise
// removes any that it has.
func (c *Client) keepOrClearCapsules(ctx context.Context, id podbridge.Identity) (kept bool, err error) {
	found, kept, err := c.keepOneCapsule(ctx, id)
	if kept || len(found) == 0 {
		return kept, err
	}
	return false, c.removeCapsules(ctx, id, c.usable)
}

// keepOneCapsule looks for the pod's capsules. If one is usable, it removes the others.
func (c *Client) keepOneCapsule(ctx context.Context, id podbridge.Identity) (found []capsule, kept bool, err error) {
	found, err = c.settledCapsules(ctx, id)
	if err != nil {
		return nil, false, err
	}
	i := slices.IndexFunc(found, c.usable)
	if i >= 0 && len(found) > 1 {
		err = c.removeCapsules(ctx, id, func(one capsule) bool { return one.UUID == found[i].UUID })
	}
	return found, i >= 0, err
}

// settledCapsules returns the pod's capsules once Zun has finished with their create requests.
// One that it has not finished with after a whole timeout is taken for broken off.
func (c *Client) settledCapsules(ctx context.Context, id podbridge.Identity) (found []capsule, err error) {
	deadline := time.Now().Add(c.session.timeout())
	err = c.poll(ctx, func(ctx context.Context) (bool, error) {
		var err error
		found, err = c.findCapsules(ctx, id)
		return !slices.ContainsFunc(found, capsule.unfinished) || time.Now().After(deadline), err
	})
	return found, err
}

// afterFailure removes the row that Zun writes before it has checked a request.
func (c *capsuleCreation) afterFailure(ctx context.Context, failure error) {
	switch {
	case !errors.Is(failure, errAnswered):
		c.unsure = true
	case !errors.Is(failure, errTaken):
		// The row may look like a capsule that is starting. So may that of an earlier try.
		spare := func(one capsule) bool { return c.usable(one) && (c.unsure || one.Status != "Creating") }
		_ = c.removeCapsules(ctx, c.id, spare) // What stays is listed, and goes with the next Create or Delete.
	}
}
