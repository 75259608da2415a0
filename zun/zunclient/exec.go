package zunclient

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/httpx"
)

// exitCodeTimeout is what the timeout command gives.
const exitCodeTimeout = 124

// Exec runs a command in a plain container, and writes all its output to Stdout once it has
// ended. A command that takes longer than Zun waits, which is zun.Config.ExecTimeoutSeconds,
// runs on; Exec says so on Stderr and returns 124. There is no stdin and no terminal, since
// Zun gives no exit code with them. A capsule has no exec.
func (c *Client) Exec(ctx context.Context, id podbridge.Identity, container string, argv []string, streams backend.Streams) (int, error) {
	one, err := c.container(ctx, id, container, "exec")
	switch {
	case err != nil:
		return 0, err
	case streams.Stdin != nil || streams.TTY:
		return 0, podbridge.Errorf(podbridge.ErrUnsupported,
			"zun: a command can't have stdin or a terminal; for a shell, run: openstack appcontainer exec --interactive %s sh", one.UUID)
	case len(argv) == 0:
		return 0, invalid("there is no command to run in %s", id)
	}
	output, code, err := c.execute(ctx, one, argv)
	out := cmp.Or(streams.Stdout, streams.Stderr)
	if errors.Is(err, errExecTimeout) {
		output, code = "Zun has stopped waiting for the command, which may still be running.\n", exitCodeTimeout
		out = cmp.Or(streams.Stderr, streams.Stdout)
	} else if err != nil {
		return 0, err
	}
	// Zun tells of the start only now. Any earlier, and a slow Zun would fail a probe.
	if streams.Started != nil {
		close(streams.Started)
	}
	if out != nil && output != "" {
		if _, err := io.WriteString(out, output); err != nil {
			return 0, podbridge.Errorf(podbridge.ErrTransient, "zun: write a command's output: %w", err)
		}
	}
	return code, nil
}

func (c *Client) execute(ctx context.Context, one plain, argv []string) (output string, code int, err error) {
	op := "run a command in " + one.id.String()
	// The command goes in the body, where it is not logged as a URL would be.
	data, err := c.session.send(ctx, call{op: op, method: http.MethodPost, path: one.path("/execute"), body: map[string]string{"command": quoteWords(argv)}})
	if err != nil {
		return "", 0, err
	}
	type answer struct {
		Output   string
		ExitCode *int `json:"exit_code"`
	}
	result, err := httpx.Decode[answer]("zun: "+op, data)
	if err != nil || result.ExitCode == nil {
		return "", 0, podbridge.Errorf(podbridge.ErrTransient, "zun: %s: the answer has no exit code", op)
	}
	return result.Output, *result.ExitCode, nil
}

// quoteWords returns the text that Python's shlex.split turns back into the words. No shell
// sees it.
func quoteWords(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
	}
	return strings.Join(quoted, " ")
}
