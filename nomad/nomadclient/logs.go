package nomadclient

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
)

// Logs returns what a container wrote in its latest run, or in the one before. Nomad keeps
// standard output and standard error apart and without times. What is there already comes in
// that order, and each gets its share of a Tail. Timestamps is unsupported, and so is Since
// unless the whole run lies on one side of it.
func (c *Client) Logs(ctx context.Context, id podbridge.Identity, container string, opts backend.LogOptions) (io.ReadCloser, error) {
	if opts.Timestamps {
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "nomad: logs have no times, so timestamps can't be served")
	}
	task, err := c.startedTask(ctx, id, container)
	if err != nil {
		return nil, err
	}
	part, err := c.logPart(ctx, task, opts.Previous)
	if err != nil {
		return nil, err
	}
	skip, err := part.liesBefore(opts.Since)
	if err != nil {
		return nil, err
	}
	l := &taskLog{client: c, task: task, offsets: part.from}
	var streams [2][]byte
	for i := range streams {
		data, err := l.rest(ctx, i)
		if err != nil {
			return nil, err
		}
		if !skip && !opts.NoHistory {
			streams[i] = data[:min(int64(len(data)), part.length[i])]
		}
	}
	past := bytes.NewReader(joinStreams(streams[0], streams[1], opts.Tail))
	if !opts.Follow || opts.Previous || !task.runs(task.name) {
		return clientkit.Log(past, opts.LimitBytes, func() {}), nil
	}
	rest, end, err := l.follow(ctx)
	if err != nil {
		return nil, err
	}
	return clientkit.Log(io.MultiReader(past, rest), opts.LimitBytes, end), nil
}

// joinStreams returns standard output and then standard error. If most is positive, it keeps
// that many lines: half of them from the end of each stream, or more where the other has fewer.
func joinStreams(stdout, stderr []byte, most int) []byte {
	if most > 0 {
		stderr = tail(stderr, max(most/2, most-countLines(stdout)))
		stdout = tail(stdout, most-countLines(stderr))
	}
	return append(stdout, stderr...)
}

func countLines(text []byte) int {
	if len(text) == 0 {
		return 0
	}
	return bytes.Count(text[:len(text)-1], []byte("\n")) + 1
}

// tail returns the last n lines.
func tail(text []byte, n int) []byte {
	if n == 0 {
		return nil
	}
	start := len(bytes.TrimSuffix(text, []byte("\n")))
	for ; n > 0 && start >= 0; n-- {
		start = bytes.LastIndexByte(text[:start], '\n')
	}
	return text[start+1:]
}

var logTypes = [2]string{"stdout", "stderr"}

// A taskLog reads a task's two logs, and knows how far it has come in each.
type taskLog struct {
	client  *Client
	task    *startedTask
	offsets [2]int64
}

func (l *taskLog) call(i int, follow bool) call {
	return call{method: http.MethodGet, path: "/v1/client/fs/logs/" + l.task.alloc.ID, query: url.Values{
		"task": {l.task.name}, "type": {logTypes[i]}, "plain": {"true"}, "follow": {strconv.FormatBool(follow)},
		"origin": {"start"}, "offset": {strconv.FormatInt(l.offsets[i], 10)},
	}}
}

// rest returns what one log holds beyond what was read.
func (l *taskLog) rest(ctx context.Context, i int) ([]byte, error) {
	data, err := retry.Do(ctx, l.client.api.retry, func(ctx context.Context) ([]byte, error) {
		data, _, err := l.client.api.fetch(ctx, l.call(i, false))
		return data, l.client.refreshStale(ctx, l.task.alloc.ID, l.task.name, err)
	})
	l.offsets[i] += int64(len(data))
	return data, err
}

// follow returns what the task writes until its run ends, and the function that stops that.
func (l *taskLog) follow(ctx context.Context) (_ io.Reader, end func(), _ error) {
	release, err := l.client.api.reserve(ctx, forUser, int64(len(logTypes)))
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	r, w := io.Pipe()
	// This frees a write that nobody reads.
	stop := context.AfterFunc(ctx, func() { w.CloseWithError(httpx.TransportError("nomad: following a log", ctx.Err())) })
	var wg sync.WaitGroup
	wg.Go(func() {
		defer release()
		defer stop()
		w.CloseWithError(l.copyUntilEnd(ctx, w))
	})
	return r, func() {
		cancel()
		wg.Wait()
	}, nil
}

var errRunEnded = errors.New("the run has ended")

// copyUntilEnd needs a writer that is safe for concurrent use. Nomad's streams don't
// end with the task, so they are cut, and what they had not yet brought is fetched.
func (l *taskLog) copyUntilEnd(ctx context.Context, w io.Writer) error {
	group, streaming := errgroup.WithContext(ctx)
	for i := range logTypes {
		group.Go(func() error { return l.stream(streaming, i, w) })
	}
	group.Go(func() error { return cmp.Or(l.client.awaitEnd(streaming, l.task, nil), errRunEnded) })
	if err := group.Wait(); !errors.Is(err, errRunEnded) {
		return err
	}
	for i := range logTypes {
		data, err := l.rest(ctx, i)
		if err == nil && len(data) > 0 {
			_, err = w.Write(data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *taskLog) stream(ctx context.Context, i int, w io.Writer) error {
	conn := l.client.api
	_, err := retry.Stream(ctx, conn.retry, func(ctx context.Context) (struct{}, error) {
		r := l.call(i, true)
		resp, err := conn.send(ctx, conn.streams, r)
		if err != nil {
			return struct{}{}, err
		}
		defer resp.Body.Close()
		n, err := io.Copy(w, resp.Body)
		l.offsets[i] += n
		if err == nil {
			err = io.ErrUnexpectedEOF
		}
		return struct{}{}, httpx.TransportError(r.String(), err)
	})
	return err
}
