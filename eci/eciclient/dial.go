package eciclient

import (
	"context"
	"net"
	"strings"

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
	if known, ok := c.index.ofPod(id); ok && belongs(known.pod, id) && known.status == stateRunning && known.ip != "" {
		return clientkit.DialOwn(ctx, c.cfg.DialPod, []string{known.ip}, opts)
	}
	g, err := c.get(ctx, id)
	if err != nil {
		return nil, err
	}
	if eci.Observe(g.State).Outcome != status.Active {
		// Its address may be another's by now.
		return nil, podbridge.Errorf(podbridge.ErrNotFound, "eci: pod %s has finished", id)
	}
	return clientkit.DialOwn(ctx, c.cfg.DialPod, strings.Fields(g.IntranetIP), opts)
}
