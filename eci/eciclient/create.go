package eciclient

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/plan"
)

const (
	// maxLookups is how often Create and Delete look for a group that ECI may have accepted.
	maxLookups = 6
	// searchHolds is how long a search that found no group spares Create its own.
	searchHolds = 10 * time.Second
)

// Create starts the pod's container group, unless it has one. A group that ECI found no room
// for is replaced.
//
// Two guards keep a pod from getting a second group. The group is looked for by name
// first, which holds however old it is; and the request's ClientToken depends on the
// pod's identity alone, which holds while ECI does not list the group yet. Create
// returns nil only once the group is listed, so that Get, List and Delete find it.
func (c *Client) Create(ctx context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	return c.creation(p).Run(ctx, p)
}

func (c *Client) creation(p *plan.Plan) clientkit.Creation[*eci.Request] {
	return clientkit.Creation[*eci.Request]{
		Backend: "eci", Cluster: c.cfg.Cluster, Node: c.cfg.Node, Mutate: c.cfg.Mutate, Address: address,
		Translate: func(p *plan.Plan) (*eci.Request, []podbridge.Finding, error) {
			return eci.Translate(p, c.cfg.Translate)
		},
		Send: func(ctx context.Context, req *eci.Request) error { return c.create(ctx, p, req) },
	}
}

// address returns the parts of a request that finding and reading the group depend on.
func address(req *eci.Request) map[string]string {
	spec := req.Spec()
	parts := map[string]string{"ContainerGroupName": spec.ContainerGroupName, "ClientToken": spec.ClientToken}
	for _, tag := range spec.Tag {
		if strings.HasPrefix(tag.Key, "podbridge.") {
			parts["the tag "+tag.Key] = tag.Value
		}
	}
	return parts
}

func scrubber(p *plan.Plan, req *eci.Request) func(string) string {
	return func(text string) string { return p.Scrub(req.Scrub(text)) }
}

func (c *Client) create(ctx context.Context, p *plan.Plan, req *eci.Request) (err error) {
	id := p.Identity
	var found []group
	if !c.wasJustMissing(id) {
		if found, err = c.find(ctx, id); err != nil {
			return err
		}
	}
	if len(found) == 0 {
		err = c.checkNotRunElsewhere(ctx, id)
	}
	if err == nil && (len(found) == 0 || found[0].rank().noRoom) {
		err = c.requestGroup(ctx, p, req, found)
	}
	// A group without room goes only now. Until its successor is listed, it is what gives every
	// host the same token.
	for _, g := range found {
		if err == nil && g.rank().noRoom {
			_, err = c.remove(ctx, g.ID, true)
		}
	}
	return err
}

// checkNotRunElsewhere fails for a pod whose group has another cluster's stamp, or was made by the
// old provider under another cluster name. That group is not the client's to touch, and a second
// one would run the pod twice.
func (c *Client) checkNotRunElsewhere(ctx context.Context, id podbridge.Identity) error {
	var where string
	if known, ok := c.index.ofPod(id); ok && !belongs(known.pod, id) {
		where = fmt.Sprintf("%s, for the cluster with the UID %s", known.id, known.pod.ClusterUID)
	}
	err := c.searchLegacy(ctx, id.UID, func(g *group) {
		where = fmt.Sprintf("%s, under the cluster name %q (ECI_CLUSTER_NAME)", g.ID, g.identity.Cluster)
	})
	if err != nil || where == "" {
		return err
	}
	return clientkit.Because("AlreadyRunning", podbridge.ErrTransient, "eci: pod %s runs already as the container group %s; it starts here once that is deleted", id, where)
}

// requestGroup asks for a group, in place of any that found no room, and waits until it is listed.
func (c *Client) requestGroup(ctx context.Context, p *plan.Plan, req *eci.Request, replaced []group) error {
	name, params := eci.GroupName(p.Identity), req.Params()
	deleted, _ := c.deleted.Get(name)
	before, _ := deleted.(string)
	if len(replaced) > 0 {
		before = replaced[0].ID
	}
	if before != "" {
		// ECI would answer the old token with the group before, and start nothing.
		sum := sha256.Sum256([]byte(params["ClientToken"] + "/" + before))
		params["ClientToken"] = hex.EncodeToString(sum[:])
	}
	c.unlisted.Add(name, nil)
	created, err := do[struct {
		ID string `json:"ContainerGroupId"`
	}](ctx, c, call{actionCreate, params, scrubber(p, req)})
	// A mismatch means that the group was made from an earlier plan of this pod, such as
	// one with an older service-account token.
	if err != nil && !hasCode(err, "IdempotentParameterMismatch") {
		return err
	}
	return c.awaitListed(ctx, p.Identity, created.ID, before)
}

// wasJustMissing reports, once, that Get has just searched for the pod's group in vain. A
// provider asks before it creates, and ECI's quota has no room for two searches a pod.
func (c *Client) wasJustMissing(id podbridge.Identity) bool {
	value, _ := c.missing.Get(id)
	c.missing.Remove(id)
	at, ok := value.(time.Time)
	_, seenSince := c.index.ofPod(id)
	return ok && !seenSince && time.Since(at) < searchHolds
}

// awaitListed looks for the new group by its ID, if that is known, since such look-ups
// share calls. Before is the ID of the group that it follows.
func (c *Client) awaitListed(ctx context.Context, id podbridge.Identity, groupID, before string) error {
	listed := func(ctx context.Context) (bool, error) {
		if groupID != "" {
			_, ok, err := c.groups.get(ctx, groupID)
			return ok, err
		}
		found, err := c.find(ctx, id)
		return len(found) > 0 && found[0].ID != before, err
	}
	lookups := 0
	return retry.Poll(ctx, c.cfg.Retry, func(ctx context.Context) (bool, error) {
		lookups++
		ok, err := listed(ctx)
		if ok {
			c.unlisted.Remove(eci.GroupName(id))
		}
		if err == nil && !ok && lookups == maxLookups {
			err = podbridge.Errorf(podbridge.ErrTransient,
				"eci: ECI has accepted a container group for pod %s but does not list it: it is too new, or was deleted", id)
		}
		return ok, err
	})
}
