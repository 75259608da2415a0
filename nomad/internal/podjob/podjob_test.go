package podjob_test

import (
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
		assert.Equal(t, want, podjob.Next(meta, "id", tasks), name)
	}
}
