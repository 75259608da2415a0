package zunclient

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/zun"
	"github.com/podbridge/podbridge/zun/internal/record"
)

// storeLogin returns the UUID of a new entry for the pod's registry login. It replaces any
// earlier one, since the pull secret may have changed.
func (c *Client) storeLogin(ctx context.Context, p *plan.Plan, login zun.Login) (string, error) {
	if err := c.removeLogins(ctx, p.Identity); err != nil {
		return "", err
	}
	op := "store the registry login of " + p.Identity.String()
	answer, err := ask[struct{ Registry header }](ctx, c, call{op: op, method: http.MethodPost, path: "registries", scrub: p.Scrub, body: map[string]map[string]string{
		"registry": {"name": record.LoginName(p.Identity), "domain": login.Domain, "username": login.Username.Reveal(), "password": login.Password.Reveal()},
	}})
	if err == nil && answer.Registry.UUID == "" {
		err = podbridge.Errorf(podbridge.ErrTransient, "zun: %s: the answer is no login", op)
	}
	return answer.Registry.UUID, err
}

// removeLogins removes the pod's logins, also one that was stored before its cluster had a stamp.
func (c *Client) removeLogins(ctx context.Context, id podbridge.Identity) error {
	unstamped := clientkit.Unstamped(id)
	return c.removeUnusedLogins(ctx, func(h header) bool { return h.Name == record.LoginName(id) || h.Name == record.LoginName(unstamped) })
}

// sweepLogins removes, once, the logins that an earlier process left when it ended between two
// calls. The pod tells the cluster's stamp. A Create whose login it takes away stores another.
func (c *Client) sweepLogins(ctx context.Context, id podbridge.Identity) {
	if c.swept.CompareAndSwap(false, true) {
		err := c.removeUnusedLogins(ctx, func(h header) bool { return strings.HasPrefix(h.Name, record.LoginPrefix(id)) })
		c.swept.Store(err == nil)
	}
}

// removeUnusedLogins relies on Zun to refuse to delete a login that a container has. A
// project that may not list logins has none.
func (c *Client) removeUnusedLogins(ctx context.Context, want func(header) bool) error {
	found, err := logins.list(ctx, c, "", want)
	if forbidden(err) {
		return nil
	}
	for _, login := range found {
		if err := logins.remove(ctx, c, login.UUID); err != nil && !errors.Is(err, errConflict) {
			return err
		}
	}
	return err
}
