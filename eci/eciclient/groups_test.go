package eciclient_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"testing"

	"github.com/aliyun/alibaba-cloud-sdk-go/sdk/auth"
	"github.com/aliyun/alibaba-cloud-sdk-go/sdk/auth/credentials"
	"github.com/aliyun/alibaba-cloud-sdk-go/sdk/requests"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/eci/ecitest"
	"github.com/podbridge/podbridge/plan"
)

// createRaw makes a group as another program would.
func createRaw(t *testing.T, server *ecitest.Server, params map[string]string) {
	t.Helper()
	r := &requests.RpcRequest{}
	r.InitWithApiInfo("Eci", "2018-08-08", create, "", "")
	r.QueryParams = params
	require.NoError(t, auth.Sign(r, nil, ecitest.Region, credentials.NewStaticAKCredentialsProvider(keys.AccessKeyID, keys.AccessKeySecret)))
	w := httptest.NewRecorder()
	server.ServeHTTP(w, httptest.NewRequest(http.MethodPost, r.BuildQueries(), nil))
	require.Equal(t, http.StatusOK, w.Code, w.Body.String())
}

func createTagged(t *testing.T, server *ecitest.Server, name string, tags map[string]string) {
	t.Helper()
	params := map[string]string{"ContainerGroupName": name, "Container.1.Name": "app", "Container.1.Image": "app"}
	for i, key := range slices.Sorted(maps.Keys(tags)) {
		params[fmt.Sprintf("Tag.%d.Key", i+1)], params[fmt.Sprintf("Tag.%d.Value", i+1)] = key, tags[key]
	}
	createRaw(t, server, params)
}

func populate(t *testing.T, server *ecitest.Server, n int) (last podbridge.Identity) {
	for i := range n {
		last = podbridge.Identity{Cluster: "prod", Node: "virtual", Namespace: "shop", Name: fmt.Sprint("pod-", i)}
		createTagged(t, server, eci.GroupName(last), last.Labels())
	}
	return last
}

func TestGetIsOneCallAndListOneAPage(t *testing.T) {
	server := ecitest.New(ecitest.Options{})
	client, id := connect(t, server), populate(t, server, 45)
	got, err := client.Get(t.Context(), id)
	require.NoError(t, err)
	assert.Equal(t, id, got.Identity)
	assert.Equal(t, 1, server.Calls(describe))

	all, err := client.List(t.Context())
	require.NoError(t, err)
	assert.Len(t, all, 45)
	assert.Equal(t, 1+3+1, server.Calls(describe), "one more for the old provider's groups")
}

func TestTagsDecideWhoseAGroupIs(t *testing.T) {
	server := ecitest.New(ecitest.Options{})
	client := connect(t, server)
	mine := podbridge.Identity{Cluster: "prod", Node: "virtual", Namespace: "shop", Name: "web", UID: "1"}
	theirs := mine
	theirs.Node = "other"
	tags := theirs.Labels()
	key, value := podbridge.OwnerLabel("prod", "virtual")
	tags[key] = value
	createTagged(t, server, eci.GroupName(mine), tags)
	createTagged(t, server, eci.GroupName(theirs), theirs.Labels())

	all, err := client.List(t.Context())
	require.NoError(t, err)
	assert.Empty(t, all)
	for _, id := range []podbridge.Identity{mine, theirs} {
		_, err = client.Get(t.Context(), id)
		assert.ErrorIs(t, err, podbridge.ErrNotFound)
		assert.NoError(t, client.Delete(t.Context(), id, backend.DeleteOptions{}))
	}
	assert.Len(t, server.IDs(""), 2)
}

func TestAFailedListIsNotAnEmptyOne(t *testing.T) {
	for name, broken := range map[string]http.HandlerFunc{
		"500":          respond(http.StatusInternalServerError, ""),
		"404":          respond(http.StatusNotFound, "<html>"),
		"not found":    respond(http.StatusNotFound, `{"Code":"InvalidParameter.NotFound"}`),
		"no body":      respond(http.StatusOK, ""),
		"empty object": respond(http.StatusOK, "{}"),
		"error in 200": respond(http.StatusOK, `{"RequestId":"1","Code":"InternalError"}`),
		"cut":          respond(http.StatusOK, `{"RequestId":"1","ContainerGroups":[`),
		"endless":      respond(http.StatusOK, `{"RequestId":"1","ContainerGroups":[],"NextToken":"21"}`),
	} {
		server := ecitest.New(ecitest.Options{})
		populate(t, server, 21)
		all, err := connect(t, intercept(server, func(w http.ResponseWriter, form url.Values, pass func(http.ResponseWriter)) {
			if form.Has("NextToken") {
				broken(w, nil)
				return
			}
			pass(w)
		})).List(t.Context())
		require.Error(t, err, name)
		assert.NotEqual(t, podbridge.ErrNotFound, podbridge.KindOf(err), name)
		assert.Nil(t, all, name)
	}
}

func TestAnEmptyPageIsNotTheLast(t *testing.T) {
	server := ecitest.New(ecitest.Options{})
	populate(t, server, 3)
	all, err := connect(t, intercept(server, func(w http.ResponseWriter, form url.Values, pass func(http.ResponseWriter)) {
		if !form.Has("NextToken") {
			respond(http.StatusOK, `{"RequestId":"1","ContainerGroups":[],"NextToken":"1"}`)(w, nil)
			return
		}
		pass(w)
	})).List(t.Context())
	require.NoError(t, err)
	assert.Len(t, all, 3)
}

// createLegacy makes the group that virtual-kubelet's own ECI provider makes for a pod.
func createLegacy(t *testing.T, server *ecitest.Server, cluster, pod string) {
	createTagged(t, server, "shop-"+pod, map[string]string{
		"ClusterName": cluster, "NodeName": "virtual", "NameSpace": "shop", "PodName": pod, "UID": "uid-" + pod,
		"CreationTimestamp": "2019-01-02T15-04-05Z",
	})
}

func stamped(uid types.UID) func(*v1.Pod, *plan.Options) {
	return func(_ *v1.Pod, o *plan.Options) { o.Node.ClusterUID = uid }
}

func TestTheOldProvidersGroupsAreAdopted(t *testing.T) {
	server := ecitest.New(ecitest.Options{})
	createLegacy(t, server, "prod", "web")
	createLegacy(t, server, "staging", "theirs")

	client := connect(t, server)
	old, added := start(t, client, "web", stamped("ours")), start(t, client, "new", stamped("ours"))
	assert.Equal(t, 3, server.Created(), "web runs already")
	all, err := client.List(t.Context())
	require.NoError(t, err)
	require.Len(t, all, 2)
	assert.ElementsMatch(t, []podbridge.Identity{planOf(t, "web").Identity, added.Identity}, []podbridge.Identity{all[0].Identity, all[1].Identity})

	require.NoError(t, client.Delete(t.Context(), old.Identity, backend.DeleteOptions{}))
	assert.Empty(t, server.IDs("shop-web"))
	assert.Len(t, server.IDs("shop-theirs"), 1)
}

func TestAPodThatRunsUnderAnotherClusterNameIsNotStartedAgain(t *testing.T) {
	server := ecitest.New(ecitest.Options{})
	createLegacy(t, server, "default", "web")
	client, p := connect(t, server), planOf(t, "web")
	_, err := client.Create(t.Context(), p)
	require.ErrorContains(t, err, `under the cluster name "default"`)
	require.NoError(t, client.Delete(t.Context(), p.Identity, backend.DeleteOptions{}))
	assert.Len(t, server.IDs("shop-web"), 1)
	assert.Equal(t, 1, server.Created())

	require.NoError(t, server.Forget("shop-web"))
	start(t, client, "web")
}

func TestAnotherClustersGroupIsListedAndLeftAlone(t *testing.T) {
	server := ecitest.New(ecitest.Options{})
	client := connect(t, server)
	theirs := start(t, client, "web", stamped("theirs")).Identity
	server.ForgetClientTokens()
	for _, stamp := range []types.UID{"ours", ""} {
		_, err := connect(t, server).Create(t.Context(), planOf(t, "web", stamped(stamp)))
		assert.ErrorContains(t, err, "for the cluster with the UID theirs")
		id := planOf(t, "web", stamped(stamp)).Identity
		_, err = client.Get(t.Context(), id)
		assert.ErrorIs(t, err, podbridge.ErrNotFound)
		require.NoError(t, client.Delete(t.Context(), id, backend.DeleteOptions{}))
	}
	all, err := client.List(t.Context())
	require.NoError(t, err)
	require.Len(t, all, 1)
	assert.Equal(t, theirs, all[0].Identity)
}

func TestAGroupWithoutAStampIsNotMadeAgain(t *testing.T) {
	server := ecitest.New(ecitest.Options{})
	start(t, connect(t, server), "web")
	server.ForgetClientTokens()
	start(t, connect(t, server), "web", stamped("ours"))
	assert.Equal(t, 1, server.Created())
}
