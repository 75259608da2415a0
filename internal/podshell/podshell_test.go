package podshell_test

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podshell"
)

// These tests use the machine's own shell, and Go in place of nc. The clients' tests in the lab
// run both scripts on BusyBox.

func TestSwapLaysAVolumeOutAsAKubeletDoes(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("The script needs mv -T.")
	}
	dir := t.TempDir()
	write := func(generation string, files ...string) string {
		for _, name := range files {
			path := filepath.Join(dir, generation, name)
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
			require.NoError(t, os.WriteFile(path, []byte(generation), 0o600))
		}
		return generation
	}
	swap := func(generation string, keep bool) error {
		argv := podshell.Swap(dir, generation, keep)
		return exec.CommandContext(t.Context(), argv[0], argv[1:]...).Run()
	}
	names := func(below string) (names []string) {
		entries, err := os.ReadDir(filepath.Join(dir, below))
		require.NoError(t, err)
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		return names
	}
	named := func(hours time.Duration) string { return podshell.Generation(time.Unix(0, 0).Add(hours * time.Hour)) }
	kept := []string{"-n", ".hidden", "a b*$(x)", "deep/file", "held/..file", "held/mount/file"}
	write("", "held/mount/point")

	first := write(named(1), append(kept, "gone", "held/gone")...)
	require.NoError(t, swap(first, false))
	second := write(named(2), kept...)
	require.NoError(t, swap(second, true))
	assert.DirExists(t, filepath.Join(dir, first))

	write("..zUnnamed", "old")
	later := write(named(3), "new")
	require.NoError(t, swap(second, false))
	assert.ElementsMatch(t, []string{"-n", ".hidden", "a b*$(x)", "deep", "held", "..data", second, later}, names(""))
	assert.ElementsMatch(t, []string{"..file", "mount"}, names("held"))
	require.Error(t, swap(first, false), "its generation is gone")
	for _, name := range kept {
		content, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.Equal(t, second, string(content), name)
	}
	target, err := os.Readlink(filepath.Join(dir, "deep"))
	require.NoError(t, err)
	assert.Equal(t, "..data/deep", target)
}

var port = backend.DialOptions{Host: "localhost", Port: 80, Timeout: 1500 * time.Millisecond}

func TestATunnelCarriesBytesAndTellsHowItEnded(t *testing.T) {
	for _, broken := range []error{nil, podbridge.ErrTransient} {
		ctx, cancel := context.WithCancel(t.Context())
		conn, err := podshell.Tunnel(ctx, func(_ context.Context, argv []string, s backend.Streams) (int, error) {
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
		_, err := podshell.Tunnel(t.Context(), func(_ context.Context, _ []string, s backend.Streams) (int, error) {
			if c.stdout != "" {
				_, _ = io.WriteString(s.Stdout, c.stdout)
			}
			_, _ = io.WriteString(s.Stderr, c.stderr)
			return c.code, c.err
		}, port)
		assert.Equal(t, c.want, podbridge.KindOf(err), "%+v", c)
	}

	ctx, cancel := context.WithCancel(t.Context())
	_, err := podshell.Tunnel(ctx, func(ctx context.Context, _ []string, _ backend.Streams) (int, error) {
		cancel()
		<-ctx.Done()
		return 1, nil
	}, port)
	assert.Equal(t, podbridge.ErrTransient, podbridge.KindOf(err), "the engine did not answer")
}
