package eciclient

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gorilla/websocket"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/eci/internal/launch"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
)

// The limits hold for the whole command, with the shell around it. ECI's manual gives the
// words. The bytes are what others' clients assume.
const (
	maxExecWords = 20
	maxExecBytes = 2048
)

// Exec runs a command through the image's /bin/sh, and through the launcher if the container has
// one. A terminal keeps its first size. ECI does not document the stream that this uses.
func (c *Client) Exec(ctx context.Context, id podbridge.Identity, container string, argv []string, streams backend.Streams) (int, error) {
	transport, ok := c.http.Transport.(*http.Transport)
	switch {
	case len(argv) == 0:
		return 0, invalid("exec needs a command")
	case !ok:
		return 0, podbridge.Errorf(podbridge.ErrUnsupported, "eci: exec opens a WebSocket, for which Config.Transport must be an *http.Transport")
	}
	groupID, state, err := c.getContainer(ctx, id, container)
	if err != nil {
		return 0, err
	}
	if state.CurrentState.State != stateRunning {
		return 0, podbridge.Errorf(podbridge.ErrNotFound, "eci: container %q of pod %s does not run", container, id)
	}
	marker := rand.Text()
	command, err := wrap(&state, script(ctx, marker, streams), argv)
	if err != nil {
		return 0, err
	}
	conn, err := c.openExec(ctx, transport, map[string]string{
		"ContainerGroupId": groupID, "ContainerName": container, "Command": command,
		"Stdin": strconv.FormatBool(streams.Stdin != nil), "TTY": strconv.FormatBool(streams.TTY),
	})
	if err != nil {
		return 0, err
	}
	if streams.Started != nil {
		close(streams.Started)
	}
	return (&execStream{conn: conn, streams: streams, marker: []byte(markerStart + marker + "=")}).run(ctx)
}

// script returns the shell text that runs its arguments. ECI gives no exit code, so the shell
// prints that after a marker. Nor can stdin be closed, so without a terminal it comes as lines
// that printf decodes, and an empty line ends it.
func script(ctx context.Context, marker string, streams backend.Streams) string {
	run := `(exec "$@"); printf '\036` + marker + `=%d\n' $?`
	switch {
	case streams.TTY:
		// The trap lets the shell outlive a Ctrl-C that is meant for the command.
		run = "trap : INT QUIT; " + run
		select {
		case size := <-streams.Resize:
			run = fmt.Sprintf("stty rows %d cols %d 2>/dev/null; %s", size.Height, size.Width, run)
		case <-time.After(time.Second): // kubectl sends the size at once, if it has one.
		case <-ctx.Done():
		}
	case streams.Stdin != nil:
		run = `while read -r l && [ "$l" ]; do printf "$l"; done | { ` + run + `; }`
	}
	return run
}

// wrap returns the command as ECI takes it. The user's words are only ever arguments.
func wrap(container *eci.Container, script string, argv []string) (string, error) {
	wrapper := []string{"/bin/sh", "-c", script, "sh"}
	if slices.Contains(container.VolumeMounts, eci.VolumeName{Name: launch.Name}) {
		wrapper = slices.Insert(wrapper, 0, launch.Path)
	}
	command := jsonList(slices.Concat(wrapper, argv))
	if len(wrapper)+len(argv) > maxExecWords || len(command) > maxExecBytes || !utf8.ValidString(strings.Join(argv, " ")) {
		return "", podbridge.Errorf(podbridge.ErrUnsupported, "eci: a command may have %d words of UTF-8, and %d bytes with the shell that runs it",
			maxExecWords-len(wrapper), maxExecBytes)
	}
	return command, nil
}

// openExec starts a command, with one try, and connects to its stream. The stream's URI lets
// anyone do that, so no error quotes it.
func (c *Client) openExec(ctx context.Context, transport *http.Transport, params map[string]string) (*websocket.Conn, error) {
	started, err := do[struct {
		URI string `json:"WebSocketUri"`
	}](ctx, c, call{action: actionExec, params: params})
	if err != nil {
		return nil, err
	}
	if uri, err := url.Parse(started.URI); err != nil || uri.Scheme != "wss" {
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "eci: ECI gave no encrypted stream for the command")
	}
	dialer := clientkit.WebSocketDialer(transport, retry.Timeout(c.cfg.Retry))
	conn, _, err := dialer.DialContext(ctx, started.URI, nil) //nolint:bodyclose // The dialer's answer needs no closing.
	if err != nil {
		return nil, httpx.TransportError("eci: opening a command's stream", err)
	}
	return conn, nil
}
