package nomadclient_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/nomad/nomadclient"
	"github.com/podbridge/podbridge/plan"
)

// newVolumeMock has the machines "one" and "two", and "away", which is down. Each volume has the given items.
func newVolumeMock(t *testing.T, volumes map[string]api.VariableItems) *mock {
	m := newMock(t, nomadclient.Config{Node: "node", Translate: nomad.Config{AllowVolumes: true}})
	machine := func(id, status string) *api.NodeListStub {
		return &api.NodeListStub{ID: id, Datacenter: "dc1", Status: status, SchedulingEligibility: "eligible"}
	}
	m.on("GET /v1/nodes", []any{machine("one", "ready"), machine("two", "ready"), machine("away", "down")})
	for name, items := range volumes {
		m.on("GET /v1/var/"+podjob.VolumePath(name), &api.Variable{Path: podjob.VolumePath(name), ModifyIndex: 1, Items: items})
	}
	return m
}

// createWithClaims creates a pod whose container has these mounts. The volumes a and b are the claims of pvc-a and pvc-b.
func (m *mock) createWithClaims(t *testing.T, name, mounts string) error {
	var opts plan.Options
	for _, claim := range []string{"a", "b"} {
		meta := metav1.ObjectMeta{Name: claim}
		opts.Sources.Claims = append(opts.Sources.Claims, &v1.PersistentVolumeClaim{ObjectMeta: meta, Spec: v1.PersistentVolumeClaimSpec{VolumeName: claim}})
		opts.Sources.Volumes = append(opts.Sources.Volumes, &v1.PersistentVolume{ObjectMeta: meta, Spec: v1.PersistentVolumeSpec{
			PersistentVolumeSource: v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{Driver: plan.Provisioner, VolumeHandle: "pvc-" + claim}},
		}})
	}
	_, err := m.host.Create(t.Context(), m.host.plan(t, parsePod(t, name, `
volumes: [{name: a, persistentVolumeClaim: {claimName: a}}, {name: b, persistentVolumeClaim: {claimName: b}}]
containers: [{name: app, image: app, resources: {limits: {memory: 1Gi}}, volumeMounts: [`+mounts+`]}]`), opts).plan)
	return err
}

func (m *mock) registered(t *testing.T) *api.Job {
	var request api.JobRegisterRequest
	require.NoError(t, json.Unmarshal([]byte(m.body("PUT /v1/jobs")), &request))
	return request.Job
}

// endsOn has a job of the client's own end on a machine, and returns where the job is put once it is read.
func (m *mock) endsOn(t *testing.T, jobID, machine string, code int) *api.Job {
	job := &api.Job{}
	m.on("GET /v1/jobs", []any{&api.JobListStub{ID: jobID}})
	m.on("GET /v1/job/"+jobID+"/allocations", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		*job = *m.registered(t)
		assert.NoError(t, json.NewEncoder(w).Encode([]any{&api.AllocationListStub{
			JobID: jobID, NodeID: machine, ClientStatus: "complete",
			TaskStates: map[string]*api.TaskState{"volume": {Events: []*api.TaskEvent{{Type: api.TaskTerminated, ExitCode: code}}}},
		}}))
	}))
	return job
}

func on(machine string) *api.Constraint { return api.NewConstraint("${node.unique.id}", "=", machine) }

const bothClaims = "{name: a, mountPath: /a}, {name: b, mountPath: /b}"

func TestAPodWaitsForItsData(t *testing.T) {
	for why, b := range map[string]api.VariableItems{
		"which is down":               {"machine": "away"},
		"which Nomad no longer knows": {"machine": "replaced"},
		"runs on one machine":         {"machine": "two"},
		"is being deleted":            {"machine": "one", "deleting": "true"},
		"is gone":                     nil,
	} {
		volumes := map[string]api.VariableItems{"pvc-a": {"machine": "one"}}
		if b != nil {
			volumes["pvc-b"] = b
		}
		m := newVolumeMock(t, volumes)
		var waits *podbridge.Error
		require.ErrorAs(t, m.createWithClaims(t, "pod", bothClaims), &waits, why)
		assert.Equal(t, podbridge.ErrTransient, waits.Kind, "any other kind would fail a Job's pod")
		assert.Equal(t, "FailedMount", waits.Reason)
		assert.Contains(t, waits.Error(), why)
		assert.Empty(t, writes(m.take()), why)
	}
}

func TestANewVolumeJoinsThePodsOthers(t *testing.T) {
	m := newVolumeMock(t, map[string]api.VariableItems{"pvc-a": {"claim": "default/a"}, "pvc-b": {"machine": "two"}})
	record := "PUT /v1/var/" + podjob.VolumePath("pvc-a")
	m.endsOn(t, "pb-make-pvc-a", "two", 1)
	require.ErrorContains(t, m.createWithClaims(t, "pod", bothClaims), "failed on the machine")
	m.endsOn(t, "pb-make-pvc-a", "one", 0)
	require.ErrorContains(t, m.createWithClaims(t, "pod", bothClaims), "begun for another pod")
	require.NotContains(t, m.take(), record)

	maker := m.endsOn(t, "pb-make-pvc-a", "two", 0)
	require.NoError(t, m.createWithClaims(t, "pod", bothClaims))
	assert.Contains(t, maker.Constraints, on("two"))
	assert.Equal(t, 1024, *maker.TaskGroups[0].Tasks[0].Resources.MemoryMB, "it needs the pod's room")
	assert.Contains(t, m.body(record), `"machine":"two"`)
	assert.Contains(t, m.registered(t).Constraints, on("two"))
	assert.Equal(t, []string{"PUT /v1/jobs", "DELETE /v1/job/pb-make-pvc-a", record}, writes(m.take())[:3], "the pod's job comes later")
}

func TestPodsShareAClaimUnlessOneCanReplaceASubPath(t *testing.T) {
	mounts := func(list string) string {
		var all []string
		for i, mount := range strings.Split(list, ";") {
			all = append(all, fmt.Sprintf("{name: a, mountPath: /m%d, %s}", i, mount))
		}
		return strings.Join(all, ",")
	}
	for _, c := range []struct {
		first, second string
		share         bool
	}{
		{"", "", true},
		{"subPath: x", "subPath: x", true},
		{"subPath: x", "subPath: xy/z", true},
		{"subPath: x", "readOnly: true", true},
		{";subPath: x", ";subPath: x", true},
		{"subPath: x", "", false},
		{"", "subPath: x, readOnly: true", false},
		{"subPath: x/z", "subPath: x", false},
	} {
		m := newVolumeMock(t, map[string]api.VariableItems{"pvc-a": {"machine": "one"}})
		require.NoError(t, m.createWithClaims(t, "first", mounts(c.first)))
		first := m.registered(t)
		m.on("GET /v1/jobs", []any{&api.JobListStub{ID: *first.ID, Meta: first.Meta}})
		if err := m.createWithClaims(t, "second", mounts(c.second)); c.share {
			assert.NoError(t, err, c)
		} else {
			assert.ErrorContains(t, err, "default/first share a claim", c)
		}
		assert.ErrorContains(t, m.host.DeleteVolume(t.Context(), "pvc-a"), "in use by the pod default/first")

		m.on("GET /v1/job/"+*first.ID+"/allocations", []any{&api.AllocationListStub{ClientStatus: "complete"}})
		assert.NoError(t, m.createWithClaims(t, "second", mounts(c.second)), "the first has ended")
	}
}

func TestAVolumeIsForgottenOnlyOnceItsDataIsGone(t *testing.T) {
	m := newVolumeMock(t, map[string]api.VariableItems{"pvc-a": {"machine": "one"}, "pvc-b": {"machine": "away"}})
	record := "/v1/var/" + podjob.VolumePath("pvc-a")
	require.ErrorIs(t, m.host.DeleteVolume(t.Context(), "../etc"), podbridge.ErrInvalid)
	require.NoError(t, m.host.DeleteVolume(t.Context(), "pvc-never-made"))
	require.ErrorContains(t, m.host.DeleteVolume(t.Context(), "pvc-b"), "which is down")
	assert.Equal(t, []string{"DELETE /v1/job/pb-make-pvc-b"}, writes(m.take()), "it can still be rescued")

	m.endsOn(t, "pb-remove-pvc-a", "one", 1)
	require.Error(t, m.host.DeleteVolume(t.Context(), "pvc-a"))
	assert.NotContains(t, m.take(), "DELETE "+record)
	assert.Contains(t, m.body("PUT "+record), `"deleting":"true"`)

	remover := m.endsOn(t, "pb-remove-pvc-a", "one", 0)
	require.NoError(t, m.host.DeleteVolume(t.Context(), "pvc-a"))
	assert.Contains(t, remover.Constraints, on("one"))
	assert.Contains(t, m.take(), "DELETE "+record)
}
