package provider

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/lifecycle"
	"github.com/podbridge/podbridge/internal/retry"
)

const forever = time.Duration(math.MaxInt64)

// A job takes one step of one pod, again and again until lifecycle.Actions no longer wants it.
// The pod is synced after each try. A node has thousands of jobs, so none has a goroutine while it waits.
type job struct {
	*Provider
	e    *entry
	step lifecycle.Step
	// container and run are those that the step was about when it began, if any.
	container *lifecycle.Container
	run       *lifecycle.Run

	// ctx ends when the step is no longer wanted.
	ctx    context.Context
	cancel context.CancelFunc
	// due is set if the step is to be taken again, and awake while a goroutine sees to that.
	due, awake bool
	// timer ends the wait between two tries.
	timer *time.Timer
	// watched names the objects whose changes wake the job, and unwatch ends those watches.
	watched []string
	unwatch []func()
	// failures counts the tries that have failed in a row, and backOff gives the waits after them.
	failures int
	backOff  *backoff.ExponentialBackOff
	// probing is set once a probe's job has begun.
	probing *probing
	attempt
}

// An attempt is what one try of a step has found.
type attempt struct {
	// busy is set until the try ends.
	busy bool
	// launching is set during a call that may start something, and givenUp if that is no longer wanted.
	launching, givenUp bool
	// noNews is set if the try has changed nothing, which spares the sync.
	noNews bool
	// pause is the wait after a success. delay, if it is set, is the wait after a failure.
	pause, delay time.Duration
	// pulling says that the delay is an image's back-off.
	pulling bool
	// failedPull names the last container whose image could not be pulled.
	failedPull string
}

// A method says how the steps of one verb are taken.
type method struct {
	do func(*job, context.Context) error
	// limit bounds how many tries are under way, and timeout how long each takes. Both are optional.
	limit   *limit
	timeout time.Duration
	// graceful adds the pod's grace period to the timeout.
	graceful bool
	// writes is set if the step changes the workload.
	writes bool
	// pause is the wait after a success, if the step is still wanted then.
	pause time.Duration
	// warning starts the event for a second failure in a row, if there is to be one.
	warning lifecycle.Cause
}

// newMethods gives each kind of call a limit of its own, so that those that hang hold up no other kind.
func newMethods(cfg *Config) map[lifecycle.Verb]method {
	creates, changes, reads, files := newLimit(cfg.Workers, 8), newLimit(cfg.Workers, 8), newLimit(cfg.Workers, 8), newLimit(16, 1)
	// Each stop may last for a grace period, so more of them may be slow.
	stops := newLimit(cfg.Workers, 32)
	// A step that has succeeded stays wanted until a read shows its effect.
	untilRead := 6 * cfg.PollInterval
	failedSync := lifecycle.Cause{Reason: ReasonFailedSync, Message: "The pod's next step failed. The node keeps trying: "}
	failedKill := lifecycle.Cause{Reason: ReasonFailedKillPod, Message: "The workload may still run. The node keeps trying to end it: "}
	return map[lifecycle.Verb]method{
		lifecycle.Create:        {do: (*job).create, limit: creates, timeout: callLimit, writes: true, pause: untilRead},
		lifecycle.StartSandbox:  {do: (*job).startSandbox, limit: creates, timeout: callLimit, writes: true, pause: untilRead, warning: failedSync},
		lifecycle.Start:         {do: (*job).startContainer, limit: changes, timeout: callLimit, writes: true, pause: untilRead, warning: failedSync},
		lifecycle.Advance:       {do: (*job).advance, limit: changes, timeout: callLimit, writes: true, warning: failedSync},
		lifecycle.Update:        {do: (*job).update, limit: changes, timeout: callLimit, graceful: true, writes: true},
		lifecycle.Kill:          {do: (*job).kill, limit: stops, timeout: callLimit, graceful: true, pause: untilRead, warning: failedKill},
		lifecycle.Stop:          {do: (*job).stop, limit: stops, timeout: callLimit, graceful: true, writes: true, pause: untilRead, warning: failedKill},
		lifecycle.Delete:        {do: (*job).delete, limit: stops, timeout: callLimit, graceful: true, writes: true, pause: untilRead, warning: failedKill},
		lifecycle.Read:          {do: (*job).read, limit: reads},
		lifecycle.FetchSecrets:  {do: (*job).fetchSecrets, limit: reads, pause: untilRead},
		lifecycle.ReadMessage:   {do: (*job).readMessage, limit: reads},
		lifecycle.RenewFiles:    {do: (*job).renewFiles, limit: files, timeout: getLimit, writes: true, pause: forever},
		lifecycle.MeasureDisk:   {do: (*job).measureDisk, limit: files, timeout: callLimit, pause: 2 * cfg.PollInterval},
		lifecycle.WatchServices: {do: (*job).watchServices, pause: forever},
		lifecycle.PostStart:     {do: (*job).postStart, pause: forever},
		lifecycle.PreStop:       {do: (*job).preStop, pause: forever},
		lifecycle.Startup:       {do: (*job).probe},
		lifecycle.Liveness:      {do: (*job).probe},
		lifecycle.Readiness:     {do: (*job).probe},
	}
}

// resume has the step taken again, as soon as any try that is under way has ended.
func (j *job) resume() {
	if j.due = true; !j.awake {
		j.awake = true
		j.jobs.Go(func() { j.locked(j.work) })
	}
}

// wake is resume for a caller without the lock. It does not block.
func (j *job) wake() { go j.locked(j.resume) }

// end gives up the step. The job leaves its pod once its call has returned.
func (j *job) end() {
	j.cancel()
	j.resume()
}

// work takes the step for as long as it is due, and clears up after a job that has ended.
func (j *job) work() {
	m := j.methods[j.step.Verb]
	for j.due && j.ctx.Err() == nil {
		j.unlocked(func() { m.limit.do(j.ctx, func() { j.try(&m) }) })
	}
	if j.ctx.Err() == nil {
		j.awake = false
		return
	}
	j.timer.Stop()
	for _, stop := range j.unwatch {
		j.unlocked(stop)
	}
	j.e.jobs = slices.DeleteFunc(j.e.jobs, func(other *job) bool { return other == j })
	j.sync(j.e)
}

// try takes the step once, and sets the timer for the next time. It takes the lock.
func (j *job) try(m *method) {
	j.mu.Lock()
	defer j.mu.Unlock()
	ctx := j.ctx
	if ctx.Err() != nil {
		return
	}
	j.due = false
	j.timer.Stop()
	callCtx, timeout := backend.WithTrace(ctx, backend.Trace{OnPull: j.tellPull}), m.timeout
	if m.graceful {
		timeout += j.e.GracePeriod()
	}
	if timeout > 0 {
		var cancel context.CancelFunc
		callCtx, cancel = context.WithTimeout(callCtx, timeout)
		defer cancel()
	}
	j.attempt = attempt{busy: true, pause: m.pause}
	err := m.do(j, callCtx)
	j.busy = false
	if ctx.Err() != nil {
		return
	}
	if !j.noNews {
		defer j.sync(j.e)
	}
	if err == nil {
		j.failures = 0
		j.backOff.Reset()
		j.timer.Reset(j.pause)
		return
	}
	j.failures++
	j.reportFailure(ctx, err, m.warning)
	j.timer.Reset(max(cmp.Or(j.delay, j.backOff.NextBackOff()), retryAfter(err)))
}

// reportFailure logs a failure. One that repeats, and that the pod's status does not show, also gives the warning.
func (j *job) reportFailure(ctx context.Context, err error, warning lifecycle.Cause) {
	if kind := podbridge.KindOf(err); kind == podbridge.ErrMissingReference || kind == podbridge.ErrRefused {
		return
	}
	if warning.Reason != "" && j.failures > 1 && !retry.Throttled(err) && j.delay == 0 {
		_ = j.fetchSecrets(ctx)
		warning.Message += j.e.Secrets.Remove(err.Error())
		j.e.WarnOnce(warning, nil)
	}
	text := j.e.Secrets.Remove(err.Error())
	j.unlocked(func() {
		j.cfg.Logger.WarnContext(ctx, "a step of a pod failed, and will be tried again", "pod", j.e.name.String(), "step", string(j.step.Verb), "error", text)
	})
}

// tellPull turns a step of a pull into an event. It takes the lock.
func (j *job) tellPull(pull backend.Pull) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if pull.Stage == backend.PullFailed {
		j.failedPull, pull.Message = pull.Container, j.e.Secrets.Remove(pull.Message)
	}
	j.e.TellPull(pull)
	j.emitAll(j.e)
}

// interrupted reports whether the provider itself gave up a step. The step's error then says
// nothing about the back end, and must not be recorded.
func interrupted(ctx context.Context) bool { return errors.Is(ctx.Err(), context.Canceled) }

func retryAfter(err error) time.Duration { return min(retry.Details(err).RetryAfter, callLimit) }
