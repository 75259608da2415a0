package engineclient

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/internal/retry"
)

// Exec implements backend.Execer. The engine can't end a command, so one whose
// context ends may keep running.
func (c *Client) Exec(ctx context.Context, id podbridge.Identity, name string, argv []string, streams backend.Streams) (int, error) {
	if len(argv) == 0 {
		return 0, podbridge.Errorf(podbridge.ErrInvalid, "exec: no command was given")
	}
	if name == "" {
		return 0, noSuchContainer(id, name)
	}
	return c.engine().exec(ctx, id, name, container.ExecOptions{Cmd: argv}, streams)
}

// Attach implements backend.Attacher. Whether there is a terminal, and input, was settled
// by the container's tty and stdin.
func (c *Client) Attach(ctx context.Context, id podbridge.Identity, name string, streams backend.Streams) error {
	e := c.engine()
	state, err := e.load(ctx, id)
	if err != nil {
		return err
	}
	target, _ := state.Runs(name)
	if target == nil {
		return noSuchContainer(id, name)
	} else if target.State.Status != container.StateRunning {
		return podbridge.Errorf(podbridge.ErrInvalid, "container %q of pod %s is not running", name, id)
	}
	query := url.Values{"stream": {"1"}, "stdout": {"1"}, "stderr": {"1"}}
	streams.TTY = target.Config.Tty
	if target.Config.OpenStdin && streams.Stdin != nil {
		query.Set("stdin", "1")
	} else {
		streams.Stdin = nil
	}
	_, err = once(ctx, e, "attach", noResult(func(ctx context.Context, api *client.Client) error {
		conn, err := e.hijack(ctx, api, "containers/"+target.ID+"/attach", query, nil)
		if err != nil {
			return err
		}
		return converse(ctx, conn, streams, func(ctx context.Context, size container.ResizeOptions) error {
			return api.ContainerResize(ctx, target.ID, size)
		})
	}))
	return err
}

// exec runs a command in the running container of the given name, or with "" in the sandbox.
func (e engine) exec(ctx context.Context, pod podbridge.Identity, name string, options container.ExecOptions, streams backend.Streams) (int, error) {
	// Output is always attached: its end is how the command's end is seen.
	options.Tty, options.AttachStdin, options.AttachStdout, options.AttachStderr = streams.TTY, streams.Stdin != nil, true, true
	id, err := e.createExec(ctx, pod, name, options)
	if err != nil {
		return 0, err
	}
	return e.startExec(ctx, id, streams)
}

// startExec runs a command that was created, and returns its exit code.
func (e engine) startExec(ctx context.Context, id string, streams backend.Streams) (int, error) {
	_, err := once(ctx, e, "exec", noResult(func(ctx context.Context, api *client.Client) error {
		body, _ := json.Marshal(container.ExecStartOptions{Tty: streams.TTY}) // Two booleans always marshal.
		conn, err := e.hijack(ctx, api, "exec/"+id+"/start", nil, body)
		if err != nil {
			return err
		}
		if streams.Started != nil {
			defer e.tellStarted(ctx, id, streams.Started)()
		}
		return converse(ctx, conn, streams, func(ctx context.Context, size container.ResizeOptions) error {
			return api.ContainerExecResize(ctx, id, size)
		})
	}))
	if err != nil {
		return 0, notRunning(err)
	}
	return e.exitCode(ctx, id)
}

// createExec runs nothing, so it may be repeated. Each probe pays for it, so it first tries the
// container that was running when the pod was last inspected.
func (e engine) createExec(ctx context.Context, pod podbridge.Identity, name string, options container.ExecOptions) (string, error) {
	if known := e.memory.lastListing(pod); known != nil && known.running[name] != "" {
		if id, err := e.createExecIn(ctx, known.running[name], options); !conflict(err) && podbridge.KindOf(err) != podbridge.ErrNotFound {
			return id, err
		}
	}
	summaries, err := e.containersOf(ctx, pod)
	if err != nil || len(summaries) == 0 {
		return "", cmp.Or(err, notFound(pod))
	}
	runs := slices.DeleteFunc(summaries, func(s container.Summary) bool { return s.Labels[layout.Container] != name })
	if len(runs) == 0 {
		return "", noSuchContainer(pod, name)
	}
	latest := slices.MaxFunc(runs, func(a, b container.Summary) int {
		return layout.ParseName(nameOf(a)).Restarts - layout.ParseName(nameOf(b)).Restarts
	})
	id, err := e.createExecIn(ctx, latest.ID, options)
	return id, notRunning(err)
}

func (e engine) createExecIn(ctx context.Context, containerID string, options container.ExecOptions) (string, error) {
	return call(ctx, e, "create exec", func(ctx context.Context, api *client.Client) (string, error) {
		made, err := api.ContainerExecCreate(ctx, containerID, options)
		return made.ID, err
	})
}

// notRunning keeps a container that is stopped or paused from looking like a wrong command.
func notRunning(err error) error {
	if conflict(err) {
		return podbridge.Errorf(podbridge.ErrTransient, "%s", err.Error())
	}
	return err
}

// tellStarted closes started once the exec has a process, or when the returned function is
// called. The engine answers a start before it makes the process, which may take it seconds.
func (e engine) tellStarted(ctx context.Context, id string, started chan<- struct{}) (finish func()) {
	ctx, cancel := context.WithCancel(ctx)
	var poller sync.WaitGroup
	poller.Go(func() {
		defer close(started)
		// Most probes have ended before the first look.
		for delay := 100 * time.Millisecond; ; delay = min(2*delay, time.Second/2) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(delay):
			}
			if exec, err := e.inspectExec(ctx, id); err == nil && (exec.Pid != 0 || e.cfg.hyperSh()) {
				return
			}
		}
	})
	return func() {
		cancel()
		poller.Wait()
	}
}

// hijack makes a request whose connection then carries streams. Docker's client would do
// that outside the transport: unsigned, and deaf to the context.
func (e engine) hijack(ctx context.Context, api *client.Client, path string, query url.Values, body []byte) (io.ReadWriteCloser, error) {
	target := e.endpoint.url.JoinPath("v"+api.ClientVersion(), path)
	target.RawQuery = query.Encode()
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

// converse carries a process's streams until its output ends, and closes the connection.
func converse(ctx context.Context, conn io.ReadWriteCloser, streams backend.Streams, resize func(context.Context, container.ResizeOptions) error) (err error) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if streams.Resize != nil {
		var follower sync.WaitGroup
		defer follower.Wait()
		session, cancel := context.WithCancel(ctx)
		defer cancel()
		follower.Go(func() {
			clientkit.FollowSizes(session, streams.Resize, func(size backend.TerminalSize) {
				// A wrong size is no reason to end the session.
				_ = resize(session, container.ResizeOptions{Height: uint(size.Height), Width: uint(size.Width)})
			})
		})
	}
	if streams.Stdin != nil {
		go feed(conn, streams.Stdin) // A read of Stdin can't be interrupted, so this is not waited for.
	}
	stdout, stderr := cmp.Or(streams.Stdout, io.Discard), cmp.Or(streams.Stderr, io.Discard)
	if streams.TTY {
		_, err = io.Copy(stdout, conn)
	} else {
		err = (&frames{from: conn}).split(stdout, stderr)
	}
	return cmp.Or(ctx.Err(), err)
}

// feed ignores errors: a command need not read its input, and a broken connection
// shows in the output.
func feed(conn io.Writer, stdin io.Reader) {
	_, _ = io.Copy(conn, stdin)
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}

func (e engine) inspectExec(ctx context.Context, id string) (container.ExecInspect, error) {
	return call(ctx, e, "inspect exec", func(ctx context.Context, api *client.Client) (container.ExecInspect, error) {
		return api.ContainerExecInspect(ctx, id)
	})
}

// exitCode waits a little, as the engine may close the output before it notes the exit.
func (e engine) exitCode(ctx context.Context, id string) (int, error) {
	return retry.Do(ctx, backend.RetryPolicy{}, func(ctx context.Context) (int, error) {
		result, err := e.inspectExec(ctx, id)
		if err == nil && (result.Running || result.ExecID == "") {
			err = podbridge.Errorf(podbridge.ErrTransient, "exec: the connection ended, and the command has not")
		}
		return result.ExitCode, err
	})
}
