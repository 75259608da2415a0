package clientkit_test

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/podshell"
)

var port = backend.DialOptions{Host: "localhost", Port: 80, Timeout: 1500 * time.Millisecond}

func TestATunnelCarriesBytesAndTellsHowItEnded(t *testing.T) {
	for _, broken := range []error{nil, podbridge.ErrTransient} {
		ctx, cancel := context.WithCancel(t.Context())
		conn, err := clientkit.Tunnel(ctx, func(_ context.Context, argv []string, s backend.Streams) (int, error) {
			assert.Equal(t, []string{podshell.DialName, "2", "localhost", "80"}, argv[3:7])
			_, _ = io.WriteString(s.Stdout, "+")
			_, _ = io.CopyN(s.Stdout, s.Stdin, 4)
			return 0, broken
		}, port)
		cancel()
		require.NoError(t, err)
		_, err = io.WriteString(conn, "ping")
		require.NoError(t, err)
		echo, err := io.ReadAll(conn)
		assert.Equal(t, "ping", string(echo))
		require.ErrorIs(t, err, broken)
		conn.Close()
	}
}

func TestOnlyAPortThatWasTriedIsUnreachable(t *testing.T) {
	for _, c := range []struct {
		stdout, stderr string
		code           int
		err            error
		want           podbridge.Kind
	}{
		{code: 1, want: podbridge.ErrUnreachable},
		{code: 1, stderr: "nc: timed out", want: podbridge.ErrUnreachable},
		{code: 1, stderr: "nc: socket(AF_INET,1,0): No file descriptors available", want: podbridge.ErrTransient},
		{code: 1, stderr: "Usage: nc", want: podbridge.ErrUnsupported},
		{code: 126, stdout: `exec: "sh": executable file not found`, want: podbridge.ErrUnsupported},
		{code: 137, want: podbridge.ErrTransient},
		{code: 1, err: podbridge.ErrDenied, want: podbridge.ErrDenied},
	} {
		_, err := clientkit.Tunnel(t.Context(), func(_ context.Context, _ []string, s backend.Streams) (int, error) {
			if c.stdout != "" {
				_, _ = io.WriteString(s.Stdout, c.stdout)
			}
			_, _ = io.WriteString(s.Stderr, c.stderr)
			return c.code, c.err
		}, port)
		assert.Equal(t, c.want, podbridge.KindOf(err), "%+v", c)
	}

	ctx, cancel := context.WithCancel(t.Context())
	_, err := clientkit.Tunnel(ctx, func(ctx context.Context, _ []string, _ backend.Streams) (int, error) {
		cancel()
		<-ctx.Done()
		return 1, nil
	}, port)
	assert.Equal(t, podbridge.ErrTransient, podbridge.KindOf(err), "the engine did not answer")
}
