package nomadclient_test

import (
	"encoding/json"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/nomad/nomadclient"
)

func TestReplaceFilesWaitsOnlyForAHelperWhoseTurnHasCome(t *testing.T) {
	const execOfPod = "GET /v1/client/allocation/alloc-pod/exec"
	for name, c := range map[string]struct {
		app      string
		restarts uint64
		want     error
	}{
		// The agent refuses the command, which shows that the call got that far.
		"the app runs, and the helper's events are late": {app: podjob.TaskRunning, want: podbridge.ErrDenied},
		"the app has not started":                        {app: podjob.TaskPending, want: podbridge.ErrTransient},
		"the helper has failed":                          {app: podjob.TaskRunning, restarts: 1, want: podbridge.ErrTransient},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMock(t, nomadclient.Config{})
			canned := m.running("pod")
			canned.job.Meta[podjob.MetaHelper], canned.job.Meta[podjob.MetaFiles] = podjob.HelperWaits, "/local/c"
			canned.alloc.TaskStates["app"].State = c.app
			helper := &api.TaskState{State: podjob.TaskPending, Restarts: c.restarts, Events: []*api.TaskEvent{{Type: api.TaskReceived}}}
			canned.alloc.TaskStates[podjob.Helper] = helper
			m.hold(canned)
			m.on("GET /v1/var/"+canned.gate.Path, &api.Variable{Path: canned.gate.Path, ModifyIndex: 2, Items: canned.id.Labels()})
			m.on(execOfPod, failure{http.StatusForbidden, "Permission denied"})
			var looks atomic.Int32
			m.on("GET /v1/job/"+canned.job.ID+"/allocations", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if m.body("PUT /v1/var/"+canned.gate.Path) != "" && looks.Add(1) > 1 {
					helper.State = podjob.TaskRunning
				}
				assert.NoError(t, json.NewEncoder(w).Encode([]any{canned.alloc}))
			}))

			spec := parsePod(t, "pod", "volumes: [{name: c, configMap: {name: s}}]\ncontainers: ["+box("app", stays, "volumeMounts: [{name: c, mountPath: /c}]")+"]")
			volumes := m.host.plan(t, spec, withData(map[string]string{"a": "1"})).plan.Volumes
			require.ErrorIs(t, m.host.ReplaceFiles(t.Context(), canned.id, volumes), c.want)
		})
	}
}
