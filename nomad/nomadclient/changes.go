package nomadclient

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

const (
	// linger is how long Changes reads on after the first change, to take a burst in one call.
	linger = 10 * time.Millisecond
	// maxEventBytes bounds what one call of Changes reads.
	maxEventBytes = 256 << 20
)

// An eventBatch is a line of Nomad's event stream, with just what names a job.
type eventBatch struct {
	Index  uint64
	Events []struct {
		Payload struct {
			Job *struct {
				ID   string
				Meta map[string]string
			}
			Allocation, Service struct{ JobID string }
			Evaluation          struct {
				JobID          string
				FailedTGAllocs map[string]struct{}
			}
		}
	}
}

// Changes reads Nomad's event stream, and returns after five seconds at the latest. The
// results of Nomad's own checks are not in the stream: while an earlier release's pod has
// some, it asks for lists.
func (c *Client) Changes(ctx context.Context, mark string) (backend.Changes, error) {
	index, err := strconv.ParseUint(mark, 10, 64)
	if err != nil {
		now, err := c.api.index(ctx)
		return backend.Changes{Mark: now, Missed: mark != ""}, err
	}
	wait, checked := c.cache.checksPause()
	changes, err := retry.Do(ctx, c.api.waiting(wait), func(ctx context.Context) (backend.Changes, error) {
		return c.readEvents(ctx, mark, index, wait)
	})
	if err != nil {
		return backend.Changes{}, err
	}
	changes.Pods = append(changes.Pods, c.cache.dueRelaunches()...)
	changes.Missed = changes.Missed || checked && time.Since(time.Unix(0, c.listedAt.Load())) >= wait
	return changes, nil
}

// readEvents starts at the event that was read last. If Nomad sends a later one first, it has
// dropped some: it keeps only a hundred.
func (c *Client) readEvents(ctx context.Context, mark string, index uint64, wait time.Duration) (backend.Changes, error) {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	r := call{method: http.MethodGet, path: "/v1/event/stream", query: url.Values{
		"topic": {"Job", "Allocation", "Evaluation", "Service"}, "index": {strconv.FormatUint(index, 10)},
	}}
	resp, err := c.api.send(reading, c.api.streams, r)
	if err != nil {
		return backend.Changes{}, err
	}
	defer resp.Body.Close()
	timer := time.AfterFunc(wait, stop)
	defer timer.Stop()

	changes, pods := backend.Changes{Mark: mark}, map[string]podbridge.Identity{}
	decoder, continuous, ending := json.NewDecoder(io.LimitReader(resp.Body, maxEventBytes)), false, false
	for {
		var batch eventBatch
		err := decoder.Decode(&batch)
		if err != nil && ctx.Err() == nil && (reading.Err() != nil || changes.Mark != mark) {
			changes.Pods = slices.Collect(maps.Values(pods))
			return changes, nil
		}
		if err != nil {
			return backend.Changes{}, httpx.TransportError(r.String(), err)
		}
		if batch.Index == 0 {
			continue // It is a heartbeat.
		}
		if batch.Index > index {
			c.addPods(pods, &batch)
			changes.Missed = changes.Missed || !continuous
			changes.Mark = strconv.FormatUint(batch.Index, 10)
		}
		continuous = true
		if !ending && (changes.Missed || len(pods) > 0) {
			ending = true
			timer.Reset(linger)
		}
	}
}

// addPods adds the node's pods that a batch concerns. One that is neither known nor named by its
// job's event has been deleted.
func (c *Client) addPods(pods map[string]podbridge.Identity, batch *eventBatch) {
	for _, event := range batch.Events {
		p := event.Payload
		jobID := p.Allocation.JobID + p.Service.JobID
		if len(p.Evaluation.FailedTGAllocs) > 0 { // What any other evaluation does has events of its own.
			jobID = p.Evaluation.JobID
		}
		if p.Job != nil {
			jobID = p.Job.ID
			if id, ok := podbridge.IdentityFromLabels(p.Job.Meta); ok && c.owns(id) {
				pods[podjob.JobID(id)] = id
			}
		}
		if id := c.cache.get(jobID).identity; id != nil {
			pods[jobID] = *id
		}
	}
}
