package zunclient

import (
	"context"
	"net"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
)

// Dial connects straight to the address of a pod of either kind, and to no other. It needs
// zun.Config.RouteToPods.
func (c *Client) Dial(ctx context.Context, id podbridge.Identity, opts backend.DialOptions) (net.Conn, error) {
	if !c.cfg.Translate.RouteToPods {
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "zun: the host has no known route to pods; where it has one, the operator can set routeToPods")
	}
	w, err := c.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return clientkit.DialOwn(ctx, nil, w.Observation.IPs, opts)
}
