package provider

import (
	"slices"
	"time"

	"github.com/podbridge/podbridge/internal/podspec"
)

// tombstoneLife is how long a deleted pod is remembered.
const tombstoneLife = 5 * time.Minute

// A state is where a pod is in its life. docs/provider.md has the diagram.
type state string

const (
	// stateUnclaimed is a workload whose pod the host has not handed over.
	stateUnclaimed state = "Unclaimed"
	// stateStarting is a pod that has never had a whole workload.
	stateStarting state = "Starting"
	// stateRunning is a pod whose status follows its workload.
	stateRunning state = "Running"
	// stateStopping is a failed pod whose workload may still run.
	stateStopping state = "Stopping"
	// stateFinished is a pod whose phase is Succeeded or Failed.
	stateFinished state = "Finished"
	// stateDeleting is a deleted pod whose workload may still exist.
	stateDeleting state = "Deleting"
	// stateDeleted is remembered for a while, in case a Create that was given up on arrives late.
	stateDeleted state = "Deleted"
)

func (e *entry) state() state {
	switch {
	case e.deleted() && e.observed.absent && !e.observed.deletedAt.IsZero():
		return stateDeleted
	case e.deleted():
		return stateDeleting
	case !e.claimed():
		return stateUnclaimed
	case e.desired.goal == goalStop:
		return stateStopping
	case e.finished():
		return stateFinished
	case e.observed.created:
		return stateRunning
	}
	return stateStarting
}

// An action is the next thing to do for a pod.
type action string

const actNone action = ""

// These actions make calls, so each is a step that a worker takes.
const (
	actCreate  action = "create"
	actAdvance action = "advance"
	actRead    action = "read"
	// actVerify is a read that a verdict waits for, so it interrupts other steps.
	actVerify       action = "verify"
	actFetchSecrets action = "fetch secrets"
	actStop         action = "stop"
	actDelete       action = "delete"
)

// These actions only change the entry, and are taken at once.
const (
	actFailDeadline     action = "fail: deadline"
	actFailStartTimeout action = "fail: start timeout"
	actFailLost         action = "fail: lost"
	actStopAgain        action = "stop again"
	actReportCluster    action = "report cluster"
	actReportBackOff    action = "report pull back-off"
	actForget           action = "forget"
)

// rules are what the next action depends on, apart from the entry and the time.
type rules struct {
	settleTime, startTimeout time.Duration
	deadlines                bool
	// clusterConfirmed is set once a pod whose status names no cluster has been found under
	// the configured one, so the setting has not changed since those statuses were written.
	clusterConfirmed bool
}

// next returns the action that is due, and when to ask again if nothing happens until
// then. That time is zero for never. It changes nothing.
func (e *entry) next(r rules, now time.Time) (action, time.Time) {
	d := decision{entry: e, rules: r, now: now}
	act := d.byState()
	if act != actNone && d.reached(e.worker.retryAt(act)) {
		return act, d.wake
	}
	if e.observed.changedAt != 0 && d.reached(e.worker.retryAt(actRead)) {
		return actRead, d.wake
	}
	return actNone, d.wake
}

// A decision is one call of next.
type decision struct {
	*entry
	rules
	// wake is the first of the times that were asked about and have not come.
	now, wake time.Time
}

func (d *decision) byState() action {
	switch d.state() {
	case stateUnclaimed:
		return d.whenUnclaimed()
	case stateStarting:
		return d.whenStarting()
	case stateRunning:
		return d.whenRunning()
	case stateStopping:
		return actStop
	case stateFinished:
		return d.whenFinished()
	case stateDeleting:
		return actDelete
	default:
		return d.whenDeleted()
	}
}

func (d *decision) whenUnclaimed() action {
	switch o := &d.observed; {
	case o.workload == nil && o.changedAt == 0 && d.lister.held == nil:
		return actForget
	case o.workload != nil && d.due(after(o.missingSince, d.settleTime)):
		return actVerify
	}
	return actNone
}

func (d *decision) whenStarting() action {
	switch deadline := d.deadline(); {
	case d.due(d.startLimit()):
		// The back end may be away, so this one verdict can't wait for a read.
		return actFailStartTimeout
	case d.due(deadline) && d.observed.absent:
		return actFailDeadline
	case d.due(deadline):
		return d.onceVerified(deadline, actFailDeadline)
	case d.due(d.observed.pull.backOffTime()):
		return actReportBackOff
	}
	return actCreate
}

func (d *decision) whenRunning() action {
	o := &d.observed
	lostAt, deadline, startLimit := after(o.missingSince, d.settleTime), d.deadline(), d.startLimit()
	switch {
	case d.needsSecrets():
		return actFetchSecrets
	case d.inOtherCluster(d.rules):
		certain := o.cluster != "" && !lostAt.IsZero()
		if !slices.Contains(d.reported.events, ReasonClusterMismatch) && (certain || d.due(lostAt)) {
			return actReportCluster
		}
	case d.due(lostAt) && !deadline.IsZero() && !o.missingSince.Before(deadline):
		// An earlier provider may have deleted it for that, and died before it could say so.
		return d.onceVerified(lostAt, actFailDeadline)
	case d.due(lostAt):
		return d.onceVerified(lostAt, actFailLost)
	case d.due(deadline) && !d.hasEnded(o.workload):
		return d.onceVerified(deadline, actFailDeadline)
	case d.due(startLimit):
		return d.onceVerified(startLimit, actFailStartTimeout)
	case d.due(o.pull.backOffTime()):
		return actReportBackOff
	case o.whole() != nil && o.workload.NeedsAdvance && lostAt.IsZero():
		return actAdvance
	}
	return actNone
}

// whenFinished ends a workload that runs although its pod has finished.
func (d *decision) whenFinished() action {
	switch o := &d.observed; {
	case o.workload == nil || o.stopped || d.hasEnded(o.workload):
		return actNone
	case o.verifiedAt.IsZero():
		return actVerify
	}
	return actStopAgain
}

func (d *decision) whenDeleted() action {
	awaited := d.reported.overdue && d.reported.unsent && !d.desired.replaced
	if !awaited && d.due(d.observed.deletedAt.Add(tombstoneLife)) {
		return actForget
	}
	return actNone
}

// onceVerified returns the verdict if a Get has begun since it became due. A list is not
// enough, since it may be stale.
func (d *decision) onceVerified(due time.Time, verdict action) action {
	if d.observed.verifiedAt.Before(due) {
		return actVerify
	}
	return verdict
}

// deadline returns when the pod's activeDeadlineSeconds end, or the zero time.
func (d *decision) deadline() time.Time {
	limit, start := d.desired.pod.deadline, d.reported.status.StartTime
	if !d.deadlines || limit == nil || start == nil {
		return time.Time{}
	}
	return start.Add(podspec.Seconds(*limit))
}

// startLimit returns when the pod has waited too long for the back end, or the zero time.
func (d *decision) startLimit() time.Time {
	if d.startTimeout < 0 {
		return time.Time{}
	}
	return after(d.observed.blockedSince, d.startTimeout)
}

// due is reached for a time that is zero for never.
func (d *decision) due(t time.Time) bool { return !t.IsZero() && d.reached(t) }

// reached reports whether the time has come. If not, the pod is woken then at the latest.
func (d *decision) reached(t time.Time) bool {
	if !t.After(d.now) {
		return true
	}
	if d.wake.IsZero() || t.Before(d.wake) {
		d.wake = t
	}
	return false
}

// after adds to a time, unless it is zero.
func after(since time.Time, d time.Duration) time.Time {
	if since.IsZero() {
		return since
	}
	return since.Add(d)
}
