package zunclient_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/zun/zunclient"
	"github.com/podbridge/podbridge/zun/zuntest"
)

func TestOnlyAWaiverMakesACapsule(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	single, pair, pinned := podWith(t, "single", ""), podWith(t, "pair", ""), podWith(t, "pinned", "")
	pair.pod.Spec.Containers = append(pair.pod.Spec.Containers, v1.Container{Name: "second", Image: "app:1"})
	pinned.pod.Spec.Containers[0].Image = "app@sha256:" + strings.Repeat("a", 64)
	client := c.run(single)
	for _, p := range []*testPod{pair, pinned} {
		_, err := client.Create(t.Context(), p.plan(t))
		require.ErrorIs(t, err, podbridge.ErrRefused)
	}
	assert.Empty(t, c.Capsules())
	for _, p := range []*testPod{single, pair, pinned} {
		p.opts.Policy = allowCapsules
		c.run(p)
	}
	assert.Equal(t, single.name, c.only().Name)
	assert.Len(t, c.Capsules(), 2)
}

func TestAChangeOfSettingsNeitherHidesNorDoublesAWorkload(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	capsule, plain := podWith(t, "capsule", ""), podWith(t, "plain", "")
	capsule.opts.Policy, plain.opts.Policy = allowCapsules, allowCapsules
	c.run(plain)
	c.run(capsule, capsulesOnly)
	for _, client := range []*zunclient.Client{c.run(plain, capsulesOnly), c.run(podWith(t, "capsule", ""))} {
		assert.Equal(t, []podbridge.Identity{plain.id, capsule.id}, listed(t, client))
	}
	assert.Equal(t, []int{1, 1}, []int{len(c.PlainContainers()), len(c.Capsules())})
	_, err := c.client().Logs(t.Context(), capsule.id, "app", backend.LogOptions{})
	assert.Equal(t, podbridge.ErrUnsupported, podbridge.KindOf(err))
}

func forbidPlain(w http.ResponseWriter, r *http.Request) bool {
	if !strings.Contains(r.URL.Path, "/v1/containers") {
		return false
	}
	http.Error(w, `{"errors": [{"code": "container.policy-not-authorized", "detail": "Policy doesn't allow it."}]}`, http.StatusForbidden)
	return true
}

func TestACloudWithoutPlainContainers(t *testing.T) {
	old, strict := newCloud(t, zuntest.Options{MaxMinorVersion: 39}), newCloud(t, zuntest.Options{})
	strict.intercept(forbidPlain)
	for kind, c := range map[podbridge.Kind]*cloud{podbridge.ErrUnsupported: old, podbridge.ErrDenied: strict} {
		client, p := c.client(), podWith(t, "web", "", withLogin)
		_, err := client.Create(t.Context(), p.plan(t))
		require.ErrorIs(t, err, podbridge.ErrRefused)
		assert.ErrorContains(t, err, "to waive, allow spec.restartPolicy")

		p.opts.Policy = allowCapsules
		_, err = c.client(func(cfg *zunclient.Config) { cfg.Translate.PlainContainers = true }).Create(t.Context(), p.plan(t))
		assert.Equal(t, kind, podbridge.KindOf(err))

		create(t, client, p.plan(t))
		assert.Len(t, c.Capsules(), 1)
		assert.Empty(t, c.Logins())
		assert.Equal(t, p.id, onlyListed(t, client).Identity)
		assert.NoError(t, client.Delete(t.Context(), p.id, backend.DeleteOptions{}))
	}
}

func TestALostPermissionDoesNotReadAsAnEmptyNode(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	client := c.run(podWith(t, "web", ""))
	c.intercept(forbidPlain)
	_, err := client.List(t.Context())
	assert.Equal(t, podbridge.ErrDenied, podbridge.KindOf(err))
}

// The stand-in checks each request against the rules of Zun's schemas.
func TestZunTakesEveryFixtureThatIsWaived(t *testing.T) {
	for _, onlyCapsules := range []bool{false, true} {
		c := newCloud(t, zuntest.Options{Quota: map[string]int{"containers": -1, "cpu": -1, "memory": -1}})
		for _, f := range conformance.Fixtures() {
			if f.Want.Missing+f.Want.Invalid != "" {
				continue
			}
			f.Options.Policy = allowAll
			p, err := plan.New(f.Pod, f.Options)
			require.NoError(t, err, f.Name)
			_, err = c.client(func(cfg *zunclient.Config) {
				cfg.Cluster, cfg.Node = p.Identity.Cluster, p.Identity.Node
				cfg.Translate.CapsulesOnly, cfg.Translate.EmptyDirGiB, cfg.Translate.InitContainersWork = onlyCapsules, 1, true
			}).Create(t.Context(), p)
			assert.NoError(t, err, f.Name)
		}
		assert.Greater(t, len(c.Capsules())+len(c.PlainContainers()), 50)
	}
}
