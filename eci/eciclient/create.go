package eciclient

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/internal/scrub"
	"github.com/podbridge/podbridge/plan"
)

// maxLookups is how often Create looks for a group that ECI has accepted.
const maxLookups = 6

// Create starts the pod's container group, unless it has one.
//
// Two guards keep a pod from getting a second group. Create looks for the group by name
// first, which holds however old it is; and the request's ClientToken depends on the
// pod's identity alone, which holds while ECI does not list the group yet. Create
// returns nil only once the group is listed, so that Get, List and Delete find it.
func (c *Client) Create(ctx context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	req, findings, err := eci.Translate(p, c.cfg.Translate)
	if err != nil {
		return findings, err
	}
	id := p.Identity
	if !id.OwnedBy(c.cfg.Cluster, c.cfg.Node) {
		return findings, invalid("pod %s is planned for node %q of cluster %q, but the client serves node %q of cluster %q",
			id, id.Node, id.Cluster, c.cfg.Node, c.cfg.Cluster)
	}
	clean := func(text string) string { return p.Scrub(req.Scrub(text)) }
	if err := c.mutate(id, req); err != nil {
		return findings, scrub.Error(err, clean)
	}
	if found, err := c.find(ctx, id); err != nil || len(found) > 0 {
		return findings, err
	}
	params := req.Params()
	params["ClientToken"] = c.clientToken(params["ClientToken"], id)
	_, err = c.do(ctx, call{"CreateContainerGroup", params, clean})
	// A mismatch means that the group was made from an earlier plan of this pod, such as
	// one with an older service-account token.
	if err == nil || hasCode(err, "IdempotentParameterMismatch") {
		return findings, c.awaitListed(ctx, id)
	}
	return findings, err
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

func (c *Client) awaitListed(ctx context.Context, id podbridge.Identity) error {
	lookups := 0
	return retry.Poll(ctx, c.cfg.Retry, func(ctx context.Context) (bool, error) {
		found, err := c.find(ctx, id)
		if lookups++; err == nil && len(found) == 0 && lookups == maxLookups {
			err = podbridge.Errorf(podbridge.ErrTransient,
				"eci: ECI has accepted a container group for pod %s but does not list it: it is too new, or was deleted", id)
		}
		return len(found) > 0, err
	})
}

// mutate runs the operator's hook, and checks that the group can still be found.
func (c *Client) mutate(id podbridge.Identity, req *eci.Request) error {
	if c.cfg.Mutate == nil {
		return nil
	}
	before := req.Params()
	if err := c.cfg.Mutate(id, req); err != nil {
		return podbridge.Errorf(cmp.Or(podbridge.KindOf(err), podbridge.ErrInvalid), "eci: Mutate: %w", err)
	}
	after := req.Params()
	for _, name := range []string{"ContainerGroupName", "ClientToken"} {
		if after[name] != before[name] {
			return invalid("Mutate may not change %s", name)
		}
	}
	tags := map[string]string{}
	for name, key := range after {
		if item, ok := strings.CutSuffix(name, ".Key"); ok && strings.HasPrefix(item, "Tag.") {
			tags[key] = after[item+".Value"]
		}
	}
	for key, value := range id.AllLabels() {
		if tags[key] != value {
			return invalid("Mutate may not change the tag %s", key)
		}
	}
	return nil
}
