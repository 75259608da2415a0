package eciclient_test

import (
	"context"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/eci/eciclient"
	"github.com/podbridge/podbridge/eci/ecitest"
)

func TestStatsAreTheNewestOfThePresentRun(t *testing.T) {
	began := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	now := began
	server := ecitest.New(ecitest.Options{AutoRun: true, Now: func() time.Time { return now }})
	client := connect(t, server)
	id := start(t, client, "web", restartsAlways).Identity
	for _, seconds := range []time.Duration{1, 2} {
		now = now.Add(15 * time.Second)
		require.NoError(t, server.RecordUsage("uid-web", "app", ecitest.Usage{CPUTime: seconds * time.Second, WorkingSetBytes: 5, MemoryBytes: 6, RSSBytes: 4}))
	}
	stats, err := client.Stats(t.Context(), id)
	require.NoError(t, err)
	assert.Equal(t, []backend.ContainerStats{
		{Container: "app", StartedAt: began, Time: now, CPUTime: 2 * time.Second, WorkingSetBytes: 5, MemoryBytes: 6, RSSBytes: 4},
	}, stats)
	traffic, err := client.Traffic(t.Context(), id)
	require.NoError(t, err)
	noErrors := new(uint64)
	assert.Equal(t, []backend.Traffic{
		{Interface: "eth0", Time: now, Received: backend.Flow{Bytes: 3000, Errors: noErrors}, Sent: backend.Flow{Bytes: 1000, Errors: noErrors}},
	}, traffic)

	now = now.Add(time.Second)
	require.NoError(t, server.Exit("uid-web", "app", 1))
	require.NoError(t, server.Start("uid-web"))
	stats, err = client.Stats(t.Context(), id)
	require.NoError(t, err)
	assert.Empty(t, stats)
}

// dialling makes a client dial pods through f, since the stand-in's addresses are not real.
func dialling(f func(ctx context.Context, address string) (net.Conn, error)) func(*eciclient.Config) {
	return func(c *eciclient.Config) {
		c.Translate.InVPC = true
		c.DialPod = func(ctx context.Context, _, address string) (net.Conn, error) { return f(ctx, address) }
	}
}

func TestDial(t *testing.T) {
	server := ecitest.New(ecitest.Options{AutoRun: true})
	client := connect(t, server, dialling(func(ctx context.Context, address string) (net.Conn, error) {
		switch address {
		case "10.0.0.2:80":
			conn, _ := net.Pipe()
			return conn, nil
		case "10.0.0.2:81":
			return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		case "10.0.0.2:82":
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return nil, &net.OpError{Op: "dial", Err: syscall.ENETUNREACH}
	}))
	id := start(t, client, "web").Identity
	calls := server.Calls("")
	for opts, want := range map[backend.DialOptions]podbridge.Kind{
		{Port: 80}:                            "",
		{Port: 80, Host: "localhost"}:         "",
		{Port: 81}:                            podbridge.ErrUnreachable,
		{Port: 82, Timeout: time.Millisecond}: podbridge.ErrUnreachable,
		{Port: 83}:                            podbridge.ErrTransient,
		{Port: 80, Host: "db.example.com"}:    podbridge.ErrUnsupported,
	} {
		_, err := client.Dial(t.Context(), id, opts)
		assert.Equal(t, want, podbridge.KindOf(err), "%+v", opts)
	}
	assert.Equal(t, calls, server.Calls(""), "a probe costs ECI no call")

	require.NoError(t, server.Exit("uid-web", "app", 0))
	_, err := client.Get(t.Context(), id)
	require.NoError(t, err)
	_, err = client.Dial(t.Context(), id, backend.DialOptions{Port: 80})
	assert.ErrorIs(t, err, podbridge.ErrNotFound, "the address may be another pod's by now")

	_, err = connect(t, server).Dial(t.Context(), id, backend.DialOptions{Port: 80})
	assert.ErrorContains(t, err, "set inVPC")
}
