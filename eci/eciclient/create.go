package eciclient

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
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

// Create starts the pod's container group, unless it has one.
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

func (c *Client) create(ctx context.Context, p *plan.Plan, req *eci.Request) error {
	id := p.Identity
	if !c.wasJustMissing(id) {
		if found, err := c.find(ctx, id); err != nil || len(found) > 0 {
			return err
		}
	}
	params := req.Params()
	params["ClientToken"] = c.clientToken(params["ClientToken"], id)
	c.unlisted.Add(eci.GroupName(id), nil)
	created, err := do[struct {
		envelope
		ID string `json:"ContainerGroupId"`
	}](ctx, c, call{actionCreate, params, scrubber(p, req)})
	// A mismatch means that the group was made from an earlier plan of this pod, such as
	// one with an older service-account token.
	if err != nil && !hasCode(err, "IdempotentParameterMismatch") {
		return err
	}
	return c.awaitListed(ctx, id, created.ID)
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

// clientToken returns the request's token, or a new one if this client has deleted the
// pod's group: ECI would answer the old token with that group, and start nothing.
func (c *Client) clientToken(token string, id podbridge.Identity) string {
	deleted, _ := c.deleted.Get(eci.GroupName(id))
	groupID, ok := deleted.(string)
	if !ok {
		return token
	}
	sum := sha256.Sum256([]byte(token + "/" + groupID))
	return hex.EncodeToString(sum[:])
}

// awaitListed looks for the new group by its ID, if that is known, since such look-ups
// share calls.
func (c *Client) awaitListed(ctx context.Context, id podbridge.Identity, groupID string) error {
	listed := func(ctx context.Context) (bool, error) {
		if groupID != "" {
			_, ok, err := c.groups.get(ctx, groupID)
			return ok, err
		}
		found, err := c.find(ctx, id)
		return len(found) > 0, err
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
