package nomadclient

import (
	"cmp"
	"context"
	"net"
	"net/url"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// Dial connects through the pod's helper task, or directly if the settings say that there is a
// route. A pod has the helper in its network only if it has a network probe or hook, or if the
// setting PortForward is on.
func (c *Client) Dial(ctx context.Context, id podbridge.Identity, opts backend.DialOptions) (net.Conn, error) {
	if _, err := clientkit.Address(backend.DialOptions{Host: cmp.Or(opts.Host, "localhost"), Port: opts.Port}); err != nil {
		return nil, err
	}
	p, err := c.placement(ctx, id)
	if err != nil {
		return nil, err
	}
	throughHelper := p.job.Meta[podjob.MetaHelper] == podjob.HelperDials
	joined := inPodNetwork(p.job)
	switch {
	case !throughHelper && !joined && !c.cfg.Translate.RouteToPods:
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "nomad: pod %s has no task to dial from; the operator can set portForward or routeToPods", id)
	case p.alloc == nil || podjob.Over(p.alloc) || throughHelper && !p.runs(podjob.Helper):
		return nil, podbridge.Errorf(podbridge.ErrTransient, "nomad: pod %s is not running", id)
	}
	if opts.Host == "" || opts.Host == "localhost" && !throughHelper {
		opts.Host, err = c.podIP(ctx, p)
		if err != nil {
			return nil, err
		}
	}
	if joined && !throughHelper {
		return c.dialJoined(ctx, p, opts)
	}
	if !throughHelper {
		return clientkit.Dial(ctx, nil, opts)
	}
	// Only probes and hooks have a timeout.
	return clientkit.Tunnel(ctx, func(ctx context.Context, argv []string, streams backend.Streams) (int, error) {
		return c.exec(ctx, opts.Timeout > 0, p.alloc.ID, podjob.Helper, argv, streams)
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
