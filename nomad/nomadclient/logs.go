package nomadclient

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// Logs returns what a container wrote in all of its runs. Nomad keeps standard output
// and standard error apart and without times: what is there already comes in that
// order, and Since, Timestamps and Previous are unsupported.
func (c *Client) Logs(ctx context.Context, id podbridge.Identity, container string, opts backend.LogOptions) (io.ReadCloser, error) {
	if opts.Previous || opts.Timestamps || !opts.Since.IsZero() {
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "nomad: logs have no times and are not divided into runs, so since, timestamps and previous can't be served")
	}
	alloc, task, err := c.allocation(ctx, id, container)
	if err != nil {
		return nil, err
	}
	l := &taskLog{client: c, jobID: alloc.JobID, allocID: alloc.ID, task: podjob.TaskName(container), started: task.StartedAt}
	var past []byte
	for i := range logTypes {
		data, err := l.rest(ctx, i)
		if err != nil {
			return nil, err
		}
		past = append(past, data...)
	}
	if opts.Tail > 0 {
		past = tail(past, opts.Tail)
	}
	log := io.NopCloser(bytes.NewReader(past))
	if opts.Follow && task.State == podjob.TaskRunning {
		if log, err = l.follow(ctx, past); err != nil {
			return nil, err
		}
	}
	if opts.LimitBytes > 0 {
		log = readCloser{io.LimitReader(log, opts.LimitBytes), log.Close}
	}
	return log, nil
}

type readCloser struct {
	io.Reader
	close func() error
}

func (r readCloser) Close() error { return r.close() }

// tail returns the last n lines.
func tail(text []byte, n int) []byte {
	start := len(bytes.TrimSuffix(text, []byte("\n")))
	for ; n > 0 && start >= 0; n-- {
		start = bytes.LastIndexByte(text[:start], '\n')
	}
	return text[start+1:]
}

var logTypes = [2]string{"stdout", "stderr"}

// A taskLog reads a task's two logs, and knows how far it has come in each.
type taskLog struct {
	client               *Client
	jobID, allocID, task string
	started              time.Time
	offsets              [2]int64
}

func (l *taskLog) call(i int, follow bool) call {
	return call{method: http.MethodGet, path: "/v1/client/fs/logs/" + l.allocID, query: url.Values{
		"task": {l.task}, "type": {logTypes[i]}, "plain": {"true"}, "follow": {strconv.FormatBool(follow)},
		"origin": {"start"}, "offset": {strconv.FormatInt(l.offsets[i], 10)},
	}}
}

// rest returns what one log holds beyond what was read.
func (l *taskLog) rest(ctx context.Context, i int) ([]byte, error) {
	conn, r := l.client.api, l.call(i, false)
	data, err := retry.Do(ctx, conn.retry, func(ctx context.Context) ([]byte, error) {
		data, _, err := conn.fetch(ctx, r)
		return data, err
	})
	l.offsets[i] += int64(len(data))
	return data, err
}

// follow returns past, and then what the task writes until its run ends.
func (l *taskLog) follow(ctx context.Context, past []byte) (io.ReadCloser, error) {
	release, err := l.client.api.reserve(int64(len(logTypes)))
	if err != nil {
		return nil, err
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
	return readCloser{io.MultiReader(bytes.NewReader(past), r), func() error {
		cancel()
		wg.Wait()
		return nil
	}}, nil
}

var errRunEnded = errors.New("the run has ended")

// copyUntilEnd needs a writer that is safe for concurrent use. Nomad's streams don't
// end with the task, so they are cut, and what they had not yet brought is fetched.
func (l *taskLog) copyUntilEnd(ctx context.Context, w io.Writer) error {
	group, streaming := errgroup.WithContext(ctx)
	for i := range logTypes {
		group.Go(func() error { return l.stream(streaming, i, w) })
	}
	group.Go(func() error { return l.awaitEnd(streaming) })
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
		if l.offsets[i] += n; err == nil {
			err = io.ErrUnexpectedEOF
		}
		return struct{}{}, httpx.TransportError(r.String(), err)
	})
	return err
}

// awaitEnd returns errRunEnded once the run that was current has ended.
func (l *taskLog) awaitEnd(ctx context.Context) error {
	return retry.Poll(ctx, polling, func(ctx context.Context) (bool, error) {
		allocations, err := l.client.allocationsOf(ctx, l.jobID)
		if err != nil {
			return false, err
		}
		for _, a := range allocations {
			task := a.TaskStates[l.task]
			if a.ID == l.allocID && !podjob.Over(a) && task != nil && task.State == podjob.TaskRunning && task.StartedAt.Equal(l.started) {
				return false, nil
			}
		}
		return false, errRunEnded
	})
}
