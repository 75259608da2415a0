package zunclient_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/status"
	"github.com/podbridge/podbridge/zun"
	"github.com/podbridge/podbridge/zun/zunclient"
	"github.com/podbridge/podbridge/zun/zuntest"
)

func isDelete(r *http.Request) bool { return r.Method == http.MethodDelete }

func TestDeleteWaitsUntilEveryTwinIsGone(t *testing.T) {
	c := newCloud(t, zuntest.Options{DeleteDelay: 50 * time.Millisecond})
	p := planOf(t, "web")
	c.post(templateOf(t, p))
	c.post(templateOf(t, p))
	require.NoError(t, c.capsuleClient().Delete(t.Context(), p.Identity, backend.DeleteOptions{}))
	assert.Empty(t, c.Capsules())
	assert.Equal(t, 2, c.Calls().Delete)
}

// abandonDelete ends a Delete's context once Zun has accepted the request.
func abandonDelete(t *testing.T, c *cloud, client *zunclient.Client, id podbridge.Identity) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c.once(isDelete, func(w http.ResponseWriter, r *http.Request) {
		c.ServeHTTP(w, r)
		cancel()
	})
	err := client.Delete(ctx, id, backend.DeleteOptions{})
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, err, podbridge.ErrTransient)
}

func TestCreateDoesNotAdoptACapsuleThatIsBeingDeleted(t *testing.T) {
	c := newCloud(t, zuntest.Options{DeleteDelay: time.Hour})
	client, p := c.capsuleClient(), planOf(t, "web")
	create(t, client, p)
	abandonDelete(t, c, client, p.Identity)
	assert.Equal(t, []podbridge.Identity{p.Identity}, listed(t, client), "it is listed until it is gone")

	old := c.Capsules()[0].UUID
	c.once(isDelete, func(w http.ResponseWriter, r *http.Request) {
		assert.NoError(t, c.Remove(old))
		c.ServeHTTP(w, r)
	})
	create(t, client, p)
	require.Len(t, c.Capsules(), 1)
	assert.NotEqual(t, old, c.Capsules()[0].UUID)
}

func TestDeleteAsksAgainAfterZunFailed(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	client, p := c.capsuleClient(), planOf(t, "web")
	create(t, client, p)
	require.NoError(t, c.FailDelete(zun.CapsuleName(p.Identity), "device is busy"))
	require.NoError(t, client.Delete(t.Context(), p.Identity, backend.DeleteOptions{}))
	assert.Empty(t, c.Capsules())
}

func TestDeleteReportsWhyZunKeepsFailing(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	client, p := c.capsuleClient(), planOf(t, "web")
	create(t, client, p)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if isDelete(r) {
			assert.NoError(t, c.FailDelete(zun.CapsuleName(p.Identity), "device is busy"))
			if c.Calls().Delete == 3 {
				cancel()
			}
		}
		return false
	})
	err := client.Delete(ctx, p.Identity, backend.DeleteOptions{})
	require.ErrorIs(t, err, podbridge.ErrTransient)
	assert.ErrorContains(t, err, "device is busy")

	w, err := client.Get(t.Context(), p.Identity)
	require.NoError(t, err)
	assert.Equal(t, status.Active, w.Observation.Outcome, "its containers still run")
}

func TestDeleteWaitsForACapsuleThatHadFailedBefore(t *testing.T) {
	c := newCloud(t, zuntest.Options{DeleteDelay: 50 * time.Millisecond})
	client, p := c.capsuleClient(), planOf(t, "web")
	create(t, client, p)
	require.NoError(t, c.Fail(zun.CapsuleName(p.Identity), "no such image"))
	require.NoError(t, client.Delete(t.Context(), p.Identity, backend.DeleteOptions{}))
	assert.Empty(t, c.Capsules())
}
