package eciclient_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci/eciclient"
	"github.com/podbridge/podbridge/eci/ecitest"
	"github.com/podbridge/podbridge/plan"
)

// changesOf returns a function that gives the names of the pods that have changed since
// its last call. It reads each of them, as a provider does.
func changesOf(t *testing.T, client *eciclient.Client) func() []string {
	last, err := client.Changes(t.Context(), "")
	require.NoError(t, err)
	return func() (names []string) {
		last, err = client.Changes(t.Context(), last.Mark)
		require.NoError(t, err)
		if last.Missed {
			return []string{"missed"}
		}
		for _, id := range last.Pods {
			names = append(names, id.Name)
			_, err := client.Get(t.Context(), id)
			require.NoError(t, err)
		}
		return names
	}
}

func TestChangesNameEachChangeOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := ecitest.New(ecitest.Options{})
		client := connectInProcess(t, server)
		changes := changesOf(t, client)
		start(t, client, "web")
		start(t, connectInProcess(t, server), "job", withSpec(t, "initContainers: [{name: init, image: i}], containers: [{name: app, image: a}]"))
		start(t, connectInProcess(t, server, func(c *eciclient.Config) { c.Node = "other" }), "theirs", func(_ *v1.Pod, o *plan.Options) { o.Node.Name = "other" })
		assert.ElementsMatch(t, []string{"web", "job"}, changes())

		describes := server.Calls(describe)
		assert.Empty(t, changes())
		assert.Equal(t, describes, server.Calls(describe), "what has not changed is not read")

		require.NoError(t, server.Start("uid-job"))
		assert.Equal(t, []string{"job"}, changes(), "only an event tells of an init container")
		require.NoError(t, server.Run("uid-web"))
		assert.Equal(t, []string{"web"}, changes())
		require.NoError(t, server.Warn("uid-web", "SpotToBeReleased", ""))
		assert.Equal(t, []string{"web"}, changes())

		require.NoError(t, server.Exit("uid-web", "app", 0))
		time.Sleep(10 * time.Minute)
		assert.Equal(t, []string{"web"}, changes(), "the window grows with the time since the mark")
		time.Sleep(time.Hour)
		assert.Equal(t, []string{"missed"}, changes())
	})
}

func TestAChangeIsNamedUntilItCanBeRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, lagging := ecitest.New(ecitest.Options{AutoRun: true}), ecitest.New(ecitest.Options{AutoRun: true})
		start(t, connectInProcess(t, server), "web")
		start(t, connectInProcess(t, lagging), "web")
		changes := changesOf(t, connectInProcess(t, intercept(server, func(w http.ResponseWriter, form url.Values, pass func(http.ResponseWriter)) {
			if form.Get("Action") != describe {
				pass(w)
				return
			}
			r := httptest.NewRequest(http.MethodPost, "/?"+form.Encode(), nil)
			lagging.ServeHTTP(w, r)
		})))
		require.NoError(t, server.Exit("uid-web", "app", 0))
		assert.Equal(t, []string{"web"}, changes())
		require.NoError(t, lagging.Exit("uid-web", "app", 0))
		assert.Equal(t, []string{"web"}, changes())
		assert.Empty(t, changes())
	})
}

func TestAKeyThatMayNotReadChangesLeavesItToLists(t *testing.T) {
	server := ecitest.New(ecitest.Options{})
	client := connect(t, server)
	first, err := client.Changes(t.Context(), "")
	require.NoError(t, err)
	for code, want := range map[string]podbridge.Kind{"Forbidden.RAM": podbridge.ErrUnsupported, "InvalidSecurityToken.Expired": podbridge.ErrDenied} {
		server.FailNext("DescribeContainerGroupStatus", http.StatusForbidden, code)
		_, err = client.Changes(t.Context(), first.Mark)
		assert.Equal(t, want, podbridge.KindOf(err), code)
	}
}
