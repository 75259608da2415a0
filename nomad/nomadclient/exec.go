package nomadclient

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"
	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
)

const (
	// heartbeat keeps proxies from closing a quiet session.
	heartbeat = 10 * time.Second
	maxFrame  = 16 << 20
)

// Exec runs a command in a running container. Under a driver without images, a program
// that is not there is an error, not an exit code. A read of Stdin that is under way may outlast the call.
func (c *Client) Exec(ctx context.Context, id podbridge.Identity, container string, argv []string, streams backend.Streams) (int, error) {
	if len(argv) == 0 {
		return 0, podbridge.Errorf(podbridge.ErrInvalid, "nomad: exec needs a command")
	}
	task, err := c.startedTask(ctx, id, container)
	if err != nil {
		return 0, err
	}
	if !task.runs(task.name) {
		return 0, podbridge.Errorf(podbridge.ErrInvalid, "nomad: container %q in pod %s is not running", container, id)
	}
	if streams.Started != nil {
		// Nomad does not say when a command starts. This shows that the machine answers, so
		// that its silence is not taken for a command that takes too long.
		if _, err := c.usage(ctx, task.alloc.ID); err != nil {
			return 0, err
		}
	}
	// Only probes and hooks ask when the command starts.
	return c.exec(ctx, streams.Started != nil, task.alloc.ID, task.name, argv, streams)
}

func (c *Client) exec(ctx context.Context, why purpose, allocID, task string, argv []string, streams backend.Streams) (int, error) {
	release, err := c.api.reserve(ctx, why, 1)
	if err != nil {
		return 0, err
	}
	defer release()
	command, _ := json.Marshal(argv) // Strings always marshal.
	r := call{method: http.MethodGet, path: "/v1/client/allocation/" + allocID + "/exec", query: url.Values{
		"task": {task}, "command": {string(command)}, "tty": {strconv.FormatBool(streams.TTY)},
	}}
	socket, err := c.api.dial(ctx, r)
	if err != nil {
		return 0, err
	}
	if streams.Started != nil {
		close(streams.Started)
	}
	code, err := (&session{socket: socket, streams: streams}).run(ctx)
	if err != nil {
		return 0, c.refreshStale(ctx, allocID, task, execError(ctx, r, err))
	}
	return code, nil
}

func (c *conn) dial(ctx context.Context, r call) (*websocket.Conn, error) {
	if err := backend.CheckLease(ctx); err != nil {
		return nil, httpx.TransportError(r.String(), err)
	}
	dialer := clientkit.WebSocketDialer(c.transport, 30*time.Second)
	u := c.url(r)
	u.Scheme = strings.Replace(u.Scheme, "http", "ws", 1)
	socket, resp, err := dialer.DialContext(ctx, u.String(), c.header) //nolint:bodyclose // The dialer has read it.
	switch {
	case err == nil:
		return socket, nil
	case resp != nil:
		return nil, c.failure(r, resp)
	}
	return nil, httpx.TransportError(r.String(), err)
}

func execError(ctx context.Context, r call, err error) error {
	if ctx.Err() != nil {
		return httpx.TransportError(r.String(), ctx.Err())
	}
	var closed *websocket.CloseError
	switch {
	case !errors.As(err, &closed) || closed.Code == websocket.CloseAbnormalClosure || closed.Text == "":
		return httpx.TransportError(r.String(), err)
	case strings.Contains(closed.Text, "Permission denied"):
		return podbridge.Errorf(podbridge.ErrDenied, "%s: %s", r, closed.Text)
	case strings.Contains(closed.Text, "failed to start command"):
		return podbridge.Errorf(podbridge.ErrInvalid, "%s: %s", r, closed.Text)
	}
	return podbridge.Errorf(podbridge.ErrTransient, "%s: %s", r, closed.Text)
}

// A session is one command's connection.
type session struct {
	socket  *websocket.Conn
	streams backend.Streams
	sending sync.Mutex
}

func (s *session) run(ctx context.Context) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	wg.Go(func() {
		<-ctx.Done()
		s.socket.Close()
	})
	wg.Go(func() {
		for retry.Sleep(ctx, heartbeat) {
			s.send(api.ExecStreamingInput{})
		}
	})
	wg.Go(func() { clientkit.FollowSizes(ctx, s.streams.Resize, s.sendSize) })
	go s.sendStdin()

	s.socket.SetReadLimit(maxFrame)
	for {
		var frame api.ExecStreamingOutput
		if err := s.socket.ReadJSON(&frame); err != nil {
			return 0, err
		}
		if err := errors.Join(deliver(s.streams.Stdout, frame.Stdout), deliver(s.streams.Stderr, frame.Stderr)); err != nil {
			return 0, err
		}
		if frame.Exited && frame.Result != nil {
			return frame.Result.ExitCode, nil
		}
	}
}

func deliver(w io.Writer, op *api.ExecStreamingIOOperation) error {
	if w == nil || op == nil || len(op.Data) == 0 {
		return nil
	}
	_, err := w.Write(op.Data)
	return err
}

// send reports whether it could. The reading side learns why not.
func (s *session) send(input api.ExecStreamingInput) bool {
	s.sending.Lock()
	defer s.sending.Unlock()
	return s.socket.WriteJSON(input) == nil
}

func (s *session) sendStdin() {
	if s.streams.Stdin == nil && s.streams.TTY {
		return // Closing a terminal's input would hang it up.
	}
	buffer := make([]byte, 16<<10)
	for s.streams.Stdin != nil {
		n, err := s.streams.Stdin.Read(buffer)
		if n > 0 && !s.send(api.ExecStreamingInput{Stdin: &api.ExecStreamingIOOperation{Data: buffer[:n]}}) {
			return
		}
		if err != nil {
			break
		}
	}
	s.send(api.ExecStreamingInput{Stdin: &api.ExecStreamingIOOperation{Close: true}})
}

func (s *session) sendSize(size backend.TerminalSize) {
	if s.streams.TTY {
		s.send(api.ExecStreamingInput{TTYSize: &api.TerminalSize{Width: int(size.Width), Height: int(size.Height)}})
	}
}
