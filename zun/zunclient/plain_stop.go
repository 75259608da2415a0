package zunclient

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/status"
	"github.com/podbridge/podbridge/zun/internal/record"
)

// Stop ends a plain container for good, and keeps its exit code and log. A capsule can't be
// stopped, which gives podbridge.ErrUnsupported.
func (c *Client) Stop(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	return c.locks.Do(ctx, id, func() error {
		if _, err := c.container(ctx, id, "", "stop"); err != nil {
			return clientkit.IgnoreNotFound(err)
		}
		return c.untilAll(ctx, id, opts.GracePeriod, "stopped", func(ctx context.Context, one plain) (bool, error) {
			return c.stopForGood(ctx, one, opts.GracePeriod)
		})
	})
}

// StopContainer stops one run of a plain container.
func (c *Client) StopContainer(ctx context.Context, id podbridge.Identity, run backend.Run, opts backend.StopOptions) error {
	return c.locks.Do(ctx, id, func() error {
		target, err := c.container(ctx, id, run.Container, "stop")
		if err != nil {
			return err
		}
		// An earlier release could leave the restarts to Docker, which restarts nothing that was stopped.
		dockerRestarts := target.record.RestartPolicy != v1.RestartPolicyNever && !target.record.Duties.Has(podbridge.DutyRestarts)
		if !opts.Final && dockerRestarts {
			return podbridge.Errorf(podbridge.ErrUnsupported, "zun: Docker would not restart the container of %s once it was stopped", id)
		}
		return c.untilAll(ctx, id, &opts.GracePeriod, "stopped", func(ctx context.Context, one plain) (bool, error) {
			_, container := one.observe()
			switch {
			case one.UUID != target.UUID || container.Restarts != run.Restarts:
				return true, nil
			case opts.Final:
				return c.stopForGood(ctx, one, &opts.GracePeriod)
			}
			return c.stop(ctx, one, &opts.GracePeriod)
		})
	})
}

// StartContainer starts a plain container again after the run before the given one has ended.
// The container keeps its address and its files.
func (c *Client) StartContainer(ctx context.Context, id podbridge.Identity, run backend.Run) error {
	if run.Restarts == 0 {
		return nil // Create starts every container's first run.
	}
	return c.locks.Do(ctx, id, func() error {
		return c.repeat(ctx, func(ctx context.Context) error {
			one, err := c.inspectedContainer(ctx, id, run.Container, "restarts")
			if err != nil {
				return err
			}
			seen, container := one.observe()
			if seen.Outcome != status.Active || container.State != status.Exited || container.Restarts+1 != run.Restarts {
				return nil
			}
			return c.act(ctx, one, "start", "")
		})
	})
}

// deletePlain removes all that Create makes for a plain container.
func (c *Client) deletePlain(ctx context.Context, id podbridge.Identity, grace *time.Duration) error {
	if err := c.removePlain(ctx, id, grace, ""); err != nil {
		return err
	}
	return c.removeLogins(ctx, id)
}

func (c *Client) removePlainTwins(ctx context.Context, id podbridge.Identity) error {
	twins, err := c.findPlain(ctx, id)
	if one, found := primary(twins); found && one.complete() && len(twins) > 1 {
		return c.removePlain(ctx, id, nil, one.UUID)
	}
	return err
}

// removePlain deletes the pod's plain containers, but for the one with the UUID to keep. A
// delete that fails leaves no sign, so one that is not under way is asked for at every look.
func (c *Client) removePlain(ctx context.Context, id podbridge.Identity, grace *time.Duration, keep string) error {
	return c.untilAll(ctx, id, grace, "gone", func(ctx context.Context, one plain) (bool, error) {
		if one.UUID == keep {
			return true, nil
		}
		if one.Status == "Deleting" {
			return false, nil
		}
		stop := c.stopForGood
		if !one.started() {
			stop = c.stop // A mark would keep the next Create from making another.
		}
		stopped, err := stop(ctx, one, grace)
		if err == nil && stopped {
			_, err = c.session.send(ctx, call{op: "delete the container of " + id.String(), method: http.MethodDelete, path: one.path("")})
		}
		return false, err
	})
}

// untilAll takes a step for each of the pod's plain containers, again and again, until all
// steps report that they are done. Goal describes that, for an error.
func (c *Client) untilAll(ctx context.Context, id podbridge.Identity, grace *time.Duration, goal string, step func(context.Context, plain) (done bool, err error)) error {
	began := time.Now()
	var stuck error // It is kept from the retries, which would begin the wait again.
	look := func(ctx context.Context) (bool, error) {
		twins, err := c.findPlain(ctx, id)
		if err != nil {
			return false, err
		}
		all := true
		for _, one := range withoutAbandoned(twins) {
			done, err := step(ctx, one)
			// After these two errors, the next look shows what has become of it.
			if err != nil && podbridge.KindOf(err) != podbridge.ErrNotFound && !errors.Is(err, errConflict) {
				return false, err
			}
			if !done && time.Since(began)-maxWait > one.gracePeriod(grace) {
				stuck = podbridge.Errorf(podbridge.ErrTransient, "zun: the container of %s is not %s yet: it is %s", id, goal, strings.TrimSpace(one.Status+". "+one.StatusReason))
				return true, nil
			}
			all = all && done
		}
		return all, nil
	}
	err := c.repeat(ctx, func(ctx context.Context) error { return c.poll(ctx, look) })
	return cmp.Or(err, stuck)
}

func (p plain) gracePeriod(override *time.Duration) time.Duration {
	if override != nil {
		return max(*override, 0)
	}
	return p.record.GracePeriod
}

// stopForGood first renames a container that the host would otherwise start.
func (c *Client) stopForGood(ctx context.Context, one plain, grace *time.Duration) (stopped bool, err error) {
	mayStart := !one.started() || one.record.Duties.Has(podbridge.DutyRestarts)
	if mayStart && !one.markedStopped() && slices.Contains([]string{"Created", "Running", "Stopped", "Paused"}, one.Status) {
		_, err := c.session.send(ctx, call{
			op: "mark the container of " + one.id.String() + " as stopped", method: http.MethodPatch, path: one.path(""),
			body: map[string]string{"name": one.Name + record.StoppedSuffix},
		})
		if err != nil {
			return false, err
		}
	}
	return c.stop(ctx, one, grace)
}

// stop takes the next step towards stopping a container, and reports whether it has stopped.
// Zun stops only one that is Running, so any other is waited for.
func (c *Client) stop(ctx context.Context, one plain, grace *time.Duration) (stopped bool, err error) {
	switch {
	case one.queued() || one.TaskState != "":
		return false, nil
	case one.Status == "Paused":
		return false, c.act(ctx, one, "unpause", "")
	case one.Status == "Running":
		seconds := int64(math.Ceil(one.gracePeriod(grace).Seconds()))
		return false, c.act(ctx, one, "stop", "?timeout="+strconv.FormatInt(seconds, 10))
	}
	return slices.Contains([]string{"Created", "Stopped", "Error", "Dead", "Deleted"}, one.Status), nil
}

// act asks once for an action, which the compute host carries out later. A caller reads the
// container's actions before it asks again: a second start could run the process twice.
func (c *Client) act(ctx context.Context, one plain, action, query string) error {
	// The next list must not go by what was seen before.
	defer c.statuses.Set(one.UUID, cachedStatus{}, cacheTime)
	_, err := c.session.send(ctx, call{op: action + " the container of " + one.id.String(), method: http.MethodPost, path: one.path("/" + action + query)})
	return err
}
