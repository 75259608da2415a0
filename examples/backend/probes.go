package localexec

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"strconv"
	"syscall"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// Exec runs a command with a container's env. The host makes exec probes and hooks of it.
func (r Runtime) Exec(ctx context.Context, id podbridge.Identity, container string, argv []string, streams backend.Streams) (int, error) {
	s, err := r.find(ctx, id)
	if err != nil {
		return 0, err
	}
	target := s.latest(container)
	if target == nil {
		return 0, podbridge.Errorf(podbridge.ErrNotFound, "localexec: container %s has not run", container)
	}
	cmd := target.process.command(ctx, argv)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = streams.Stdin, streams.Stdout, streams.Stderr
	if cmd.Start() != nil {
		return 126, nil //nolint:nilerr // A shell gives this code for a command that it cannot run.
	}
	if streams.Started != nil {
		close(streams.Started)
	}
	return int(wait(cmd)), cancelled(ctx)
}

// Dial connects to a port. The host makes HTTP, TCP and gRPC probes of it.
func (r Runtime) Dial(ctx context.Context, _ podbridge.Identity, opts backend.DialOptions) (net.Conn, error) {
	// The processes are in this machine's network.
	address := net.JoinHostPort(cmp.Or(opts.Host, "localhost"), strconv.Itoa(int(opts.Port)))
	conn, err := (&net.Dialer{Timeout: opts.Timeout}).DialContext(ctx, "tcp", address)
	switch {
	case err == nil:
		return conn, nil
	case errors.Is(err, syscall.ECONNREFUSED), ctx.Err() == nil && os.IsTimeout(err):
		return nil, podbridge.Errorf(podbridge.ErrUnreachable, "localexec: %w", err)
	}
	return nil, podbridge.Errorf(podbridge.ErrTransient, "localexec: %w", err)
}
