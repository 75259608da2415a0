package lifecycle

import (
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podspec"
)

// minGrace is what a container gets after its stop signal, however long its hook took.
const minGrace = 2 * time.Second

// The reasons of a Terminate step.
const (
	podEnds         = "pod ends"
	hookFailed      = "hook failed"
	probeFailed     = "probe failed"
	sandboxChanged  = "sandbox changed"
	containerChange = "container changed"
)

// A termination is the end of a run: its preStop hook, and then the stop signal.
type termination struct {
	reason string
	grace  time.Duration
	by     time.Time
	// leftToBackend is set if the back end has to stop the run with its pod.
	leftToBackend bool
}

// GracePeriod returns the one for ending the whole pod.
func (p *Pod) GracePeriod() time.Duration {
	seconds := int64(v1.DefaultTerminationGracePeriodSeconds)
	if p.Claimed() {
		seconds = ptr.Deref(p.Object.Spec.TerminationGracePeriodSeconds, seconds)
	}
	return ptr.Deref(p.Grace, podspec.Seconds(seconds))
}

// reasonToTerminate returns the step that ends a run while its pod goes on, if there is a reason.
func (p *Pod) reasonToTerminate(c *Container) (step Step, ok bool) {
	name, r := c.spec.Name, c.Run
	step = Step{Verb: Terminate, Run: r.Run, Grace: p.GracePeriod()}
	switch change := p.updates.restarting(c); {
	case p.lostSandbox(c):
		step.Cause = Cause{sandboxChanged, "Stopping container " + name + ", since the pod's sandbox has changed"}
	case r.Failed == PostStart:
		step.Cause = Cause{hookFailed, "FailedPostStartHook"}
	case r.Failed != "":
		step.Cause = Cause{probeFailed, "Container " + name + " failed " + strings.ToLower(string(r.Failed)) + " probe"}
		if p.policyOf(c) != v1.RestartPolicyNever {
			step.Cause.Message += ", will be restarted"
		}
		if grace := c.Probe(r.Failed).GracePeriod; grace.Set() {
			step.Grace = grace.Value
		}
	case change == podbridge.DutyImages:
		step.Cause = Cause{containerChange, "Container " + name + " definition changed, will be restarted"}
	case change == podbridge.DutyResize:
		step.Cause = Cause{containerChange, "Container " + name + " resize requires restart"}
	}
	return step, step.Cause.Reason != ""
}

// terminate starts a run's grace period, or shortens it.
func (p *Pod) terminate(step Step, now time.Time) {
	c := p.Container(step.Run.Container)
	r, next := c.Run, &termination{reason: step.Cause.Reason, grace: step.Grace, by: now.Add(step.Grace)}
	if r.termination == nil || r.termination.reason != next.reason {
		p.Tell(normal(ReasonKilling, c.spec.Name, "%s", step.Cause.Message))
	}
	if r.termination != nil && r.termination.by.Before(next.by) {
		next.by = r.termination.by
	}
	r.termination = next
	switch next.reason {
	case containerChange:
		r.mustRestart = true
	case probeFailed, sandboxChanged:
		r.mustRestart = p.policyOf(c) != v1.RestartPolicyNever
	}
}

// graceIsOver reports whether a run's grace period has run out.
func (d *decision) graceIsOver(c *Container) bool {
	return !d.gracePaused && d.due(c.Run.termination.by)
}

// awaitPreStop runs a container's preStop hook, and reports whether its stop signal must wait.
func (d *decision) awaitPreStop(c *Container) bool {
	pending := c.PreStop != nil && !c.Run.PreStopped && c.Run.termination.grace > 0
	d.wantIf(pending, PreStop, c.Run.Run)
	return pending && !d.graceIsOver(c)
}

func (d *decision) kill(c *Container) {
	d.want(Step{Verb: Kill, Run: c.Run.Run, Grace: c.Run.termination.grace})
}

// continueTermination ends one run while its pod goes on.
func (d *decision) continueTermination(c *Container) {
	// A back end of whole pods replaces the run itself, with a grace period of its own. So it is
	// stopped here only if a hook has used up part of that, and the time is over.
	byUpdate := c.Run.termination.reason == containerChange && !d.Node.Runtime
	if !d.awaitPreStop(c) && (!byUpdate || c.PreStop != nil && d.graceIsOver(c)) {
		d.kill(c)
	}
}

// finishWork stops what still runs of a pod whose work is done.
func (d *decision) finishWork() {
	if !d.stopContainers() && d.Node.CanStop && !d.Stopped {
		d.take(Step{Verb: StopAgain})
	}
}

// stopsOneByOne reports whether the host stops each container itself. On a back end of whole
// pods it does so only for sidecars and preStop hooks.
func (p *Pod) stopsOneByOne() bool {
	spec := &p.Object.Spec
	ordered := slices.ContainsFunc(spec.InitContainers, func(c v1.Container) bool { return podspec.IsSidecar(&c) }) ||
		slices.ContainsFunc(spec.Containers, func(c v1.Container) bool { return c.Lifecycle != nil && c.Lifecycle.PreStop != nil })
	return p.Node.Runtime || ordered && p.Node.CanKill && p.GracePeriod() > 0 && (p.Workload == nil || p.does(podbridge.AllDuties()))
}

// stopContainers ends all runs, and reports whether the host still waits for one. All preStop
// hooks run at once. A sidecar is stopped only after the app containers and the later sidecars,
// as long as the grace period lasts.
func (d *decision) stopContainers() (waiting bool) {
	grace, laterRuns := d.GracePeriod(), false
	for _, c := range slices.Backward(d.containers) {
		t := c.Run.termination
		switch {
		case !c.running():
			continue
		case t == nil || t.reason != podEnds || grace < t.grace:
			d.take(Step{Verb: Terminate, Run: c.Run.Run, Cause: Cause{podEnds, "Stopping container " + c.spec.Name}, Grace: grace})
		case t.leftToBackend || !d.stopsOneByOne():
			continue
		case !d.awaitPreStop(c) && (c.role != sidecar || !laterRuns || d.graceIsOver(c)):
			d.kill(c)
		}
		waiting, laterRuns = true, laterRuns || c.role != ephemeral
	}
	return waiting
}

// StopOptions returns how to stop a run that is being terminated.
func (r *Run) StopOptions(now time.Time) backend.StopOptions {
	t := r.termination
	if t == nil {
		return backend.StopOptions{GracePeriod: minGrace}
	}
	// A kubelet counts whole seconds.
	left := max((t.by.Sub(now) + time.Second - 1).Truncate(time.Second), minGrace)
	if t.grace == 0 {
		left = 0
	}
	return backend.StopOptions{GracePeriod: left, Final: t.reason == podEnds}
}

// GraceIsOver reports whether a run that is being terminated has had its grace period.
func (r *Run) GraceIsOver(now time.Time) bool { return !now.Before(r.termination.by) }

// LeaveToBackend records that a run can't be stopped alone, and has to end with its pod.
func (r *Run) LeaveToBackend() { r.termination.leftToBackend = true }

// DeleteOptions returns how to stop or delete the workload: with what is left of the grace period.
func (p *Pod) DeleteOptions(now time.Time) backend.DeleteOptions {
	for _, c := range p.containers {
		if opts := c.Run.StopOptions(now); opts.Final && p.stopsOneByOne() {
			return backend.DeleteOptions{GracePeriod: &opts.GracePeriod}
		}
	}
	return backend.DeleteOptions{GracePeriod: p.Grace}
}

// PauseGrace records that an outage has kept a hook or a signal from its container.
func (p *Pod) PauseGrace() { p.gracePaused = true }

// ResumeGrace gives each run its whole grace period again, if the clock was stopped.
func (p *Pod) ResumeGrace(now time.Time) {
	for _, c := range p.containers {
		if t := c.Run.termination; t != nil && p.gracePaused {
			t.by = now.Add(t.grace)
		}
	}
	p.gracePaused = false
}
