package zunclient

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/status"
	"github.com/podbridge/podbridge/zun"
	"github.com/podbridge/podbridge/zun/internal/record"
)

// A plain is one of this node's plain containers.
type plain struct {
	zun.PlainState
	id     podbridge.Identity
	record record.Plain
	// abandoned is set for a row that Zun wrote before it gave up on the create request.
	// It runs nothing, and only an administrator can delete it.
	abandoned bool
}

func newPlain(state zun.PlainState) plain {
	id, _ := podbridge.IdentityFromLabels(state.Labels)
	return plain{PlainState: state, id: id, record: record.Read(state.Labels)}
}

func plainHeader(s *zun.PlainState) header { return header{s.UUID, s.Name, s.Labels} }

func (p plain) path(action string) string { return "containers/" + url.PathEscape(p.UUID) + action }

func (p plain) askedTo(action string) bool {
	return slices.ContainsFunc(p.Actions, func(a zun.Action) bool { return a.Action == action })
}

// started reports whether the container has run, or is about to.
func (p plain) started() bool {
	return p.askedTo("start") || !slices.Contains([]string{"Creating", "Created", "Error", "Deleting"}, p.Status)
}

// markedStopped reports whether the container must not start again.
func (p plain) markedStopped() bool { return strings.HasSuffix(p.Name, record.StoppedSuffix) }

// complete reports whether a Create has nothing left to do.
func (p plain) complete() bool { return p.started() || p.markedStopped() }

// startable reports whether a Create can still make the container run.
func (p plain) startable() bool {
	return (p.Status == "Creating" || p.Status == "Created") && !p.askedTo("delete")
}

// unscheduled reports whether Zun is still reading the create request, or broke off.
func (p plain) unscheduled() bool { return p.Status == "Creating" && len(p.Actions) == 0 }

// queued reports whether the compute host has yet to finish the latest start or stop.
func (p plain) queued() bool {
	return len(p.Actions) > 0 && p.Actions[0].FinishTime == "" && p.Actions[0].Action != "create" && p.Actions[0].Action != "delete"
}

// observe also returns the container's own part of the observation.
func (p plain) observe() (status.Observation, status.Container) {
	seen := zun.ObservePlain(p.PlainState)
	return seen, seen.Containers[0]
}

// withoutAbandoned returns the containers that the client can do something about.
func withoutAbandoned(twins []plain) []plain {
	return slices.DeleteFunc(slices.Clone(twins), func(one plain) bool { return one.abandoned })
}

// primary returns the container that stands for its pod: the oldest of those that have
// come furthest, so that clients that race agree on it.
func primary(twins []plain) (plain, bool) {
	twins = withoutAbandoned(twins)
	for _, reached := range []func(plain) bool{plain.started, plain.markedStopped, plain.startable, func(plain) bool { return true }} {
		if i := slices.IndexFunc(twins, reached); i >= 0 {
			return twins[i], true
		}
	}
	return plain{}, false
}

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

// A sighting is the latest reading of a plain container.
type sighting struct {
	plain
	at time.Time
	// actions is the length of Zun's list of actions, and since is when that last changed.
	actions int
	since   time.Time
}

// remember stores a reading, and amends it with what only earlier ones can tell.
func (c *Client) remember(one plain) plain {
	now := time.Now()
	newlyAbandoned := false
	c.sightings.update(one.UUID, func(last *sighting) {
		if last.since.IsZero() || last.actions != len(one.Actions) {
			last.actions, last.since = len(one.Actions), now
		}
		waited := now.Sub(last.since)
		if one.queued() && one.TaskState == "" && waited > maxWait {
			one.Actions = one.Actions[1:] // The compute host never got it.
		}
		one.abandoned = one.unscheduled() && (one.abandoned || last.abandoned || waited > c.session.timeout())
		newlyAbandoned = one.abandoned && !last.abandoned
		if sameExit(last.plain, one) {
			// Zun rounds an exit's age more as it grows, so the first reading tells its time best.
			one.StatusDetail, one.UpdatedAt = last.StatusDetail, last.UpdatedAt
		}
		last.plain, last.at = one, now
	})
	if newlyAbandoned {
		c.cfg.Logger.Warn("Zun broke off a create request, and keeps a container in Creating that only an administrator can delete. It runs nothing, but counts towards the quota.",
			"pod", one.id.String(), "remove", "openstack appcontainer delete --force "+one.UUID)
	}
	return one
}

func sameExit(before, after plain) bool {
	code, _, _ := strings.Cut(after.StatusDetail, " ")
	return strings.HasPrefix(code, "Exited(") && strings.HasPrefix(before.StatusDetail, code) &&
		before.Status == after.Status && !before.queued() && slices.Equal(starts(before), starts(after))
}

func starts(one plain) []zun.Action {
	return slices.DeleteFunc(slices.Clone(one.Actions), func(a zun.Action) bool { return a.Action != "start" })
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
