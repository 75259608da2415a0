package clientkit_test

import (
	"context"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
)

func TestDialReachesAnOpenPortOnly(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	opts := backend.DialOptions{Host: "127.0.0.1", Port: int32(listener.Addr().(*net.TCPAddr).Port)}
	conn, err := clientkit.Dial(t.Context(), nil, opts)
	require.NoError(t, err)
	conn.Close()
	listener.Close()
	_, err = clientkit.Dial(t.Context(), nil, opts)
	assert.Equal(t, podbridge.ErrUnreachable, podbridge.KindOf(err))
}

func TestTheHostsOwnTroubleIsNotThePods(t *testing.T) {
	opts := backend.DialOptions{Host: "pod", Port: 80, Timeout: time.Millisecond}
	for cause, want := range map[error]podbridge.Kind{
		syscall.EMFILE:                  podbridge.ErrTransient,
		syscall.ENOBUFS:                 podbridge.ErrTransient,
		syscall.EADDRNOTAVAIL:           podbridge.ErrTransient,
		syscall.EAGAIN:                  podbridge.ErrTransient,
		syscall.ENETUNREACH:             podbridge.ErrTransient,
		&net.DNSError{IsTimeout: true}:  podbridge.ErrTransient,
		&net.DNSError{IsNotFound: true}: podbridge.ErrUnreachable,
		syscall.EHOSTUNREACH:            podbridge.ErrUnreachable,
		os.ErrDeadlineExceeded:          podbridge.ErrUnreachable,
	} {
		_, err := clientkit.Dial(t.Context(), func(context.Context, string, string) (net.Conn, error) {
			return nil, &net.OpError{Op: "dial", Err: cause}
		}, opts)
		assert.Equal(t, want, podbridge.KindOf(err), "%v", cause)
	}

	hang := func(ctx context.Context, _, _ string) (net.Conn, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	_, err := clientkit.Dial(t.Context(), hang, opts)
	assert.Equal(t, podbridge.ErrUnreachable, podbridge.KindOf(err), "the port's time is up")
	late, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	_, err = clientkit.Dial(late, hang, opts)
	assert.Equal(t, podbridge.ErrTransient, podbridge.KindOf(err), "the caller's time is up")
}
