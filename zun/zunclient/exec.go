package zunclient

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// exitCodeTimeout is what the timeout command gives.
const exitCodeTimeout = 124

// Exec runs a command in a plain container, and writes all its output to Stdout once it has
// ended. A command that takes longer than Zun waits, which is zun.Config.ExecTimeoutSeconds,
// runs on; Exec says so on Stderr and returns 124.
//
// Stdin takes a terminal. With one there is no time limit, but Zun gives no exit code, so the
// command's end is a podbridge.ErrUnsupported error. A capsule has no exec.
func (c *Client) Exec(ctx context.Context, id podbridge.Identity, container string, argv []string, streams backend.Streams) (int, error) {
	one, err := c.container(ctx, id, container, "exec")
	switch {
	case err != nil:
		return 0, err
	case len(argv) == 0:
		return 0, invalid("there is no command to run in %s", id)
	case streams.TTY:
		return 0, c.execInTerminal(ctx, one, argv, streams)
	case streams.Stdin != nil:
		return 0, podbridge.Errorf(podbridge.ErrUnsupported, "zun: a command has stdin only with a terminal; add --tty, or leave out --stdin")
	}
	return c.execAndWait(ctx, one, argv, streams)
}

// execAndWait closes streams.Started if the command may have run, so that no hook is repeated.
// It does so only at the end: Zun does not tell of the start, and a slow Zun must fail no probe.
func (c *Client) execAndWait(ctx context.Context, one plain, argv []string, streams backend.Streams) (int, error) {
	var sent atomic.Bool
	began := time.Now()
	answer, err := c.execute(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }}), one, argv, "")
	// Zun takes its own message on a timeout, which holds the command, for a format string.
	garbled := errors.Is(err, errInternal) && strings.Contains(quoteWords(argv), "%") && time.Since(began) >= c.cfg.Translate.ExecTimeout()
	timedOut := garbled || errors.Is(err, errExecTimeout)
	// Zun also gives a 500, or nothing, if it can't send the output, which must be UTF-8.
	rejected := errors.Is(err, errAnswered) && !errors.Is(err, errInternal) && !timedOut
	if rejected || err != nil && !timedOut && !sent.Load() {
		return 0, err
	}
	if streams.Started != nil {
		close(streams.Started)
	}
	out := cmp.Or(streams.Stdout, streams.Stderr, io.Discard)
	switch {
	case timedOut:
		answer = execAnswer{Output: "Zun has stopped waiting for the command, which may still be running.\n", ExitCode: ptr.To(exitCodeTimeout)}
		out = cmp.Or(streams.Stderr, out)
	case err != nil:
		return 0, podbridge.Errorf(podbridge.ErrTransient, "%w; the command may have run, and its result is not known", err)
	case answer.ExitCode == nil:
		return 0, podbridge.Errorf(podbridge.ErrTransient, "zun: run a command in %s: the answer has no exit code", one.id)
	}
	if _, err := io.Copy(out, strings.NewReader(answer.Output)); err != nil {
		return 0, podbridge.Errorf(podbridge.ErrTransient, "zun: write a command's output: %w", err)
	}
	return *answer.ExitCode, nil
}

// An execAnswer has the first two fields for a command that Zun has run, and the others for
// one that waits for a terminal.
type execAnswer struct {
	Output   string `json:"output"`
	ExitCode *int   `json:"exit_code"`
	ExecID   string `json:"exec_id"`
	ProxyURL string `json:"proxy_url"`
}

// execute sends the command in the body, where it is not logged as a URL would be.
func (c *Client) execute(ctx context.Context, one plain, argv []string, query string) (execAnswer, error) {
	return ask[execAnswer](ctx, c, call{
		op: "run a command in " + one.id.String(), method: http.MethodPost, path: one.path("/execute" + query),
		body: map[string]string{"command": quoteWords(argv)}, extraTime: c.cfg.Translate.ExecTimeout(),
	})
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
