package eciclient

import (
	"context"
	"errors"
	"net"
	"strconv"
	"syscall"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/eci"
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
	dial, limited := c.cfg.DialPod, ctx
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	if opts.Timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, opts.Timeout)
		defer cancel()
	}
	conn, err := dial(limited, "tcp", net.JoinHostPort(ip, strconv.Itoa(int(opts.Port))))
	if err == nil {
		return conn, nil
	}
	// Other failures are the host's own, such as having no route.
	kind := podbridge.ErrTransient
	netErr, ok := errors.AsType[net.Error](err)
	if ctx.Err() == nil && (ok && netErr.Timeout() || errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.EHOSTUNREACH)) {
		kind = podbridge.ErrUnreachable
	}
	return nil, podbridge.Errorf(kind, "%w", err)
}

func (c *Client) podIP(ctx context.Context, id podbridge.Identity) (string, error) {
	if known, ok := c.index.ofPod(id); ok && known.status == stateRunning && known.ip != "" {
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
