package clientkit

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podshell"
)

// Exec runs a command in the pod's container that has BusyBox, and returns its exit code. It
// passes on the end of Stdin, and returns once the command has ended, even if Stdin is still open.
type Exec func(ctx context.Context, argv []string, streams backend.Streams) (int, error)

// linger is how long the last bytes have to leave after Close.
const linger = time.Second

// Tunnel connects from inside the pod to opts.Host, with the errors of backend.Dialer. The
// connection lasts as long as one exec, and can't be half closed.
func Tunnel(ctx context.Context, exec Exec, opts backend.DialOptions) (net.Conn, error) {
	address, err := Address(opts)
	if err != nil {
		return nil, err
	}
	t := startTunnel(ctx, exec, podshell.Dial(opts.Host, opts.Port, opts.Timeout))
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
	return nil, podshell.Failure("dial", t.code, said)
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

func startTunnel(ctx context.Context, exec Exec, argv []string) *tunnel {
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
