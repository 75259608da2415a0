package podjob_test

import (
	"fmt"
	"maps"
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

// Tasks in each state that the gate tells apart.
var (
	pending    = &api.TaskState{State: "pending"}
	running    = &api.TaskState{State: "running", StartedAt: time.Unix(1, 0)}
	backingOff = &api.TaskState{State: "pending", StartedAt: time.Unix(1, 0), Events: []*api.TaskEvent{{Type: "Restarting", StartDelay: 1e10}}}
	endless    = &api.TaskState{State: "pending", StartedAt: time.Unix(1, 0), Events: []*api.TaskEvent{{Type: "Restarting", StartDelay: int64(podjob.Forever)}}}
	done       = &api.TaskState{State: "dead", StartedAt: time.Unix(1, 0)}
)

type tasks = map[string]*api.TaskState

func TestFirstGateHoldsOnlyWhatNomadWouldStartTooSoon(t *testing.T) {
	for _, c := range []struct{ inits, awaited, held string }{
		{"", "", ""},
		{"a", "", ""},
		{"a,+s,b", "", "|s||b|"},
		{"+s", "s", "|x||y|"},
		{"", "x", "|y|"},
		{"", "y", ""},
		{"podbridge_setup,+podbridge_helper,a,podbridge_setup1", "", "|podbridge_helper||a||podbridge_setup1|"},
	} {
		meta := map[string]string{podjob.MetaInit: c.inits, podjob.MetaApps: "x,y", podjob.MetaAwaited: c.awaited}
		assert.Equal(t, podjob.Gate{Held: c.held}, podjob.FirstGate(meta), c)
	}
}

func TestGateOpensForTheHostAndAfterSetup(t *testing.T) {
	const setup, later = podjob.Setup, podjob.Setup + "1"
	meta := map[string]string{podjob.MetaInit: setup + ",a," + later + ",b", podjob.MetaApps: "x,y", podjob.MetaTickets: podjob.TicketsPlain}
	gate := podjob.FirstGate(meta)
	alloc := &api.AllocationListStub{ID: "id", TaskStates: tasks{setup: pending, "a": pending, later: pending, "b": pending, "x": pending, "y": pending}}
	notes := &podjob.Notes{}
	for _, step := range []struct {
		change tasks
		start  string
		want   string
	}{
		{tasks{setup: running}, "", "|a||" + later + "||b| []"},
		{tasks{setup: done}, "", "|" + later + "||b| [a]"},
		{tasks{"a": backingOff}, "", "|" + later + "||b| []"},
		{tasks{"a": done}, "", "|b| [" + later + "]"},
		{tasks{later: running}, "b", "|b| []"},
		{tasks{later: done}, "", " [b]"},
		{tasks{"b": done, "x": endless, "y": running}, "", "|x| []"},
	} {
		maps.Copy(alloc.TaskStates, step.change)
		notes.Started = append(notes.Started, step.start)
		gate = gate.Next(meta, alloc, notes)
		assert.Equal(t, step.want, fmt.Sprint(gate.Held, " ", gate.Tickets(meta, alloc)))
	}
	assert.Equal(t, podjob.Gate{Allocation: "id", Held: "|a||b||x||y|"}, gate.Next(meta, alloc, &podjob.Notes{Stopping: true}))
}

func TestGateOpensForNoContainerByItself(t *testing.T) {
	meta := map[string]string{podjob.MetaInit: "a,b", podjob.MetaApps: "x"}
	gate := podjob.FirstGate(meta).Next(meta, &api.AllocationListStub{TaskStates: tasks{"a": done, "b": pending}}, &podjob.Notes{})
	assert.True(t, gate.AwaitsHost(meta, "b", pending, &podjob.Notes{}))
}

func TestRelaunchRepeatsNoRunThatIsFinal(t *testing.T) {
	at := time.Unix(1, 0)
	var (
		noProgram = &api.TaskState{State: "dead", Failed: true, Events: []*api.TaskEvent{{Type: "Driver Failure", DriverError: "no such file"}}}
		noImage   = &api.TaskState{State: "dead", Failed: true, Events: []*api.TaskEvent{{Type: "Driver Failure", DriverError: "Failed to pull"}}}
		crashed   = &api.TaskState{State: "dead", Failed: true, StartedAt: at}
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
