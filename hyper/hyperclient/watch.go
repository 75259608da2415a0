package hyperclient

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/client"

	"github.com/podbridge/podbridge/hyper/internal/layout"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
)

// longestWait bounds WaitForChange. No event tells of a start that failed or of a
// back-off that ended, and the engine keeps only its last 256 events.
const longestWait = 5 * time.Second

// WaitForChange implements backend.Watcher with the engine's events. It returns
// after 5 s at the latest, and on Hyper.sh only then.
func (c *Client) WaitForChange(ctx context.Context, mark string) (string, error) {
	e := c.engine()
	if mark == "" {
		return e.now(ctx)
	}
	wait, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	if c.cfg.hyperSh() {
		<-wait.Done()
	} else if _, err := retry.Stream(wait, c.cfg.Retry, func(ctx context.Context) (struct{}, error) {
		return once(ctx, e, "watch events", noResult(func(ctx context.Context, api *client.Client) error { return e.nextEvent(ctx, api, mark) }))
	}); err == nil {
		// One list answers for all events up to now.
		return e.now(ctx)
	} else if wait.Err() == nil {
		return "", misplaced(err)
	}
	if ctx.Err() != nil {
		return "", httpx.TransportError("watch events", ctx.Err())
	}
	return mark, nil
}

// now returns the engine's time, as its events take it.
func (e engine) now(ctx context.Context) (string, error) {
	if e.cfg.hyperSh() {
		return "0", nil
	}
	info, err := e.info(ctx)
	if err != nil {
		return "", err
	}
	at := layout.ParseTime(info.SystemTime)
	return fmt.Sprintf("%d.%09d", max(1, at.Unix()), at.Nanosecond()), nil
}

func (e engine) nextEvent(ctx context.Context, api *client.Client, since string) error {
	filter := e.ofNode()
	filter.Add("type", string(events.ContainerEventType))
	for _, action := range []events.Action{
		events.ActionCreate, events.ActionStart, events.ActionDie, events.ActionDestroy,
		events.ActionPause, events.ActionUnPause, events.ActionHealthStatus,
	} {
		filter.Add("event", string(action))
	}
	ctx, cancel := context.WithCancel(ctx)
	messages, failed := api.Events(ctx, events.ListOptions{Since: since, Filters: filter})
	defer func() {
		cancel()
		<-failed // closed once the reader has gone
	}()
	select {
	case <-messages:
		return nil
	case err := <-failed:
		return errors.Join(err, ctx.Err())
	}
}
