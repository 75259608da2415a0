package eciclient

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
)

// Virtual-kubelet's own ECI provider named and tagged its groups in another way. They are adopted,
// so that their pods don't start twice. These are two of its tags.
const (
	legacyNode = "NodeName"
	legacyUID  = "UID"
)

const maxTagValue = 128

// legacyPods holds the UID of each pod that has such a group on this node. ECI's quota has no
// room to search for one for every new pod.
type legacyPods map[types.UID]bool

func legacyIdentity(tags map[string]string) (podbridge.Identity, bool) {
	id := podbridge.Identity{
		Cluster: tags["ClusterName"], Node: tags[legacyNode],
		Namespace: tags["NameSpace"], Name: tags["PodName"], UID: types.UID(tags[legacyUID]),
	}
	return id, id.Cluster != "" && id.Namespace != "" && id.Name != "" && id.UID != ""
}

// listLegacy visits the old provider's groups on this node, and remembers their pods.
func (c *Client) listLegacy(ctx context.Context, visit func(*group)) error {
	pods := legacyPods{}
	if len(c.cfg.Node) > maxTagValue { // The old provider could not have tagged a group with it.
		c.legacy.Store(&pods)
		return nil
	}
	err := c.describe(ctx, byTag(legacyNode, c.cfg.Node), func(g *group) {
		pods[g.identity.UID] = true
		visit(g)
	})
	if err == nil {
		c.legacy.Store(&pods)
	}
	return err
}

// searchLegacy visits the groups that the old provider made for a pod, under any cluster name.
func (c *Client) searchLegacy(ctx context.Context, uid types.UID, visit func(*group)) error {
	if c.legacy.Load() == nil {
		if err := c.listLegacy(ctx, func(*group) {}); err != nil {
			return err
		}
	}
	if !(*c.legacy.Load())[uid] {
		return nil
	}
	return c.search(ctx, byTag(legacyUID, string(uid)), visit)
}
