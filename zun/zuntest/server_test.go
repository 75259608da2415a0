package zuntest_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/container/v1/capsules"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/zun/zuntest"
)

type cloud struct {
	*zuntest.Server
	t       *testing.T
	service *gophercloud.ServiceClient
}

// newCloud logs in with plain gophercloud, which knows nothing of this module.
func newCloud(t *testing.T, opts zuntest.Options) cloud {
	t.Helper()
	zun := zuntest.New(opts)
	srv := httptest.NewServer(zun)
	t.Cleanup(srv.Close)
	provider, err := openstack.AuthenticatedClient(t.Context(), gophercloud.AuthOptions{
		IdentityEndpoint: srv.URL + "/identity/v3", UserID: zuntest.UserID, Password: zuntest.Password, TenantID: zuntest.ProjectID,
	})
	require.NoError(t, err)
	service, err := openstack.NewContainerV1(provider, gophercloud.EndpointOpts{Region: zuntest.Region})
	require.NoError(t, err)
	service.Type, service.Microversion = "container", "1.32"
	return cloud{zun, t, service}
}

func (c cloud) do(method, path, body string) (int, string) {
	r := httptest.NewRequest(method, "/container/v1/"+path, strings.NewReader(body))
	r.Header.Set("X-Auth-Token", c.service.Token())
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("OpenStack-API-Version", "container 1.32")
	w := httptest.NewRecorder()
	c.ServeHTTP(w, r)
	return w.Code, w.Body.String()
}

func (c cloud) status(method, path, body string) int {
	status, _ := c.do(method, path, body)
	return status
}

func (c cloud) create(spec string) {
	c.t.Helper()
	status, body := c.do("POST", "capsules", request(spec))
	require.Equal(c.t, http.StatusAccepted, status, body)
}

func (c cloud) get() *capsules.CapsuleV132 {
	c.t.Helper()
	capsule, err := capsules.Get(c.t.Context(), c.service, "demo").ExtractV132()
	require.NoError(c.t, err)
	return capsule
}

func request(spec string) string {
	return `{"template":{"kind":"capsule","metadata":{"name":"demo"},"spec":{` + spec + `}}}`
}

const oneContainer = `"containers":[{"image":"nginx"}]`

func TestGophercloudCreatesAndReads(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	created, err := capsules.Create(t.Context(), c.service, capsules.CreateOpts{TemplateOpts: &capsules.Template{Bin: []byte(
		`{"kind":"capsule","metadata":{"name":"demo"},"spec":{"containers":[
			{"name":"web","image":"nginx","command":["a"],"args":["b"],"resources":{"requests":{"cpu":0.5,"memory":64}}}]}}`,
	)}}).ExtractV132()
	require.NoError(t, err)
	assert.Equal(t, "Creating", created.Status)

	got := c.get()
	assert.Equal(t, "Running", got.Status)
	assert.Equal(t, "64", got.Memory)
	assert.Equal(t, []string{"a", "b"}, got.Containers[0].Command)
	assert.Regexp(t, `^capsule-demo-[a-z]+-\d+$`, got.Containers[0].Name)
}

func TestMicroversions(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	c.create(oneContainer)
	for _, bad := range [][2]string{{"application-container", "1.32"}, {"container", "1.41"}, {"container", "1.32x"}} {
		c.service.Type, c.service.Microversion = bad[0], bad[1]
		assert.True(t, gophercloud.ResponseCodeIs(capsules.Get(t.Context(), c.service, "demo").Err, http.StatusNotAcceptable), bad)
	}
	c.service.Microversion = ""
	old, err := capsules.Get(t.Context(), c.service, "demo").ExtractBase()
	require.NoError(t, err)
	assert.Equal(t, "demo", old.MetaName)
}

func TestBadRequests(t *testing.T) {
	const id = `"volumeID":"11111111-2222-4333-8444-555555555555"`
	mounted := `"containers":[{"image":"nginx","volumeMounts":[{"name":"data","mountPath":"/d"}]}],`
	for name, tc := range map[string]struct {
		spec         string
		status, left int
	}{
		"limits":           {`"containers":[{"image":"nginx","resources":{"limits":{"cpu":1}}}]`, 400, 0},
		"workingDir":       {`"containers":[{"image":"nginx","workingDir":"/"}]`, 400, 0},
		"one-letter name":  {`"containers":[{"image":"nginx","name":"a"}]`, 400, 0},
		"too little CPU":   {`"containers":[{"image":"nginx","resources":{"requests":{"cpu":0.05}}}]`, 400, 0},
		"too much memory":  {`"containers":[{"image":"nginx","resources":{"requests":{"memory":8193}}}]`, 400, 0},
		"SCTP":             {`"containers":[{"image":"nginx","ports":[{"containerPort":1,"protocol":"SCTP"}]}]`, 400, 0},
		"null":             {`"containers":[{"image":"nginx","args":null}]`, 400, 0},
		"no containers":    {`"containers":[]`, 500, 0},
		"size and ID":      {mounted + `"volumes":[{"name":"data","cinder":{"size":1,` + id + `}}]`, 500, 0},
		"unknown volume":   {mounted + `"volumes":[{"name":"data","cinder":{` + id + `}}]`, 404, 0},
		"unmounted volume": {oneContainer + `,"volumes":[{"name":"data","cinder":{"size":1}}]`, 400, 0},
		"env past 64 KiB":  {`"containers":[{"image":"nginx","env":{"A":"` + strings.Repeat("é", 11000) + `"}}]`, 500, 1},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCloud(t, zuntest.Options{Volumes: []string{}})
			assert.Equal(t, tc.status, c.status("POST", "capsules", request(tc.spec)))
			assert.Len(t, c.Capsules(), tc.left)
		})
	}
}

func TestValidationEchoesTheValue(t *testing.T) {
	_, body := newCloud(t, zuntest.Options{}).do("POST", "capsules", request(`"containers":[{"env":{"A":"hunter2"}}]`))
	assert.Contains(t, body, "hunter2")
}

func TestNamesAreNotUnique(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	c.create(oneContainer)
	c.create(oneContainer)
	assert.Equal(t, http.StatusConflict, c.status("GET", "capsules/demo", ""))
	assert.Equal(t, http.StatusConflict, c.status("DELETE", "capsules/demo", ""))
}

func TestPaging(t *testing.T) {
	c := newCloud(t, zuntest.Options{PageSize: 2})
	c.create(oneContainer)
	c.create(oneContainer)
	last := c.Capsules()[1].UUID

	var page struct{ Next string }
	_, body := c.do("GET", "capsules?limit=50", "")
	require.NoError(t, json.Unmarshal([]byte(body), &page))
	assert.Contains(t, page.Next, "marker="+last)
	assert.NotContains(t, page.Next, "/container/", "the link loses the prefix")

	_, body = c.do("GET", "capsules?marker="+last, "")
	assert.JSONEq(t, `{"capsules":[],"next":null}`, body)
	require.NoError(t, c.Remove(last))
	assert.Equal(t, http.StatusNotFound, c.status("GET", "capsules?marker="+last, ""))
}

func TestDeleteDoesNotShow(t *testing.T) {
	c := newCloud(t, zuntest.Options{DeleteDelay: time.Hour})
	c.create(oneContainer)
	assert.Equal(t, http.StatusNoContent, c.status("DELETE", "capsules/demo", ""))
	assert.Equal(t, "Running", c.get().Status)
	assert.True(t, c.Capsules()[0].Deleting)
}

func TestExits(t *testing.T) {
	for name, tc := range map[string]struct {
		opts           zuntest.Options
		status, detail string
	}{
		"frozen":      {zuntest.Options{Docker: true}, "Running", "Up 1 seconds"},
		"live CRI":    {zuntest.Options{LiveStatus: true}, "Stopped", ""},
		"live Docker": {zuntest.Options{LiveStatus: true, Docker: true}, "Stopped", "Exited(3) 1 seconds ago "},
	} {
		t.Run(name, func(t *testing.T) {
			tc.opts.Manual = true
			c := newCloud(t, tc.opts)
			c.create(`"initContainers":[{"image":"busybox"}],` + oneContainer)
			require.NoError(t, c.Start("demo"))
			require.Error(t, c.Exit("demo", 1, 0), "it waits for the init container")
			require.NoError(t, c.Exit("demo", 0, 1), "whose failure stops nothing")
			require.NoError(t, c.Exit("demo", 1, 3))
			got := c.get().Containers[0]
			assert.Equal(t, tc.status, got.Status)
			assert.Equal(t, tc.detail, got.StatusDetail)
			assert.Equal(t, http.StatusNotFound, c.status("GET", "containers/"+got.UUID+"/logs", ""))
		})
	}
}

func TestExpiredToken(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	assert.Equal(t, http.StatusOK, c.status("GET", "capsules", ""))
	c.ExpireTokens()
	assert.Equal(t, http.StatusUnauthorized, c.status("GET", "capsules", ""))
}
