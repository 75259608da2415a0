package eciclient_test

import (
	"context"
	"net"
	"os/exec"
	"slices"
	"strings"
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

// runHere runs a container's command on this machine, so that a real shell reads the
// client's script. It gives stdout alone, since ECI may.
func runHere(_, _ string, command []string) string {
	output, _ := exec.Command(command[0], command[1:]...).Output()
	return string(output)
}

func TestExec(t *testing.T) {
	server := ecitest.New(ecitest.Options{AutoRun: true, Exec: runHere})
	client := connect(t, server)
	id := start(t, client, "web").Identity
	for _, tc := range []struct {
		argv   []string
		output string
		code   int
	}{
		{[]string{"printf", "%s|", "$(echo x)", "a b", "", `'";`}, `$(echo x)|a b||'";|`, 0},
		{[]string{"sh", "-c", "echo out; echo err >&2; exit 7"}, "out\nerr\n", 7},
		{slices.Repeat([]string{"true"}, 16), "", 0},
	} {
		var output strings.Builder
		started := make(chan struct{})
		code, err := client.Exec(t.Context(), id, "app", tc.argv, backend.Streams{Stdout: &output, Started: started})
		require.NoError(t, err)
		<-started
		assert.Equal(t, tc.output, output.String())
		assert.Equal(t, tc.code, code)
	}
	code, err := client.Exec(t.Context(), id, "app", []string{"/no/such/command"}, backend.Streams{})
	require.NoError(t, err)
	assert.Equal(t, 127, code)

	calls := server.Calls("ExecContainerCommand")
	server.FailNext("ExecContainerCommand", 500, "InternalError")
	_, err = client.Exec(t.Context(), id, "app", []string{"true"}, backend.Streams{})
	require.ErrorIs(t, err, podbridge.ErrTransient)
	assert.Equal(t, calls+1, server.Calls("ExecContainerCommand"), "a command is never repeated")
}

func TestExecSaysWhatItCannotDo(t *testing.T) {
	client := connect(t, ecitest.New(ecitest.Options{AutoRun: true}))
	id := start(t, client, "web").Identity
	for want, tc := range map[string]struct {
		argv    []string
		streams backend.Streams
	}{
		"no stdin":       {[]string{"cat"}, backend.Streams{Stdin: strings.NewReader("")}},
		"no terminal":    {[]string{"sh"}, backend.Streams{TTY: true}},
		"16 words":       {slices.Repeat([]string{"a"}, 17), backend.Streams{}},
		"256 characters": {[]string{strings.Repeat("a", 257)}, backend.Streams{}},
		"no /bin/sh":     {[]string{"true"}, backend.Streams{}},
	} {
		_, err := client.Exec(t.Context(), id, "app", tc.argv, tc.streams)
		assert.Equal(t, podbridge.ErrUnsupported, podbridge.KindOf(err), want)
		assert.ErrorContains(t, err, want)
	}
}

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
