package duty

import (
	"context"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/retry"
)

// callLimit bounds a call that waits for neither a container nor an image.
const callLimit = 2 * time.Minute

// A job is a goroutine that works for a pod. It is nil until it is started, and stays set
// after it has returned, so that it runs once for each time that it becomes wanted.
type job context.CancelFunc

// keep starts a job that is wanted and has not been started, and cancels one that is not wanted.
func (p *Pod) keep(j *job, wanted bool, work func(context.Context)) {
	switch {
	case !wanted:
		j.cancel()
	case *j == nil && p.stage != closed && p.ctx.Err() == nil:
		ctx, cancel := context.WithCancel(p.ctx)
		*j = job(cancel)
		p.jobs.Go(func() {
			defer cancel()
			work(ctx)
		})
	}
}

func (j *job) cancel() {
	if *j != nil {
		(*j)()
		*j = nil
	}
}

// record calls f with the lock held, unless the job has been cancelled.
func (p *Pod) record(ctx context.Context, f func()) {
	p.locked(func() {
		if ctx.Err() == nil {
			f()
		}
	})
}

// report is record for a result that may change the pod's status, or start other jobs.
func (p *Pod) report(ctx context.Context, f func()) {
	p.record(ctx, func() {
		f()
		p.host.Changed()
	})
}

// persist repeats call until it succeeds, and then has the workload read again. It reports
// false if the job was cancelled or the back end lacks the ability. The second failure
// gives an event with the reason.
func (p *Pod) persist(ctx context.Context, reason, container, what string, call func() error) bool {
	delays := retry.Delays(p.cfg.Retry)
	for failures := 1; ; failures++ {
		err := call()
		if err == nil {
			p.record(ctx, p.host.Refresh)
			return true
		}
		final := podbridge.KindOf(err) == podbridge.ErrUnsupported
		p.logFailure(ctx, what, err)
		if final || failures == 2 {
			p.tell(ctx, warning(reason, container, "Failed to %s: %s", what, p.host.Scrub(ctx, err.Error())))
		}
		if final || !retry.Sleep(ctx, max(delays.NextBackOff(), retry.Details(err).RetryAfter)) {
			return false
		}
	}
}

func (p *Pod) logFailure(ctx context.Context, what string, err error) {
	if ctx.Err() == nil {
		p.cfg.Logger.WarnContext(ctx, "a duty failed", "pod", p.id.String(), "duty", what, "error", p.host.Scrub(ctx, err.Error()))
	}
}

// A limit bounds how many calls are in flight.
type limit chan struct{}

// acquire reports false if ctx ended first.
func (l limit) acquire(ctx context.Context) bool {
	select {
	case l <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (l limit) release() { <-l }

// do makes a call within the limit, and within callLimit.
func (l limit) do(ctx context.Context, call func(context.Context) error) error {
	if !l.acquire(ctx) {
		return ctx.Err()
	}
	defer l.release()
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	return call(ctx)
}
