package zunclient

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"strconv"
	"syscall"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/zun"
)

// Dial connects straight to the address of a pod of either kind, and to no other. It needs
// zun.Config.RouteToPods.
func (c *Client) Dial(ctx context.Context, id podbridge.Identity, opts backend.DialOptions) (net.Conn, error) {
	if !c.cfg.Translate.RouteToPods {
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "zun: the host has no known route to pods; where it has one, the operator can set routeToPods")
	}
	ips, err := c.addresses(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case len(ips) == 0:
		return nil, podbridge.Errorf(podbridge.ErrTransient, "zun: pod %s has no address yet", id)
	case opts.Host == "" || opts.Host == "localhost":
		opts.Host = ips[0]
	case !slices.Contains(ips, opts.Host):
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "zun: only the pod's own address can be dialled, not %q", opts.Host)
	}
	dialer := net.Dialer{Timeout: max(opts.Timeout, 0)}
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(opts.Host, strconv.Itoa(int(opts.Port))))
	if err == nil {
		return conn, nil
	}
	// Any other failure, such as a missing route, is the host's and not the pod's.
	if ctx.Err() == nil && (os.IsTimeout(err) || errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.EHOSTUNREACH)) {
		return nil, podbridge.Errorf(podbridge.ErrUnreachable, "%w", err)
	}
	return nil, podbridge.Errorf(podbridge.ErrTransient, "zun: %w", err)
}

// addresses takes one call for a plain container that runs.
func (c *Client) addresses(ctx context.Context, id podbridge.Identity) ([]string, error) {
	if c.cfg.Translate.PlainContainers {
		found, err := c.lookUpPlain(ctx, id)
		if err != nil {
			return nil, err
		}
		if len(found) == 1 {
			return zun.ObservePlain(found[0].PlainState).IPs, nil
		}
	}
	w, err := c.Get(ctx, id)
	return w.Observation.IPs, err
}
