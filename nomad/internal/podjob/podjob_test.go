package podjob_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

func TestNamesFitNomad(t *testing.T) {
	id := podbridge.Identity{Node: "n", Namespace: "team", Name: strings.Repeat("Web.", 60), UID: "1"}
	jobID := podjob.JobID(id)
	assert.Regexp(t, "^"+podjob.Prefix("", "n")+"-team-web-[a-z0-9-]{0,42}$", jobID, "a Variable's path has no dots, and a service's name 63 characters")
	assert.NotEqual(t, podjob.Prefix("", "n"), podjob.Prefix("other", "n"))
	assert.Equal(t, jobID, podjob.JobOfPath(podjob.GatePath(jobID)))
	assert.Equal(t, jobID, podjob.JobOfPath(podjob.SecretsPath(jobID)))
	id.UID = "2"
	assert.NotEqual(t, jobID, podjob.JobID(id))
}

func TestNext(t *testing.T) {
	at := time.Unix(1, 0)
	var (
		pending    = &api.TaskState{State: "pending"}
		running    = &api.TaskState{State: "running", StartedAt: at}
		backingOff = &api.TaskState{State: "pending", StartedAt: at, Events: []*api.TaskEvent{{Type: "Restarting", StartDelay: 1e10}}}
		parked     = &api.TaskState{State: "pending", StartedAt: at, Events: []*api.TaskEvent{{Type: "Restarting", StartDelay: int64(podjob.Forever)}}}
		done       = &api.TaskState{State: "dead", StartedAt: at}
		failed     = &api.TaskState{State: "dead", StartedAt: at, Failed: true}
	)
	meta := map[string]string{podjob.MetaInit: "a,+s,b", podjob.MetaApps: "x,y"}
	for name, c := range map[string]struct {
		states        []*api.TaskState // of a, s, b, x and y
		held          string
		due, finished bool
	}{
		"unplaced":            {nil, "|s||b|", false, false},
		"first runs":          {[]*api.TaskState{running, pending, pending}, "|s||b|", false, false},
		"first is retried":    {[]*api.TaskState{backingOff, pending, pending}, "|s||b|", false, false},
		"first failed":        {[]*api.TaskState{failed, pending, pending}, "|s||b|", false, false},
		"sidecar's turn":      {[]*api.TaskState{done, pending, pending}, "|b|", true, false},
		"last one's turn":     {[]*api.TaskState{done, running, pending}, "", true, false},
		"sidecar crashed":     {[]*api.TaskState{done, backingOff, running}, "", false, false},
		"one app parked":      {[]*api.TaskState{done, running, done, parked, running}, "|x|", true, false},
		"all apps over":       {[]*api.TaskState{done, running, done, parked, done}, "|x|", true, true},
		"Nomad ends this one": {[]*api.TaskState{done, running, done, done, done}, "", false, false},
	} {
		tasks := map[string]*api.TaskState{}
		for i, state := range c.states {
			tasks["asbxy"[i:i+1]] = state
		}
		want := podjob.Step{Gate: podjob.Gate{Allocation: "id", Held: c.held}, Due: c.due, Finished: c.finished}
		assert.Equal(t, want, podjob.Next(meta, "id", tasks, &podjob.Notes{}), name)
	}
}

func TestAwaitedTasksHoldUpLaterOnes(t *testing.T) {
	pending, running := &api.TaskState{State: "pending"}, &api.TaskState{State: "running", StartedAt: time.Unix(1, 0)}
	meta := map[string]string{podjob.MetaInit: "+s", podjob.MetaApps: "x,y", podjob.MetaAwaited: "s,x,y", podjob.MetaTickets: podjob.TicketsPlain}
	for _, c := range []struct {
		s, x, y  *api.TaskState
		released []string
		want     string
	}{
		{pending, pending, pending, nil, "|x||y|  []"},
		{running, pending, pending, nil, "|x||y| s []"},
		{running, pending, pending, []string{"s"}, "|y|  [x]"},
		{running, running, pending, nil, "|y| x []"},
		{running, running, pending, []string{"x"}, "  [y]"},
		{running, running, running, nil, "  []"},
	} {
		step := podjob.Next(meta, "id", map[string]*api.TaskState{"s": c.s, "x": c.x, "y": c.y}, &podjob.Notes{Released: c.released})
		assert.Equal(t, c.want, fmt.Sprintf("%s %s %v", step.Gate.Held, step.Awaited, step.Tickets))
	}
}

func TestRelaunchRepeatsNoRunThatIsFinal(t *testing.T) {
	at := time.Unix(1, 0)
	var (
		noProgram = &api.TaskState{State: "dead", Failed: true, Events: []*api.TaskEvent{{Type: "Driver Failure", DriverError: "no such file"}}}
		noImage   = &api.TaskState{State: "dead", Failed: true, Events: []*api.TaskEvent{{Type: "Driver Failure", DriverError: "Failed to pull"}}}
		crashed   = &api.TaskState{State: "dead", Failed: true, StartedAt: at}
		done      = &api.TaskState{State: "dead", StartedAt: at}
		killed    = &api.TaskState{State: "dead", StartedAt: at, Events: []*api.TaskEvent{{Type: "Sibling Task Failed"}}}
		unstarted = &api.TaskState{State: "dead", Events: killed.Events}
	)
	for name, c := range map[string]struct {
		launch, never string
		x, y          *api.TaskState
		want          bool
	}{
		"mistyped command":         {"0", "", noProgram, killed, true},
		"a job of the old release": {"", "", noProgram, killed, false},
		"a sibling has succeeded":  {"0", "", noProgram, done, false},
		"a start error is a run":   {"0", "x,y", noProgram, unstarted, false},
		"nothing has run":          {"0", "x,y", noImage, unstarted, true},
		"a sibling has run":        {"0", "x,y", noImage, killed, false},
		"no failure to launch":     {"0", "", crashed, killed, false},
	} {
		job := &api.JobListStub{Meta: map[string]string{podjob.MetaApps: "x,y", podjob.MetaLaunch: c.launch, podjob.MetaNever: c.never}}
		alloc := &api.AllocationListStub{DesiredStatus: "run", ClientStatus: "failed", TaskStates: map[string]*api.TaskState{"x": c.x, "y": c.y}}
		assert.Equal(t, c.want, podjob.Relaunches(job, alloc), name)
	}
}
