package engineclient

import (
	"context"
	"net"

	"github.com/docker/docker/api/types/container"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
)

// Dial implements backend.Dialer. Where the settings or the pod network give a route, it connects
// to the pod's IP directly. Otherwise it runs BusyBox's nc in the sandbox, and the connection
// can't be half closed.
func (c *Client) Dial(ctx context.Context, id podbridge.Identity, opts backend.DialOptions) (net.Conn, error) {
	e, settings := c.engine(), &c.cfg.Settings
	if e.joined() {
		if conn, settled, err := e.dialDirect(ctx, id, opts); settled {
			return conn, err
		}
	}
	if !settings.Routed && !settings.HasBusyBox() {
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "there is no way to a pod's ports without the setting routed or, on Docker, sandboxBusyBox")
	}
	ips, err := e.addresses(ctx, id)
	if err != nil {
		return nil, err
	}
	tunnel := settings.HasBusyBox() && (!settings.Routed || opts.Host != "" || len(ips) == 0)
	switch {
	case opts.Host != "" && (tunnel || opts.Host != "localhost"):
	case len(ips) > 0:
		opts.Host = ips[0]
	case tunnel:
		opts.Host = "localhost"
	default:
		return nil, podbridge.Errorf(podbridge.ErrTransient, "pod %s has no address", id)
	}
	if !tunnel {
		return clientkit.Dial(ctx, nil, opts)
	}
	return clientkit.Tunnel(ctx, func(ctx context.Context, argv []string, streams backend.Streams) (int, error) {
		code, err := e.exec(ctx, id, "", container.ExecOptions{Cmd: argv}, streams)
		return code, vanished(err)
	}, opts)
}

func (e engine) addresses(ctx context.Context, id podbridge.Identity) ([]string, error) {
	if known := e.memory.recall(id); known != nil {
		return known.workload.Observation.IPs, nil
	}
	w, err := e.Get(ctx, id)
	return w.Observation.IPs, err
}

// dialDirect connects through the pod network, and reports whether that has settled the call. A
// server that listens only on the pod's loopback refuses, so "localhost" then needs another way.
func (e engine) dialDirect(ctx context.Context, id podbridge.Identity, opts backend.DialOptions) (_ net.Conn, settled bool, _ error) {
	ips, err := e.addresses(ctx, id)
	if err != nil {
		return nil, true, err
	}
	loopback := opts.Host == "localhost"
	if len(ips) == 0 || !e.members.Direct(ips[0]) || opts.Host != "" && !loopback {
		return nil, false, nil
	}
	opts.Host = ips[0]
	conn, err := clientkit.Dial(ctx, nil, opts)
	return conn, !loopback || podbridge.KindOf(err) != podbridge.ErrUnreachable, err
}
