package zunclient

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"slices"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/status"
	"github.com/podbridge/podbridge/zun"
)

// Get returns the pod's capsule. It takes one call, unless the capsule has a twin.
func (c *Client) Get(ctx context.Context, id podbridge.Identity) (backend.Workload, error) {
	found, err := c.find(ctx, id)
	if err != nil {
		return backend.Workload{}, err
	}
	if len(found) == 0 {
		return backend.Workload{}, podbridge.Errorf(podbridge.ErrNotFound, "zun: pod %s has no capsule", id)
	}
	return c.workload(found), nil
}

// List returns a workload for each of the node's pods. Zun has no filters, so it reads
// all of the project's capsules, at one call for each page.
func (c *Client) List(ctx context.Context) ([]backend.Workload, error) {
	all, err := c.list(ctx)
	if err != nil {
		return nil, err
	}
	var groups [][]capsule
	position := make(map[podbridge.Identity]int, len(all))
	for i, one := range all {
		if at, twin := position[one.id]; twin {
			groups[at] = append(groups[at], one)
			continue
		}
		position[one.id], groups = len(groups), append(groups, all[i:i+1:i+1])
	}
	workloads := make([]backend.Workload, len(groups))
	for i, twins := range groups {
		workloads[i] = c.workload(twins)
	}
	return workloads, nil
}

// A capsule is one of this node's.
type capsule struct {
	zun.State
	id podbridge.Identity
}

// What Zun's API writes when its scheduler finds no host, and when that fails.
const (
	reasonNoHost         = "There are not enough hosts available."
	reasonSchedulerError = "Unexpected exception occurred."
)

// unfinished reports whether Zun is still reading the create request, or broke off.
func (c capsule) unfinished() bool { return c.Status == "Creating" && c.Memory == "" }

// placed reports whether the capsule was handed to a host, and so may have run.
func (c capsule) placed() bool {
	rejected := c.Status == "Error" && (c.StatusReason == reasonNoHost || c.StatusReason == reasonSchedulerError)
	return !rejected && !c.unfinished()
}

// usable reports whether a capsule can stand for its pod. Of twins, the oldest usable one
// does, so that clients that race agree on it.
func (c *Client) usable(one capsule) bool { return one.placed() && !c.doomed.has(one.UUID) }

// workload sums up one pod's capsules.
func (c *Client) workload(twins []capsule) backend.Workload {
	i := slices.IndexFunc(twins, c.usable)
	if i < 0 {
		i = slices.IndexFunc(twins, capsule.placed)
	}
	if i < 0 {
		// Nothing ran, so the pod has not failed: another Create may find a host.
		return backend.Workload{Identity: twins[0].id, Incomplete: true, Observation: status.Observation{Message: twins[0].StatusReason}}
	}
	state := twins[i].State
	if before, ok := c.doomed.before(state.UUID); ok {
		// A failed delete puts the capsule in Error, and says nothing of its containers.
		state.Status, state.StatusReason = before.status, before.reason
	}
	return backend.Workload{Identity: twins[i].id, Observation: zun.Observe(state), NeedsAdvance: len(twins) > 1}
}

// find returns the pod's capsules, oldest first.
func (c *Client) find(ctx context.Context, id podbridge.Identity) ([]capsule, error) {
	if !c.owns(id) {
		return nil, nil
	}
	name := zun.CapsuleName(id)
	state, err := retry.Do(ctx, c.cfg.Retry, func(ctx context.Context) (zun.State, error) {
		state, err := get[zun.State](ctx, c, "get the capsule of "+id.String(), "capsules/"+name)
		if err == nil && state.UUID == "" {
			err = podbridge.Errorf(podbridge.ErrTransient, "zun: get the capsule of %s: the answer is no capsule", id)
		}
		return state, err
	})
	var found []capsule
	switch {
	case errors.Is(err, podbridge.ErrNotFound):
	case errors.Is(err, errAmbiguous):
		if found, err = c.list(ctx); err != nil {
			return nil, err
		}
	case err != nil:
		return nil, err
	default:
		if one, ok := c.claim(state); ok {
			found = append(found, one)
		}
	}
	return slices.DeleteFunc(found, func(one capsule) bool { return one.Name != name }), nil
}

// claim reports whether a capsule is this node's. One that has the labels under another
// name is somebody's copy, which no Get or Delete would find.
func (c *Client) claim(state zun.State) (capsule, bool) {
	id, ok := podbridge.IdentityFromLabels(state.Labels)
	if !ok || !c.owns(id) || state.Name != zun.CapsuleName(id) {
		return capsule{}, false
	}
	return capsule{State: state, id: id}, true
}

// list returns the node's capsules, oldest first.
//
// Zun's link to the next page loses the endpoint's path prefix, so the marker is taken
// from the last capsule. If that has been deleted meanwhile, list steps back, further
// each time.
func (c *Client) list(ctx context.Context) ([]capsule, error) {
	var own []capsule
	var markers []string
	seen := map[string]bool{}
	known := c.doomed.all()
	for back := 1; ; {
		marker := ""
		if len(markers) > 0 {
			marker = markers[len(markers)-1]
		}
		rows, more, err := c.page(ctx, marker)
		if errors.Is(err, podbridge.ErrNotFound) && marker != "" {
			markers, back = markers[:max(0, len(markers)-back)], 2*back
			continue
		}
		if err != nil {
			return nil, err
		}
		if len(rows) > 0 && slices.ContainsFunc(rows, func(r row) bool { return r.UUID == marker }) {
			return nil, podbridge.Errorf(podbridge.ErrTransient, "zun: list capsules: the server ignores the page marker")
		}
		for _, r := range rows {
			if one, ok := c.claim(r.State); ok && !seen[r.UUID] {
				if r.err != nil {
					return nil, podbridge.Errorf(podbridge.ErrTransient, "zun: list capsules: capsule %s can't be read", r.UUID)
				}
				own = append(own, one)
			}
			markers, seen[r.UUID] = append(markers, r.UUID), true
		}
		if !more {
			c.doomed.forget(slices.DeleteFunc(known, func(uuid string) bool { return seen[uuid] })...)
			return own, nil
		}
	}
}

// A row is any capsule of the project. Zun does not validate all that its users store,
// and another's odd capsule must not spoil the list.
type row struct {
	zun.State
	err error // if set, only the UUID, the name and the labels that are text were read
}

func (r *row) UnmarshalJSON(data []byte) error {
	if r.err = r.State.UnmarshalJSON(data); r.err == nil {
		return nil
	}
	var loose struct {
		UUID, Name string
		Labels     map[string]any
	}
	if err := json.Unmarshal(data, &loose); err != nil {
		return err
	}
	r.State = zun.State{UUID: loose.UUID, Name: loose.Name, Labels: map[string]string{}}
	for key, value := range loose.Labels {
		r.Labels[key], _ = value.(string)
	}
	return nil
}

func (c *Client) page(ctx context.Context, marker string) (rows []row, more bool, err error) {
	query := url.Values{"sort_key": {"id"}, "sort_dir": {"asc"}}
	if marker != "" {
		query.Set("marker", marker)
	}
	type page struct {
		Capsules []row  `json:"capsules"`
		Next     string `json:"next"`
	}
	p, err := retry.Do(ctx, c.cfg.Retry, func(ctx context.Context) (page, error) {
		p, err := get[page](ctx, c, "list capsules", "capsules?"+query.Encode())
		if err == nil && (p.Capsules == nil || p.Next != "" && len(p.Capsules) == 0 || slices.ContainsFunc(p.Capsules, func(r row) bool { return r.UUID == "" })) {
			err = podbridge.Errorf(podbridge.ErrTransient, "zun: list capsules: the answer is no page of capsules")
		}
		return p, err
	})
	return p.Capsules, p.Next != "", err
}
