package hyperclient

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"sync"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/retry"
)

// Exec implements backend.Execer. The engine can't end a command, so one whose
// context ends may keep running.
func (c *Client) Exec(ctx context.Context, id podbridge.Identity, name string, argv []string, streams backend.Streams) (int, error) {
	if len(argv) == 0 {
		return 0, podbridge.Errorf(podbridge.ErrInvalid, "exec: no command was given")
	}
	e := c.engine()
	found, _, err := e.member(ctx, id, name)
	if err != nil {
		return 0, err
	}
	// Making an exec runs nothing, so that much may be repeated. Output is always
	// attached: its end is how the command's end is seen.
	made, err := call(ctx, e, "create exec", func(ctx context.Context, api *client.Client) (container.ExecCreateResponse, error) {
		return api.ContainerExecCreate(ctx, found.ID, container.ExecOptions{
			Cmd: argv, Tty: streams.TTY, AttachStdin: streams.Stdin != nil, AttachStdout: true, AttachStderr: true,
		})
	})
	if err != nil {
		return 0, err
	}
	if _, err := once(ctx, e, "exec", noResult(func(ctx context.Context, api *client.Client) error {
		return e.converse(ctx, api, made.ID, streams)
	})); err != nil {
		return 0, err
	}
	return e.exitCode(ctx, made.ID)
}

// attach starts an exec and returns its connection. Docker's client would do that
// outside the transport: unsigned, and deaf to the context.
func (e engine) attach(ctx context.Context, api *client.Client, id string, tty bool) (io.ReadWriteCloser, error) {
	body, _ := json.Marshal(container.ExecStartOptions{Tty: tty}) // Two booleans always marshal.
	target := e.endpoint.url.JoinPath("v"+api.ClientVersion(), "exec", id, "start")
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "Connection": {"Upgrade"}, "Upgrade": {"tcp"}}
	resp, err := e.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	conn, ok := resp.Body.(io.ReadWriteCloser)
	if !ok {
		_ = resp.Body.Close()
		return nil, errMalformed
	}
	return conn, nil
}

// converse carries a command's streams until its output ends.
func (e engine) converse(ctx context.Context, api *client.Client, id string, streams backend.Streams) error {
	conn, err := e.attach(ctx, api, id, streams.TTY)
	if err != nil {
		return err
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	session, cancel := context.WithCancel(ctx)
	defer cancel()
	helpers.Go(func() {
		<-session.Done()
		_ = conn.Close()
	})
	helpers.Go(func() { resize(session, api, id, streams.Resize) })
	if streams.Stdin != nil {
		go feed(conn, streams.Stdin) // A read of Stdin can't be interrupted, so this is not waited for.
	}
	stdout, stderr := orDiscard(streams.Stdout), orDiscard(streams.Stderr)
	if streams.TTY {
		_, err = io.Copy(stdout, conn)
	} else {
		_, err = stdcopy.StdCopy(stdout, stderr, conn)
	}
	return cmp.Or(ctx.Err(), err)
}

func orDiscard(w io.Writer) io.Writer {
	if w == nil {
		return io.Discard
	}
	return w
}

// feed ignores errors: a command need not read its input, and a broken connection
// shows in the output.
func feed(conn io.Writer, stdin io.Reader) {
	_, _ = io.Copy(conn, stdin)
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}

func resize(ctx context.Context, api *client.Client, id string, sizes <-chan backend.TerminalSize) {
	for {
		select {
		case <-ctx.Done():
			return
		case size, ok := <-sizes:
			if !ok {
				return
			}
			// A wrong size is no reason to end the session.
			_ = api.ContainerExecResize(ctx, id, container.ResizeOptions{Height: uint(size.Height), Width: uint(size.Width)})
		}
	}
}

// exitCode waits a little, as the engine may close the output before it notes the exit.
func (e engine) exitCode(ctx context.Context, id string) (int, error) {
	return retry.Do(ctx, backend.RetryPolicy{}, func(ctx context.Context) (int, error) {
		result, err := call(ctx, e, "inspect exec", func(ctx context.Context, api *client.Client) (container.ExecInspect, error) {
			return api.ContainerExecInspect(ctx, id)
		})
		if err == nil && (result.Running || result.ExecID == "") {
			err = podbridge.Errorf(podbridge.ErrTransient, "exec: the connection ended, and the command has not")
		}
		return result.ExitCode, err
	})
}
