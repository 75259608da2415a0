package eciclient_test

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/eci/eciclient"
	"github.com/podbridge/podbridge/eci/ecitest"
)

// streamHere runs a container's command on this machine, so that a real shell reads the
// client's script. The client learns of a failure from the output.
func streamHere(p ecitest.Process) {
	cmd := exec.Command(p.Command[0], p.Command[1:]...)
	cmd.Stdout, cmd.Stderr = p.Stdout, p.Stderr
	if p.Stdin != nil {
		stdin, _ := cmd.StdinPipe()
		go func() {
			_, _ = io.Copy(stdin, p.Stdin)
			stdin.Close()
		}()
	}
	_ = cmd.Run()
}

// execIn returns a function that runs commands in a new pod.
func execIn(t *testing.T, server *ecitest.Server) func(backend.Streams, ...string) (int, error) {
	client := connect(t, server)
	id := start(t, client, "web").Identity
	return func(streams backend.Streams, argv ...string) (int, error) {
		return client.Exec(t.Context(), id, "app", argv, streams)
	}
}

func TestExec(t *testing.T) {
	server := ecitest.New(ecitest.Options{AutoRun: true, Stream: streamHere})
	run, long := execIn(t, server), strings.Repeat("a", 1500)
	for _, tc := range []struct {
		argv           []string
		stdout, stderr string
		code           int
	}{
		{argv: []string{"printf", "%s|", "$(echo x)", "a b", "", `'";`}, stdout: `$(echo x)|a b||'";|`},
		{[]string{"sh", "-c", "echo out; echo err >&2; exit 7"}, "out\n", "err\n", 7},
		{argv: slices.Repeat([]string{"true"}, 16)},
		{argv: []string{"echo", long}, stdout: long + "\n"},
	} {
		var stdout, stderr strings.Builder
		started := make(chan struct{})
		code, err := run(backend.Streams{Stdout: &stdout, Stderr: &stderr, Started: started}, tc.argv...)
		require.NoError(t, err)
		<-started
		assert.Equal(t, []any{tc.stdout, tc.stderr, tc.code}, []any{stdout.String(), stderr.String(), code})
	}
	code, err := run(backend.Streams{}, "/no/such/command")
	require.NoError(t, err)
	assert.Equal(t, 127, code)

	calls := server.Calls("ExecContainerCommand")
	server.FailNext("ExecContainerCommand", 500, "InternalError")
	_, err = run(backend.Streams{}, "true")
	require.ErrorIs(t, err, podbridge.ErrTransient)
	assert.Equal(t, calls+1, server.Calls("ExecContainerCommand"), "a command is never repeated")
}

// kubectl cp needs every byte to arrive, and the command to see the end of its input.
func TestExecCarriesAnyBytesBothWays(t *testing.T) {
	run := execIn(t, ecitest.New(ecitest.Options{AutoRun: true, Stream: streamHere}))
	data := make([]byte, 50_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	data = slices.Concat([]byte("-%s\n\n\\"), data, []byte{0x1e})
	var stdout bytes.Buffer
	code, err := run(backend.Streams{Stdin: bytes.NewReader(data), Stdout: &stdout}, "cat")
	require.NoError(t, err)
	assert.Zero(t, code)
	assert.True(t, bytes.Equal(data, stdout.Bytes()))
}

func TestExecEndsWithItsCommandThoughStdinIsOpen(t *testing.T) {
	stdin, typing := io.Pipe()
	defer typing.Close()
	code, err := execIn(t, ecitest.New(ecitest.Options{AutoRun: true, Stream: streamHere}))(backend.Streams{Stdin: stdin}, "false")
	require.NoError(t, err)
	assert.Equal(t, 1, code)
}

// oneByOne writes each byte by itself, as a terminal may.
type oneByOne struct{ io.Writer }

func (w oneByOne) Write(data []byte) (int, error) {
	for i := range data {
		if _, err := w.Writer.Write(data[i : i+1]); err != nil {
			return i, err
		}
	}
	return len(data), nil
}

func TestExecWithATerminal(t *testing.T) {
	run := execIn(t, ecitest.New(ecitest.Options{AutoRun: true, Stream: func(p ecitest.Process) {
		assert.True(t, p.TTY)
		assert.Contains(t, p.Command[2], "stty rows 24 cols 132")
		p.Stdout = oneByOne{p.Stdout}
		streamHere(p)
	}}))
	sizes := make(chan backend.TerminalSize, 1)
	sizes <- backend.TerminalSize{Width: 132, Height: 24}
	var screen strings.Builder
	code, err := run(backend.Streams{Stdin: strings.NewReader("echo hello; exit 13\n"), Stdout: &screen, TTY: true, Resize: sizes}, "sh")
	require.NoError(t, err)
	assert.Equal(t, 13, code)
	assert.Equal(t, "hello\n", screen.String())
}

func TestExecGoesThroughTheLauncherWhereTheContainerDoes(t *testing.T) {
	programs := make(chan string, 1)
	server := ecitest.New(ecitest.Options{AutoRun: true, Stream: func(p ecitest.Process) { programs <- p.Command[0] }})
	id := start(t, connect(t, server, func(c *eciclient.Config) { c.Translate.LauncherImage = "example.com/launcher:1" }), "web", withSpec(t,
		"containers: [{name: confined, image: a, command: [a], securityContext: {allowPrivilegeEscalation: false}}, {name: plain, image: a}]")).Identity
	for container, want := range map[string]string{"confined": "/.podbridge/launcher", "plain": "/bin/sh"} {
		// It is the group that says so, and not this client's settings.
		_, err := connect(t, server).Exec(t.Context(), id, container, []string{"true"}, backend.Streams{})
		require.ErrorContains(t, err, "exit code did not arrive")
		assert.Equal(t, want, <-programs)
	}
}

func TestTheContextEndsACommand(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	client := connect(t, ecitest.New(ecitest.Options{AutoRun: true, Stream: func(p ecitest.Process) {
		cancel()
		_, _ = io.Copy(io.Discard, p.Stdin)
	}}))
	_, err := client.Exec(ctx, start(t, client, "web").Identity, "app", []string{"cat"}, backend.Streams{Stdin: strings.NewReader("")})
	assert.ErrorIs(t, err, context.Canceled)
}

func TestExecSaysWhatItCannotDo(t *testing.T) {
	run := execIn(t, ecitest.New(ecitest.Options{AutoRun: true}))
	for want, argv := range map[string][]string{
		"16 words":   slices.Repeat([]string{"a"}, 17),
		"2048 bytes": slices.Repeat([]string{strings.Repeat("a", 200)}, 10),
		"UTF-8":      {"\xff"},
		"no /bin/sh": {"true"},
	} {
		_, err := run(backend.Streams{}, argv...)
		assert.Equal(t, podbridge.ErrUnsupported, podbridge.KindOf(err), want)
		assert.ErrorContains(t, err, want)
	}
}
