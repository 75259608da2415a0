package eciclient

import (
	"context"
	"net"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/status"
)

// Dial connects to a port at the pod's private address, if Translate.InVPC is set. It
// reaches no other host, and calls ECI only if it has not seen the pod run.
func (c *Client) Dial(ctx context.Context, id podbridge.Identity, opts backend.DialOptions) (net.Conn, error) {
	if !c.cfg.Translate.InVPC {
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "eci: pods can be dialled only from inside their VPC; if the host is there, set inVPC")
	}
	ip, err := c.podIP(ctx, id)
	if err != nil {
		return nil, err
	}
	if opts.Host != "" && opts.Host != "localhost" && opts.Host != ip {
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "eci: only the pod's own address can be dialled, not %q", opts.Host)
	}
	opts.Host = ip
	return clientkit.Dial(ctx, c.cfg.DialPod, opts)
}

func (c *Client) podIP(ctx context.Context, id podbridge.Identity) (string, error) {
	if known, ok := c.index.ofPod(id); ok && belongs(known.pod, id) && known.status == stateRunning && known.ip != "" {
		return known.ip, nil
	}
	g, err := c.get(ctx, id)
	switch {
	case err != nil:
		return "", err
	case eci.Observe(g.State).Outcome != status.Active:
		// Its address may be another's by now.
		return "", podbridge.Errorf(podbridge.ErrNotFound, "eci: pod %s has finished", id)
	case g.IntranetIP == "":
		return "", podbridge.Errorf(podbridge.ErrTransient, "eci: pod %s has no address yet", id)
	}
	return g.IntranetIP, nil
}
