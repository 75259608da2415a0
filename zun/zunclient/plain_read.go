package zunclient

import (
	"cmp"
	"context"
	"slices"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/zun"
	"github.com/podbridge/podbridge/zun/internal/record"
)

// plainWorkload sums up one pod's plain containers, of which none is abandoned.
func plainWorkload(twins []plain) backend.Workload {
	one, _ := primary(twins)
	if !one.complete() {
		return incomplete(one.id, one.StatusReason)
	}
	return backend.Workload{Identity: one.id, Observation: zun.ObservePlain(one.PlainState), Duties: one.record.Duties, NeedsAdvance: len(twins) > 1}
}

// findPlain returns the pod's plain containers as they are now, with their actions.
func (c *Client) findPlain(ctx context.Context, id podbridge.Identity) ([]plain, error) {
	rows, err := c.lookUpPlain(ctx, id)
	var found []plain
	for _, row := range rows {
		one, err := c.inspect(ctx, row)
		if podbridge.KindOf(err) == podbridge.ErrNotFound {
			continue
		}
		if err != nil {
			return nil, err
		}
		found = append(found, one)
	}
	return found, err
}

// lookUpPlain is findPlain without the actions. It takes one call for a container that runs.
func (c *Client) lookUpPlain(ctx context.Context, id podbridge.Identity) ([]plain, error) {
	name := zun.CapsuleName(id)
	found, err := containers.find(ctx, c, name, c.sameCluster(id))
	if c.lacksPlain(err) {
		return nil, nil
	}
	if err != nil || slices.ContainsFunc(found, plain.started) {
		return found, err
	}
	stopped, err := containers.find(ctx, c, name+record.StoppedSuffix, c.sameCluster(id))
	if err != nil {
		return nil, err
	}
	// One that was renamed between the two calls was found by both.
	found = slices.DeleteFunc(found, func(one plain) bool {
		return slices.ContainsFunc(stopped, func(other plain) bool { return other.UUID == one.UUID })
	})
	return append(found, stopped...), nil
}

// lacksPlain reports whether an error says that the project has no plain containers, by the
// cloud's policy or its age. It can't say so once the client has read one.
func (c *Client) lacksPlain(err error) bool {
	denied := forbidden(err) || podbridge.KindOf(err) == podbridge.ErrUnsupported
	return denied && !c.cfg.Translate.PlainContainers && c.statuses.Len() == 0
}

// reread has Zun ask Docker about a container, and store the answer.
func (c *Client) reread(ctx context.Context, one plain) (plain, error) {
	found, err := containers.show(ctx, c, one.UUID, c.ours)
	if len(found) == 0 {
		return plain{}, cmp.Or(err, notFound(one.id))
	}
	return found[0], err
}

// inspect adds the actions. A container that does not run is then read again, so that its
// exit is known to be that of the latest start.
func (c *Client) inspect(ctx context.Context, one plain) (plain, error) {
	history, err := get(ctx, c, "get the actions of "+one.id.String(), one.path("/container_actions"), func(s zun.PlainState) bool { return s.Actions != nil })
	if err == nil && one.Status != "Running" {
		one, err = c.reread(ctx, one)
	}
	if err != nil {
		return plain{}, err
	}
	one.Actions = history.Actions
	return c.remember(one), nil
}

// container returns the pod's plain container for a call that capsules don't have. An empty
// name stands for the pod's only container.
func (c *Client) container(ctx context.Context, id podbridge.Identity, name, what string) (plain, error) {
	twins, err := c.lookUpPlain(ctx, id)
	if err == nil && len(twins) > 1 {
		twins, err = c.findPlain(ctx, id)
	}
	if err != nil {
		return plain{}, err
	}
	one, found := primary(twins)
	if !found {
		if others, err := c.findCapsules(ctx, id); len(others) == 0 {
			return plain{}, cmp.Or(err, notFound(id))
		}
		return plain{}, podbridge.Errorf(podbridge.ErrUnsupported, "zun: the pod is a capsule, which has no %s; only a plain container has", what)
	}
	if cmp.Or(name, one.record.Container) != one.record.Container {
		return plain{}, podbridge.Errorf(podbridge.ErrNotFound, "zun: pod %s has no container %q", id, name)
	}
	return one, nil
}

// inspectedContainer is container with the actions.
func (c *Client) inspectedContainer(ctx context.Context, id podbridge.Identity, name, what string) (plain, error) {
	one, err := c.container(ctx, id, name, what)
	if err != nil {
		return plain{}, err
	}
	return c.inspect(ctx, one)
}
