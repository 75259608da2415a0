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
	"github.com/podbridge/podbridge/eci"
)

// maxLogLines is all that ECI serves of a log.
const maxLogLines = 2000

// Logs returns what ECI serves of a container's log: at most its last 2000 lines, and
// 1 MB. It can't follow a log, nor give a longer tail of a log that has one.
func (c *Client) Logs(ctx context.Context, id podbridge.Identity, container string, opts backend.LogOptions) (io.ReadCloser, error) {
	if opts.Follow {
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "eci: ECI can't follow a log; ask again without follow")
	}
	g, err := c.get(ctx, id)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(slices.Concat(g.InitContainers, g.Containers), func(c eci.Container) bool { return c.Name == container }) {
		return nil, podbridge.Errorf(podbridge.ErrNotFound, "eci: pod %s has no container %q", id, container)
	}
	params := logParams(opts)
	params["ContainerGroupId"], params["ContainerName"] = g.ID, container
	log, err := c.do(ctx, call{action: "DescribeContainerLog", params: params})
	if err != nil {
		return nil, err
	}
	if opts.Tail > maxLogLines && strings.Count(log.Content, "\n") >= maxLogLines {
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "eci: ECI serves only the last %d lines of a log; ask for a shorter tail", maxLogLines)
	}
	var content io.Reader = strings.NewReader(log.Content)
	if opts.LimitBytes > 0 {
		// Cut here: a character that ECI cut in two would not survive its JSON.
		content = io.LimitReader(content, opts.LimitBytes)
	}
	return io.NopCloser(content), nil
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
