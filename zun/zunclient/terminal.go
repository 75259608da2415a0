package zunclient

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/gorilla/websocket"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/httpx"
)

// Attach connects streams to a plain container that has "stdin: true", through Zun's
// WebSocket proxy. All output goes to Stdout. A capsule can't be attached to.
func (c *Client) Attach(ctx context.Context, id podbridge.Identity, container string, streams backend.Streams) error {
	one, err := c.container(ctx, id, container, "attach")
	if err != nil {
		return err
	}
	address, err := get[string](ctx, c, "attach to "+id.String(), one.path("/attach"), nil)
	if err != nil {
		return err
	}
	return c.connect(ctx, address, one.path("/resize?"), streams)
}

// execInTerminal returns an error even if the command ends well, since Zun does not tell.
func (c *Client) execInTerminal(ctx context.Context, one plain, argv []string, streams backend.Streams) error {
	answer, err := c.execute(ctx, one, argv, "?run=false&interactive=true")
	if err != nil {
		return err
	}
	resizePath := one.path("/execute_resize?exec_id=" + url.QueryEscape(answer.ExecID) + "&")
	if err := c.connect(ctx, answer.ProxyURL, resizePath, streams); err != nil {
		return err
	}
	return podbridge.Errorf(podbridge.ErrUnsupported, "zun: the command has ended; Zun gives no exit code for one that has a terminal")
}

// connect copies the streams until Zun's proxy closes the socket. The address holds a token, so no
// error may quote it. The path for resizing lacks only the height and the width.
func (c *Client) connect(ctx context.Context, address, resizePath string, streams backend.Streams) error {
	const op = "zun: connect to the WebSocket proxy"
	if err := backend.CheckLease(ctx); err != nil {
		return httpx.TransportError(op, err)
	}
	transport, ok := c.cfg.Transport.(*http.Transport)
	if !ok {
		transport = clientkit.NewTransport(nil)
	}
	dialer := clientkit.WebSocketDialer(transport, c.session.timeout())
	dialer.Subprotocols = []string{"binary"}
	socket, _, err := dialer.DialContext(ctx, address, nil) //nolint:bodyclose // The dialer has read it.
	if err != nil {
		return httpx.TransportError(op, err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { socket.Close() })
	if streams.Started != nil {
		close(streams.Started)
	}
	if streams.Stdin != nil {
		// The reading side reports a broken socket. The proxy has no way to close stdin alone.
		go func() { _, _ = io.Copy(socketWriter{socket}, streams.Stdin) }()
	}
	go clientkit.FollowSizes(ctx, streams.Resize, func(size backend.TerminalSize) {
		query := url.Values{"h": {strconv.Itoa(int(size.Height))}, "w": {strconv.Itoa(int(size.Width))}}
		// A terminal of the wrong size is better than none.
		_, _ = c.session.send(ctx, call{op: "resize a terminal", method: http.MethodPost, path: resizePath + query.Encode()})
	})

	out := cmp.Or(streams.Stdout, streams.Stderr, io.Discard)
	for {
		_, message, err := socket.NextReader()
		if err == nil {
			_, err = io.Copy(out, message)
		}
		if websocket.IsCloseError(err, websocket.CloseNormalClosure) {
			return nil
		}
		if err != nil {
			return httpx.TransportError(op, cmp.Or(ctx.Err(), err))
		}
	}
}

type socketWriter struct{ socket *websocket.Conn }

func (w socketWriter) Write(data []byte) (int, error) {
	if err := w.socket.WriteMessage(websocket.BinaryMessage, data); err != nil {
		return 0, err
	}
	return len(data), nil
}
