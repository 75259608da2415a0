package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/status"
)

// deletedMemory is how long a deleted pod is remembered.
const deletedMemory = 5 * time.Minute

var (
	deadlineExceeded = Cause{ReasonDeadlineExceeded, "The pod was active for longer than its activeDeadlineSeconds."}
	workloadLost     = Cause{ReasonWorkloadLost, "The back end no longer has the pod's workload. It may have run, so it is not started again."}
	initLost         = Cause{ReasonWorkloadLost, "The pod's sandbox stopped or an init container was removed, and the restart policy lets no init container run again."}
)

// Actions returns what to do for a pod at a time. It changes nothing. The pod must have had
// [Pod.Refresh] since it last changed.
func Actions(p *Pod, now time.Time) Decision {
	d := decision{Pod: p, now: now}
	switch p.State() {
	case Unclaimed:
		d.unclaimed()
	case Starting:
		d.starting()
	case Running:
		d.running()
	case Finished:
		d.whenFinished()
	case Stopping, Deleting:
		d.ending()
	case Deleted:
		if d.due(p.deletedAt.Add(deletedMemory)) {
			d.take(Step{Verb: Forget})
		}
	}
	for _, f := range p.failures {
		d.due(f.backOffAt) // Refresh changes the status then.
	}
	if p.Stale {
		d.read()
	}
	return d.Decision
}

// read asks for a Get. One during a Create would show nothing that can be trusted.
func (d *decision) read() {
	d.wantIf(!d.Creating && !slices.Contains(d.Steps, Step{Verb: Read}), Read, status.Run{})
}

// failOnceVerified fails the pod if a Get has begun since that became due. A list is not
// enough, since it may be stale.
func (d *decision) failOnceVerified(due time.Time, why Cause) {
	if d.VerifiedAt.Before(due) {
		d.read()
	} else {
		d.take(Step{Verb: Fail, Cause: why})
	}
}

// unclaimed forgets a workload that the host has not claimed, once it is gone.
func (d *decision) unclaimed() {
	switch {
	case d.Workload == nil && !d.Stale && d.Held == nil:
		d.take(Step{Verb: Forget})
	case d.Workload != nil && d.due(after(d.MissingSince, d.Node.SettleTime)):
		d.read()
	}
}

// starting creates the workload, unless the pod has waited for too long.
func (d *decision) starting() {
	switch deadline := d.deadline(); {
	case d.due(d.startLimit()):
		// The back end may be away, so the pod fails without a read.
		d.take(Step{Verb: Fail, Cause: d.startTimeout()})
	case d.due(deadline) && d.Absent:
		d.take(Step{Verb: Fail, Cause: deadlineExceeded})
	case d.due(deadline):
		d.failOnceVerified(deadline, deadlineExceeded)
	default:
		d.wantIf(d.createAt.IsZero() || d.due(d.createAt), Create, status.Run{})
	}
}

// running fails the pod if there is a reason to, and otherwise looks after its containers.
func (d *decision) running() {
	lostAt, deadline, startLimit := after(d.MissingSince, d.Node.SettleTime), d.deadline(), d.startLimit()
	switch overLimit := d.overDiskLimit(); {
	case d.inOtherCluster():
		if certain := d.cluster != "" && !lostAt.IsZero(); !slices.Contains(d.toldOnce, ReasonClusterMismatch) && (certain || d.due(lostAt)) {
			d.take(Step{Verb: ReportCluster})
		}
	case d.due(lostAt) && !deadline.IsZero() && !d.MissingSince.Before(deadline):
		// An earlier provider may have deleted it for that, and died before it could say so.
		d.failOnceVerified(lostAt, deadlineExceeded)
	case d.due(lostAt):
		d.failOnceVerified(lostAt, workloadLost)
	case d.due(deadline) && !d.HasEnded(d.Workload):
		d.failOnceVerified(deadline, deadlineExceeded)
	case d.due(startLimit):
		d.failOnceVerified(startLimit, d.startTimeout())
	case overLimit != "":
		d.take(Step{Verb: Fail, Cause: Cause{ReasonEvicted, overLimit}})
	}
	if d.whole() == nil {
		return
	}
	d.awaitMessages()
	d.backgroundWork()
	if d.updates.noRoom != (Cause{}) {
		d.due(d.now.Add(resizeRetry))
	}
	switch {
	case d.workDone:
		d.finishWork()
	case d.active():
		d.keepRunning()
	}
	d.wantIf(d.Workload.NeedsAdvance && d.MissingSince.IsZero(), Advance, status.Run{})
}

// backgroundWork wants the steps that go on until the pod's containers have stopped, also while it terminates.
func (d *decision) backgroundWork() {
	for _, c := range d.containers {
		d.wantIf(c.running() && c.started() && c.Readiness != nil, Readiness, c.Run.Run)
	}
	w := d.Workload
	d.wantIf(d.does(podbridge.DutyFiles) && !w.Sandbox.Stopped, RenewFiles, status.Run{})
	d.wantIf(d.does(podbridge.DutyEviction) && hasDiskLimits(&d.Object.Spec) && anyRan(&d.Object.Status), MeasureDisk, status.Run{})
	d.wantIf(w.Observation.Unrouted, WatchServices, status.Run{})
}

// whenFinished ends what is left of a finished pod's workload.
func (d *decision) whenFinished() {
	switch w := d.Workload; {
	case w == nil || d.Stopped:
	case w.Observation.Outcome == status.Active && !w.Incomplete && (d.Node.Runtime || d.Node.CanStop && d.HasEnded(w)):
		// The containers have ended, but what they shared may be left.
		d.take(Step{Verb: StopAgain})
	case d.HasEnded(w):
	case d.VerifiedAt.IsZero():
		// Only a list has shown that it runs, and that may be stale.
		d.read()
	default:
		d.take(Step{Verb: StopAgain})
	}
}

// ending stops the containers, then the workload, and deletes that unless it is kept for its logs.
func (d *decision) ending() {
	deleting := d.Goal == GoalDelete
	mayRun := d.Created && !d.Absent && (d.Workload == nil || !d.Workload.Incomplete)
	// A workload that has not been seen is read first if it may lack a stamp, or to learn which containers to stop.
	mayLackStamp := d.ID.ClusterUID != "" && !d.Node.Listed
	if d.Workload == nil && d.VerifiedAt.IsZero() && !d.Absent && (mayLackStamp || mayRun && d.Claimed() && d.stopsOneByOne()) {
		d.read()
		return
	}
	if d.needsSecrets() {
		// The containers are not followed until the back end's messages can be shown.
		d.want(Step{Verb: FetchSecrets})
		return
	}
	if d.whole() != nil && d.Claimed() && !d.Stopped && d.stopContainers() {
		d.backgroundWork()
		d.awaitMessages()
		return
	}
	// Before a deletion, Stop only serves to learn the exit codes.
	worthStopping := !deleting || d.Visible() && d.Claimed() && !d.Node.Runtime && !d.HasEnded(d.Workload)
	grace := ptr.Deref(d.Grace, -1)
	switch {
	case mayRun && worthStopping && !d.Stopped && !d.CannotStop:
		d.want(Step{Verb: Stop, Grace: grace})
	case d.whole() != nil && !d.CannotStop && d.awaitMessages():
	case deleting || !d.Absent && (d.discard || !d.Stopped):
		d.want(Step{Verb: Delete, Grace: grace})
	default:
		d.take(Step{Verb: Finish})
	}
}

// deadline returns when the pod's activeDeadlineSeconds end, or the zero time.
func (p *Pod) deadline() time.Time {
	limit, start := p.Object.Spec.ActiveDeadlineSeconds, p.Object.Status.StartTime
	if p.Node.Options.DisabledDuties.Has(podbridge.DutyDeadline) || limit == nil || start == nil {
		return time.Time{}
	}
	return start.Add(podspec.Seconds(*limit))
}

// startLimit returns when the pod has waited too long for the back end, or the zero time.
func (p *Pod) startLimit() time.Time {
	if p.Node.StartTimeout < 0 {
		return time.Time{}
	}
	return after(p.blockedSince, p.Node.StartTimeout)
}

func (p *Pod) startTimeout() Cause {
	st := &p.Object.Status
	return Cause{ReasonStartTimeout, fmt.Sprintf("The pod did not start within %s. %s: %s", p.Node.StartTimeout, st.Reason, st.Message)}
}

// Take carries out a step that needs no call. Forget is the caller's.
func (p *Pod) Take(step Step, now time.Time) {
	switch step.Verb {
	case Fail:
		p.Fail(step.Cause, now)
	case Terminate:
		p.terminate(step, now)
	case StopAgain:
		p.Goal = GoalStop
	case Finish:
		p.finish(now)
	case ReportCluster:
		p.reportOtherCluster(now)
	}
}

// Fail ends the pod. It is reported as failed once nothing of it runs.
func (p *Pod) Fail(why Cause, now time.Time) {
	p.Goal, p.failure = GoalStop, why
	switch {
	case why == workloadLost:
		p.Absent = p.Workload == nil
	case why.Reason == ReasonEvicted:
		// As on a kubelet, the pod gets no grace period and its data goes.
		p.Grace, p.discard = ptr.To(time.Duration(0)), true
	case why.Reason == ReasonStartTimeout && p.waiting.Reason == ReasonBackendUnavailable:
		// The back end can't confirm that nothing runs.
		p.setStatus(status.Observation{Outcome: status.Failed}, now)
	}
}

// finish gives a pod that the provider has ended its last status, and tells its user why.
func (p *Pod) finish(now time.Time) {
	p.Goal, p.CannotStop, p.MissingSince = GoalRun, false, time.Time{}
	if p.failure != (Cause{}) {
		p.setStatus(status.Observation{Outcome: status.Failed}, now)
		p.WarnOnce(p.failure, nil)
	}
}

// NoteCannotStop records that the back end can't stop the workload. It is deleted instead, unless
// its pod has ended by itself.
func (p *Pod) NoteCannotStop() {
	p.CannotStop = true
	p.Stopped = p.Goal == GoalStop && p.failure == Cause{} && (p.workDone || p.HasEnded(p.Workload))
}

// NoteDeleted records that Delete has succeeded.
func (p *Pod) NoteDeleted(now time.Time) {
	p.Workload, p.Absent, p.Stale, p.MissingSince = nil, true, false, time.Time{}
	if p.Goal == GoalDelete {
		p.warnIfLeftBehind()
		p.deletedAt = now
	}
}
