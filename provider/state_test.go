package provider

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/status"
)

func TestNextAction(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	at := func(seconds int) time.Time { return now.Add(time.Duration(seconds) * time.Second) }

	type facts []func(*entry)
	claimed := func(e *entry) {
		e.desired.pod = storePod(&v1.Pod{Spec: v1.PodSpec{RestartPolicy: v1.RestartPolicyNever, Containers: []v1.Container{{Name: "main"}}}})
		e.reported.status = &v1.PodStatus{Phase: v1.PodPending, StartTime: ptr.To(metav1.NewTime(at(-100)))}
	}
	created := func(e *entry) { e.observed.created = true }
	listed := func(e *entry) { e.observed.created, e.observed.workload = true, &backend.Workload{} }
	ended := func(e *entry) { e.observed.workload.Observation.Outcome = status.Ended }
	quotes := func(e *entry) { e.observed.workload.Observation.Message = "a message" }
	needsAdvance := func(e *entry) { e.observed.workload.NeedsAdvance = true }
	absent := func(e *entry) { e.observed.absent = true }
	changed := func(e *entry) { e.observed.changedAt = 1 }
	finished := func(e *entry) { e.reported.status.Phase = v1.PodFailed }
	stopped := func(e *entry) { e.observed.stopped = true }
	unsent := func(e *entry) { e.reported.unsent, e.reported.overdue = true, true }
	held := func(e *entry) { e.lister.held = &v1.Pod{} }
	wants := func(g goal) func(*entry) { return func(e *entry) { e.desired.goal = g } }
	cluster := func(name string) func(*entry) { return func(e *entry) { e.observed.cluster = name } }
	deadline := func(s int64) func(*entry) {
		return func(e *entry) { e.desired.pod.deadline = ptr.To(100 + s) }
	}
	missing := func(s int) func(*entry) { return func(e *entry) { e.observed.missingSince = at(s) } }
	verified := func(s int) func(*entry) { return func(e *entry) { e.observed.verifiedAt = at(s) } }
	blocked := func(s int) func(*entry) { return func(e *entry) { e.observed.blockedSince = at(s) } }
	gone := func(s int) func(*entry) {
		return func(e *entry) { e.desired.goal, e.observed.absent, e.observed.deletedAt = goalDelete, true, at(s) }
	}
	retry := func(l lane, s int) func(*entry) {
		return func(e *entry) { e.worker.retries = map[lane]*retryState{l: {at: at(s)}} }
	}
	pullFailed := func(s int) func(*entry) {
		return func(e *entry) {
			e.observed.pull = &pullFailure{cause: cause{reason: reasonErrImagePull}, backOffAt: at(s)}
		}
	}

	for _, c := range []struct {
		name   string
		facts  facts
		state  state
		action action
		// wake is in seconds from now, and 0 for never.
		wake int
	}{
		{"a workload waits for its pod", facts{listed}, stateUnclaimed, actNone, 0},
		{"a change names an unknown pod", facts{changed}, stateUnclaimed, actRead, 0},
		{"nothing was behind that change", nil, stateUnclaimed, actForget, 0},
		{"a call waits for the lister", facts{held}, stateUnclaimed, actNone, 0},
		{"an unclaimed workload has long been missing", facts{listed, missing(-30)}, stateUnclaimed, actVerify, 0},

		{"a new pod", facts{claimed}, stateStarting, actCreate, 0},
		{"a create has failed", facts{claimed, retry(laneCreate, 4), blocked(-10)}, stateStarting, actNone, 4},
		{"the back end has been away for too long", facts{claimed, blocked(-900)}, stateStarting, actFailStartTimeout, 0},
		{"nothing was created by the deadline", facts{claimed, absent, deadline(0)}, stateStarting, actFailDeadline, 0},
		{"a create may have worked by the deadline", facts{claimed, deadline(0), retry(laneCreate, 4)}, stateStarting, actVerify, 0},
		{"a pull failed a while ago", facts{claimed, pullFailed(0), retry(laneCreate, 5)}, stateStarting, actReportBackOff, 0},

		{"a pod runs", facts{claimed, listed}, stateRunning, actNone, 0},
		{"its workload has changed", facts{claimed, listed, changed}, stateRunning, actRead, 0},
		{"its workload needs a step", facts{claimed, listed, needsAdvance}, stateRunning, actAdvance, 0},
		{"a failed step holds up no read", facts{claimed, listed, needsAdvance, changed, retry(laneAdvance, 9)}, stateRunning, actRead, 9},
		{"an adopted pod has a message", facts{claimed, listed, quotes}, stateRunning, actFetchSecrets, 0},
		{"the deadline is ahead", facts{claimed, listed, deadline(7)}, stateRunning, actNone, 7},
		{"the last read was before the deadline", facts{claimed, listed, deadline(-1), verified(-2)}, stateRunning, actVerify, 0},
		{"that read keeps failing", facts{claimed, listed, deadline(-1), retry(laneRead, 3)}, stateRunning, actNone, 3},
		{"it ran after the deadline", facts{claimed, listed, deadline(-1), verified(-1)}, stateRunning, actFailDeadline, 0},
		{"it had ended by that read", facts{claimed, listed, ended, deadline(-1), verified(0)}, stateRunning, actNone, 0},
		{"lists have just begun to omit it", facts{claimed, listed, needsAdvance, missing(-10)}, stateRunning, actNone, 20},
		{"lists have long omitted it", facts{claimed, listed, missing(-30), verified(-5)}, stateRunning, actVerify, 0},
		{"a Get agrees", facts{claimed, created, missing(-30), verified(0)}, stateRunning, actFailLost, 0},
		{"lists have long shown it queued", facts{claimed, listed, blocked(-900)}, stateRunning, actVerify, 0},
		{"a Get shows it queued", facts{claimed, listed, blocked(-900), verified(0)}, stateRunning, actFailStartTimeout, 0},
		{"it is another cluster's", facts{claimed, created, cluster("old"), missing(0), deadline(-9)}, stateRunning, actReportCluster, 0},
		{"it may be another cluster's", facts{claimed, created, cluster(""), missing(-30), verified(0)}, stateRunning, actReportCluster, 0},

		{"a pod has failed", facts{claimed, listed, wants(goalStop)}, stateStopping, actStop, 0},

		{"a pod has finished", facts{claimed, listed, ended, finished, deadline(-9)}, stateFinished, actNone, 0},
		{"a list shows it running", facts{claimed, listed, finished}, stateFinished, actVerify, 0},
		{"a Get shows it running", facts{claimed, listed, finished, verified(0)}, stateFinished, actStopAgain, 0},
		{"it has just been stopped", facts{claimed, listed, finished, stopped}, stateFinished, actNone, 0},

		{"a pod is deleted", facts{claimed, absent, wants(goalDelete), retry(laneCreate, 9)}, stateDeleting, actDelete, 0},
		{"its workload is gone", facts{claimed, gone(-100)}, stateDeleted, actNone, 200},
		{"its workload has long been gone", facts{claimed, gone(-300)}, stateDeleted, actForget, 0},
		{"the host has not taken the last status", facts{claimed, gone(-300), unsent}, stateDeleted, actNone, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := &entry{id: podbridge.Identity{Cluster: "ours"}, observed: observed{cluster: "ours"}}
			for _, fact := range c.facts {
				fact(e)
			}
			var wantWake time.Time
			if c.wake != 0 {
				wantWake = at(c.wake)
			}
			act, wake := e.next(rules{settleTime: 30 * time.Second, startTimeout: 15 * time.Minute, deadlines: true}, now)
			assert.Equal(t, c.state, e.state())
			assert.Equal(t, c.action, act)
			assert.Equal(t, wantWake, wake)
		})
	}
}
