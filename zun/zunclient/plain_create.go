package zunclient

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/zun"
)

const (
	// plainVersion is the first microversion that takes an entrypoint.
	plainVersion = "1.40"
	// maxAbandoned is how many rows one pod may leave that only an administrator can delete.
	maxAbandoned = 3
)

// errNoPlain says that Zun has refused a plain container because it offers the project none.
var errNoPlain = errors.New("the cloud has no plain containers")

// A plainCreation is one call of Create. The container is made without being started, so a
// twin never runs, and neither does a container that lacks its files.
type plainCreation struct {
	*Client
	plan *plan.Plan
	req  *zun.PlainRequest
	// pullBegan is set once the pull has been reported as started.
	pullBegan time.Time
	// uploaded is the UUID of the container that has its files.
	uploaded string
	// failure is why Zun could not make the container. The caller decides when to try again.
	failure error
}

func (c *Client) createPlain(ctx context.Context, p *plan.Plan, req *zun.PlainRequest) error {
	if _, kept, err := c.keepOneCapsule(ctx, p.Identity); kept || err != nil {
		return err
	}
	c.sweepLogins(ctx, p.Identity)
	job := plainCreation{Client: c, plan: p, req: req}
	if err := c.repeat(ctx, job.try); err != nil {
		return err
	}
	return job.failure
}

func (c *plainCreation) try(ctx context.Context) error {
	posted := false
	return c.poll(ctx, func(ctx context.Context) (done bool, err error) {
		twins, err := c.findPlain(ctx, c.plan.Identity)
		if err != nil {
			return false, err
		}
		one, found := primary(twins)
		switch {
		case !found && posted:
			return false, podbridge.Errorf(podbridge.ErrTransient, "zun: the container of %s was accepted, but has gone", c.plan.Identity)
		case !found:
			posted = true
			return false, c.post(ctx, len(twins))
		case one.complete():
			return true, nil
		case !one.startable():
			if err := c.removePlain(ctx, one.id, nil, ""); err != nil {
				return false, err
			}
			if one.Status == "Error" && !one.askedTo("delete") {
				c.failure = c.explain(ctx, one)
			}
			return c.failure != nil, nil
		case one.Status == "Creating":
			c.trace(ctx, backend.PullStarted, "")
			return false, nil
		}
		return true, c.start(ctx, one)
	})
}

func (c *plainCreation) post(ctx context.Context, abandoned int) error {
	id := c.plan.Identity
	if abandoned >= maxAbandoned {
		return invalid("Zun broke off %d requests to create the container of %s, and each left a row that only an administrator can delete; see Zun's log", abandoned, id)
	}
	for _, mount := range c.req.Container.Mounts {
		if err := c.checkVolume(ctx, mount); err != nil {
			return err
		}
	}
	req := c.req.Reveal()
	if req.Login != nil {
		uuid, err := c.storeLogin(ctx, c.plan, *req.Login)
		if err != nil {
			return err
		}
		req.Container.Registry = uuid
	}
	var body struct{ Container json.RawMessage }
	data, err := json.Marshal(req)
	if err == nil {
		err = json.Unmarshal(data, &body)
	}
	if err != nil {
		return invalid("encode the container of %s: %w", id, err)
	}
	_, err = c.session.send(ctx, call{
		op: "create the container of " + id.String(), method: http.MethodPost, path: "containers",
		version: plainVersion, body: body.Container, scrub: c.plan.Scrub,
	})
	if errors.Is(err, errAnswered) {
		c.afterRejection(ctx)
	}
	if c.lacksPlain(err) {
		return errNoPlain
	}
	return err
}

// afterRejection clears up once Zun has finished with a request that failed. What it can't
// do now is left to the next Create or Delete.
func (c *plainCreation) afterRejection(ctx context.Context) {
	twins, _ := c.findPlain(ctx, c.plan.Identity)
	for _, one := range twins {
		one.abandoned = true // That holds only for one that is unscheduled.
		c.remember(one)
	}
	if c.req.Login != nil {
		_ = c.removeLogins(ctx, c.plan.Identity)
	}
}

// start does not upload twice, since an earlier start may have got through after all.
func (c *plainCreation) start(ctx context.Context, one plain) error {
	if c.uploaded != one.UUID {
		c.trace(ctx, backend.PullDone, "")
		if err := c.upload(ctx, one, c.req.Uploads); err != nil {
			return err
		}
		c.uploaded = one.UUID
	}
	return c.act(ctx, one, "start", "")
}

// explain returns the error for a container that Zun could not make, and that is gone now.
func (c *plainCreation) explain(ctx context.Context, one plain) error {
	if c.req.Login != nil {
		_ = c.removeLogins(ctx, one.id) // The next Create or Delete tries again.
	}
	err := podbridge.Errorf(podbridge.ErrTransient, "zun: create the container of %s: %s", one.id, one.StatusReason)
	switch {
	case one.StatusReason == reasonNoHost, strings.HasPrefix(one.StatusReason, "Insufficient compute resources"):
		err.Kind = podbridge.ErrNoCapacity
	case one.StatusReason != reasonSchedulerError:
		_, container := one.observe()
		err.Reason = container.Reason
	}
	if err.Reason == "ErrImagePull" {
		c.trace(ctx, backend.PullFailed, c.plan.Scrub(one.StatusReason))
	}
	return err
}

// trace reports a stage of the pull, which Zun makes for every container.
func (c *plainCreation) trace(ctx context.Context, stage backend.PullStage, message string) {
	container := c.plan.Containers[0]
	pull := backend.Pull{Container: container.Name, Image: container.Image.Value, Stage: backend.PullStarted}
	onPull := backend.TraceOf(ctx).OnPull
	if c.pullBegan.IsZero() {
		c.pullBegan = time.Now()
		onPull(pull)
	}
	if stage != backend.PullStarted {
		pull.Stage, pull.Message, pull.Took = stage, message, time.Since(c.pullBegan)
		onPull(pull)
	}
}

// keepOrClearPlain reports whether the pod has a plain container that stands for it, and
// otherwise removes any that it has, to make way for a capsule.
func (c *Client) keepOrClearPlain(ctx context.Context, id podbridge.Identity) (kept bool, err error) {
	twins, err := c.findPlain(ctx, id)
	if len(twins) == 0 || slices.ContainsFunc(twins, plain.complete) {
		return len(twins) > 0, err
	}
	return false, c.deletePlain(ctx, id, nil)
}

// checkVolume asks Cinder whether Zun could attach a volume. Zun asks only after it has
// written the container's row, which then can't be deleted. Without a clear answer, Zun decides.
func (c *Client) checkVolume(ctx context.Context, mount zun.PlainMount) error {
	if mount.Type == "bind" {
		return nil
	}
	uuid := mount.Source
	attached, err := c.session.volumeAttached(ctx, uuid)
	switch {
	case podbridge.KindOf(err) == podbridge.ErrNotFound:
		return invalid("Cinder has no volume %s", uuid)
	case attached:
		return clientkit.Because("ContainerCreating", podbridge.ErrTransient, "zun: Cinder volume %s is still attached elsewhere", uuid)
	}
	return nil
}
