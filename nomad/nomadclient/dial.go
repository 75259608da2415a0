package nomadclient

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// Nomad has no tunnel to a task, so the client runs nc in the pod's helper task. Once the port has
// accepted, the relay writes one byte. It then copies both ways, and ends when either side does.
// BusyBox's cat would not do: its sendfile locks the pipe against its reader until more input comes.
const (
	dialScript  = `exec 3<&0 4>&1; exec nc -w "$1" "$2" "$3" -e sh -c "$4"`
	relayScript = `exec 2>/dev/null; printf + >&4; (dd bs=32768 <&3; kill $$) 4>&- & exec dd bs=32768 >&4`
)

// Dial connects through the pod's helper task, or directly if the settings say that there is a
// route. A pod has the helper in its network only if it has a network probe or hook, or if the
// setting PortForward is on.
func (c *Client) Dial(ctx context.Context, id podbridge.Identity, opts backend.DialOptions) (net.Conn, error) {
	if opts.Port < 1 || opts.Port > math.MaxUint16 || strings.HasPrefix(opts.Host, "-") {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "nomad: %q and %d are no host and port", opts.Host, opts.Port)
	}
	p, err := c.placement(ctx, id)
	if err != nil {
		return nil, err
	}
	throughHelper := p.job.Meta[podjob.MetaHelper] == podjob.HelperDials
	switch {
	case !throughHelper && !c.cfg.Translate.RouteToPods:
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
	if throughHelper {
		return c.tunnel(ctx, p.alloc.ID, opts)
	}
	conn, err := (&net.Dialer{Timeout: max(0, opts.Timeout)}).DialContext(ctx, "tcp", net.JoinHostPort(opts.Host, strconv.Itoa(int(opts.Port))))
	switch {
	case err == nil:
		return conn, nil
	case ctx.Err() != nil:
		return nil, httpx.TransportError("nomad: dialling", ctx.Err())
	}
	return nil, podbridge.Errorf(podbridge.ErrUnreachable, "%w", err)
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

// tunnel returns a connection that lasts as long as the relay does. Closing it ends the relay.
func (c *Client) tunnel(ctx context.Context, allocID string, opts backend.DialOptions) (net.Conn, error) {
	seconds := (cmp.Or(max(0, opts.Timeout), 2*time.Minute) + time.Second - 1) / time.Second
	port := strconv.Itoa(int(opts.Port))
	argv := []string{"sh", "-c", dialScript, "dial", strconv.Itoa(int(seconds)), opts.Host, port, relayScript}
	near, far := net.Pipe()
	relaying, stop := context.WithCancel(context.WithoutCancel(ctx))
	conn, ended := &tunnelConn{Conn: near, stop: stop}, make(chan error, 1)
	go func() {
		defer far.Close()
		var output bytes.Buffer
		code, err := c.exec(relaying, allocID, podjob.Helper, argv, backend.Streams{Stdin: far, Stdout: far, Stderr: &output})
		// Anything but a failure of nc itself says nothing of the port.
		kind := podbridge.ErrTransient
		if code == 1 {
			kind = podbridge.ErrUnreachable
		}
		ended <- cmp.Or(err, error(podbridge.Errorf(kind, "dial tcp %s: %s", net.JoinHostPort(opts.Host, port), strings.TrimSpace(output.String()))))
	}()
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	first := make([]byte, 1)
	_, err := near.Read(first)
	switch {
	case !keep():
		return nil, httpx.TransportError("nomad: dialling", ctx.Err())
	case err != nil:
		err = <-ended
	case first[0] == '+':
		return conn, nil
	default:
		err = podbridge.Errorf(podbridge.ErrTransient, "nomad: the helper task can't run its shell")
	}
	conn.Close()
	return nil, err
}

type tunnelConn struct {
	net.Conn
	stop context.CancelFunc
}

func (c *tunnelConn) Close() error {
	c.stop()
	return c.Conn.Close()
}
