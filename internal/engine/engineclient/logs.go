package engineclient

import (
	"context"
	"errors"
	"io"
	"strconv"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/internal/engine/podstate"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
)

// Logs implements backend.Logger. A container that is restarted in place has one log for all
// runs, and the times of only the last. Previous then works only after its first restart,
// without Tail.
func (c *Client) Logs(ctx context.Context, id podbridge.Identity, name string, opts backend.LogOptions) (io.ReadCloser, error) {
	e := c.engine()
	state, err := e.load(ctx, id)
	if err != nil {
		return nil, err
	}
	found, previous := state.Runs(name)
	if found == nil {
		return nil, noSuchContainer(id, name)
	}
	if found.State.Status == container.StateRestarting {
		previous = found
	}
	if opts.Previous && previous != nil {
		found, opts.Previous, opts.Follow = previous, false, false
	}
	options, err := e.logOptions(found, opts)
	if err != nil {
		return nil, err
	}
	body, err := retry.Stream(ctx, c.cfg.Retry, func(ctx context.Context) (io.ReadCloser, error) {
		return once(ctx, e, "get logs", func(ctx context.Context, api *client.Client) (io.ReadCloser, error) {
			return api.ContainerLogs(ctx, found.ID, options)
		})
	})
	if err != nil {
		return nil, err
	}
	var text io.Reader = body
	if !found.Config.Tty {
		text = &frames{from: body}
	}
	return clientkit.Log(logStream{text}, opts.LimitBytes, func() { body.Close() }), nil
}

// shortLog returns the first KiB of the log of a container that is no pod's.
func (e engine) shortLog(ctx context.Context, id string, options container.LogsOptions) (string, error) {
	return once(ctx, e, "read the log", func(ctx context.Context, api *client.Client) (string, error) {
		log, err := api.ContainerLogs(ctx, id, options)
		if err != nil {
			return "", err
		}
		defer log.Close()
		text, err := io.ReadAll(io.LimitReader(&frames{from: log}, 1024))
		return string(text), err
	})
}

// logOptions bounds a container's log to its last run or, with Previous, to the one before.
func (e engine) logOptions(c *podstate.Container, opts backend.LogOptions) (container.LogsOptions, error) {
	options := container.LogsOptions{ShowStdout: true, ShowStderr: true, Timestamps: opts.Timestamps, Follow: opts.Follow && !opts.Previous}
	if opts.NoHistory {
		options.Tail = "0"
	} else if opts.Tail > 0 {
		options.Tail = strconv.Itoa(opts.Tail)
	}
	started, finished := c.StartedAt(), layout.ParseTime(c.State.FinishedAt)
	restarts, since := c.Restarts(), opts.Since
	reused := engineRestarts(c) || c.RestartCount > 0 || e.cfg.hyperSh()
	switch {
	case !opts.Previous && !reused:
	case !opts.Previous:
		// An engine may note a start only after the first lines. The end of the run
		// before is the safer bound, while it is known.
		if !finished.IsZero() && finished.Before(started) {
			started = finished
		}
		if (restarts > 0 || c.RestartCount > 0) && started.After(since) {
			since = started
		}
	case restarts == 0 || !reused:
		return options, podbridge.Errorf(podbridge.ErrInvalid, "container %q has no previous run", c.Member())
	case restarts > 1 || opts.Tail > 0 || e.cfg.hyperSh():
		return options, podbridge.Errorf(podbridge.ErrUnsupported, "the engine does not know where the previous run's log begins and ends; docker logs %.12s shows all runs", c.ID)
	default:
		options.Until = started.Format(time.RFC3339Nano)
	}
	if !since.IsZero() {
		options.Since = since.Format(time.RFC3339Nano)
	}
	return options, nil
}

// A logStream gives its errors a kind.
type logStream struct{ text io.Reader }

func (s logStream) Read(p []byte) (int, error) {
	n, err := s.text.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = httpx.TransportError("read logs", err)
	}
	return n, err
}
