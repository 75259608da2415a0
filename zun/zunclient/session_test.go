package zunclient_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/zun/zunclient"
	"github.com/podbridge/podbridge/zun/zuntest"
)

type env = map[string]string

func envWith(url string, changes env) env {
	all := zuntest.Env(url)
	maps.Copy(all, changes)
	return all
}

func TestWaysToSignIn(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	for name, changes := range map[string]env{
		"names":               {},
		"gophercloud's names": {"OS_USER_DOMAIN_NAME": "", "OS_PROJECT_DOMAIN_NAME": "", "OS_DOMAIN_ID": "default", "OS_PROJECT_NAME": "", "OS_TENANT_NAME": zuntest.ProjectName},
		"IDs beside names":    {"OS_USER_ID": zuntest.UserID, "OS_PROJECT_ID": zuntest.ProjectID, "OS_USER_DOMAIN_ID": "default"},
		"credential by ID":    {"OS_APPLICATION_CREDENTIAL_ID": zuntest.ApplicationCredentialID, "OS_APPLICATION_CREDENTIAL_SECRET": zuntest.ApplicationCredentialSecret},
		"credential by name":  {"OS_APPLICATION_CREDENTIAL_NAME": zuntest.ApplicationCredentialName, "OS_APPLICATION_CREDENTIAL_SECRET": zuntest.ApplicationCredentialSecret},
		"unversioned URLs":    {"OS_AUTH_URL": c.url + "/identity/", "OS_INTERFACE": "internalURL"},
		"an endpoint":         {"OS_REGION_NAME": "RegionTwo", "ZUN_ENDPOINT": c.url + "/container/v1/"},
	} {
		_, err := newClient(t, configFor(t, envWith(c.url, changes))).List(t.Context())
		assert.NoError(t, err, name)
	}
}

func TestSignInWithAToken(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	tokens := make(chan string, 1)
	c.once(func(r *http.Request) bool { return r.Method == http.MethodGet }, func(w http.ResponseWriter, r *http.Request) {
		tokens <- r.Header.Get("X-Auth-Token")
		c.ServeHTTP(w, r)
	})
	listed(t, c.capsuleClient())
	client := newClient(t, configFor(t, envWith(c.url, env{"OS_PASSWORD": "", "OS_TOKEN": <-tokens})))
	listed(t, client)
	c.ExpireTokens()
	_, err := client.List(t.Context())
	require.ErrorIs(t, err, podbridge.ErrDenied)
}

func TestSignInFailures(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	for _, tc := range []struct {
		changes env
		kind    podbridge.Kind
		text    string
	}{
		{env{"OS_PASSWORD": "hunter2"}, podbridge.ErrDenied, "sign in to Keystone: HTTP 401"},
		{env{"OS_REGION_NAME": "Nowhere"}, podbridge.ErrInvalid, "OS_REGION_NAME"},
		{env{"OS_AUTH_URL": c.url + "/wrong/v3"}, podbridge.ErrDenied, "OS_AUTH_URL"},
	} {
		_, err := newClient(t, configFor(t, envWith(c.url, tc.changes))).Get(t.Context(), planOf(t, "web").Identity)
		assert.Equal(t, tc.kind, podbridge.KindOf(err))
		assert.ErrorContains(t, err, tc.text)
		assertNoSecret(t, err)
	}
}

func TestCallsShareOneNewToken(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	client := c.capsuleClient()
	listed(t, client)
	c.ExpireTokens()
	var wg sync.WaitGroup
	for i := range 8 {
		p := planOf(t, fmt.Sprint("web-", i))
		wg.Go(func() {
			_, err := client.Create(t.Context(), p)
			assert.NoError(t, err)
		})
	}
	wg.Wait()
	assert.Equal(t, 2, c.Calls().Auth)
	assert.Len(t, c.Capsules(), 8)
}

func TestCreateIsSentWholeWithANewToken(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	c.once(isCreate, func(w http.ResponseWriter, r *http.Request) {
		c.ExpireTokens()
		c.ServeHTTP(w, r)
	})
	create(t, c.capsuleClient(func(cfg *zunclient.Config) { cfg.Retry.Attempts = 1 }), planOf(t, "web"))
	assert.Len(t, c.Capsules(), 1)
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	c, elsewhere := newCloud(t, zuntest.Options{}), newCloud(t, zuntest.Options{})
	c.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		http.Redirect(w, r, elsewhere.url+r.URL.Path, http.StatusTemporaryRedirect)
		return true
	})
	_, err := c.capsuleClient().List(t.Context())
	require.ErrorIs(t, err, podbridge.ErrInvalid)
	assert.Zero(t, elsewhere.Calls())
}

func TestPrivateCertificateAuthority(t *testing.T) {
	server := httptest.NewUnstartedServer(zuntest.New(zuntest.Options{}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	_, err := newClient(t, configFor(t, zuntest.Env(server.URL))).List(t.Context())
	require.ErrorIs(t, err, podbridge.ErrDenied)

	ca := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	listed(t, newClient(t, configFor(t, envWith(server.URL, env{"OS_CACERT": ca}))))
}

func TestBadSettingsAreNamed(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	for _, tc := range []struct {
		changes env
		want    string
	}{
		{env{"OS_AUTH_URL": ""}, "OS_AUTH_URL"},
		{env{"OS_AUTH_URL": "keystone:5000"}, "OS_AUTH_URL"},
		{env{"OS_AUTH_URL": "http://me:hunter2@127.0.0.1/v3"}, "OS_AUTH_URL"},
		{env{"OS_PASSWORD": ""}, "OS_PASSWORD"},
		{env{"OS_USERNAME": ""}, "OS_USER"},
		{env{"OS_PROJECT_DOMAIN_NAME": ""}, "OS_PROJECT_"},
		{env{"OS_INTERFACE": "private"}, "OS_INTERFACE"},
		{env{"OS_CACERT": absent}, "OS_CACERT"},
		{env{"OS_CERT": absent}, "OS_CERT"},
		{env{"ZUN_ENDPOINT": "/container"}, "ZUN_ENDPOINT"},
		{env{"ZUN_DRIVER": "podman"}, "driver"},
		{env{"ZUN_QUOTA_MEMORY": "lots"}, "ZUN_QUOTA_MEMORY"},
	} {
		all := envWith("http://127.0.0.1", tc.changes)
		cfg, err := zunclient.ConfigFromEnv(func(name string) string { return all[name] })
		cfg.Node = node
		if err == nil {
			_, err = zunclient.New(cfg)
		}
		require.ErrorIs(t, err, podbridge.ErrInvalid, tc.changes)
		assert.ErrorContains(t, err, tc.want)
		assertNoSecret(t, err)
	}
}

func TestCredentialsAreNotPrinted(t *testing.T) {
	cfg := configFor(t, zuntest.Env("http://127.0.0.1"))
	asJSON, err := json.Marshal(cfg)
	require.NoError(t, err)
	assert.NotContains(t, string(asJSON), zuntest.Password)
	for _, verb := range []string{"%v", "%+v", "%#v", "%s"} {
		for _, value := range []any{cfg, &cfg, newClient(t, cfg)} {
			assert.NotContains(t, fmt.Sprintf(verb, value), zuntest.Password)
		}
	}
}

func TestCapacity(t *testing.T) {
	for name, tc := range map[string]struct {
		quota     map[string]int
		forbidden bool
		changes   env
		want      string
	}{
		"the quota":      {quota: map[string]int{"cpu": 64, "memory": 1536, "containers": 7}, want: "64 1536Mi 7"},
		"no limit":       {quota: map[string]int{"cpu": -1, "memory": -1, "containers": -1}, want: "20 100Gi 20"},
		"a hidden quota": {forbidden: true, want: "20 100Gi 20"},
		"the operator's": {changes: env{"ZUN_QUOTA_CPU": "500m", "ZUN_QUOTA_POD": "1000"}, want: "500m 50Gi 1k"},
	} {
		c := newCloud(t, zuntest.Options{Quota: tc.quota})
		c.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
			if tc.forbidden && r.Method == http.MethodGet {
				r.URL.Path += "-of-another-project"
			}
			return false
		})
		got, err := newClient(t, configFor(t, envWith(c.url, tc.changes))).Capacity(t.Context())
		require.NoError(t, err, name)
		assert.Equal(t, tc.want, fmt.Sprint(got.Cpu(), got.Memory(), got.Pods()), name)
	}
}
