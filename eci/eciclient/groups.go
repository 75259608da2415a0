package eciclient

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/status"
)

// pageSize is the most groups in an answer, and the most IDs in a call.
const pageSize = 20

// Get returns the pod's workload, freshly read. Calls that come together share requests,
// 20 to one, for groups that the client has seen before.
func (c *Client) Get(ctx context.Context, id podbridge.Identity) (backend.Workload, error) {
	g, err := c.get(ctx, id)
	if podbridge.KindOf(err) == podbridge.ErrNotFound {
		c.missing.Add(id, time.Now())
	}
	if err != nil {
		return backend.Workload{}, err
	}
	return g.workload(), nil
}

// List returns the workloads of the client's cluster and node, at one call for 20.
func (c *Client) List(ctx context.Context) ([]backend.Workload, error) {
	began := time.Now()
	var found []group
	keep := func(g *group) { found = append(found, *g) }
	if err := c.describe(ctx, c.byOwner(), keep); err != nil {
		return nil, err
	}
	if err := c.listLegacy(ctx, keep); err != nil {
		return nil, err
	}
	c.index.forgetUnseenSince(began)
	var all []backend.Workload
	listed := map[podbridge.Identity]bool{}
	for _, g := range byRank(found) {
		if c.owns(g.identity) && !listed[g.identity] {
			all, listed[g.identity] = append(all, g.workload()), true
		}
	}
	return all, nil
}

// A group is a container group of a pod on the client's node.
type group struct {
	eci.State
	identity podbridge.Identity
}

func (g *group) workload() backend.Workload {
	w := backend.Workload{Identity: g.identity, Observation: eci.Observe(g.State), Duties: g.Duties()}
	if why, ok := g.foundNoRoom(); ok {
		w.Incomplete = true
		w.Observation = status.Observation{Reason: v1.PodReasonUnschedulable, Message: why.Reason + ": " + why.Message}
	}
	return w
}

// foundNoRoom reports whether ECI gave up on a group for a reason that may pass. Nothing of it
// has run, and Create replaces it. That Throttling can be such a reason is not confirmed.
func (g *group) foundNoRoom() (why eci.Event, _ bool) {
	i := slices.IndexFunc(g.Events, func(e eci.Event) bool {
		return e.Reason == "NoStock" || e.Reason == "StockClose" || e.Reason == "Throttling"
	})
	if g.Status != "ScheduleFailed" || i < 0 {
		return why, false
	}
	return g.Events[i], true
}

// belongs reports whether a group with this identity is the pod's. One without a cluster's stamp
// is known by its pod's UID.
func belongs(group, pod podbridge.Identity) bool {
	return clientkit.Unstamped(group) == clientkit.Unstamped(pod) && clientkit.SameCluster(pod, group)
}

// container returns the container or init container of that name.
func (g *group) container(name string) (eci.Container, error) {
	for _, c := range slices.Concat(g.InitContainers, g.Containers) {
		if c.Name == name {
			return c, nil
		}
	}
	return eci.Container{}, podbridge.Errorf(podbridge.ErrNotFound, "eci: pod %s has no container %q", g.identity, name)
}

// A rank orders a pod's groups, of which the first gives its status. That is the oldest one that
// found room, or else the newest.
type rank struct {
	noRoom      bool
	created, id string
}

func (g *group) rank() rank {
	_, noRoom := g.foundNoRoom()
	return rank{noRoom, g.CreationTime, g.ID}
}

func (a rank) compare(b rank) int {
	byAge := cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(a.id, b.id))
	switch {
	case a.noRoom && b.noRoom:
		return -byAge
	case a.noRoom:
		return 1
	case b.noRoom:
		return -1
	}
	return byAge
}

func byRank(groups []group) []group {
	slices.SortFunc(groups, func(a, b group) int { return a.rank().compare(b.rank()) })
	return groups
}

func (c *Client) get(ctx context.Context, id podbridge.Identity) (group, error) {
	found, err := c.find(ctx, id)
	if err != nil {
		return group{}, err
	}
	if len(found) == 0 {
		return group{}, podbridge.Errorf(podbridge.ErrNotFound, "eci: pod %s has no container group", id)
	}
	return found[0], nil
}

func (c *Client) getContainer(ctx context.Context, id podbridge.Identity, name string) (groupID string, _ eci.Container, _ error) {
	g, err := c.get(ctx, id)
	if err != nil {
		return "", eci.Container{}, err
	}
	container, err := g.container(name)
	return g.ID, container, err
}

func (c *Client) owns(id podbridge.Identity) bool { return id.OwnedBy(c.cfg.Cluster, c.cfg.Node) }

// find returns the pod's groups by rank. It tries the one that the client knows, but only a
// search shows that there is none, or none that found room.
func (c *Client) find(ctx context.Context, id podbridge.Identity) ([]group, error) {
	if !c.owns(id) {
		return nil, nil
	}
	id.Cluster = c.cfg.Cluster
	if known, ok := c.index.ofPod(id); ok {
		g, ok, err := c.groups.get(ctx, known.id)
		if err != nil {
			return nil, err
		}
		if ok && belongs(g.identity, id) && !g.rank().noRoom {
			return []group{g}, nil
		}
		c.index.forget(known)
	}
	var found []group
	keep := func(g *group) {
		if belongs(g.identity, id) {
			found = append(found, *g)
		}
	}
	err := c.search(ctx, map[string]string{"ContainerGroupName": eci.GroupName(id)}, keep)
	if err == nil && len(found) == 0 {
		err = c.searchLegacy(ctx, id.UID, keep)
	}
	return byRank(found), err
}

// search is describe for a single pod.
func (c *Client) search(ctx context.Context, filter map[string]string, visit func(*group)) error {
	if err := c.pacers[searchByName].Wait(ctx); err != nil {
		return err
	}
	return c.describe(ctx, filter, visit)
}

func (c *Client) byOwner() map[string]string {
	return byTag(podbridge.OwnerLabel(c.cfg.Cluster, c.cfg.Node))
}

func byTag(key, value string) map[string]string {
	return map[string]string{"Tag.1.Key": key, "Tag.1.Value": value}
}

func byIDs(ids ...string) map[string]string {
	return map[string]string{"ContainerGroupIds": jsonList(ids)}
}

func jsonList(items []string) string {
	text, _ := json.Marshal(items) // Strings always marshal.
	return string(text)
}

func (c *Client) describeByID(ctx context.Context, ids []string) (map[string]group, error) {
	found := make(map[string]group, len(ids))
	return found, c.describe(ctx, byIDs(ids...), func(g *group) { found[g.ID] = *g })
}

// describe visits the node's groups among those that match the filter, whatever their cluster.
// ECI's filters only narrow the search: what a group's tags say decides whose it is.
func (c *Client) describe(ctx context.Context, filter map[string]string, visit func(*group)) error {
	filter["Limit"], filter["WithEvent"] = strconv.Itoa(pageSize), "true"
	err := eachPage(ctx, c, call{action: actionDescribe, params: filter}, func(page struct{ ContainerGroups []eci.State }) {
		for _, state := range page.ContainerGroups {
			id, ok := identify(state.Tags)
			if !ok || id.Node != c.cfg.Node {
				continue
			}
			g := &group{state, id}
			if c.owns(id) {
				c.index.note(g)
			}
			visit(g)
		}
	})
	return clientkit.IgnoreNotFound(err) // Only a query by name or ID is told that.
}

func identify(tags []eci.Tag) (podbridge.Identity, bool) {
	labels := make(map[string]string, len(tags))
	for _, t := range tags {
		labels[t.Key] = t.Value
	}
	if id, ok := podbridge.IdentityFromLabels(labels); ok {
		return id, true
	}
	return legacyIdentity(labels)
}
