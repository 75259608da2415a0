package nomadclient

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/status"
)

const (
	// machineTimeout bounds the time that a pod's machine gets to answer.
	machineTimeout = 10 * time.Second
	// maxMessage is how much a kubelet reads from the end of a termination message.
	maxMessage = 4 << 10
)

// A runEnd names a run that has ended.
type runEnd struct {
	allocID, task string
	at            int64
}

// readMessages reads the termination message of each run that has ended, once. A message that
// can't be read is empty: a pod's status must not wait for a machine that is away.
func (c *Client) readMessages(ctx context.Context, rs records) error {
	var group errgroup.Group
	group.SetLimit(maxCalls / 2)
	reading, cancel := context.WithTimeout(ctx, machineTimeout)
	defer cancel()
	for _, r := range rs {
		alloc := r.allocation()
		if alloc == nil || r.job == nil || alloc.ClientStatus == api.AllocClientStatusLost {
			continue
		}
		for _, name := range podjob.List(r.job.Meta[podjob.MetaMessages]) {
			task := alloc.TaskStates[name]
			if task == nil {
				continue
			}
			h := podjob.ReadHistory(nil, name, task)
			run := h.Current
			if run.End == nil {
				run = h.Before
			}
			if run.End == nil || run.End.Type != api.TaskTerminated {
				continue
			}
			end := runEnd{alloc.ID, name, run.End.Time}
			if _, read := c.cache.get(r.jobID).messages[end]; read {
				continue
			}
			group.Go(func() error {
				// One whose turn comes too late gets another in the next list.
				inTime := reading.Err() == nil
				message := c.readMessage(reading, end, run)
				if inTime && ctx.Err() == nil {
					c.cache.update(r.jobID, func(e *entry) { e.keepMessage(end, h.Before.End, message) })
				}
				return nil
			})
		}
	}
	_ = group.Wait() // None of them fails.
	if ctx.Err() != nil {
		return httpx.TransportError("nomad: reading termination messages", ctx.Err())
	}
	return nil
}

// readMessage returns what the file holds if the run wrote it. All runs share the file.
func (c *Client) readMessage(ctx context.Context, end runEnd, run podjob.Run) string {
	query := url.Values{"path": {end.task + "/" + podjob.MessageFile}}
	file, err := do[api.AllocFileInfo](ctx, c.api, call{method: http.MethodGet, path: "/v1/client/fs/stat/" + end.allocID, query: query})
	if err != nil || file.Size == 0 || file.ModTime.Before(run.NotBefore) || file.ModTime.After(time.Unix(0, end.at)) {
		return ""
	}
	query.Set("offset", strconv.FormatInt(max(0, file.Size-maxMessage), 10))
	query.Set("limit", strconv.FormatInt(min(file.Size, maxMessage), 10))
	data, _ := c.api.read(ctx, call{method: http.MethodGet, path: "/v1/client/fs/readat/" + end.allocID, query: query})
	return string(data)
}

// keepMessage adds a run's message, and drops the task's others but that of the run before.
func (e *entry) keepMessage(end runEnd, before *api.TaskEvent, message string) {
	kept := map[runEnd]string{}
	maps.Copy(kept, e.messages)
	maps.DeleteFunc(kept, func(other runEnd, _ string) bool {
		return other.task == end.task && (before == nil || other.at != before.Time)
	})
	kept[end] = message
	e.messages = kept
}

func (e *entry) addMessages(seen *status.Container, allocID string) {
	for _, exit := range []*status.Exit{&seen.Exit, seen.Last} {
		if exit != nil {
			exit.TerminationMessage = e.messages[runEnd{allocID, podjob.TaskName(seen.Name), exit.FinishedAt.UnixNano()}]
		}
	}
}
