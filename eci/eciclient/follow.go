package eciclient

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
)

// A follower reads one run's log again and again, with timestamps, and passes on what is new.
type follower struct {
	logSource
	pod      podbridge.Identity
	restarts int32
	opts     backend.LogOptions
	// last is the last line that was taken, with its timestamp, and repeats how many such
	// lines there were.
	last    string
	repeats int
}

// follow returns a stream that ends with the container's present run.
func follow(ctx context.Context, source logSource, pod podbridge.Identity, restarts int32, opts backend.LogOptions) (io.ReadCloser, error) {
	f := &follower{logSource: source, pod: pod, restarts: restarts, opts: opts}
	// The tail is cut here, since the lines before it may have the same timestamp.
	text, err := f.read(ctx, backend.LogOptions{Since: opts.Since, Timestamps: true})
	if err != nil {
		return nil, err
	}
	history, err := f.take(text, false)
	if err != nil {
		return nil, err
	}
	switch {
	case opts.NoHistory:
		history = nil
	case opts.Tail > 0:
		history = history[max(0, len(history)-opts.Tail):]
	}

	ctx, cancel := context.WithCancel(ctx)
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(httpx.TransportError("eci: following a log", ctx.Err())) })
	go func() {
		defer cancel()
		w.CloseWithError(f.copy(ctx, w, history))
	}()
	return followedLog{r, cancel}, nil
}

type followedLog struct {
	*io.PipeReader
	cancel context.CancelFunc
}

func (l followedLog) Close() error {
	defer l.cancel()
	return l.PipeReader.Close()
}

func (f *follower) copy(ctx context.Context, w io.Writer, lines []string) error {
	for ended := false; ; {
		for _, line := range lines {
			if !f.opts.Timestamps {
				_, line = cutTimestamp(line)
			}
			if _, err := io.WriteString(w, line); err != nil {
				return err
			}
		}
		if ended {
			return nil
		}
		if !retry.Sleep(ctx, f.client.cfg.PollInterval) {
			return httpx.TransportError("eci: following a log", ctx.Err())
		}
		var err error
		lines, ended, err = f.poll(ctx)
		if podbridge.KindOf(err) == podbridge.ErrNotFound {
			return nil // The group was deleted.
		}
		if err != nil {
			return err
		}
	}
}

// poll returns the new lines, and whether they are the run's last.
func (f *follower) poll(ctx context.Context) (lines []string, ended bool, _ error) {
	opts := backend.LogOptions{Since: f.opts.Since, Timestamps: true}
	if at, _ := cutTimestamp(f.last); !at.IsZero() {
		opts.Since = at
	}
	text, err := f.read(ctx, opts)
	if err != nil {
		return nil, false, err
	}
	// Only a state that is read after the text shows whose run that is.
	_, state, err := f.client.getContainer(ctx, f.pod, f.container)
	if err != nil {
		return nil, false, err
	}
	opts.Previous = state.RestartCount != f.restarts
	ended = opts.Previous || state.CurrentState.State != stateRunning
	if ended {
		if text, err = f.read(ctx, opts); err != nil {
			return nil, false, err
		}
	}
	lines, err = f.take(text, ended)
	return lines, ended, err
}

// take returns the lines of an answer that follow the last one taken. A line that has no
// end yet is left for later, unless the run has ended.
func (f *follower) take(text string, ended bool) ([]string, error) {
	all := slices.Collect(strings.Lines(text))
	if len(all) > 0 && !ended && !strings.HasSuffix(text, "\n") {
		all = all[:len(all)-1]
	}
	from, repeats := 0, 0
	for i, line := range all {
		if line == f.last && repeats < f.repeats {
			from, repeats = i+1, repeats+1
		}
	}
	if full := len(all) >= maxLogLines || len(text) >= maxLogBytes; full && repeats < f.repeats {
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "eci: the container writes faster than its log can be followed, and lines were lost")
	}
	if len(all) > from {
		f.last, f.repeats = all[len(all)-1], 0
		for _, line := range all {
			if line == f.last {
				f.repeats++
			}
		}
	}
	return all[from:], nil
}

// cutTimestamp returns the zero time and the whole line if that starts with no timestamp.
func cutTimestamp(line string) (time.Time, string) {
	stamp, rest, _ := strings.Cut(line, " ")
	at, err := time.Parse(time.RFC3339Nano, stamp)
	if err != nil {
		return time.Time{}, line
	}
	return at, rest
}
