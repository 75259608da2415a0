package eciclient

import (
	"context"
	"crypto/rand"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/httpx"
)

// ECI takes 20 words, of which the shell uses 4.
const (
	maxExecWords      = 16
	maxExecWordLength = 256
)

// Exec runs a command through the image's /bin/sh, and writes all of its output to Stdout
// once it has ended. It takes no stdin and no terminal, since ECI does not document the
// stream that those need.
func (c *Client) Exec(ctx context.Context, id podbridge.Identity, container string, argv []string, streams backend.Streams) (int, error) {
	if err := checkExec(argv, streams); err != nil {
		return 0, err
	}
	groupID, state, err := c.getContainer(ctx, id, container)
	if err != nil {
		return 0, err
	}
	if state.CurrentState.State != stateRunning {
		return 0, podbridge.Errorf(podbridge.ErrNotFound, "eci: container %q of pod %s does not run", container, id)
	}
	if err := c.pacers.wait(ctx, actionExec); err != nil {
		return 0, err
	}
	if streams.Started != nil {
		close(streams.Started)
	}
	// ECI gives no exit code, so a shell runs the command and prints one after a marker.
	// The command's words are only ever arguments.
	marker := "exit-" + rand.Text() + "="
	shell := []string{"/bin/sh", "-c", `(exec "$@") 2>&1; echo ` + marker + `$?`, "sh"}
	result, err := try[struct {
		envelope
		SyncResponse string
	}](ctx, c, call{action: actionExec, params: map[string]string{
		"ContainerGroupId": groupID, "ContainerName": container, "Sync": "true", "Stdin": "false",
		"Command": jsonList(slices.Concat(shell, argv)),
	}})
	if err != nil {
		return 0, err
	}

	output, trailer, _ := strings.Cut(result.SyncResponse, marker)
	codeText, late, _ := strings.Cut(trailer, "\n")
	if streams.Stdout != nil {
		if _, err := io.WriteString(streams.Stdout, output+late); err != nil {
			return 0, httpx.TransportError("eci: writing a command's output", err)
		}
	}
	code, err := strconv.Atoi(strings.TrimSpace(codeText))
	if err != nil {
		return 0, podbridge.Errorf(podbridge.ErrUnsupported,
			"eci: the command's exit code did not arrive: the image has no /bin/sh, or ECI cut a long command or its output short")
	}
	return code, nil
}

func checkExec(argv []string, streams backend.Streams) error {
	unfit := func(word string) bool {
		return utf8.RuneCountInString(word) > maxExecWordLength || !utf8.ValidString(word)
	}
	switch {
	case len(argv) == 0:
		return invalid("exec needs a command")
	case streams.Stdin != nil || streams.TTY:
		return podbridge.Errorf(podbridge.ErrUnsupported, "eci: a command gets no stdin and no terminal; run it without -i and -t")
	case len(argv) > maxExecWords || slices.ContainsFunc(argv, unfit):
		return podbridge.Errorf(podbridge.ErrUnsupported, "eci: a command may have %d words, each of %d characters of UTF-8", maxExecWords, maxExecWordLength)
	}
	return nil
}
