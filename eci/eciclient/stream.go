package eciclient

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
)

// Each message starts with its channel. That is what others' clients read and write, and Alibaba
// Cloud does not confirm it. They and Kubernetes disagree on any further channel, so none is used.
const (
	channelStdin = iota
	channelStdout
	channelStderr
)

const (
	// markerStart is rare in output, so that little waits to see whether a marker follows it.
	markerStart = "\036"
	// pingPeriod keeps a quiet stream open, which ECI may close after a minute.
	pingPeriod = 30 * time.Second
	// lastOutput is how long stderr may take to arrive after the exit code.
	lastOutput = 5 * time.Second
)

// An execStream carries one command's input and output. See script for the other end.
type execStream struct {
	conn    *websocket.Conn
	streams backend.Streams
	marker  []byte

	sending sync.Mutex
	// held is stdout that may be the start of the marker's line.
	held []byte
	// code is nil until the exit code has arrived.
	code *int
}

func (s *execStream) run(caller context.Context) (int, error) {
	ctx, cancel := context.WithCancel(caller)
	defer cancel()
	context.AfterFunc(ctx, func() { s.conn.Close() })
	go s.keepAlive(ctx)
	// The terminal keeps its first size, and the sender of the later ones must not block.
	go clientkit.FollowSizes(ctx, s.streams.Resize, func(backend.TerminalSize) {})
	if s.streams.Stdin != nil {
		go s.copyStdin()
	}
	for {
		_, message, err := s.conn.ReadMessage()
		switch {
		case err == nil && len(message) == 0:
		case err == nil:
			if err := s.take(message[0], message[1:]); err != nil {
				return 0, httpx.TransportError("eci: writing a command's output", err)
			}
		case s.code != nil:
			return *s.code, nil
		case caller.Err() == nil && websocket.IsCloseError(err, websocket.CloseNormalClosure, websocket.CloseNoStatusReceived):
			return 0, podbridge.Errorf(podbridge.ErrUnsupported, "eci: the command's exit code did not arrive: the image has no /bin/sh, or the container has ended")
		default:
			return 0, httpx.TransportError("eci: reading a command's output", cmp.Or(caller.Err(), err))
		}
	}
}

func (s *execStream) take(channel byte, data []byte) error {
	var w io.Writer
	switch channel {
	case channelStdout:
		w, data = s.streams.Stdout, s.withoutMarker(data)
	case channelStderr:
		w = s.streams.Stderr
	}
	if w == nil || len(data) == 0 {
		return nil
	}
	_, err := w.Write(data)
	return err
}

// withoutMarker returns the stdout that is known to be the command's own, and notes the exit code.
func (s *execStream) withoutMarker(data []byte) []byte {
	if s.code != nil {
		return data
	}
	data, s.held = append(s.held, data...), nil
	output, rest, marked := bytes.Cut(data, s.marker)
	number, late, whole := bytes.Cut(rest, []byte("\n"))
	if code, err := strconv.Atoi(string(bytes.TrimSpace(number))); whole && err == nil {
		s.code = &code
		_ = s.conn.SetReadDeadline(time.Now().Add(lastOutput)) // The next read fails if this does.
		go s.endStdin()
		return append(output, late...)
	}
	from := len(data)
	if i := bytes.LastIndex(data, []byte(markerStart)); !whole && i >= 0 && (marked || bytes.HasPrefix(s.marker, data[i:])) {
		from = i
	}
	s.held = bytes.Clone(data[from:])
	return data[:from]
}

// copyStdin ends when the input or the stream does. The reader reports the stream's failure.
func (s *execStream) copyStdin() {
	defer s.endStdin()
	buffer := make([]byte, 4096)
	for {
		n, err := s.streams.Stdin.Read(buffer)
		data := buffer[:n]
		if !s.streams.TTY {
			data = printfLine(data)
		}
		if n > 0 && s.send(data) != nil || err != nil {
			return
		}
	}
}

// endStdin lets the shell's loop end. A terminal has none.
func (s *execStream) endStdin() {
	if s.streams.Stdin != nil && !s.streams.TTY {
		_ = s.send([]byte("\n")) // The stream may have ended already.
	}
}

// printfLine returns a line that a shell's printf turns back into the data.
func printfLine(data []byte) (line []byte) {
	for _, c := range data {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' {
			line = append(line, c)
		} else {
			line = fmt.Appendf(line, `\%03o`, c)
		}
	}
	return append(line, '\n')
}

func (s *execStream) send(data []byte) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	return s.conn.WriteMessage(websocket.BinaryMessage, append([]byte{channelStdin}, data...))
}

func (s *execStream) keepAlive(ctx context.Context) {
	for retry.Sleep(ctx, pingPeriod) {
		_ = s.conn.WriteControl(websocket.PingMessage, nil, time.Time{}) // The next read fails if this does.
	}
}
