package eciclient

import (
	"context"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/eci"
)

const (
	pageSize = 20
	// maxPages ends a list that would not. It allows for a million groups.
	maxPages = 50_000
)

// Get returns the pod's workload. It asks for the one group by name.
func (c *Client) Get(ctx context.Context, id podbridge.Identity) (backend.Workload, error) {
	g, err := c.get(ctx, id)
	if err != nil {
		return backend.Workload{}, err
	}
	return g.workload(), nil
}

// List returns the workloads of the client's cluster and node, at one call for 20.
func (c *Client) List(ctx context.Context) ([]backend.Workload, error) {
	var all []backend.Workload
	type place struct {
		index       int
		id, created string
	}
	places := map[podbridge.Identity]place{}
	keep := func(g *group) {
		first, seen := places[g.identity]
		if !seen {
			first.index, all = len(all), append(all, backend.Workload{})
		}
		if !seen || g.before(first.created, first.id) {
			all[first.index], places[g.identity] = g.workload(), place{first.index, g.ID, g.CreationTime}
		}
	}
	key, value := podbridge.OwnerLabel(c.cfg.Cluster, c.cfg.Node)
	err := c.describe(ctx, byTag(key, value), keep)
	if err == nil && c.cfg.AdoptLegacy {
		err = c.describe(ctx, byTag(legacyNode, c.cfg.Node), keep)
	}
	if err != nil {
		return nil, err
	}
	return all, nil
}

// A group is a container group of the client's cluster and node.
type group struct {
	eci.State
	identity podbridge.Identity
}

func (g *group) workload() backend.Workload {
	return backend.Workload{Identity: g.identity, Observation: eci.Observe(g.State)}
}

// before orders groups by age. Should a pod ever have two, the older speaks for it.
func (g *group) before(created, id string) bool {
	return g.CreationTime < created || g.CreationTime == created && g.ID < id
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

// find returns the groups with exactly this identity, the oldest first.
func (c *Client) find(ctx context.Context, id podbridge.Identity) ([]group, error) {
	if !id.OwnedBy(c.cfg.Cluster, c.cfg.Node) {
		return nil, nil
	}
	id.Cluster = c.cfg.Cluster
	var found []group
	keep := func(g *group) {
		if g.identity == id {
			found = append(found, *g)
		}
	}
	err := c.describe(ctx, map[string]string{"ContainerGroupName": eci.GroupName(id)}, keep)
	if err == nil && len(found) == 0 && c.cfg.AdoptLegacy && id.UID != "" {
		err = c.describe(ctx, byTag(legacyUID, string(id.UID)), keep)
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(found, func(a, b group) int {
		if a.before(b.CreationTime, b.ID) {
			return -1
		}
		return 1
	})
	return found, nil
}

func byTag(key, value string) map[string]string {
	return map[string]string{"Tag.1.Key": key, "Tag.1.Value": value}
}

// describe visits the client's own groups among those that match the filter. ECI's
// filters only narrow the search: what a group's tags say decides whose it is.
func (c *Client) describe(ctx context.Context, filter map[string]string, visit func(*group)) error {
	filter["Limit"], filter["WithEvent"] = strconv.Itoa(pageSize), "true"
	tokens := map[string]bool{}
	for len(tokens) < maxPages {
		page, err := c.do(ctx, call{action: "DescribeContainerGroups", params: filter})
		if podbridge.KindOf(err) == podbridge.ErrNotFound {
			return nil // Only a query by name gets this.
		}
		if err != nil {
			return err
		}
		for i := range page.Groups {
			if id, ok := c.identify(page.Groups[i].Tags); ok && id.OwnedBy(c.cfg.Cluster, c.cfg.Node) {
				visit(&group{page.Groups[i], id})
			}
		}
		// A page may be short or empty and still not be the last.
		if page.NextToken == "" {
			return nil
		}
		if tokens[page.NextToken] {
			break
		}
		tokens[page.NextToken], filter["NextToken"] = true, page.NextToken
	}
	return podbridge.Errorf(podbridge.ErrTransient, "eci: DescribeContainerGroups: the pages do not end")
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
