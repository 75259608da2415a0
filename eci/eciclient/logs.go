package eciclient

import (
	"context"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
)

// These are all that ECI serves of a log.
const (
	maxLogLines = 2000
	maxLogBytes = 1_000_000
)

// A runLog reads the log of one run. To follow it, it reads it again and again, with timestamps.
type runLog struct {
	client             *Client
	pod                podbridge.Identity
	groupID, container string
	restarts           int32
	opts               backend.LogOptions
	// last is the last line that was taken, with its timestamp, and repeats how many such
	// lines there were.
	last    string
	repeats int
}

// Logs returns what ECI serves of a container's log: at most its last 2000 lines, and 1 MB.
// A log is followed by reading it again at each [Config.PollInterval]. If more than ECI
// serves has come in between, the stream ends with podbridge.ErrUnsupported.
func (c *Client) Logs(ctx context.Context, id podbridge.Identity, container string, opts backend.LogOptions) (io.ReadCloser, error) {
	groupID, state, err := c.getContainer(ctx, id, container)
	if err != nil {
		return nil, err
	}
	log := &runLog{client: c, pod: id, groupID: groupID, container: container, restarts: state.RestartCount, opts: opts}
	var history string
	var poll clientkit.LogPoll
	if opts.Follow && !opts.Previous && state.CurrentState.State == stateRunning {
		// The tail is cut here, since the lines before it may have the same timestamp.
		history, err = log.read(ctx, backend.LogOptions{Since: opts.Since, Timestamps: true})
		lines, _ := log.take(history, false) // No line can have been lost yet.
		if opts.Tail > 0 {
			lines = lines[max(0, len(lines)-opts.Tail):]
		}
		history, poll = log.join(lines), log.poll
	} else if !opts.NoHistory {
		history, err = log.read(ctx, opts)
	}
	if err != nil {
		return nil, err
	}
	if opts.NoHistory {
		history = ""
	}
	// The limit is not left to ECI: a character that it cut in two would not survive its JSON.
	return clientkit.PolledLog(ctx, history, poll, opts.LimitBytes), nil
}

func (l *runLog) read(ctx context.Context, opts backend.LogOptions) (string, error) {
	params := map[string]string{
		"ContainerGroupId": l.groupID, "ContainerName": l.container,
		"Timestamps": strconv.FormatBool(opts.Timestamps), "LastTime": strconv.FormatBool(opts.Previous),
		"Tail": strconv.Itoa(maxLogLines), // ECI's default is 500.
	}
	if 0 < opts.Tail && opts.Tail < maxLogLines {
		params["Tail"] = strconv.Itoa(opts.Tail)
	}
	if !opts.Since.IsZero() {
		params["StartTime"] = opts.Since.UTC().Format(time.RFC3339)
	}
	log, err := do[struct{ Content string }](ctx, l.client, call{action: actionLog, params: params})
	if err == nil && opts.Tail > maxLogLines && strings.Count(log.Content, "\n") >= maxLogLines {
		return "", podbridge.Errorf(podbridge.ErrUnsupported, "eci: ECI serves only the last %d lines of a log; ask for a shorter tail", maxLogLines)
	}
	return log.Content, err
}

// poll ends with the run.
func (l *runLog) poll(ctx context.Context) (text string, more bool, _ error) {
	if !retry.Sleep(ctx, l.client.cfg.PollInterval) {
		return "", false, httpx.TransportError("eci: following a log", ctx.Err())
	}
	opts := backend.LogOptions{Since: l.opts.Since, Timestamps: true}
	if at, _ := cutTimestamp(l.last); !at.IsZero() {
		opts.Since = at
	}
	text, err := l.read(ctx, opts)
	if err != nil {
		return "", false, clientkit.IgnoreNotFound(err)
	}
	// Only a state that is read after the text shows whose run that is.
	_, state, err := l.client.getContainer(ctx, l.pod, l.container)
	opts.Previous = state.RestartCount != l.restarts
	ended := opts.Previous || state.CurrentState.State != stateRunning
	if err == nil && ended {
		text, err = l.read(ctx, opts)
	}
	if err != nil {
		return "", false, clientkit.IgnoreNotFound(err)
	}
	lines, err := l.take(text, ended)
	return l.join(lines), !ended, err
}

// take returns the lines of an answer that follow the last one taken. A line that has no
// end yet is left for later, unless the run has ended.
func (l *runLog) take(text string, ended bool) ([]string, error) {
	all := slices.Collect(strings.Lines(text))
	if len(all) > 0 && !ended && !strings.HasSuffix(text, "\n") {
		all = all[:len(all)-1]
	}
	from, repeats := 0, 0
	for i, line := range all {
		if line == l.last && repeats < l.repeats {
			from, repeats = i+1, repeats+1
		}
	}
	if full := len(all) >= maxLogLines || len(text) >= maxLogBytes; full && repeats < l.repeats {
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "eci: the container writes faster than its log can be followed, and lines were lost")
	}
	if len(all) > from {
		l.last, l.repeats = all[len(all)-1], 0
		for _, line := range all {
			if line == l.last {
				l.repeats++
			}
		}
	}
	return all[from:], nil
}

// join leaves the timestamps out, unless they were asked for.
func (l *runLog) join(lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		if !l.opts.Timestamps {
			_, line = cutTimestamp(line)
		}
		text.WriteString(line)
	}
	return text.String()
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
