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
	id := p.Identity
	post := call{
		op: "create the capsule of " + id.String(), method: http.MethodPost, path: "capsules",
		version: versionFor(req), body: req.Reveal(), scrub: p.Scrub,
	}
	unsure := false // It is set once a request got no answer from Zun, and so may yet take effect.
	return c.repeat(ctx, func(ctx context.Context) error {
		if _, kept, err := c.keepOneCapsule(ctx, id); kept || err != nil {
			return err
		}
		if _, err := c.session.send(ctx, post); err != nil {
			unsure = unsure || !errors.Is(err, errAnswered)
			if errors.Is(err, errAnswered) && !errors.Is(err, errTaken) {
				// Zun writes a row before it has checked a request. That may look like a capsule that is
				// starting, and so may the row of an earlier try.
				spare := func(one capsule) bool { return c.usable(one) && (unsure || one.Status != "Creating") }
				_ = c.removeCapsules(ctx, id, spare) // What stays is listed, and goes with the next Create or Delete.
			}
			return err
		}
		found, kept, err := c.keepOneCapsule(ctx, id)
		switch {
		case kept || err != nil:
			return err
		case slices.ContainsFunc(found, func(one capsule) bool { return one.StatusReason == reasonNoHost }):
			return podbridge.Errorf(podbridge.ErrNoCapacity, "zun: %s: %s", post.op, reasonNoHost)
		}
		return podbridge.Errorf(podbridge.ErrTransient, "zun: %s: the request was accepted, but no capsule reached a host", post.op)
	})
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

// keepOneCapsule removes the pod's capsules but for the oldest usable one, and returns those that it had.
//
// It first waits until Zun has finished with their create requests. One that it has not finished
// with after a whole timeout is taken for broken off.
func (c *Client) keepOneCapsule(ctx context.Context, id podbridge.Identity) (found []capsule, kept bool, err error) {
	deadline := time.Now().Add(c.session.timeout())
	err = c.poll(ctx, func(ctx context.Context) (_ bool, err error) {
		found, err = c.findCapsules(ctx, id)
		return !slices.ContainsFunc(found, capsule.unfinished) || time.Now().After(deadline), err
	})
	i := slices.IndexFunc(found, c.usable)
	switch {
	case err != nil:
	case i < 0 && len(found) > 0:
		err = c.removeCapsules(ctx, id, c.usable)
	case len(found) > 1:
		err = c.removeCapsules(ctx, id, func(one capsule) bool { return one.UUID == found[i].UUID })
	}
	return found, i >= 0, err
}
