package zunclient_test

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/zun"
	"github.com/podbridge/podbridge/zun/zunclient"
	"github.com/podbridge/podbridge/zun/zuntest"
)

func (p *testPod) stamped(stamp types.UID) *testPod {
	p.id.ClusterUID, p.opts.Node.ClusterUID = stamp, stamp
	return p
}

// The lease runs out after each write of a pod's life in turn, as if the host were frozen there.
func TestNoWriteFollowsTheLeasesEnd(t *testing.T) {
	for name, kind := range map[string]func(*zunclient.Config){"plain": func(*zunclient.Config) {}, "capsule": capsulesOnly} {
		for allowed, done := int32(0), false; !done; allowed++ {
			c := newCloud(t, zuntest.Options{})
			var writes atomic.Int32
			c.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
				if r.Method != http.MethodGet && !strings.HasPrefix(r.URL.Path, "/identity") {
					writes.Add(1)
				}
				return false
			})
			ctx := backend.WithLease(t.Context(), func() error {
				if writes.Load() >= allowed {
					return errors.New("the lease has run out")
				}
				return nil
			})
			p := podWith(t, "web", "volumeMounts: [{name: conf, mountPath: /conf}]", "volumes: [{name: conf, configMap: {name: conf}}]", withLogin)
			p.opts.Policy = allowAll
			client := c.client(kind, func(cfg *zunclient.Config) { cfg.Retry.Attempts = 1 })
			_, err := client.Create(ctx, p.plan(t))
			_ = client.ReplaceFiles(ctx, p.id, p.plan(t).Volumes)
			_, _ = client.Exec(ctx, p.id, "app", []string{"true"}, backend.Streams{})
			done = errors.Join(err, client.Delete(ctx, p.id, backend.DeleteOptions{})) == nil
			require.Equal(t, allowed, writes.Load(), name)
			_, err = client.List(ctx)
			require.NoError(t, err, "reading and signing in take no lease")
		}
	}
}

func TestNoTerminalWithoutTheLease(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	p := podWith(t, "web", "stdin: true")
	ctx := backend.WithLease(t.Context(), func() error { return errors.New("the lease has run out") })
	err := c.run(p).Attach(ctx, p.id, "app", backend.Streams{Stdin: strings.NewReader("\x04")})
	assert.ErrorContains(t, err, "the lease has run out")
}

func TestATerminalTakesTheWayOfTheTransport(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	p := podWith(t, "web", "stdin: true")
	transport := &http.Transport{Proxy: func(req *http.Request) (*url.URL, error) {
		if strings.HasSuffix(req.URL.Path, "/terminal") {
			return nil, errors.New("the proxy was asked")
		}
		return nil, nil
	}}
	defer transport.CloseIdleConnections()
	client := c.run(p, func(cfg *zunclient.Config) { cfg.Transport = transport })
	err := client.Attach(t.Context(), p.id, "app", backend.Streams{Stdin: strings.NewReader("\x04")})
	assert.ErrorContains(t, err, "the proxy was asked")
}

// crash stores a pod's login, and ends the Create before Zun has its container.
func (c *cloud) crash(p *testPod) {
	ctx, cancel := context.WithCancel(c.t.Context())
	defer cancel()
	c.once(endsIn(http.MethodPost, "/containers"), func(http.ResponseWriter, *http.Request) { cancel() })
	_, err := c.client().Create(ctx, p.plan(c.t))
	require.Error(c.t, err)
}

func TestOnlyOurOwnLeftLoginsAreSwept(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	c.run(podWith(t, "runs", "", withLogin).stamped("ours"))
	c.crash(podWith(t, "crashes", "", withLogin).stamped("ours"))

	c.run(podWith(t, "another-cluster", "").stamped("theirs"))
	c.run(podWith(t, "no-stamp", ""))
	require.NoError(t, c.client().Delete(t.Context(), podWith(t, "crashes", "").stamped("theirs").id, backend.DeleteOptions{}))
	require.Len(t, c.Logins(), 2)

	c.run(podWith(t, "next", "").stamped("ours"))
	require.Len(t, c.Logins(), 1)
	assert.Equal(t, c.PlainContainers()[0].Login, c.Logins()[0].UUID)
}

func TestAWorkloadFromBeforeTheStampIsAdopted(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	c.run(podWith(t, "web", "", withLogin))
	p := podWith(t, "web", "", withLogin).stamped("ours")
	client := c.run(p)
	assert.Equal(t, 1, c.only().Runs)
	assert.Empty(t, onlyListed(t, client).Identity.ClusterUID)
	require.NoError(t, client.Delete(t.Context(), p.id, backend.DeleteOptions{}))
	assert.Empty(t, c.PlainContainers())
	assert.Empty(t, c.Logins())
}

func TestASecretThatAppearsLaterTakesTheWaiverToo(t *testing.T) {
	for _, waived := range []bool{false, true} {
		c := newCloud(t, zuntest.Options{})
		p := podWith(t, "web", "volumeMounts: [{name: all, mountPath: /all}]",
			"volumes: [{name: all, projected: {sources: [{configMap: {name: conf}}, {secret: {name: db, optional: true}}]}}]")
		if waived {
			p.opts.Policy.Allow = []string{"SecretExposed"}
		}
		later := p.opts.Sources.Secrets
		p.opts.Sources.Secrets = nil
		client := c.run(p)
		p.opts.Sources.Secrets = later
		err := client.ReplaceFiles(t.Context(), p.id, p.plan(t).Volumes)
		_, missing := c.ReadFile(p.name, "/all/key")
		assert.Equal(t, []bool{waived, waived}, []bool{err == nil, missing == nil})
	}
}

func TestAPodOfVirtualKubeletsOwnProviderIsNotStartedAgain(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	p := podWith(t, "web", "")
	old := templateOf(t, p.plan(t))
	old.Metadata = zun.Metadata{Name: "shop-web", Labels: map[string]string{"NodeName": node, "Namespace": "shop", "PodName": "web", "UID": "uid-web"}}
	c.post(old)
	_, err := c.client().Create(t.Context(), p.plan(t))
	require.ErrorIs(t, err, podbridge.ErrTransient)
	assert.ErrorContains(t, err, "openstack capsule delete "+c.Capsules()[0].UUID)
	assert.Empty(t, c.PlainContainers())

	require.NoError(t, c.Remove("shop-web"))
	c.run(p)
	assert.Equal(t, 1, c.only().Runs)
}
