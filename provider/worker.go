package provider

import (
	"context"
	"slices"
	"time"

	"github.com/podbridge/podbridge/internal/lifecycle"
)

// answerGrace is how long a call that starts something may wait for its answer once it is no longer
// wanted. A request that was cancelled on its way could arrive after the Stop or the Delete, and run
// the pod again until the next list.
const answerGrace = 2 * time.Second

// sync decides what the pod needs now, and sets that going. Whoever changes an entry calls it.
func (p *Provider) sync(e *entry) {
	before := e.Object
	next := p.decide(e)
	e.unsent = e.unsent || e.Object != before
	if e.Object != before || !e.Claimed() || !e.Visible() {
		p.journal.Add(e.ID)
	}
	p.emitAll(e)
	p.announce(e)

	if !p.working() {
		next = lifecycle.Decision{}
	}
	if e.timer != nil {
		e.timer.Stop()
	}
	if !next.Wake.IsZero() {
		e.timer = time.AfterFunc(time.Until(next.Wake), func() { p.locked(func() { p.sync(e) }) })
	}
	p.assign(e, next.Steps)
}

// decide brings the pod's status up to date, takes the steps that need no call, and returns the rest.
func (p *Provider) decide(e *entry) lifecycle.Decision {
	for !e.forgotten {
		now := time.Now()
		e.Refresh(now)
		if e.HoldResize(p.noRoomToResize(e)) {
			continue
		}
		switch next := lifecycle.Actions(&e.Pod, now); next.Now.Verb {
		case "":
			return next
		case lifecycle.Forget:
			p.forget(e)
		default:
			e.Take(next.Now, now)
		}
	}
	return lifecycle.Decision{}
}

// assign ends the jobs whose steps are no longer wanted, and starts one for each step that has none.
func (p *Provider) assign(e *entry, wanted []lifecycle.Step) {
	writing := false
	for _, j := range e.jobs {
		switch {
		case slices.Contains(wanted, j.step), j.mayFinish(wanted), j.givenUp:
		case j.launching:
			j.givenUp = true
			time.AfterFunc(answerGrace, func() { p.locked(j.end) })
		default:
			j.end()
		}
		writing = writing || p.methods[j.step.Verb].writes
	}
	for _, step := range wanted {
		// A write that arrived after a Stop or a Delete could start something again.
		mustWait := writing && (step.Verb == lifecycle.Stop || step.Verb == lifecycle.Delete)
		if !mustWait && !slices.ContainsFunc(e.jobs, func(j *job) bool { return j.step == step }) {
			p.begin(e, step)
		}
	}
}

// mayFinish reports whether a job that is no longer wanted is in a call that should go on. A step
// often stops being wanted because the first part of its own work has shown.
func (j *job) mayFinish(wanted []lifecycle.Step) bool {
	switch j.step.Verb {
	case lifecycle.Read:
		return j.busy
	case lifecycle.StartSandbox, lifecycle.Start, lifecycle.Advance, lifecycle.Update:
		return j.busy && j.e.Goal == lifecycle.GoalRun
	case lifecycle.Delete:
		// Another Delete is one with a shorter grace period.
		return j.busy && !slices.ContainsFunc(wanted, func(s lifecycle.Step) bool { return s.Verb == lifecycle.Delete })
	}
	return false
}

func (p *Provider) begin(e *entry, step lifecycle.Step) {
	ctx, cancel := context.WithCancel(p.ctx)
	j := &job{Provider: p, e: e, step: step, container: e.Container(step.Run.Container), ctx: ctx, cancel: cancel, backOff: p.delays()}
	if j.container != nil {
		j.run = j.container.Run
	}
	j.timer = time.AfterFunc(forever, func() { p.locked(j.resume) })
	e.jobs = append(e.jobs, j)
	j.resume()
}

// wakeJobs has the pod's jobs take their steps again at once. Only a new spec ends an image's back-off.
func (e *entry) wakeJobs(newSpec bool) {
	for _, j := range e.jobs {
		if newSpec || !j.pulling {
			j.resume()
		}
	}
}
