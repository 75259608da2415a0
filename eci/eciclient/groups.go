package eciclient

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/eci"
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
	var all []backend.Workload
	type place struct {
		index int
		age   age
	}
	places := map[podbridge.Identity]place{}
	keep := func(g *group) {
		first, seen := places[g.identity]
		if !seen {
			first.index, all = len(all), append(all, backend.Workload{})
		}
		if !seen || g.age().compare(first.age) < 0 {
			all[first.index], places[g.identity] = g.workload(), place{first.index, g.age()}
		}
	}
	for _, filter := range c.nodeFilters() {
		if err := c.describe(ctx, filter, keep); err != nil {
			return nil, err
		}
	}
	c.index.forgetUnseenSince(began)
	return all, nil
}

// A group is a container group of the client's cluster and node.
type group struct {
	eci.State
	identity podbridge.Identity
}

func (g *group) workload() backend.Workload {
	return backend.Workload{Identity: g.identity, Observation: eci.Observe(g.State), Duties: g.Duties()}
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

// An age orders groups. Should a pod ever have two, the older one gives its status.
type age struct{ created, id string }

func (g *group) age() age { return age{g.CreationTime, g.ID} }

func (a age) compare(b age) int {
	return cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(a.id, b.id))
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

// find returns groups with exactly this identity, the oldest first. It tries the one that
// the client knows, but only a search by name shows that there is none.
func (c *Client) find(ctx context.Context, id podbridge.Identity) ([]group, error) {
	if !id.OwnedBy(c.cfg.Cluster, c.cfg.Node) {
		return nil, nil
	}
	id.Cluster = c.cfg.Cluster
	if known, ok := c.index.ofPod(id); ok {
		g, ok, err := c.groups.get(ctx, known.id)
		if err != nil {
			return nil, err
		}
		if ok && g.identity == id {
			return []group{g}, nil
		}
		c.index.forget(known.id)
	}
	var found []group
	keep := func(g *group) {
		if g.identity == id {
			found = append(found, *g)
		}
	}
	filters := []map[string]string{{"ContainerGroupName": eci.GroupName(id)}}
	if c.cfg.AdoptLegacy && id.UID != "" {
		filters = append(filters, byTag(legacyUID, string(id.UID)))
	}
	for _, filter := range filters {
		if err := c.pacers.wait(ctx, searchByName); err != nil {
			return nil, err
		}
		if err := c.describe(ctx, filter, keep); err != nil {
			return nil, err
		}
		if len(found) > 0 {
			break
		}
	}
	slices.SortFunc(found, func(a, b group) int { return a.age().compare(b.age()) })
	return found, nil
}

// nodeFilters returns the filters that together match all of the node's groups.
func (c *Client) nodeFilters() []map[string]string {
	filters := []map[string]string{byTag(podbridge.OwnerLabel(c.cfg.Cluster, c.cfg.Node))}
	if c.cfg.AdoptLegacy {
		filters = append(filters, byTag(legacyNode, c.cfg.Node))
	}
	return filters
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

type groupsPage struct {
	envelope
	ContainerGroups []eci.State
}

// describe visits the client's own groups among those that match the filter. ECI's
// filters only narrow the search: what a group's tags say decides whose it is.
func (c *Client) describe(ctx context.Context, filter map[string]string, visit func(*group)) error {
	filter["Limit"], filter["WithEvent"] = strconv.Itoa(pageSize), "true"
	err := eachPage(ctx, c, call{action: actionDescribe, params: filter}, func(page groupsPage) {
		for _, state := range page.ContainerGroups {
			if id, ok := c.identify(state.Tags); ok && id.OwnedBy(c.cfg.Cluster, c.cfg.Node) {
				g := &group{state, id}
				c.index.note(g)
				visit(g)
			}
		}
	})
	if podbridge.KindOf(err) == podbridge.ErrNotFound {
		return nil // Only a query by name or ID gets this.
	}
	return err
}

// Two of the tags that virtual-kubelet's own ECI provider wrote.
const (
	legacyNode = "NodeName"
	legacyUID  = "UID"
)

func (c *Client) identify(tags []eci.Tag) (podbridge.Identity, bool) {
	labels := make(map[string]string, len(tags))
	for _, t := range tags {
		labels[t.Key] = t.Value
	}
	if id, ok := podbridge.IdentityFromLabels(labels); ok || !c.cfg.AdoptLegacy {
		return id, ok
	}
	id := podbridge.Identity{
		Cluster: labels["ClusterName"], Node: labels[legacyNode],
		Namespace: labels["NameSpace"], Name: labels["PodName"], UID: types.UID(labels[legacyUID]),
	}
	return id, id.Cluster != "" && id.Namespace != "" && id.Name != "" && id.UID != ""
}
