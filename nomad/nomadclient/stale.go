package nomadclient

import (
	"context"
	"strings"

	"github.com/podbridge/podbridge"
)

// An agent keeps a copy of its tasks' states, and refuses logs and commands for a task that has not
// started by that copy. A request that reads the copy while a task starts can put the older one back
// (AllocState in Nomad's client/allocrunner). It then stands until a task has its next event.

// refreshStale takes the error of a request for a task that the servers show as started. If the agent
// disagrees, it gives the task an event, and returns a transient error. SIGCONT does nothing to
// a process that runs.
func (c *Client) refreshStale(ctx context.Context, allocID, task string, err error) error {
	if err == nil || !strings.Contains(err.Error(), "not started yet") {
		return err
	}
	// A signal fails if the task has ended meanwhile, which is an event too.
	if failure := c.signal(ctx, allocID, task, "SIGCONT"); podbridge.KindOf(failure) == podbridge.ErrDenied {
		return podbridge.Errorf(podbridge.ErrDenied, "nomad: the agent takes task %q for not started, and correcting it needs the capability alloc-lifecycle: %w", task, failure)
	}
	return podbridge.Errorf(podbridge.ErrTransient, "%s", err.Error())
}
