package lifecycle

import (
	"time"

	"github.com/podbridge/podbridge/status"
)

// A Step is one thing to do for a pod. It is wanted for as long as [Actions] returns it.
type Step struct {
	Verb Verb
	// Run is the run of a container that the step is about, if it is about one.
	Run status.Run
	// Cause is why a pod fails or a run is terminated.
	Cause Cause
	// Grace is the whole grace period of a step that stops something. If it is shortened, the
	// step is a different one, so the call is made again.
	Grace time.Duration
}

// Verb is what a [Step] does.
type Verb string

// These steps only change the [Pod]. [Pod.Take] carries them out.
const (
	// Fail ends the pod for the step's cause.
	Fail Verb = "fail"
	// Terminate starts a run's grace period.
	Terminate Verb = "terminate"
	// StopAgain ends a workload that runs although its pod has finished.
	StopAgain Verb = "stop again"
	// Finish gives a pod whose workload has stopped its last status.
	Finish Verb = "finish"
	// ReportCluster tells that the workload is under another cluster's name.
	ReportCluster Verb = "report cluster"
	// Forget drops a pod of which nothing is left.
	Forget Verb = "forget"
)

// These steps make calls. Each is repeated, with a growing delay, until it is no longer wanted.
const (
	// Create makes the workload, and StartSandbox starts a runtime's sandbox again.
	Create       Verb = "create"
	StartSandbox Verb = "start the sandbox"
	Advance      Verb = "advance"
	Read         Verb = "read"
	// FetchSecrets learns which values an adopted pod's messages must not show.
	FetchSecrets Verb = "fetch secrets"
	Update       Verb = "update"
	Stop         Verb = "stop"
	Delete       Verb = "delete"

	Start     Verb = "start container"
	PostStart Verb = "postStart"
	PreStop   Verb = "preStop"
	Kill      Verb = "kill container"
	// ReadMessage takes a termination message from a container's log.
	ReadMessage Verb = "read message"
)

// These steps go on for as long as they are wanted, and publish what they find. The probes are
// spelt as in a kubelet's events.
const (
	Startup       Verb = "Startup"
	Liveness      Verb = "Liveness"
	Readiness     Verb = "Readiness"
	RenewFiles    Verb = "renew files"
	MeasureDisk   Verb = "measure disk"
	WatchServices Verb = "watch Services"
)

// A Decision is what [Actions] returns.
type Decision struct {
	// Now is a step for [Pod.Take], if its Verb is set. Actions is then to be asked again.
	Now Step
	// Steps are all the calls that should be under way. Any other is to be ended.
	Steps []Step
	// Wake is when to ask again if nothing happens until then. It is zero for never.
	Wake time.Time
}

// A decision gathers the result of one call of Actions.
type decision struct {
	*Pod
	Decision
	now time.Time
}

func (d *decision) want(step Step) { d.Steps = append(d.Steps, step) }

func (d *decision) wantIf(wanted bool, verb Verb, run status.Run) {
	if wanted {
		d.want(Step{Verb: verb, Run: run})
	}
}

// take sets Now. The first such step wins, and the others come up again when Actions is asked next.
func (d *decision) take(step Step) {
	if d.Now.Verb == "" {
		d.Now = step
	}
}

// due reports whether a time has come, which the zero time never does. If it has not, the
// pod is woken then at the latest.
func (d *decision) due(t time.Time) bool {
	if t.After(d.now) && (d.Wake.IsZero() || t.Before(d.Wake)) {
		d.Wake = t
	}
	return !t.IsZero() && !t.After(d.now)
}

// after adds to a time, unless it is zero.
func after(since time.Time, d time.Duration) time.Time {
	if since.IsZero() {
		return since
	}
	return since.Add(d)
}
