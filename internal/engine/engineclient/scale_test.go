package engineclient_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/hyper/hyperclient"
	"github.com/podbridge/podbridge/internal/engine/layout"
)

// The engine is canned, since to create this many pods would take long.
func TestListOfAThousandPodsAtRestCostsTwoRequests(t *testing.T) {
	t.Parallel()
	const pods = 1000
	started, all := time.Now().Add(-time.Hour), make([]container.Summary, 2*pods)
	for i := range all {
		id := podbridge.Identity{Cluster: "c", Node: "n", Namespace: "default", Name: "p" + strconv.Itoa(i/2), UID: "u"}
		labels := id.Labels()
		labels[[]string{layout.Members, layout.Container}[i%2]] = []string{"app:always::x", "x"}[i%2]
		all[i] = container.Summary{ID: strconv.Itoa(i), Names: []string{"/c" + strconv.Itoa(i)}, Labels: labels, State: container.StateRunning}
	}
	var requests atomic.Int64
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		var answer any = struct{}{} // no volumes
		if i, err := strconv.Atoi(path.Base(path.Dir(r.URL.Path))); err == nil {
			answer = map[string]any{
				"Id": all[i].ID, "Name": all[i].Names[0], "Config": map[string]any{"Labels": all[i].Labels},
				"State": map[string]any{"Status": container.StateRunning, "StartedAt": started},
			}
		} else if path.Base(r.URL.Path) == "json" {
			answer = all
		}
		assert.NoError(t, json.NewEncoder(w).Encode(answer))
	}))
	t.Cleanup(web.Close)
	cfg := hyperclient.Config{Host: web.URL, Cluster: "c", Node: "n"}
	cfg.Translate.APIVersion, cfg.Retry.Timeout = "1.51", 5*time.Minute
	client := (&rig{t: t}).connect(cfg)
	for _, want := range []int{2 + len(all), 2} {
		workloads, err := client.List(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []int{pods, want}, []int{len(workloads), int(requests.Swap(0))})
	}
}
