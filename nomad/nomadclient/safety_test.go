package nomadclient_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/nomad/nomadclient"
)

func TestNoCommandRunsWithoutTheLease(t *testing.T) {
	m := newMock(t, nomadclient.Config{})
	p := m.running("pod")
	m.hold(p)
	ctx := backend.WithLease(t.Context(), func() error { return errors.New("the lease has run out") })
	_, err := m.host.Exec(ctx, p.id, "app", []string{"true"}, backend.Streams{})
	require.ErrorContains(t, err, "the lease has run out")
	assert.NotContains(t, m.take(), "GET /v1/client/allocation/alloc-pod/exec")
}

func TestAnotherClustersVariablesAreLeftAlone(t *testing.T) {
	m := newMock(t, nomadclient.Config{})
	p, _, _, _ := m.planned(t)
	theirs, path := p.id, podjob.SecretsPath(podjob.JobID(p.id))
	theirs.ClusterUID = "theirs"
	m.on("GET /v1/vars", []api.VariableMetadata{{Path: path}})
	m.on("GET /v1/var/"+path, api.Variable{Path: path, Items: theirs.Labels()})
	_, err := m.host.Create(t.Context(), p.plan)
	require.ErrorIs(t, err, podbridge.ErrInvalid)
	require.NoError(t, m.host.Delete(t.Context(), p.id, backend.DeleteOptions{}))
	assert.Empty(t, writes(m.take()))
}

// The servers learn late that the task has ended. By then a further signal could hit its next run.
func TestARunIsKilledOnce(t *testing.T) {
	m := newMock(t, nomadclient.Config{})
	p, looks := m.running("pod"), 0
	m.hold(p)
	m.on("GET /v1/job/"+p.job.ID, &api.Job{})
	m.on("GET /v1/job/"+p.job.ID+"/allocations", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if looks++; looks > 3 {
			p.alloc.TaskStates["app"].StartedAt = time.Unix(20, 0)
		}
		assert.NoError(t, json.NewEncoder(w).Encode([]any{p.alloc}))
	}))
	require.NoError(t, m.host.StopContainer(t.Context(), p.id, backend.Run{Container: "app"}, backend.StopOptions{}))
	assert.Equal(t, []string{signalOfPod}, writes(m.take()))
}

func TestAnImageThatAnotherNamespacePulledIsPulledAgain(t *testing.T) {
	const image = "example.com/team/app"
	m := newMock(t, nomadclient.Config{})
	opts := secret(map[string]string{v1.DockerConfigJsonKey: `{"auths": {"example.com": {"username": "me", "password": "word"}}}`})
	opts.Sources.Secrets[0].Type = v1.SecretTypeDockerConfigJson
	pulls := func(login, image string) bool {
		_, err := m.host.Create(t.Context(), m.host.plan(t, parsePod(t, "pod", login+"containers: [{name: app, image: '"+image+"'}]"), opts).plan)
		require.NoError(t, err)
		var sent api.JobRegisterRequest
		require.NoError(t, json.Unmarshal([]byte(m.body("PUT /v1/jobs")), &sent))
		return sent.Job.TaskGroups[0].Tasks[0].Config["force_pull"] == true
	}
	const login = "imagePullSecrets: [{name: s}]\n"
	assert.False(t, pulls("", image+":1"), "nobody has had a login")
	assert.True(t, pulls("", "sha256:0a1b"), "Docker takes this for an image's ID")

	m.take()
	assert.False(t, pulls(login, image+":1"))
	users := []api.VariableMetadata{{Path: writes(m.take())[0][len("PUT /v1/var/"):]}}
	assert.Contains(t, users[0].Path, podjob.ImageUsersPath(image))
	m.on("GET /v1/vars", users)
	assert.Equal(t, []bool{false, true}, []bool{pulls(login, image+":2"), pulls("", image+":2")})
	m.on("GET /v1/vars", append(users, api.VariableMetadata{Path: podjob.ImageUsersPath(image) + "other"}))
	assert.True(t, pulls(login, image+":2"), "this namespace's login may be a wrong one")
}
