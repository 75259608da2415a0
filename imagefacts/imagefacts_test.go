package imagefacts

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// testRegistry is a registry on loopback that can ask for a password or be away.
type testRegistry struct {
	url, host           string
	password            atomic.Value
	away                atomic.Bool
	gets, heads, logins atomic.Int64
}

func startRegistry(t *testing.T) *testRegistry {
	r := &testRegistry{}
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, given, hasLogin := req.BasicAuth()
		if hasLogin {
			r.logins.Add(1)
		}
		if strings.Contains(req.URL.Path, "/manifests/") && req.Method == http.MethodGet {
			r.gets.Add(1)
		} else if req.Method == http.MethodHead {
			r.heads.Add(1)
		}
		switch want := r.password.Load(); {
		case r.away.Load():
			http.Error(w, "down for repairs", http.StatusServiceUnavailable)
		case want != nil && want != given:
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, "wrong: "+given, http.StatusUnauthorized)
		default:
			store.ServeHTTP(w, req)
		}
	}))
	t.Cleanup(server.Close)
	r.url, r.host = server.URL, server.Listener.Addr().String()
	return r
}

func imageOf(t *testing.T, user string) registryv1.Image {
	image, err := mutate.Config(empty.Image, registryv1.Config{User: user, Entrypoint: []string{"/app"}, Cmd: []string{"serve"}})
	require.NoError(t, err)
	return image
}

// push stores an image or an index, and returns its digest.
func (r *testRegistry) push(t *testing.T, path string, content interface {
	remote.Taggable
	Digest() (registryv1.Hash, error)
},
) string {
	tag, err := name.NewTag(r.host + "/" + path)
	require.NoError(t, err)
	require.NoError(t, remote.Push(tag, content))
	digest, err := content.Digest()
	require.NoError(t, err)
	r.gets.Store(0)
	r.heads.Store(0)
	return digest.String()
}

func newClient(t *testing.T, opts Options) *Client {
	c, err := New(opts)
	require.NoError(t, err)
	return c
}

func container(image string, policy v1.PullPolicy, passwords ...string) *plan.Container {
	c := &plan.Container{}
	c.Image.Value, c.PullPolicy.Value = image, policy
	for _, password := range passwords {
		c.Credentials = append(c.Credentials, plan.Credential{Username: plan.SecretText("me"), Password: plan.SecretText(password)})
	}
	return c
}

func userOf(t *testing.T, c *Client, of *plan.Container) string {
	t.Helper()
	facts, err := c.LookUp(t.Context(), of)
	require.NoError(t, err)
	return facts.User
}

func failureOf(t *testing.T, c *Client, of *plan.Container) *podbridge.Error {
	t.Helper()
	_, err := c.LookUp(t.Context(), of)
	var failure *podbridge.Error
	require.ErrorAs(t, err, &failure)
	return failure
}

func TestFacts(t *testing.T) {
	r := startRegistry(t)
	digest := r.push(t, "team/app:latest", imageOf(t, "1234:5"))
	r.push(t, "team/app:other", imageOf(t, "root"))
	// A digest wins over a tag beside it.
	for _, suffix := range []string{"", ":latest", "@" + digest, ":other@" + digest} {
		facts, err := newClient(t, Options{}).LookUp(t.Context(), container(r.host+"/team/app"+suffix, v1.PullIfNotPresent))
		require.NoError(t, err)
		assert.Equal(t, plan.ImageFacts{Digest: digest, User: "1234:5", Entrypoint: []string{"/app"}, Cmd: []string{"serve"}}, facts, suffix)
	}
}

func TestAnIndexGivesItsOwnDigestAndTheArchitecturesUser(t *testing.T) {
	r := startRegistry(t)
	var index registryv1.ImageIndex = empty.Index
	for architecture, user := range map[string]string{"amd64": "1", "arm64": "2"} {
		platform := &registryv1.Platform{OS: "linux", Architecture: architecture}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: imageOf(t, user), Descriptor: registryv1.Descriptor{Platform: platform}})
	}
	digest, app := r.push(t, "app:1", index), container(r.host+"/app:1", v1.PullIfNotPresent)
	for architecture, user := range map[string]string{"": "1", "arm64": "2"} {
		facts, err := newClient(t, Options{Architecture: architecture}).LookUp(t.Context(), app)
		require.NoError(t, err)
		assert.Equal(t, []string{digest, user}, []string{facts.Digest, facts.User})
	}
	assert.Equal(t, podbridge.ErrInvalid, failureOf(t, newClient(t, Options{Architecture: "s390x"}), app).Kind)
}

func TestTheCacheFollowsThePullPolicy(t *testing.T) {
	r, c, now := startRegistry(t), newClient(t, Options{}), time.Now()
	c.now = func() time.Time { return now }
	present, always := container(r.host+"/app:1", v1.PullIfNotPresent), container(r.host+"/app:1", v1.PullAlways)
	r.push(t, "app:1", imageOf(t, "1"))
	var pods sync.WaitGroup
	for range 20 {
		pods.Go(func() {
			_, err := c.LookUp(t.Context(), present)
			assert.NoError(t, err)
		})
	}
	pods.Wait()
	assert.Equal(t, "1", userOf(t, c, always))
	assert.Equal(t, []int64{1, 1}, []int64{r.gets.Load(), r.heads.Load()}, "one download, and one check of the digest")

	r.push(t, "app:1", imageOf(t, "2"))
	assert.Equal(t, "1", userOf(t, c, present))
	assert.Equal(t, "2", userOf(t, c, always))

	r.push(t, "app:1", imageOf(t, "3"))
	now = now.Add(tagLifetime)
	r.away.Store(true)
	assert.Equal(t, "2", userOf(t, c, present), "a kubelet would have the image")
	assert.Equal(t, podbridge.ErrTransient, failureOf(t, c, always).Kind)
	r.away.Store(false)
	assert.Equal(t, "3", userOf(t, c, present))
}

func TestLogins(t *testing.T) {
	r, c := startRegistry(t), newClient(t, Options{})
	r.push(t, "app:1", imageOf(t, "1"))
	r.password.Store("right-password")
	assert.Equal(t, "1", userOf(t, c, container(r.host+"/app:1", v1.PullIfNotPresent, "wrong-password", "right-password")))
	for _, passwords := range [][]string{nil, {"wrong-password"}} {
		failure := failureOf(t, c, container(r.host+"/app:1", v1.PullIfNotPresent, passwords...))
		assert.Equal(t, podbridge.ErrDenied, failure.Kind, "the cache is not for this pod")
		assert.NotContains(t, failure.Error(), "password")
	}
}

func TestMirrors(t *testing.T) {
	away, mirror, origin := startRegistry(t), startRegistry(t), startRegistry(t)
	mirror.push(t, "cache/library/app:1", imageOf(t, "1"))
	mirror.push(t, "other:1", imageOf(t, "2"))
	origin.push(t, "private:1", imageOf(t, "3"))
	origin.push(t, "unlisted:1", imageOf(t, "4"))
	away.away.Store(true)
	origin.password.Store("password")
	mirror.password.Store("") // It asks for no login, but would see one.

	c := newClient(t, Options{Mirrors: map[string][]string{
		name.DefaultRegistry: {away.url, mirror.url + "/cache/"},
		origin.host:          {mirror.url, origin.url},
		"*":                  {mirror.url},
	}})
	assert.Equal(t, "1", userOf(t, c, container("app:1", v1.PullAlways)))
	assert.Equal(t, "2", userOf(t, c, container("registry.invalid/other:1", v1.PullAlways)))
	assert.Equal(t, "3", userOf(t, c, container(origin.host+"/private:1", v1.PullAlways, "password")))
	assert.Zero(t, mirror.logins.Load())
	assert.Equal(t, podbridge.ErrTransient, failureOf(t, c, container("absent:1", v1.PullAlways)).Kind, "the mirror that is away may have it")

	c = newClient(t, Options{Mirrors: map[string][]string{origin.host: {mirror.url}}})
	assert.Equal(t, podbridge.ErrNotFound, failureOf(t, c, container(origin.host+"/unlisted:1", v1.PullAlways, "password")).Kind)
}

func TestFailures(t *testing.T) {
	r, closed := startRegistry(t), httptest.NewServer(nil)
	closed.Close()
	for image, want := range map[string]string{
		"Upper/Case":                             "invalid InvalidImageName",
		r.host + "/absent":                       "not found ErrImagePull",
		closed.Listener.Addr().String() + "/app": "transient ErrImagePull",
	} {
		failure := failureOf(t, newClient(t, Options{}), container(image, v1.PullAlways))
		assert.Equal(t, want, fmt.Sprint(failure.Kind, " ", failure.Reason), failure.Error())
		assert.Contains(t, failure.Error(), image)
	}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// The transport is a mock, so nothing is dialled.
func TestNoPlainHTTPUnlessAllowed(t *testing.T) {
	const host = "10.0.0.1:5000"
	for allowed, mirrors := range map[bool]map[string][]string{false: nil, true: {host: {"http://" + host}}} {
		var plain atomic.Bool
		c := newClient(t, Options{Mirrors: mirrors})
		c.transport = roundTripFunc(func(req *http.Request) (*http.Response, error) {
			plain.CompareAndSwap(false, req.URL.Scheme == "http")
			return nil, errors.New("refused")
		})
		assert.Equal(t, podbridge.ErrTransient, failureOf(t, c, container(host+"/app", v1.PullAlways)).Kind)
		assert.Equal(t, allowed, plain.Load())
	}
}

func TestMalformedMirrors(t *testing.T) {
	for _, mirrors := range []map[string][]string{
		{"https://a.invalid": {"https://b.invalid"}},
		{"a.invalid": {"b.invalid"}},
		{"a.invalid": {"https://"}},
		{"a.invalid": {"https://me:hunter2@b.invalid"}},
	} {
		_, err := New(Options{Mirrors: mirrors})
		require.ErrorContains(t, err, "registryMirrors")
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
