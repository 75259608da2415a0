package zuntest_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/zun/zuntest"
)

func (c cloud) runPlain(fields string) {
	c.t.Helper()
	status, body := c.do("POST", "containers?run=true", `{"name":"demo","image":"nginx"`+fields+`}`)
	require.Equal(c.t, http.StatusAccepted, status, body)
}

func (c cloud) body(path string) string {
	_, body := c.do("GET", path, "")
	return body
}

func TestOnlyAShowTellsAPlainContainersExitCode(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	c.runPlain("")
	require.NoError(t, c.ExitPlain("demo", 3))
	assert.Contains(t, c.body("containers"), `"status":"Running"`)
	c.Sync()
	assert.Contains(t, c.body("containers"), `"status":"Stopped"`)
	assert.NotContains(t, c.body("containers"), "Exited")
	assert.Contains(t, c.body("containers/demo"), `"Exited(3) None ago "`)
	assert.Contains(t, c.body("containers"), "Exited(3)")
}

func TestAPlainContainersDefaultsAndRefusals(t *testing.T) {
	c := newCloud(t, zuntest.Options{Images: map[string]zuntest.Image{"nginx": {Entrypoint: []string{"/init"}, Cmd: []string{"serve"}}}})
	assert.Equal(t, http.StatusBadRequest, c.status("POST", "containers", `{"image":"nginx","entrypoint":["sh"]}`), "it takes version 1.40")
	c.runPlain("")
	one := c.PlainContainers()[0]
	assert.Equal(t, []any{1.0, 512, []string{"/init", "serve"}}, []any{one.CPU, one.MemoryMiB, one.Argv})
	assert.Equal(t, http.StatusConflict, c.status("DELETE", "containers/demo", ""), "it runs")
	assert.Equal(t, http.StatusConflict, c.status("POST", "containers/demo/start", ""))
	assert.Equal(t, http.StatusBadRequest, c.status("GET", "containers?labels=a", ""))
}

func TestAMissingVolumeLeavesARowThatAMemberCannotDelete(t *testing.T) {
	c := newCloud(t, zuntest.Options{Volumes: []string{}})
	assert.Equal(t, http.StatusNotFound, c.status("POST", "containers", `{"name":"demo","image":"nginx","mounts":[{"source":"gone","destination":"/data"}]}`))
	assert.Contains(t, c.body("containers/demo"), `"status":"Creating"`)
	assert.JSONEq(t, `{"containerActions":[]}`, c.body("containers/demo/container_actions"))
	assert.Equal(t, http.StatusConflict, c.status("DELETE", "containers/demo", ""))
}

func TestALoginIsMaskedAndStaysWhileInUse(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	status, body := c.do("POST", "registries", `{"registry":{"name":"hub","domain":"example.com","username":"ci","password":"hunter2"}}`)
	assert.Equal(t, http.StatusCreated, status)
	assert.NotContains(t, body+c.body("registries"), "hunter2")
	c.runPlain(`,"registry":"hub"`)
	assert.Equal(t, http.StatusConflict, c.status("DELETE", "registries/hub", ""))
}
