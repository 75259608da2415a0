package lifecycle

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/status"
)

// active reports whether containers may still start.
func (p *Pod) active() bool {
	return p.State() == Running && !p.workDone && p.whole() != nil && p.Workload.Observation.Outcome == status.Active
}

// keepRunning starts the containers whose turn has come, and looks after those that run.
func (d *decision) keepRunning() {
	stranded := false
	for _, c := range d.containers {
		if c.running() {
			d.supervise(c)
			stranded = stranded || d.lostSandbox(c)
		}
	}
	d.update()
	switch {
	case stranded || !d.MissingSince.IsZero():
	case d.Workload.Sandbox.Stopped && slices.ContainsFunc(d.containers, d.hadOnlyRun):
		d.take(Step{Verb: Fail, Cause: initLost})
	case d.Workload.Sandbox.Stopped:
		d.want(Step{Verb: StartSandbox})
	default:
		d.startInOrder()
	}
}

// supervise runs a container's hook and probes, or ends its run if there is a reason to.
func (d *decision) supervise(c *Container) {
	r := c.Run
	if r.termination != nil {
		d.continueTermination(c)
		return
	}
	if step, ok := d.reasonToTerminate(c); ok {
		d.take(step)
		return
	}
	d.wantIf(!c.hooked(), PostStart, r.Run)
	d.wantIf(c.hooked() && c.Startup != nil && !r.Started, Startup, r.Run)
	d.wantIf(c.started() && c.Liveness != nil, Liveness, r.Run)
}

// startInOrder is the order of init containers, sidecars and app containers. Each starts once
// none before it holds it up. Once a later container has run, an earlier one holds up no other.
func (d *decision) startInOrder() {
	reached := -1
	for i, c := range d.containers {
		if c.role != ephemeral && d.ranInSandbox(c) {
			reached = i
		}
	}
	held := false
	for i, c := range d.containers {
		switch passed := i < reached; {
		case c.role == ephemeral:
			d.wantIf(d.Node.Runtime && d.does(podbridge.DutyEphemeral) && c.seen.State == status.Unknown, Start, c.Run.Run)
		case held, passed && c.role == initial:
		case d.Node.Runtime && c.exited() && d.hadOnlyRun(c) && (c.seen.Exit.Code == nil || !d.ranInSandbox(c)):
			d.take(Step{Verb: Fail, Cause: initLost})
		default:
			d.startIfDue(c)
			held = !passed && d.does(podbridge.DutyOrder) && d.holdsUp(c)
		}
	}
}

func (d *decision) startIfDue(c *Container) {
	next := status.Run{Container: c.spec.Name, Restarts: c.Run.Restarts + 1}
	_, unread := d.UnreadMessage(c)
	switch {
	case c.seen.State == status.Unknown:
		d.wantIf(d.does(podbridge.DutyOrder), Start, status.Run{Container: c.spec.Name})
	case unread, d.updates.replaces(c):
		// The log is read first, and an update starts the container itself.
	case c.role == initial && c.exited() && !d.ranInSandbox(c):
		// What it left in the old sandbox is gone.
		d.want(Step{Verb: Start, Run: next})
	case d.restarts(c):
		d.wantIf(d.due(c.Run.restartAt), Start, next)
	}
}

// restarts reports whether a container has exited, and the host is to start it again.
func (p *Pod) restarts(c *Container) bool {
	return c.exited() && c.role != ephemeral && p.does(podbridge.DutyRestarts) && p.active() &&
		(c.Run.mustRestart || podspec.Restarts(&p.Object.Spec, c.spec, c.role != app, ptr.Deref(c.seen.Exit.Code, 137)))
}

// holdsUp reports whether the containers after c must wait for it. As on a kubelet, an app
// container that can't start or fails its postStart hook holds up none.
func (p *Pod) holdsUp(c *Container) bool {
	switch {
	case c.role == initial:
		return !c.exited() || ptr.Deref(c.seen.Exit.Code, 1) != 0 || !p.ranInSandbox(c)
	case c.role == sidecar:
		return !c.running() || !c.started()
	case c.running():
		return !c.hooked() && c.Run.Failed == ""
	case c.PostStart == nil && c.seen.State == status.Waiting:
		// The back end is starting it.
		return false
	}
	return !p.ranInSandbox(c) && p.failures[c.spec.Name] == nil && c.seen.Reason == "" && (!c.exited() || p.restarts(c))
}

// ranInSandbox reports whether a container has started since the sandbox last did.
func (p *Pod) ranInSandbox(c *Container) bool {
	var at time.Time
	switch seen := &c.seen; {
	case c.running():
		at = seen.StartedAt
	case c.exited():
		at = cmp.Or(seen.Exit.StartedAt, seen.Exit.FinishedAt)
	case seen.Last != nil:
		at = seen.Last.StartedAt
	default:
		return false
	}
	return at.Unix() <= 0 || !at.Before(p.Workload.Sandbox.StartedAt)
}

// lostSandbox reports whether the sandbox has stopped since a container started in it.
func (p *Pod) lostSandbox(c *Container) bool { return p.Workload.Sandbox.Stopped || !p.ranInSandbox(c) }

// hadOnlyRun reports whether c is an init container that has had its only run.
func (p *Pod) hadOnlyRun(c *Container) bool {
	return c.role == initial && c.seen.State != status.Unknown && p.policyOf(c) == v1.RestartPolicyNever
}

// NoteStarting records that a runtime is about to make a run from the given version of the pod.
func (p *Pod) NoteStarting(name string, pod *v1.Pod) {
	if spec, c := podspec.Container(&pod.Spec, name), p.Container(name); spec != nil && !c.running() {
		c.image, c.resources = spec.Image, spec.Resources
	}
}
