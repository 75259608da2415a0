package backend

import (
	"context"
	"io"
	"time"

	"github.com/podbridge/podbridge"
)

// Logger is a back end that serves containers' logs.
type Logger interface {
	// Logs returns a container's stdout and stderr. An option that the back end
	// can't honour gives podbridge.ErrUnsupported. The caller closes the reader.
	Logs(ctx context.Context, id podbridge.Identity, container string, opts LogOptions) (io.ReadCloser, error)
}

// LogOptions are the options of kubectl logs. The zero value asks for the whole log.
type LogOptions struct {
	// Tail, if positive, keeps that many lines from the end.
	Tail int
	// NoHistory leaves out all that was written before the call, as --tail=0 does.
	NoHistory bool
	// LimitBytes, if positive, ends the log after that many bytes.
	LimitBytes int64
	// Since, if set, leaves out earlier lines.
	Since time.Time
	// Timestamps puts an RFC 3339 time before each line.
	Timestamps bool
	// Follow keeps reading until the container or the context ends.
	Follow bool
	// Previous asks for the run before the current one.
	Previous bool
}

// Execer is a back end that runs commands in containers.
type Execer interface {
	// Exec runs argv in a container and returns its exit code. An error means that
	// it did not run, or that its end was not seen. Exec is never retried.
	Exec(ctx context.Context, id podbridge.Identity, container string, argv []string, streams Streams) (int, error)
}

// Attacher is a back end that connects streams to a container's own process.
type Attacher interface {
	// Attach returns when the container ends, or the context does.
	Attach(ctx context.Context, id podbridge.Identity, container string, streams Streams) error
}

// Streams connect a command to its caller. Any of them may be nil.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// TTY gives the command a terminal, whose output all goes to Stdout.
	TTY bool
	// Resize delivers the terminal's size whenever it changes.
	Resize <-chan TerminalSize
	// Started is closed by Exec once the back end has started the command. A probe's
	// timeout counts from then, so that a slow back end fails no probe.
	Started chan<- struct{}
}

// TerminalSize is the size of a terminal in characters.
type TerminalSize struct {
	Width, Height uint16
}
