package zunclient

import (
	"context"
	"io"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
)

// Logs returns a plain container's log, which holds all its runs, so there is no previous
// one. Zun has no stream, so a log is followed by polling. A capsule has no logs.
func (c *Client) Logs(ctx context.Context, id podbridge.Identity, container string, opts backend.LogOptions) (io.ReadCloser, error) {
	one, err := c.container(ctx, id, container, "logs")
	switch {
	case err != nil:
		return nil, err
	case opts.Previous:
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "zun: one log holds all runs of a container; read it without --previous")
	case one.Status == "Creating" || one.Status == "Restarting":
		return nil, invalid("container %q of pod %s is waiting to start, and Zun gives no log until then", container, id)
	}
	log := &containerLog{client: c, container: one, timestamps: opts.Timestamps, after: opts.Since.Add(-time.Nanosecond)}
	if opts.NoHistory {
		opts.Tail = 1 // The last line tells where history ends, by the clock that stamps the lines.
	}
	history, err := log.fetch(ctx, opts.Tail)
	if err != nil {
		return nil, err
	}
	if opts.NoHistory {
		history = ""
	}
	var poll clientkit.LogPoll
	if opts.Follow {
		poll = log.poll
	}
	return clientkit.PolledLog(ctx, history, poll, opts.LimitBytes), nil
}

type containerLog struct {
	client     *Client
	container  plain
	timestamps bool
	// after is the time of the latest line that has been fetched.
	after time.Time
}

// poll reads the state before the log, so that it misses no line that was written just before the end.
func (r *containerLog) poll(ctx context.Context) (text string, more bool, err error) {
	err = r.client.poll(ctx, func(ctx context.Context) (bool, error) {
		one, err := r.client.reread(ctx, r.container)
		more = one.Status == "Running" || one.Status == "Paused"
		if podbridge.KindOf(err) == podbridge.ErrNotFound || one.Status == "Restarting" || one.Status == "Deleting" {
			return true, nil // Zun gives no log now.
		}
		if err == nil {
			text, err = r.fetch(ctx, 0)
		}
		return text != "" || !more, err
	})
	return text, more, err
}

// fetch always asks for timestamps, because Zun selects lines only by whole seconds.
func (r *containerLog) fetch(ctx context.Context, tail int) (string, error) {
	query := url.Values{"timestamps": {"true"}}
	if tail > 0 {
		query.Set("tail", strconv.Itoa(tail))
	}
	if since := r.after.Unix(); since > 0 {
		query.Set("since", strconv.FormatInt(since, 10))
	}
	text, err := get[string](ctx, r.client, "get the log of "+r.container.id.String(), r.container.path("/logs?"+query.Encode()), nil)
	var lines strings.Builder
	before := r.after
	for line := range strings.Lines(text) {
		stamp, rest, _ := strings.Cut(line, " ")
		at, malformed := time.Parse(time.RFC3339Nano, stamp)
		if malformed != nil {
			lines.WriteString(line)
			continue
		}
		if !at.After(before) {
			continue
		}
		if at.After(r.after) {
			r.after = at
		}
		if r.timestamps {
			lines.WriteString(stamp + " ")
		}
		// Docker repeats the stamp after each 16 KiB of a long line.
		lines.WriteString(strings.ReplaceAll(rest, stamp+" ", ""))
	}
	return lines.String(), err
}
