package podshell

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
)

// DialName is the $0 of [Tunnel]'s script, by which a stand-in without a shell knows it. The
// arguments are the timeout in seconds, the host, the port and relayScript.
const DialName = "podbridge-dial"

// dialScript runs relayScript once the port has accepted.
const dialScript = `exec 4<&0 5>&1; exec nc -w "$1" "$2" "$3" -e sh -c "$4"`

// relayScript has the socket as its input and output. It writes "+", and then carries bytes both
// ways until either side closes. It waits for its children, since a sandbox may reap no orphans.
// BusyBox's cat would not do: it uses sendfile, which locks the output pipe against its reader
// while it waits for more input.
const relayScript = `exec 6<&0 2>/dev/null
trap 'ended=1; kill $up $down' CHLD
printf + >&5
dd bs=32768 <&4 & up=$!
dd bs=32768 <&6 >&5 & down=$!
[ -z "$ended" ] || kill $up $down
until wait; do :; done
exit 0`

const (
	// longestDial is for a call without a timeout. Linux gives up at about the same time.
	longestDial = 2 * time.Minute
	// linger is how long the last bytes have to leave after Close.
	linger = time.Second
)

// Tunnel connects from inside the pod to opts.Host, with the errors of backend.Dialer. The
// connection lasts as long as one exec, and can't be half closed.
func Tunnel(ctx context.Context, exec Exec, opts backend.DialOptions) (net.Conn, error) {
	address, err := clientkit.Address(opts)
	if err != nil {
		return nil, err
	}
	seconds := (cmp.Or(max(0, opts.Timeout), longestDial) + time.Second - 1) / time.Second
	t := start(ctx, exec, []string{"sh", "-c", dialScript, DialName, strconv.Itoa(int(seconds)), opts.Host, strconv.Itoa(int(opts.Port)), relayScript})
	keep := context.AfterFunc(ctx, t.abort)
	mark := make([]byte, 1)
	n, _ := io.ReadFull(t.Conn, mark) // Without the mark, the way the script ends tells what went wrong.
	var output []byte
	if mark[0] != '+' {
		// An engine may write why it could not start the shell to the output.
		output, _ = io.ReadAll(io.LimitReader(t.Conn, 1024))
	}
	if !keep() {
		return nil, podbridge.Errorf(podbridge.ErrTransient, "dial tcp %s: %w", address, ctx.Err())
	}
	if mark[0] == '+' {
		return t, nil
	}
	t.abort()
	<-t.ended
	said := strings.TrimSpace(string(mark[:n]) + string(output) + t.stderr.String())
	switch {
	case t.err != nil:
		return nil, t.err
	case t.code == 1 && !strings.Contains(said, "Usage") && !strings.HasPrefix(said, "nc: socket"):
		// One of BusyBox's two builds of nc gives no reason.
		return nil, podbridge.Errorf(podbridge.ErrUnreachable, "dial tcp %s: %s", address, cmp.Or(strings.TrimPrefix(said, "nc: "), "refused or timed out"))
	}
	return nil, Failure("dial", t.code, said)
}

// A tunnel is a connection whose bytes travel through an exec. A pipe between the two gives it
// deadlines.
type tunnel struct {
	net.Conn
	cancel context.CancelFunc
	// The fields after ended may be read once it is closed.
	ended  chan struct{}
	stderr strings.Builder
	code   int
	err    error
}

func start(ctx context.Context, exec Exec, argv []string) *tunnel {
	near, far := net.Pipe()
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	t := &tunnel{Conn: near, cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer cancel()
		defer far.Close()
		defer close(t.ended)
		t.code, t.err = exec(ctx, argv, backend.Streams{Stdin: far, Stdout: far, Stderr: &t.stderr})
	}()
	return t
}

// Read tells a back end that has gone from a peer that has closed.
func (t *tunnel) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	if errors.Is(err, io.EOF) {
		if <-t.ended; t.err != nil || t.code != 0 {
			err = podbridge.Errorf(podbridge.ErrTransient, "the connection through the back end broke")
		}
	}
	return n, err
}

// Close ends the script's input, which ends the script.
func (t *tunnel) Close() error {
	time.AfterFunc(linger, t.cancel)
	return t.Conn.Close()
}

func (t *tunnel) abort() {
	t.cancel()
	t.Conn.Close()
}
