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
	ctx, cancel := context.WithCancel(ctx)
	r := &logReader{ctx: ctx, client: c, container: one, opts: opts, after: opts.Since.Add(-time.Nanosecond)}
	tail := opts.Tail
	if opts.NoHistory {
		tail = 1 // The last line tells where history ends, by the clock that stamps the lines.
	}
	if err := r.fetch(tail); err != nil {
		cancel()
		return nil, err
	}
	if opts.NoHistory {
		r.unread.Reset("")
	}
	var reader io.Reader = r
	if opts.LimitBytes > 0 {
		reader = io.LimitReader(r, opts.LimitBytes)
	}
	return logCloser{reader, cancel}, nil
}

type logCloser struct {
	io.Reader
	cancel context.CancelFunc
}

func (l logCloser) Close() error {
	l.cancel()
	return nil
}

type logReader struct {
	ctx       context.Context
	client    *Client
	container plain
	opts      backend.LogOptions
	unread    strings.Reader
	// after is the time of the latest line that has been fetched.
	after time.Time
}

func (r *logReader) Read(p []byte) (int, error) {
	if r.unread.Len() == 0 && r.opts.Follow {
		if err := r.client.poll(r.ctx, r.follow); err != nil {
			return 0, err
		}
	}
	return r.unread.Read(p)
}

// follow reports whether there are new lines, or will be no more. It reads the state before
// the log, so that it misses no line that was written just before the end.
func (r *logReader) follow(ctx context.Context) (bool, error) {
	one, err := r.client.reread(ctx, r.container)
	if podbridge.KindOf(err) == podbridge.ErrNotFound || one.Status == "Restarting" || one.Status == "Deleting" {
		r.opts.Follow = false // Zun gives no log now.
		return true, nil
	}
	if err == nil {
		r.opts.Follow = one.Status == "Running" || one.Status == "Paused"
		err = r.fetch(0)
	}
	return r.unread.Len() > 0 || !r.opts.Follow, err
}

// fetch always asks for timestamps, because Zun selects lines only by whole seconds.
func (r *logReader) fetch(tail int) error {
	query := url.Values{"timestamps": {"true"}}
	if tail > 0 {
		query.Set("tail", strconv.Itoa(tail))
	}
	if since := r.after.Unix(); since > 0 {
		query.Set("since", strconv.FormatInt(since, 10))
	}
	text, err := get[string](r.ctx, r.client, "get the log of "+r.container.id.String(), r.container.path("/logs?"+query.Encode()), nil)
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
		if r.opts.Timestamps {
			lines.WriteString(stamp + " ")
		}
		// Docker repeats the stamp after each 16 KiB of a long line.
		lines.WriteString(strings.ReplaceAll(rest, stamp+" ", ""))
	}
	r.unread.Reset(lines.String())
	return err
}
