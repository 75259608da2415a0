package eciclient_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/eci/eciclient"
	"github.com/podbridge/podbridge/eci/ecitest"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

func TestCreateSurvivesALostAnswer(t *testing.T) {
	server := ecitest.New(ecitest.Options{CreateLag: 2})
	var lost atomic.Bool
	client := connect(t, intercept(server, func(w http.ResponseWriter, form url.Values, pass func(http.ResponseWriter)) {
		if form.Get("Action") == create && !lost.Swap(true) {
			pass(httptest.NewRecorder())
			panic(http.ErrAbortHandler)
		}
		pass(w)
	}))
	p := start(t, client, "web")
	assert.Equal(t, 2, server.Calls(create))
	assert.Equal(t, 1, server.Created())
	_, err := client.Get(t.Context(), p.Identity)
	assert.NoError(t, err, "Create waits until the group is listed")
}

func TestCreateFindsAGroupWhoseTokenHasExpired(t *testing.T) {
	server := ecitest.New(ecitest.Options{AutoRun: true})
	start(t, connect(t, server), "web")
	require.NoError(t, server.Exit("uid-web", "app", 0))
	server.ForgetClientTokens()
	start(t, connect(t, server), "web")
	assert.Equal(t, 1, server.Calls(create))
}

func TestCreateWithAnotherPlanWhileTheGroupIsNotListed(t *testing.T) {
	server := ecitest.New(ecitest.Options{CreateLag: 8})
	_, err := connect(t, server).Create(t.Context(), planOf(t, "web"))
	require.ErrorIs(t, err, podbridge.ErrTransient)
	assert.ErrorContains(t, err, "does not list it")

	start(t, connect(t, server), "web", func(_ *v1.Pod, o *plan.Options) { o.Sources.Secrets[0].StringData["PASSWORD"] = "rotated" })
	assert.Equal(t, 2, server.Calls(create))
	assert.Equal(t, 1, server.Created())
}

func TestConcurrentCreatesMakeOneGroup(t *testing.T) {
	server := ecitest.New(ecitest.Options{CreateLag: 3})
	client, p := connect(t, server), planOf(t, "web")
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			_, err := client.Create(t.Context(), p)
			assert.NoError(t, err)
		})
	}
	wg.Wait()
	assert.Equal(t, 1, server.Created())
}

func TestCreateAfterDelete(t *testing.T) {
	server := ecitest.New(ecitest.Options{})
	client := connect(t, server)
	for round := range 3 {
		p := start(t, client, "web")
		assert.Equal(t, round+1, server.Created())
		require.NoError(t, client.Delete(t.Context(), p.Identity, backend.DeleteOptions{}))
	}
	_, err := connect(t, server).Create(t.Context(), planOf(t, "web"))
	assert.ErrorIs(t, err, podbridge.ErrTransient, "ECI repeats its old answer to another client, which is no success")
}

func TestCreateRefusesBeforeAnyCall(t *testing.T) {
	server := ecitest.New(ecitest.Options{})
	client := connect(t, server)
	findings, err := client.Create(t.Context(), planOf(t, "web", func(pod *v1.Pod, _ *plan.Options) { pod.Spec.HostPID = true }))
	require.ErrorIs(t, err, podbridge.ErrRefused)
	assert.NotEmpty(t, findings)

	_, err = client.Create(t.Context(), planOf(t, "web", func(_ *v1.Pod, o *plan.Options) { o.Node.Name = "other" }))
	require.ErrorIs(t, err, podbridge.ErrInvalid)
	assert.Zero(t, server.Calls(""))
}

func TestLongAndOddNamesFitInTags(t *testing.T) {
	cluster, node := "acs:https://"+strings.Repeat("é", 40), strings.Repeat("n.", 126)+"n"
	client := connect(t, ecitest.New(ecitest.Options{}), func(c *eciclient.Config) { c.Cluster, c.Node = cluster, node })
	p := start(t, client, strings.Repeat("p.", 126)+"p", func(_ *v1.Pod, o *plan.Options) { o.Node = plan.Node{Cluster: cluster, Name: node} })
	all, err := client.List(t.Context())
	require.NoError(t, err)
	require.Len(t, all, 1)
	assert.Equal(t, p.Identity, all[0].Identity)
}

func TestMutate(t *testing.T) {
	for want, name := range map[string]string{
		"":                                  "ZoneId",
		"may not change ClientToken":        "ClientToken",
		"may not change ContainerGroupName": "ContainerGroupName",
		"may not change the tag podbridge.": "Tag.1.Value",
		"Mutate: no [redacted] here":        "",
	} {
		server := ecitest.New(ecitest.Options{})
		client := connect(t, server, func(c *eciclient.Config) {
			c.Mutate = func(_ podbridge.Identity, r *eci.Request) error {
				if name == "" {
					return errors.New("no " + password + " here")
				}
				r.Set(name, "zone-b")
				return nil
			}
		})
		_, err := client.Create(t.Context(), planOf(t, "web"))
		if want != "" {
			assert.ErrorIs(t, err, podbridge.ErrInvalid)
			assert.ErrorContains(t, err, want)
			assert.Zero(t, server.Calls(""))
			continue
		}
		require.NoError(t, err)
		group, err := server.Group("uid-web")
		require.NoError(t, err)
		assert.Equal(t, "zone-b", group.Params["ZoneId"])
	}
}

func TestDeleteWaitsUntilTheGroupIsGone(t *testing.T) {
	server := ecitest.New(ecitest.Options{DeleteLag: 3})
	client := connect(t, server)
	p := start(t, client, "web")
	server.FailNext(remove, http.StatusBadRequest, "IncorrectStatus")
	require.NoError(t, client.Delete(t.Context(), p.Identity, backend.DeleteOptions{GracePeriod: ptr.To(time.Minute)}))
	assert.Empty(t, server.IDs(""))
	assert.Equal(t, 2, server.Calls(remove))
}

func TestDeleteFindsTheGroupOfAnInterruptedCreate(t *testing.T) {
	server := ecitest.New(ecitest.Options{CreateLag: 3})
	ctx, interrupt := context.WithCancel(t.Context())
	client := connect(t, intercept(server, func(w http.ResponseWriter, form url.Values, pass func(http.ResponseWriter)) {
		pass(w)
		if form.Get("Action") == create {
			interrupt()
		}
	}))
	p := planOf(t, "web")
	_, err := client.Create(ctx, p)
	require.Error(t, err)
	require.Len(t, server.IDs(""), 1)

	require.NoError(t, client.Delete(t.Context(), p.Identity, backend.DeleteOptions{}))
	assert.Empty(t, server.IDs(""))
}

func TestDeleteWithoutGraceForces(t *testing.T) {
	server := ecitest.New(ecitest.Options{DeleteLag: 1 << 30})
	client := connect(t, server)
	require.NoError(t, client.Delete(t.Context(), start(t, client, "web").Identity, backend.DeleteOptions{GracePeriod: ptr.To(time.Duration(0))}))
	assert.Empty(t, server.IDs(""))
}

func TestDeleteRemovesEveryGroupOfAPod(t *testing.T) {
	server := ecitest.New(ecitest.Options{AutoRun: true})
	client := connect(t, server)
	p := start(t, client, "web")
	first, err := server.Group("uid-web")
	require.NoError(t, err)
	delete(first.Params, "ClientToken")
	createRaw(t, server, first.Params)
	require.NoError(t, server.Exit(server.IDs("")[1], "app", 1))

	all, err := client.List(t.Context())
	require.NoError(t, err)
	one, err := client.Get(t.Context(), p.Identity)
	require.NoError(t, err)
	assert.Equal(t, []backend.Workload{one}, all)
	assert.Zero(t, one.Observation.Outcome, "the older group speaks for the pod")

	require.NoError(t, client.Delete(t.Context(), p.Identity, backend.DeleteOptions{}))
	assert.Empty(t, server.IDs(""))
}

func TestAGroupThatFoundNoStockIsReplaced(t *testing.T) {
	server := ecitest.New(ecitest.Options{CreateLag: 2})
	p := start(t, connect(t, server), "web")
	for i, reason := range []string{"NoStock", "StockClose", "Throttling"} {
		require.NoError(t, server.FailScheduling("uid-web", reason, "try later"))
		client := connect(t, server)
		w, err := client.Get(t.Context(), p.Identity)
		require.NoError(t, err)
		assert.True(t, w.Incomplete)
		assert.Equal(t, status.Observation{Reason: v1.PodReasonUnschedulable, Message: reason + ": try later"}, w.Observation)

		start(t, client, "web")
		assert.Equal(t, i+2, server.Created())
		assert.Len(t, server.IDs(""), 1)
	}

	require.NoError(t, server.FailScheduling("uid-web", "InvalidImageCache", "no such cache"))
	client := connect(t, server)
	start(t, client, "web")
	w, err := client.Get(t.Context(), p.Identity)
	require.NoError(t, err)
	assert.Equal(t, status.Failed, w.Observation.Outcome, "another try would not help")
}

func TestAnInterruptedReplacementMakesOneGroup(t *testing.T) {
	server := ecitest.New(ecitest.Options{CreateLag: 3})
	p := start(t, connect(t, server), "web")
	require.NoError(t, server.FailScheduling("uid-web", "NoStock", ""))
	ctx, interrupt := context.WithCancel(t.Context())
	_, err := connect(t, intercept(server, func(w http.ResponseWriter, form url.Values, pass func(http.ResponseWriter)) {
		pass(w)
		if form.Get("Action") == create {
			interrupt()
		}
	})).Create(ctx, p)
	require.Error(t, err)

	start(t, connect(t, server), "web", func(_ *v1.Pod, o *plan.Options) { o.Sources.Secrets[0].StringData["PASSWORD"] = "rotated" })
	assert.Equal(t, 2, server.Created())
	group, err := server.Group("uid-web")
	require.NoError(t, err)
	assert.Equal(t, "Pending", group.Status)
}
