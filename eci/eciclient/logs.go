package eciclient

import (
	"context"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// These are all that ECI serves of a log.
const (
	maxLogLines = 2000
	maxLogBytes = 1_000_000
)

// Logs returns what ECI serves of a container's log: at most its last 2000 lines, and 1 MB.
// A log is followed by reading it again at each [Config.PollInterval]. If more than ECI
// serves has come in between, the stream ends with podbridge.ErrUnsupported.
func (c *Client) Logs(ctx context.Context, id podbridge.Identity, container string, opts backend.LogOptions) (io.ReadCloser, error) {
	groupID, state, err := c.getContainer(ctx, id, container)
	if err != nil {
		return nil, err
	}
	source := logSource{c, groupID, container}
	var log io.ReadCloser
	if opts.Follow && !opts.Previous && state.CurrentState.State == stateRunning {
		log, err = follow(ctx, source, id, state.RestartCount, opts)
	} else {
		log, err = source.snapshot(ctx, opts)
	}
	if err != nil || opts.LimitBytes <= 0 {
		return log, err
	}
	// Cut here: a character that ECI cut in two would not survive its JSON.
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(log, opts.LimitBytes), log}, nil
}

// A logSource reads one container's log.
type logSource struct {
	client             *Client
	groupID, container string
}

func (s logSource) snapshot(ctx context.Context, opts backend.LogOptions) (io.ReadCloser, error) {
	if opts.NoHistory {
		return io.NopCloser(strings.NewReader("")), nil
	}
	text, err := s.read(ctx, opts)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(strings.NewReader(text)), nil
}

func (s logSource) read(ctx context.Context, opts backend.LogOptions) (string, error) {
	params := logParams(opts)
	params["ContainerGroupId"], params["ContainerName"] = s.groupID, s.container
	log, err := do[struct {
		envelope
		Content string
	}](ctx, s.client, call{action: actionLog, params: params})
	if err == nil && opts.Tail > maxLogLines && strings.Count(log.Content, "\n") >= maxLogLines {
		return "", podbridge.Errorf(podbridge.ErrUnsupported, "eci: ECI serves only the last %d lines of a log; ask for a shorter tail", maxLogLines)
	}
	return log.Content, err
}

func logParams(opts backend.LogOptions) map[string]string {
	params := map[string]string{"Tail": strconv.Itoa(maxLogLines)} // ECI's default is 500.
	if 0 < opts.Tail && opts.Tail < maxLogLines {
		params["Tail"] = strconv.Itoa(opts.Tail)
	}
	if !opts.Since.IsZero() {
		params["StartTime"] = opts.Since.UTC().Format(time.RFC3339)
	}
	if opts.Timestamps {
		params["Timestamps"] = "true"
	}
	if opts.Previous {
		params["LastTime"] = "true"
	}
	return params
}
