package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/status"
)

// tombstoneLife is how long a deleted pod is remembered.
const tombstoneLife = 5 * time.Minute

// An action is one piece of work for a pod. It is called without the lock. An error
// means that it is to be tried again later.
type action func(context.Context, *entry) error

// step does the next thing that a pod needs, if any. Steps of one pod never overlap.
func (p *Provider) step(ctx context.Context, e *entry) {
	stepCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	var act action
	var limit time.Duration
	p.locked(func() {
		if act = p.next(e, time.Now()); act != nil {
			e.abort, limit = cancel, e.timeLimit()
		}
	})
	if act == nil {
		return
	}
	limited, release := context.WithTimeout(stepCtx, limit)
	defer release()
	err := act(limited, e)

	failed := err != nil && stepCtx.Err() == nil
	if failed && !errors.Is(err, podbridge.ErrMissingReference) && !errors.Is(err, podbridge.ErrRefused) {
		p.cfg.Logger.WarnContext(ctx, "a step of a pod failed, and will be tried again", "pod", e.id.String(), "error", err)
	}
	p.locked(func() {
		e.abort = nil
		if failed && stepCtx.Err() == nil {
			p.backOff(e, err)
		} else {
			e.delays = nil
		}
	})
	p.steps.add(e)
}

// interrupted reports whether the provider itself gave up a step, whose error then says
// nothing of the back end.
func interrupted(ctx context.Context) bool { return errors.Is(ctx.Err(), context.Canceled) }

// timeLimit returns how long the pod's next action may take.
func (e *entry) timeLimit() time.Duration {
	switch {
	case e.goal == goalRun:
		return callLimit
	case e.grace != nil:
		return callLimit + *e.grace
	case e.pod != nil && e.pod.Spec.TerminationGracePeriodSeconds != nil:
		return callLimit + seconds(*e.pod.Spec.TerminationGracePeriodSeconds)
	}
	return callLimit
}

func (p *Provider) backOff(e *entry, err error) {
	if e.delays == nil {
		e.delays = p.delays()
	}
	delay := e.delays.NextBackOff()
	switch {
	case errors.Is(err, podbridge.ErrMissingReference):
		// Looking again costs the back end nothing, and the user is waiting.
		delay = min(delay, p.cfg.PollInterval)
	case e.live() && !e.created && e.shown.Reason == ReasonRefused:
		// Only a change to what the pod refers to can help.
		delay *= 10
	}
	e.retryAt = time.Now().Add(max(delay, retryAfter(err)))
}

// next returns the action that is due, if any, and sets the pod's timer.
func (p *Provider) next(e *entry, now time.Time) action {
	clock := alarm{now: now}
	p.enforceLimits(e, &clock)
	act := p.needed(e, &clock)
	if act != nil && !clock.reached(e.retryAt) {
		act = nil
	}
	p.setTimer(e, clock.next)
	return act
}

// wake asks for a step. It enforces the pod's limits at once, since a step that is
// under way may outlast them.
func (p *Provider) wake(e *entry) {
	clock := alarm{now: time.Now()}
	p.enforceLimits(e, &clock)
	p.setTimer(e, clock.next)
	p.steps.add(e)
}

func (p *Provider) setTimer(e *entry, at time.Time) {
	if e.stopTimer(); !at.IsZero() {
		e.timer = time.AfterFunc(time.Until(at), func() { p.locked(func() { p.wake(e) }) })
	}
}

func (p *Provider) needed(e *entry, clock *alarm) action {
	switch {
	case e.goal == goalGone:
		if clock.reached(e.goneAt.Add(tombstoneLife)) {
			p.forget(e)
		}
	case e.goal != goalRun:
		return p.end
	case !e.missingSince.IsZero() && clock.reached(e.missingSince.Add(p.cfg.SettleTime)):
		return p.confirmLoss
	case e.pod == nil:
	case !e.created && !e.finished():
		return p.start
	case e.live() && e.shown.Reason == v1.PodReasonUnschedulable && !slices.Contains(e.told, v1.PodReasonUnschedulable):
		return p.tellUnplaced
	case e.applied != nil:
		return p.judgeUpdate
	case e.workload != nil && e.workload.NeedsAdvance && !e.workload.Incomplete && e.missingSince.IsZero():
		return p.advance
	}
	return nil
}

// enforceLimits fails a pod whose time is up.
func (p *Provider) enforceLimits(e *entry, clock *alarm) {
	// An adopted pod may have finished in time: the back end's word comes first.
	if !e.live() || e.created && e.workload == nil && e.missingSince.IsZero() {
		return
	}
	if limit := deadline(e.pod, &e.pod.Status); !limit.IsZero() && clock.reached(limit) {
		p.fail(e, deadlineExceeded)
		return
	}
	if p.cfg.StartTimeout < 0 || e.blockedSince.IsZero() || !clock.reached(e.blockedSince.Add(p.cfg.StartTimeout)) {
		return
	}
	away := e.shown.Reason == ReasonBackendUnavailable
	p.fail(e, verdict{ReasonStartTimeout, fmt.Sprintf("The pod did not start within %s. %s: %s", p.cfg.StartTimeout, e.shown.Reason, e.shown.Message)})
	if away {
		// This one verdict can't wait for the back end to confirm that nothing runs.
		p.show(e, status.Observation{Outcome: status.Failed})
	}
}

// An alarm tells which times have come, and keeps the first of those that have not.
type alarm struct{ now, next time.Time }

func (a *alarm) reached(t time.Time) bool {
	if !t.After(a.now) {
		return true
	}
	if a.next.IsZero() || t.Before(a.next) {
		a.next = t
	}
	return false
}

// advance takes the workload's next step, such as its next init container.
func (p *Provider) advance(ctx context.Context, e *entry) error {
	advancer, ok := p.backend.(backend.Advancer)
	if !ok {
		return errors.New("the workload needs Advance, which its back end lacks")
	}
	var before *backend.Workload
	p.locked(func() { before = e.workload })
	if err := advancer.Advance(ctx, e.id); err != nil {
		p.tellIfRepeated(ctx, e, verdict{ReasonFailedSync, "The pod's next step failed. The node keeps trying: " + err.Error()})
		return err
	}
	p.locked(func() { e.asOf = p.tick() })
	if err := p.look(ctx, e); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.workload == before {
		return errors.New("the workload has not moved on after Advance")
	}
	return nil
}
