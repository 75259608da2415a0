package nomadclient

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"slices"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// Dial connects through the pod's helper task, or directly if there is a route. A pod has the helper
// in its network only if it has a network probe or hook, or if the setting PortForward is on. Where
// neither way leads to the port, a call without a timeout starts a small job beside the pod.
func (c *Client) Dial(ctx context.Context, id podbridge.Identity, opts backend.DialOptions) (net.Conn, error) {
	if _, err := clientkit.Address(backend.DialOptions{Host: cmp.Or(opts.Host, "localhost"), Port: opts.Port}); err != nil {
		return nil, err
	}
	p, err := c.placement(ctx, id)
	if err != nil {
		return nil, err
	}
	throughHelper, routed := p.job.Meta[podjob.MetaHelper] == podjob.HelperDials, inPodNetwork(p.job) || c.cfg.Translate.RouteToPods
	mayForward := opts.Timeout <= 0 && cmp.Or(c.cfg.Translate.Driver, nomad.DriverDocker) == nomad.DriverDocker
	switch {
	case !throughHelper && !routed && !mayForward:
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "nomad: pod %s has no task to dial from; the operator can set routeToPods", id)
	case p.alloc == nil || podjob.Over(p.alloc) || throughHelper && !p.runs(podjob.Helper):
		return nil, podbridge.Errorf(podbridge.ErrTransient, "nomad: pod %s is not running", id)
	case opts.Host == "":
		if opts.Host, err = c.podIP(ctx, p); err != nil {
			return nil, err
		}
	}
	if throughHelper {
		return c.tunnel(ctx, p.alloc.ID, podjob.Helper, opts)
	}
	if routed {
		// A server that listens only on the pod's loopback refuses.
		conn, err := c.dialDirect(ctx, p, opts)
		if err == nil || !mayForward || opts.Host != "localhost" && podbridge.KindOf(err) == podbridge.ErrUnreachable {
			return conn, err
		}
	}
	return c.dialForwarded(ctx, id, p, opts)
}

// dialDirect connects from the host. While the pod network gives it no way to the pod's machine,
// that is no fault of the pod's, and must not fail its probes.
func (c *Client) dialDirect(ctx context.Context, p placement, opts backend.DialOptions) (_ net.Conn, err error) {
	if inPodNetwork(p.job) && !slices.ContainsFunc(c.members.All(), func(m backend.Member) bool { return m.ID == p.alloc.NodeID && m.Direct }) {
		return nil, podbridge.Errorf(podbridge.ErrTransient, "nomad: the host does not reach the machine %s through the pod network, and the pod has no task to dial from; "+
			"the setting portForward gives new pods one", p.alloc.NodeName)
	}
	if opts.Host == "localhost" {
		if opts.Host, err = c.podIP(ctx, p); err != nil {
			return nil, err
		}
	}
	return clientkit.Dial(ctx, nil, opts)
}

func (c *Client) tunnel(ctx context.Context, allocID, task string, opts backend.DialOptions) (net.Conn, error) {
	return clientkit.Tunnel(ctx, func(ctx context.Context, argv []string, streams backend.Streams) (int, error) {
		// Only probes and hooks have a timeout.
		return c.exec(ctx, opts.Timeout > 0, allocID, task, argv, streams)
	}, opts)
}

func (c *Client) podIP(ctx context.Context, p placement) (string, error) {
	services, err := c.addresses(ctx, url.Values{"filter": {jobFilter(p.job.ID)}})
	for _, s := range services {
		if s.AllocID == p.alloc.ID && s.Address != "" {
			return s.Address, nil
		}
	}
	return "", cmp.Or(err, error(podbridge.Errorf(podbridge.ErrTransient, "nomad: job %s has no address yet", p.job.ID)))
}
