package zunclient

import (
	"context"
	"net"
	"slices"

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
	switch ips := w.Observation.IPs; {
	case err != nil:
		return nil, err
	case len(ips) == 0:
		return nil, podbridge.Errorf(podbridge.ErrTransient, "zun: pod %s has no address yet", id)
	case opts.Host == "" || opts.Host == "localhost":
		opts.Host = ips[0]
	case !slices.Contains(ips, opts.Host):
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "zun: only the pod's own address can be dialled, not %q", opts.Host)
	}
	return clientkit.Dial(ctx, nil, opts)
}
