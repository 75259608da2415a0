package hyperclient

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/hyper/internal/layout"
	"github.com/podbridge/podbridge/internal/httpx"
)

// dialScript connects from inside the sandbox, and runs pumpScript once the port has accepted.
// Its arguments are the timeout in seconds, the host, the port and pumpScript.
const dialScript = `exec 4<&0 5>&1 7>&2; exec nc -w "$1" "$2" "$3" -e sh -c "$4"`

// pumpScript has the socket as its input and output. It writes "+", carries bytes both ways
// until either side closes, and ends with "." on stderr. It waits for its children, since
// the sandbox's first process reaps no orphans. BusyBox's cat would not do: it uses sendfile,
// which locks the output pipe against its reader while it waits for more input.
const pumpScript = `exec 6<&0 2>/dev/null
trap 'ended=1; kill $up $down' CHLD
printf + >&5
dd bs=32768 <&4 & up=$!
dd bs=32768 <&6 >&5 & down=$!
[ -z "$ended" ] || kill $up $down
until wait; do :; done
printf . >&7`

// Dial implements backend.Dialer. Where the settings say that pods are routed, it connects to
// the pod's IP directly. Otherwise it runs BusyBox's nc in the sandbox, and the connection
// can't be half closed.
func (c *Client) Dial(ctx context.Context, id podbridge.Identity, opts backend.DialOptions) (net.Conn, error) {
	settings := &c.cfg.Translate
	switch {
	case !settings.Routed && !settings.HasBusyBox():
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "there is no way to a pod's ports without the setting routed or, on Docker, sandboxBusyBox")
	case opts.Port < 1 || opts.Port > 65535 || strings.HasPrefix(opts.Host, "-"):
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "dial: host %q and port %d are no address", opts.Host, opts.Port)
	}
	e := c.engine()
	sandbox, ips, err := e.network(ctx, id)
	if err != nil {
		return nil, err
	}
	podIP := "localhost"
	if len(ips) > 0 {
		podIP = ips[0]
	}
	if settings.HasBusyBox() && (!settings.Routed || opts.Host != "" || len(ips) == 0) {
		opts.Host = cmp.Or(opts.Host, podIP)
		return e.tunnel(ctx, sandbox, opts)
	}
	if opts.Host == "" || opts.Host == "localhost" {
		if len(ips) == 0 {
			return nil, podbridge.Errorf(podbridge.ErrTransient, "pod %s has no address", id)
		}
		opts.Host = podIP
	}
	conn, err := (&net.Dialer{Timeout: max(0, opts.Timeout)}).DialContext(ctx, "tcp", address(opts))
	if ctx.Err() != nil && err != nil {
		return nil, httpx.TransportError("dial", ctx.Err())
	} else if err != nil {
		return nil, podbridge.Errorf(podbridge.ErrUnreachable, "%w", err)
	}
	return conn, nil
}

func address(opts backend.DialOptions) string {
	return net.JoinHostPort(opts.Host, strconv.Itoa(int(opts.Port)))
}

// network returns the ID of the pod's sandbox, which Hyper.sh has none of, and its addresses.
func (e engine) network(ctx context.Context, id podbridge.Identity) (sandbox string, ips []string, err error) {
	if e.cfg.hyperSh() {
		w, err := e.Get(ctx, id)
		return "", w.Observation.IPs, err
	}
	found, err := e.find(ctx, id, "")
	switch {
	case err != nil:
		return "", nil, err
	case found.State != container.StateRunning || found.NetworkSettings == nil:
		return "", nil, podbridge.Errorf(podbridge.ErrTransient, "the sandbox of pod %s is not running", id)
	}
	return found.ID, layout.AddressesIn(found.Labels, found.NetworkSettings.Networks), nil
}

func (e engine) tunnel(ctx context.Context, sandbox string, opts backend.DialOptions) (net.Conn, error) {
	argv := []string{"sh", "-c", dialScript, "podbridge-dial", strconv.Itoa(wholeSeconds(opts.Timeout)), opts.Host, strconv.Itoa(int(opts.Port)), pumpScript}
	exec, err := e.createExec(ctx, sandbox, container.ExecOptions{Cmd: argv, AttachStdin: true})
	if err != nil {
		return nil, vanished(err)
	}
	stream, err := once(ctx, e, "dial", func(ctx context.Context, api *client.Client) (io.ReadWriteCloser, error) {
		return e.startExec(ctx, api, exec, false)
	})
	if err != nil {
		return nil, vanished(notRunning(err))
	}
	conn := newTunnel(stream)
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	first := make([]byte, 1)
	n, _ := conn.Read(first) // Without the mark, the exit code tells what went wrong.
	if n == 1 && first[0] == '+' && stop() {
		return conn, nil
	}
	rest, _ := io.ReadAll(io.LimitReader(conn, 1024))
	_ = conn.Close()
	<-conn.ended
	code, err := e.exitCode(ctx, exec)
	switch said := strings.TrimSpace(string(first[:n]) + string(rest) + conn.stderr.String()); {
	case err != nil:
		return nil, vanished(err)
	case code == 1 && !strings.Contains(said, "Usage"):
		// One of BusyBox's two builds of nc gives no reason.
		return nil, podbridge.Errorf(podbridge.ErrUnreachable, "dial tcp %s: %s", address(opts), cmp.Or(strings.TrimPrefix(said, "nc: "), "refused or timed out"))
	default:
		return nil, sandboxFailed("dial", code, said)
	}
}

// sandboxFailed returns the error for a script that failed in a sandbox.
func sandboxFailed(op string, code int, output string) error {
	const notExecutable, notFound = 126, 127
	if code == notFound || code == notExecutable && strings.Contains(output, "not found") || strings.Contains(output, "Usage") {
		return podbridge.Errorf(podbridge.ErrUnsupported, "%s: the sandbox's image lacks BusyBox 1.34 or later: %.300s", op, output)
	}
	return podbridge.Errorf(podbridge.ErrTransient, "%s: the sandbox's command ended with code %d: %.300s", op, code, output)
}

// A tunnel is a connection whose bytes travel through an exec of pumpScript. A pipe between
// the two gives it deadlines.
type tunnel struct {
	net.Conn
	stream io.Closer
	// stderr may be read once ended is closed.
	stderr bytes.Buffer
	ended  chan struct{}
	// broken is set if the stream ended before the script did.
	broken atomic.Bool
}

func newTunnel(stream io.ReadWriteCloser) *tunnel {
	near, far := net.Pipe()
	t := &tunnel{Conn: near, stream: stream, ended: make(chan struct{})}
	go func() {
		defer close(t.ended)
		defer far.Close()
		_, _ = stdcopy.StdCopy(far, &t.stderr, stream) // The script's last word tells whether all is well.
		t.broken.Store(!bytes.HasSuffix(t.stderr.Bytes(), []byte(".")))
	}()
	go func() {
		defer stream.Close()
		_, _ = io.Copy(stream, far) // It sends what was written before Close, too.
		_, _ = io.Copy(io.Discard, far)
	}()
	return t
}

// Read tells an engine that has gone from a peer that has closed.
func (t *tunnel) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	if errors.Is(err, io.EOF) && t.broken.Load() {
		err = podbridge.Errorf(podbridge.ErrTransient, "the connection through the engine broke")
	}
	return n, err
}

// Close gives the last bytes a moment to leave.
func (t *tunnel) Close() error {
	time.AfterFunc(time.Second, func() { _ = t.stream.Close() })
	return t.Conn.Close()
}
