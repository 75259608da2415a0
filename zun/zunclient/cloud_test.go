package zunclient_test

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/zun"
	"github.com/podbridge/podbridge/zun/zunclient"
	"github.com/podbridge/podbridge/zun/zuntest"
)

const node = "virtual-1"

var quick = backend.RetryPolicy{MinDelay: time.Millisecond, MaxDelay: 5 * time.Millisecond}

// A cloud is a stand-in on loopback, whose requests a test can intercept.
type cloud struct {
	*zuntest.Server
	t   *testing.T
	url string

	mu   sync.Mutex
	hook interceptor
}

// An interceptor reports whether it has answered the request.
type interceptor func(http.ResponseWriter, *http.Request) bool

func newCloud(t *testing.T, opts zuntest.Options) *cloud {
	c := &cloud{Server: zuntest.New(opts), t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		hook := c.hook
		c.mu.Unlock()
		if hook == nil || !hook(w, r) {
			c.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

func (c *cloud) intercept(hook interceptor) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hook = hook
}

// once answers the first request that matches.
func (c *cloud) once(match func(*http.Request) bool, answer http.HandlerFunc) {
	c.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if !match(r) {
			return false
		}
		c.intercept(nil)
		answer(w, r)
		return true
	})
}

func isCreate(r *http.Request) bool {
	return r.Method == http.MethodPost && r.URL.Path == "/container/v1/capsules"
}

// hold returns a function that later hands the request to the stand-in, and drops the answer.
func (c *cloud) hold(r *http.Request) func() {
	body, _ := io.ReadAll(r.Body)
	return func() {
		again := httptest.NewRequest(r.Method, r.URL.String(), bytes.NewReader(body))
		again.Header = r.Header
		c.ServeHTTP(httptest.NewRecorder(), again)
	}
}

// post makes a capsule behind the client's back.
func (c *cloud) post(template zun.Template) {
	c.t.Helper()
	var token string
	c.once(func(r *http.Request) bool { return r.Header.Get("X-Auth-Token") != "" }, func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		token = r.Header.Get("X-Auth-Token")
		c.mu.Unlock()
		c.ServeHTTP(w, r)
	})
	_, err := c.client().Capacity(c.t.Context())
	require.NoError(c.t, err)
	body, err := json.Marshal((&zun.Request{Template: template}).Reveal())
	require.NoError(c.t, err)
	r := httptest.NewRequest(http.MethodPost, "/container/v1/capsules", bytes.NewReader(body))
	c.mu.Lock()
	r.Header = http.Header{"X-Auth-Token": {token}, "Content-Type": {"application/json"}}
	c.mu.Unlock()
	c.ServeHTTP(httptest.NewRecorder(), r)
}

func configFor(t *testing.T, env map[string]string) zunclient.Config {
	t.Helper()
	cfg, err := zunclient.ConfigFromEnv(func(name string) string { return env[name] })
	require.NoError(t, err)
	cfg.Node, cfg.Retry, cfg.Logger = node, quick, slog.New(slog.DiscardHandler)
	return cfg
}

func newClient(t *testing.T, cfg zunclient.Config) *zunclient.Client {
	t.Helper()
	client, err := zunclient.New(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return client
}

func (c *cloud) client(changes ...func(*zunclient.Config)) *zunclient.Client {
	c.t.Helper()
	cfg := configFor(c.t, zuntest.Env(c.url))
	for _, change := range changes {
		change(&cfg)
	}
	return newClient(c.t, cfg)
}

var (
	allowCapsules = podbridge.Policy{Allow: []string{"spec.restartPolicy"}}
	allowAll      = podbridge.Policy{Decide: func(podbridge.Finding) podbridge.Decision { return podbridge.Allow }}
)

func capsulesOnly(cfg *zunclient.Config) { cfg.Translate.CapsulesOnly = true }

func (c *cloud) capsuleClient(changes ...func(*zunclient.Config)) *zunclient.Client {
	c.t.Helper()
	return c.client(append(changes, capsulesOnly)...)
}

// secret is a value that Python and Go quote differently.
const secret = `it's "hunter2" \ é`

func planOf(t *testing.T, name string, changes ...func(*v1.Pod)) *plan.Plan {
	t.Helper()
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID("uid-" + name)},
		Spec: v1.PodSpec{NodeName: node, Containers: []v1.Container{{
			Name: "app", Image: "app:1",
			EnvFrom: []v1.EnvFromSource{{SecretRef: &v1.SecretEnvSource{LocalObjectReference: v1.LocalObjectReference{Name: "db"}}}},
		}}},
	}
	for _, change := range changes {
		change(pod)
	}
	db := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Data: map[string][]byte{"PASSWORD": []byte(secret)}}
	p, err := plan.New(pod, plan.Options{Policy: podbridge.Policy{Allow: []string{"spec.restartPolicy", "SecretExposed"}}, Sources: plan.Sources{Secrets: []*v1.Secret{db}}})
	require.NoError(t, err)
	return p
}

func templateOf(t *testing.T, p *plan.Plan) zun.Template {
	t.Helper()
	req, _, err := zun.Translate(p, zun.Config{})
	require.NoError(t, err)
	return req.Template
}

func create(t *testing.T, client *zunclient.Client, p *plan.Plan) {
	t.Helper()
	_, err := client.Create(t.Context(), p)
	require.NoError(t, err)
}
