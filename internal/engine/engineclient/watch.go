package engineclient

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/client"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/retry"
)

const (
	// longestStream bounds Changes, so that a connection that has died silently is replaced.
	longestStream = 30 * time.Second
	// longestGap is how long nobody may listen before events count as lost. The engine keeps
	// its last 256, and each exec makes three.
	longestGap = 2 * time.Second
	// gatherTime is how long a call waits, after an event, for those that come with it.
	gatherTime = 2 * time.Millisecond
)

// Changes implements backend.ChangeReader with the engine's events, on Docker. The engine
// leaves out those of execs, so probes cost nothing here.
func (c *Client) Changes(ctx context.Context, mark string) (backend.Changes, error) {
	if c.cfg.hyperSh() {
		return backend.Changes{}, podbridge.Errorf(podbridge.ErrUnsupported, "events are not read from Hyper.sh")
	}
	return c.engine().changes(ctx, mark)
}

// A position is a mark, taken apart. The two clocks are never compared.
type position struct {
	// event is the engine's time of the last event that was told.
	event int64
	// left is this host's time at which the call returned.
	left int64
}

func (p position) String() string { return fmt.Sprintf("%d/%d", p.event, p.left) }

func (e engine) changes(ctx context.Context, mark string) (backend.Changes, error) {
	from := position{event: int64(time.Second)}               // The first call gets all that the engine remembers.
	_, _ = fmt.Sscanf(mark, "%d/%d", &from.event, &from.left) // What is no mark counts as an old one.
	resume := func(ctx context.Context) (backend.Changes, error) {
		err := e.ping(ctx)
		e.memory.allChanged()
		return backend.Changes{Mark: position{from.event, time.Now().UnixNano()}.String(), Missed: mark != ""}, err
	}
	if time.Since(time.Unix(0, from.left)) > longestGap {
		return retry.Do(ctx, e.cfg.Retry, resume)
	}
	tries := 0
	changes, err := retry.Stream(ctx, e.cfg.Retry, func(ctx context.Context) (backend.Changes, error) {
		// An engine that has restarted has forgotten its events.
		tries++
		if tries > 1 {
			return retry.Do(ctx, e.singleTry(), resume)
		}
		return once(ctx, e, "watch events", func(ctx context.Context, api *client.Client) (backend.Changes, error) {
			return e.listen(ctx, api, from)
		})
	})
	return changes, misplaced(err)
}

// listen waits for events.
func (e engine) listen(ctx context.Context, api *client.Client, at position) (backend.Changes, error) {
	filter := e.ofNode()
	filter.Add("type", string(events.ContainerEventType))
	for _, action := range []events.Action{
		events.ActionCreate, events.ActionStart, events.ActionDie, events.ActionDestroy, events.ActionRename,
		events.ActionUpdate, events.ActionPause, events.ActionUnPause, events.ActionHealthStatus,
	} {
		filter.Add("event", string(action))
	}
	stream, cancel := context.WithTimeout(ctx, longestStream)
	since := time.Unix(0, at.event+1)
	messages, failed := api.Events(stream, events.ListOptions{Since: fmt.Sprintf("%d.%09d", since.Unix(), since.Nanosecond()), Filters: filter})
	defer func() {
		cancel()
		<-failed // It is closed once the reader has gone.
	}()
	var (
		pods     []podbridge.Identity
		gathered <-chan time.Time
	)
	for {
		select {
		case m := <-messages:
			at.event = m.TimeNano
			if id, ok := e.identify(m.Actor.Attributes); ok && !slices.Contains(pods, id) {
				e.memory.changed(id)
				if pods = append(pods, id); gathered == nil {
					gathered = time.After(gatherTime)
				}
			}
			continue
		case err := <-failed:
			if ctx.Err() != nil || stream.Err() == nil {
				return backend.Changes{}, cmp.Or(ctx.Err(), err)
			}
		case <-gathered:
		}
		at.left = time.Now().UnixNano()
		return backend.Changes{Mark: at.String(), Pods: pods}, nil
	}
}
