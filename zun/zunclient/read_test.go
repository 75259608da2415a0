package zunclient_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/zun/zunclient"
	"github.com/podbridge/podbridge/zun/zuntest"
)

func createMany(t *testing.T, client *zunclient.Client, n int) []podbridge.Identity {
	t.Helper()
	ids := make([]podbridge.Identity, n)
	for i := range ids {
		p := planOf(t, fmt.Sprint("web-", i))
		create(t, client, p)
		ids[i] = p.Identity
	}
	return ids
}

func listed(t *testing.T, client *zunclient.Client) []podbridge.Identity {
	t.Helper()
	all, err := client.List(t.Context())
	require.NoError(t, err)
	var ids []podbridge.Identity
	for _, w := range all {
		ids = append(ids, w.Identity)
	}
	return ids
}

func hasMarker(r *http.Request) bool { return r.URL.Query().Has("marker") }

func TestListPagesUnderAnyPrefix(t *testing.T) {
	for _, prefix := range []string{"/", "/container", "/cloud/v1/zun"} {
		c := newCloud(t, zuntest.Options{Prefix: prefix, PageSize: 3})
		client := c.capsuleClient()
		assert.Equal(t, createMany(t, client, 6), listed(t, client), prefix)
		assert.Equal(t, 3, c.Calls().List, "two full pages and an empty one")
	}
}

func TestListStepsBackFromDeletedMarkers(t *testing.T) {
	for _, deleted := range []int{1, 2, 4} {
		c := newCloud(t, zuntest.Options{PageSize: 4})
		client := c.capsuleClient()
		ids := createMany(t, client, 9)
		c.once(hasMarker, func(w http.ResponseWriter, r *http.Request) {
			for _, capsule := range c.Capsules()[4-deleted : 4] {
				assert.NoError(t, c.Remove(capsule.UUID))
			}
			c.ServeHTTP(w, r)
		})
		all, err := client.List(t.Context())
		require.NoError(t, err)
		require.Len(t, all, len(ids), "%d deleted", deleted)
		for i, w := range all {
			assert.Equal(t, ids[i], w.Identity)
			assert.False(t, w.NeedsAdvance, "a capsule that was read twice is no twin")
		}
	}
}

func TestABadPageFailsTheList(t *testing.T) {
	c := newCloud(t, zuntest.Options{PageSize: 2})
	client := c.capsuleClient()
	createMany(t, client, 3)
	answers := map[string]http.HandlerFunc{
		"a gateway's 404": http.NotFound,
		"the first page again": func(w http.ResponseWriter, r *http.Request) {
			r.URL.RawQuery = ""
			c.ServeHTTP(w, r)
		},
	}
	for _, body := range []string{``, `null`, `{}`, `{"capsules": null}`, `{"capsules": [{}]}`, `{"capsules": [], "next": "x"}`, `{"capsules": [`} {
		answers[body] = func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(body)) }
	}
	for name, answer := range answers {
		c.intercept(func(w http.ResponseWriter, r *http.Request) bool {
			later := hasMarker(r)
			if later {
				answer(w, r)
			}
			return later
		})
		all, err := client.List(t.Context())
		require.ErrorIs(t, err, podbridge.ErrTransient, name)
		assert.Nil(t, all, name)
	}
}

func TestOthersOddCapsulesDoNotSpoilTheList(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	client := c.capsuleClient()
	ids := createMany(t, client, 1)
	c.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		answer := httptest.NewRecorder()
		c.ServeHTTP(answer, r)
		odd := `"capsules":[{"uuid": "odd", "name": null, "labels": {"replicas": 3}},`
		_, _ = w.Write([]byte(strings.Replace(answer.Body.String(), `"capsules":[`, odd, 1)))
		return true
	})
	assert.Equal(t, ids, listed(t, client))
}

func TestAForeignCapsuleOfTheSameNameIsLeftAlone(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	client, p := c.capsuleClient(), planOf(t, "web")
	foreign := templateOf(t, p)
	foreign.Metadata.Labels = nil
	c.post(foreign)
	before := c.Capsules()

	_, err := client.Get(t.Context(), p.Identity)
	require.ErrorIs(t, err, podbridge.ErrNotFound)
	create(t, client, p)
	assert.Equal(t, []podbridge.Identity{p.Identity}, listed(t, client))
	require.NoError(t, client.Delete(t.Context(), p.Identity, backend.DeleteOptions{}))
	assert.Equal(t, before, c.Capsules())
}

func TestOnlyZunCanSayThatACapsuleIsGone(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	client := c.capsuleClient(func(cfg *zunclient.Config) { cfg.Endpoint = c.url + "/wrong" })
	id := planOf(t, "web").Identity
	_, err := client.Get(t.Context(), id)
	require.ErrorContains(t, err, "check Zun's endpoint")
	require.NotErrorIs(t, err, podbridge.ErrNotFound)
	require.Error(t, client.Delete(t.Context(), id, backend.DeleteOptions{}))
}

// Joined by a hyphen, both pods are "a-b-c".
func TestPodsKeepTheirOwnNamesAndUIDs(t *testing.T) {
	client := newCloud(t, zuntest.Options{}).capsuleClient()
	var want []podbridge.Identity
	for namespace, name := range map[string]string{"a-b": "c", "a": "b-c"} {
		create(t, client, planOf(t, name, func(pod *v1.Pod) { pod.Namespace, pod.UID = namespace, "same" }))
		want = append(want, podbridge.Identity{Cluster: "default", Node: node, Namespace: namespace, Name: name, UID: "same"})
	}
	assert.Equal(t, want, listed(t, client))
}
