package provider

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/internal/retry"
)

// A lane is a kind of step. Each has its own queue and its own back-off, so that creates
// that hang or fail hold up no read and no deletion.
type lane int

const (
	laneCreate lane = iota
	laneAdvance
	laneRead
	laneStop
	laneCount
	// noLane is for actions that are not steps.
	noLane
)

// laneLimits bounds the steps in flight, in multiples of Config.Workers. Stops get more,
// because each may last for a grace period.
var laneLimits = [laneCount]int{laneCreate: 8, laneAdvance: 8, laneRead: 8, laneStop: 32}

func (a action) lane() lane {
	switch a {
	case actCreate:
		return laneCreate
	case actAdvance:
		return laneAdvance
	case actRead, actVerify, actFetchSecrets:
		return laneRead
	case actStop, actDelete:
		return laneStop
	default:
		return noLane
	}
}

// A podWorker keeps one pod's steps in order. They never overlap.
type podWorker struct {
	// step is the action under way, and cancel interrupts it.
	step   action
	cancel context.CancelFunc
	// retries has an entry for each lane whose last step failed.
	retries map[lane]*retryState
	timer   *time.Timer
	// forgotten is set once the entry is no longer the provider's.
	forgotten bool
}

type retryState struct {
	delays *backoff.ExponentialBackOff
	at     time.Time
}

// retryAt returns the time before which the action must not be taken.
func (w *podWorker) retryAt(act action) time.Time {
	if r := w.retries[act.lane()]; r != nil {
		return r.at
	}
	return time.Time{}
}

// retryNow ends every back-off.
func (w *podWorker) retryNow() { w.retries = nil }

func (w *podWorker) interrupt() {
	if w.cancel != nil {
		w.cancel()
	}
}

func (w *podWorker) stopTimer() {
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
}

// reconcile acts on what the entry now holds. Whoever changes an entry calls it before
// releasing the lock, except that a step leaves it to its end.
func (p *Provider) reconcile(e *entry) { p.schedule(e, p.nextStep(e)) }

// nextStep takes the due actions that need no call, sets the pod's timer, and returns the
// step that is due, if any.
func (p *Provider) nextStep(e *entry) action {
	e.worker.stopTimer()
	for !e.worker.forgotten {
		act, wake := e.next(p.rules, time.Now())
		switch act {
		case actFailDeadline:
			p.fail(e, deadlineExceeded)
		case actFailStartTimeout:
			p.failStart(e)
		case actFailLost:
			e.observed.absent = e.observed.workload == nil
			p.fail(e, workloadLost)
		case actStopAgain:
			e.desired.goal = goalStop
		case actReportCluster:
			p.reportOtherCluster(e)
		case actReportBackOff:
			p.reportPullBackOff(e)
		case actForget:
			p.forgetUnlessAwaited(e)
		default:
			if !wake.IsZero() {
				e.worker.timer = time.AfterFunc(time.Until(wake), func() { p.locked(func() { p.reconcile(e) }) })
			}
			return act
		}
	}
	return actNone
}

// schedule queues a step. If another is under way, the end of that one does so.
func (p *Provider) schedule(e *entry, act action) {
	switch {
	case act == actNone || act == e.worker.step:
	case e.worker.step == actNone:
		p.lanes[act.lane()].add(e)
	case act == actVerify || act.lane() == laneStop:
		e.worker.interrupt()
	}
}

// work takes the pod's next step, if it is still one of this lane's.
func (p *Provider) work(ctx context.Context, l lane, e *entry) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p.mu.Lock()
	act := p.nextStep(e)
	if act.lane() != l || e.worker.step != actNone {
		p.schedule(e, act)
		p.mu.Unlock()
		return
	}
	e.worker.step, e.worker.cancel = act, cancel
	limit, failedBefore := e.timeLimit(act), e.worker.retries[l] != nil
	p.mu.Unlock()

	err := p.takeStep(ctx, e, act, limit)
	if err != nil && !interrupted(ctx) {
		p.reportFailedStep(ctx, e, act, err, failedBefore)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	e.worker.step, e.worker.cancel = actNone, nil
	if err != nil && !interrupted(ctx) {
		p.backOff(e, act, err)
	} else {
		delete(e.worker.retries, l)
	}
	p.reconcile(e)
}

// takeStep returns an error if the step is to be tried again later.
func (p *Provider) takeStep(ctx context.Context, e *entry, act action, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	switch act {
	case actCreate:
		return p.start(ctx, e)
	case actAdvance:
		return p.advance(ctx, e)
	case actFetchSecrets:
		p.fetchSecrets(ctx, e)
		return nil
	case actStop, actDelete:
		return p.stop(ctx, e, act == actDelete)
	default:
		_, err := p.read(ctx, e)
		return err
	}
}

func (e *entry) timeLimit(act action) time.Duration {
	switch {
	case act.lane() != laneStop:
		return callLimit
	case e.desired.grace != nil:
		return callLimit + *e.desired.grace
	case e.claimed():
		return callLimit + podspec.Seconds(ptr.Deref(e.desired.pod.spec().TerminationGracePeriodSeconds, 0))
	}
	return callLimit
}

// reportFailedStep logs a failure. One that repeats, and that the pod's status does not
// show, also gives an event.
func (p *Provider) reportFailedStep(ctx context.Context, e *entry, act action, err error, repeated bool) {
	kind := podbridge.KindOf(err)
	if kind == podbridge.ErrMissingReference || kind == podbridge.ErrRefused {
		return
	}
	if act == actAdvance || repeated && act.lane() == laneStop {
		p.fetchSecrets(ctx, e)
	}
	p.mu.Lock()
	text := e.secrets.remove(err.Error())
	switch {
	case !repeated || retry.Throttled(err):
	case act.lane() == laneStop:
		p.warnOnce(e, cause{ReasonFailedKillPod, "The workload may still run. The node keeps trying to end it: " + text}, nil)
	case act == actAdvance && e.observed.pull == nil:
		p.warnOnce(e, cause{ReasonFailedSync, "The pod's next step failed. The node keeps trying: " + text}, nil)
	}
	p.mu.Unlock()
	p.cfg.Logger.WarnContext(ctx, "a step of a pod failed, and will be tried again", "pod", e.id.String(), "step", string(act), "error", text)
}

func (p *Provider) backOff(e *entry, act action, err error) {
	if e.worker.retries == nil {
		e.worker.retries = map[lane]*retryState{}
	}
	r := e.worker.retries[act.lane()]
	if r == nil {
		r = &retryState{delays: p.delays()}
		e.worker.retries[act.lane()] = r
	}
	delay := r.delays.NextBackOff()
	switch {
	case (act == actCreate || act == actAdvance) && e.observed.pull.backsOff():
		delay = e.observed.pull.delay
	case act != actCreate:
	case podbridge.KindOf(err) == podbridge.ErrMissingReference:
		// Looking again costs the back end nothing, and the user is waiting.
		delay = min(delay, p.cfg.PollInterval)
	case e.reported.status.Reason == ReasonRefused:
		// Only a change to what the pod refers to can help.
		delay *= 10
	}
	r.at = time.Now().Add(max(delay, retryAfter(err)))
}

// interrupted reports whether the provider itself gave up a step, whose error then says
// nothing of the back end.
func interrupted(ctx context.Context) bool { return errors.Is(ctx.Err(), context.Canceled) }

func retryAfter(err error) time.Duration { return min(retry.Details(err).RetryAfter, callLimit) }
