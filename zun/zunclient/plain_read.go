package zunclient

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/zun"
	"github.com/podbridge/podbridge/zun/internal/record"
)

func (c *Client) getPlain(ctx context.Context, id podbridge.Identity) (backend.Workload, bool, error) {
	twins, err := c.findPlain(ctx, id)
	w, found := plainWorkload(twins)
	return w, found, err
}

// plainWorkload sums up one pod's plain containers.
func plainWorkload(twins []plain) (backend.Workload, bool) {
	one, found := primary(twins)
	if !found {
		return backend.Workload{}, false
	}
	if !one.complete() {
		return incomplete(one.id, one.StatusReason), true
	}
	seen, container := one.observe()
	w := backend.Workload{Identity: one.id, Observation: seen, Duties: one.record.Duties, NeedsAdvance: len(withoutAbandoned(twins)) > 1}
	if container.Last != nil {
		w.AwaitsRestart = []backend.Run{{Container: container.Name, Restarts: container.Restarts}}
	}
	return w, true
}

// findPlain returns the pod's plain containers as they are now, with their actions.
func (c *Client) findPlain(ctx context.Context, id podbridge.Identity) ([]plain, error) {
	rows, err := c.lookUpPlain(ctx, id)
	if err != nil {
		return nil, err
	}
	return c.inspectAll(ctx, rows)
}

func (c *Client) inspectAll(ctx context.Context, rows []plain) ([]plain, error) {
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
	return found, nil
}

// lookUpPlain is findPlain without the actions. It takes one call for a container that runs.
func (c *Client) lookUpPlain(ctx context.Context, id podbridge.Identity) ([]plain, error) {
	if !c.owns(id) {
		return nil, nil
	}
	name := zun.CapsuleName(id)
	found, err := c.named(ctx, id, name)
	if err != nil || slices.ContainsFunc(found, plain.started) {
		return found, err
	}
	stopped, err := c.named(ctx, id, name+record.StoppedSuffix)
	if err != nil {
		return nil, err
	}
	// One that was renamed between the two calls was found by both.
	found = slices.DeleteFunc(found, func(one plain) bool {
		return slices.ContainsFunc(stopped, func(other plain) bool { return other.UUID == one.UUID })
	})
	return append(found, stopped...), nil
}

func (c *Client) named(ctx context.Context, id podbridge.Identity, name string) ([]plain, error) {
	one, err := c.showPlain(ctx, id, name)
	switch {
	case podbridge.KindOf(err) == podbridge.ErrNotFound, c.plainForbidden(err):
		return nil, nil
	case err == nil && one.Name == name && c.oursPlain(plainHeader(&one.PlainState)):
		return []plain{one}, nil
	case !errors.Is(err, errConflict):
		return nil, err
	}
	// Several have the name.
	rows, err := c.listPlain(ctx, name)
	if err != nil {
		return nil, err
	}
	var found []plain
	for _, row := range rows {
		one, err := c.showPlain(ctx, id, row.UUID)
		if err == nil {
			found = append(found, one)
		} else if podbridge.KindOf(err) != podbridge.ErrNotFound {
			return nil, err
		}
	}
	return found, nil
}

// plainForbidden reports whether the cloud's policy keeps the project from plain containers
// that the node does not use anyway.
func (c *Client) plainForbidden(err error) bool {
	return !c.cfg.Translate.PlainContainers && forbidden(err)
}

func (c *Client) oursPlain(h header) bool {
	h.Name = strings.TrimSuffix(h.Name, record.StoppedSuffix)
	return c.ours(h)
}

// showPlain has Zun ask Docker, and store the answer.
func (c *Client) showPlain(ctx context.Context, id podbridge.Identity, ref string) (plain, error) {
	state, err := show(ctx, c, "get the container of "+id.String(), "containers/"+url.PathEscape(ref), plainHeader)
	return newPlain(state), err
}

// inspect adds the actions. A container that does not run is then read again, so that its
// exit is known to be that of the latest start.
func (c *Client) inspect(ctx context.Context, one plain) (plain, error) {
	actions, err := retry.Do(ctx, c.cfg.Retry, func(ctx context.Context) ([]zun.Action, error) {
		op := "get the actions of " + one.id.String()
		answer, err := get[zun.PlainState](ctx, c, op, one.path("/container_actions"))
		if err == nil && answer.Actions == nil {
			err = podbridge.Errorf(podbridge.ErrTransient, "zun: %s: the answer holds none", op)
		}
		return answer.Actions, err
	})
	if err == nil && one.Status != "Running" {
		one, err = c.showPlain(ctx, one.id, one.UUID)
	}
	if err != nil {
		return plain{}, err
	}
	one.Actions = actions
	return c.remember(one), nil
}

// container returns the pod's plain container for a call that capsules don't have. An empty
// name stands for the pod's only container.
func (c *Client) container(ctx context.Context, id podbridge.Identity, name, what string) (plain, error) {
	twins, err := c.lookUpPlain(ctx, id)
	if err == nil && len(twins) > 1 {
		twins, err = c.inspectAll(ctx, twins)
	}
	if err != nil {
		return plain{}, err
	}
	one, found := primary(twins)
	if !found {
		return plain{}, c.noPlain(ctx, id, what)
	}
	if cmp.Or(name, one.record.Container) != one.record.Container {
		return plain{}, podbridge.Errorf(podbridge.ErrNotFound, "zun: pod %s has no container %q", id, name)
	}
	return one, nil
}

// noPlain says why a pod that has no plain container can't have what was asked for.
func (c *Client) noPlain(ctx context.Context, id podbridge.Identity, what string) error {
	capsules, err := c.findCapsules(ctx, id)
	switch {
	case err != nil:
		return err
	case len(capsules) == 0 && c.cfg.Translate.PlainContainers:
		return notFound(id)
	}
	return podbridge.Errorf(podbridge.ErrUnsupported,
		"zun: a capsule has no %s; a pod with one container has, where the setting plainContainers is on", what)
}
