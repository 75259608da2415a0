package provider

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/lifecycle"
	"github.com/podbridge/podbridge/internal/retry"
)

// A worker carries out what lifecycle.Actions decides for one pod. It keeps a job for each step
// that is wanted. A job makes its calls, records what came of them, and asks again.
type worker struct {
	jobs  []*job
	timer *time.Timer
	// forgotten is set once the entry is no longer the provider's.
	forgotten bool
}

// A job is a step that is under way.
type job struct {
	lifecycle.Step
	*Provider
	e *entry
	// container and run are those that the step was about when it began, if any.
	container *lifecycle.Container
	run       *lifecycle.Run

	cancel context.CancelFunc
	wake   signal
	// unwanted is set once Actions no longer returns the step, and failed while it waits after a failure.
	unwanted, failed bool
	// delay, if a failed call sets it, replaces the usual one. pulling says that it is an image's back-off.
	delay   time.Duration
	pulling bool
}

// A method is how the steps of one verb are carried out.
type method struct {
	do func(*job, context.Context) error
	// limit is nil for a step that bounds its own calls.
	limit *limit
	// writes is set if the call changes the workload, and so must end before a Stop or a Delete begins.
	writes bool
	// completes is set if the call is not cut off when part of its work shows.
	completes bool
	// repeats is set if a step that is still wanted after a success has new work to do at once.
	repeats bool
	// warning is the reason of the event for a second failure in a row.
	warning string
}

func (p *Provider) method(verb lifecycle.Verb) method {
	l := &p.limits
	switch verb {
	case lifecycle.Create:
		return method{do: (*job).create, limit: &l.create, writes: true}
	case lifecycle.StartSandbox:
		return method{do: (*job).startSandbox, limit: &l.create, writes: true, completes: true, warning: ReasonFailedSync}
	case lifecycle.Start:
		return method{do: (*job).startContainer, limit: &l.change, writes: true, completes: true, warning: ReasonFailedSync}
	case lifecycle.Advance:
		return method{do: (*job).advance, limit: &l.change, writes: true, completes: true, repeats: true, warning: ReasonFailedSync}
	case lifecycle.Update:
		return method{do: (*job).update, limit: &l.change, writes: true, completes: true, repeats: true}
	case lifecycle.Kill:
		return method{do: (*job).kill, limit: &l.stop, warning: ReasonFailedKillPod}
	case lifecycle.Stop:
		return method{do: (*job).stop, limit: &l.stop, writes: true, warning: ReasonFailedKillPod}
	case lifecycle.Delete:
		return method{do: (*job).delete, limit: &l.stop, writes: true, completes: true, warning: ReasonFailedKillPod}
	case lifecycle.Read:
		return method{do: (*job).read, limit: &l.read, completes: true, repeats: true}
	case lifecycle.FetchSecrets:
		return method{do: (*job).fetchSecrets, limit: &l.read}
	case lifecycle.ReadMessage:
		return method{do: (*job).readMessage, limit: &l.read, repeats: true}
	case lifecycle.PostStart:
		return method{do: (*job).postStart}
	case lifecycle.PreStop:
		return method{do: (*job).preStop}
	case lifecycle.RenewFiles:
		return method{do: (*job).renewFiles, writes: true}
	case lifecycle.MeasureDisk:
		return method{do: (*job).measureDisk}
	case lifecycle.WatchServices:
		return method{do: (*job).watchServices}
	}
	return method{do: (*job).probe}
}

// sync decides what the pod needs now, and sets that going. Whoever changes an entry calls it
// before releasing the lock.
func (p *Provider) sync(e *entry) {
	var next lifecycle.Decision
	for !e.forgotten {
		now := time.Now()
		e.Refresh(now)
		if next = lifecycle.Actions(&e.Pod, now); next.Now.Verb == "" {
			break
		}
		if next.Now.Verb == lifecycle.Forget {
			p.forgetUnlessAwaited(e)
		}
		e.Take(next.Now, now)
	}
	p.emitAll(e)
	p.announce(e)
	if e.forgotten || !p.working() {
		next = lifecycle.Decision{}
	}
	e.wakeAt(next.Wake, func() { p.locked(func() { p.sync(e) }) })

	for _, j := range e.jobs {
		j.unwanted = !slices.Contains(next.Steps, j.Step)
		if j.unwanted {
			j.wake.raise()
			// The end of a pod waits for no call that would start something.
			if m := p.method(j.Verb); !m.completes || m.writes && e.Goal != lifecycle.GoalRun && j.superseded(next.Steps) {
				j.cancel()
			}
		}
	}
	writing := slices.ContainsFunc(e.jobs, func(j *job) bool { return p.method(j.Verb).writes })
	for _, step := range next.Steps {
		mustWait := writing && (step.Verb == lifecycle.Stop || step.Verb == lifecycle.Delete)
		if !mustWait && !slices.ContainsFunc(e.jobs, func(j *job) bool { return j.Step == step }) {
			p.begin(e, step)
		}
	}
}

// superseded reports whether a job of a pod that ends is to be cut off. A Delete goes on when the
// workload has begun to vanish, unless there is one with a shorter grace period.
func (j *job) superseded(wanted []lifecycle.Step) bool {
	return j.Verb != lifecycle.Delete || slices.ContainsFunc(wanted, func(s lifecycle.Step) bool { return s.Verb == lifecycle.Delete })
}

func (w *worker) wakeAt(t time.Time, wake func()) {
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
	if !t.IsZero() {
		w.timer = time.AfterFunc(time.Until(t), wake)
	}
}

// wake has the jobs of the given verbs look again.
func (w *worker) wake(verbs ...lifecycle.Verb) {
	for _, j := range w.jobs {
		if slices.Contains(verbs, j.Verb) {
			j.wake.raise()
		}
	}
}

// retryNow ends the waits after failures. Only a new spec ends an image's back-off.
func (w *worker) retryNow(newSpec bool) {
	for _, j := range w.jobs {
		if j.failed && (newSpec || !j.pulling) {
			j.wake.raise()
		}
	}
}

func (p *Provider) begin(e *entry, step lifecycle.Step) {
	ctx, cancel := context.WithCancel(p.ctx)
	j := &job{Step: step, Provider: p, e: e, container: e.Container(step.Run.Container), cancel: cancel, wake: newSignal()}
	if j.container != nil {
		j.run = j.container.Run
	}
	e.jobs = append(e.jobs, j)
	p.steps.Go(func() {
		j.work(ctx)
		cancel()
		p.locked(func() {
			e.jobs = slices.DeleteFunc(e.jobs, func(other *job) bool { return other == j })
			p.sync(e)
		})
	})
}

// work takes the step until it is no longer wanted.
func (j *job) work(ctx context.Context) {
	m, delays, failures := j.method(j.Verb), j.delays(), 0
	for {
		var timeout time.Duration
		var over bool
		j.locked(func() {
			if timeout, over = callLimit, j.unwanted; m.limit == &j.limits.stop || j.Verb == lifecycle.Update {
				timeout += j.e.GracePeriod()
			}
			j.failed, j.delay, j.pulling = false, 0, false
		})
		if over || ctx.Err() != nil {
			return
		}
		var err error
		if m.limit == nil {
			err = m.do(j, ctx)
		} else {
			err = m.limit.do(ctx, timeout, func(ctx context.Context) error { return m.do(j, ctx) })
		}

		// A step that has succeeded is wanted until a read shows that.
		delay := 6 * j.cfg.PollInterval
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			failures++
			j.reportFailure(ctx, err, m.warning, failures)
			if delay = delays.NextBackOff(); j.delay > 0 {
				delay = j.delay
			}
			delay = max(delay, retryAfter(err))
		case m.repeats:
			delay, failures = 0, 0
			delays.Reset()
		}
		j.record(ctx, func() { j.failed = err != nil })
		retry.Await(ctx, j.wake, delay)
	}
}

// record changes the pod and acts on that, unless the job has been cut off.
func (j *job) record(ctx context.Context, change func()) {
	j.locked(func() {
		if !interrupted(ctx) {
			change()
			j.sync(j.e)
		}
	})
}

// tell sends an event, unless the job has been cut off.
func (j *job) tell(ctx context.Context, event lifecycle.Event) {
	j.locked(func() {
		if !interrupted(ctx) {
			j.e.Tell(event)
			j.emitAll(j.e)
		}
	})
}

// reportFailure logs a failure. One that repeats, and that the pod's status does not show, also
// gives an event with the given reason.
func (j *job) reportFailure(ctx context.Context, err error, reason string, failures int) {
	if kind := podbridge.KindOf(err); kind == podbridge.ErrMissingReference || kind == podbridge.ErrRefused {
		return
	}
	warn := reason != "" && failures > 1 && !retry.Throttled(err) && j.delay == 0
	if warn {
		_ = j.fetchSecrets(ctx)
	}
	var text string
	j.locked(func() {
		text = j.e.Secrets.Remove(err.Error())
		switch {
		case warn && reason == ReasonFailedKillPod:
			j.e.WarnOnce(lifecycle.Cause{Reason: reason, Message: "The workload may still run. The node keeps trying to end it: " + text}, nil)
		case warn:
			j.e.WarnOnce(lifecycle.Cause{Reason: reason, Message: "The pod's next step failed. The node keeps trying: " + text}, nil)
		}
	})
	j.cfg.Logger.WarnContext(ctx, "a step of a pod failed, and will be tried again", "pod", j.e.name.String(), "step", string(j.Verb), "error", text)
}

// interrupted reports whether the provider itself gave up a step, whose error then says
// nothing of the back end.
func interrupted(ctx context.Context) bool { return errors.Is(ctx.Err(), context.Canceled) }

func retryAfter(err error) time.Duration { return min(retry.Details(err).RetryAfter, callLimit) }
