package zunclient

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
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
	data, err := c.session.send(ctx, call{op: op, method: http.MethodPost, path: "registries", scrub: p.Scrub, body: map[string]map[string]string{
		"registry": {"name": record.LoginName(p.Identity), "domain": login.Domain, "username": login.Username.Reveal(), "password": login.Password.Reveal()},
	}})
	if err != nil {
		return "", err
	}
	answer, err := httpx.Decode[struct{ Registry header }]("zun: "+op, data)
	if err == nil && answer.Registry.UUID == "" {
		err = podbridge.Errorf(podbridge.ErrTransient, "zun: %s: the answer is no login", op)
	}
	return answer.Registry.UUID, err
}

func (c *Client) removeLogins(ctx context.Context, id podbridge.Identity) error {
	name := record.LoginName(id)
	return c.removeUnusedLogins(ctx, name, func(h header) bool { return h.Name == name })
}

// sweepLogins removes, once, the logins that an earlier process left when it ended between
// two calls. A Create whose login it takes away stores another.
func (c *Client) sweepLogins(ctx context.Context) {
	if c.swept.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, refreshTime)
	defer cancel()
	prefix := record.LoginPrefix(c.cfg.Cluster, c.cfg.Node)
	err := c.removeUnusedLogins(ctx, "", func(h header) bool { return strings.HasPrefix(h.Name, prefix) })
	c.swept.Store(err == nil)
}

// removeUnusedLogins relies on Zun to refuse to delete a login that a container has. A
// project that may not list logins has none.
func (c *Client) removeUnusedLogins(ctx context.Context, name string, ours func(header) bool) error {
	logins, err := listing[header]{collection: "registries", name: name, header: func(h *header) header { return *h }, ours: ours}.read(ctx, c)
	if forbidden(err) {
		return nil
	}
	for _, login := range logins {
		err := retry.Run(ctx, c.cfg.Retry, func(ctx context.Context) error {
			_, err := c.session.send(ctx, call{op: "delete the registry login " + login.Name, method: http.MethodDelete, path: "registries/" + url.PathEscape(login.UUID)})
			return err
		})
		if err != nil && podbridge.KindOf(err) != podbridge.ErrNotFound && !errors.Is(err, errConflict) {
			return err
		}
	}
	return err
}
