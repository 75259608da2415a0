package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/docker/dockertest"
	"github.com/podbridge/podbridge/test/rig/faultproxy"
	"github.com/podbridge/podbridge/test/rig/lab"
	"github.com/podbridge/podbridge/test/rig/servers"
)

// TestE2EAtMostOnce shows on the stand-in engine that no pod runs twice, and that none is lost.
func TestE2EAtMostOnce(t *testing.T) { standInEngine(t).testAtMostOnce(t) }

// TestE2ELabAtMostOnce shows the same on real containers.
func TestE2ELabAtMostOnce(t *testing.T) {
	engineAPI{host: lab.Require(t).DockerHost}.testAtMostOnce(t)
}

func (e engineAPI) testAtMostOnce(t *testing.T) {
	c := startCluster(t)
	inParallel(t, map[string]func(*testing.T){
		"frozen engine": func(t *testing.T) {
			gate := e.gate(t)
			e.testFrozenEngine(t, c.startNode(t, lab.NodeName("frozen"), []string{gate.env()}, "--backend", "docker"), gate)
		},
		"frozen leader": func(t *testing.T) { e.testFrozenLeader(t, c) },
		"two clusters":  func(t *testing.T) { e.testTwoClusters(t, c, startCluster(t)) },
	})
}

func (e engineAPI) testFrozenEngine(t *testing.T, n *node, gate *gate) {
	pod := e.run(t, n, n.name+"-stateful", 1)
	gate.freeze()
	n.kubectl(t, "delete", "pod", pod.Name, "--wait=false")
	time.Sleep(4 * time.Second) // The grace period has long passed.
	assert.NotEmpty(t, e.running(t, pod))
	assert.False(t, finished(n.get(t, pod.Name)))
	gate.thaw()
	n.awaitGone(t, pod.Name)
	assert.Empty(t, e.running(t, pod))
}

// testFrozenLeader runs two processes with no setting. The one that is frozen and replaced
// wakes up beside workloads that it has never heard of.
func (e engineAPI) testFrozenLeader(t *testing.T, c *cluster) {
	gate, name := e.gate(t), lab.NodeName("leader")
	n := c.startNode(t, name, []string{gate.env()}, "--backend", "docker")
	next := (&node{cluster: c, name: name, env: []string{"DOCKER_HOST=" + e.host}}).startReplica(t, "--backend", "docker")
	before := e.run(t, n, "before-the-freeze", 1)
	require.NotContains(t, next.Output(), "INFO ready ")

	require.NoError(t, n.kubelet.Signal(syscall.SIGSTOP))
	awaitLog(t, next.Process, "INFO ready ")
	during := e.run(t, n, "during-the-freeze", 1)
	containers, writes := slices.Concat(e.running(t, before), e.running(t, during)), gate.writes.Load()
	require.NoError(t, n.kubelet.Signal(syscall.SIGCONT))
	eventually(t, func(t *assert.CollectT) { assert.Contains(t, n.kubelet.Output(), "another process has taken it") })

	assert.Equal(t, writes, gate.writes.Load(), "the old leader changed something")
	assert.ElementsMatch(t, containers, slices.Concat(e.running(t, before), e.running(t, during)))
	assert.True(t, ready(n.get(t, before.Name)) && ready(n.get(t, during.Name)))
	n.kubectl(t, "delete", "pod", before.Name, during.Name, "--timeout="+patience.String())
}

// testTwoClusters gives both the same engine, node name and pod name.
func (e engineAPI) testTwoClusters(t *testing.T, east, west *cluster) {
	name, env := lab.NodeName("shared"), []string{"DOCKER_HOST=" + e.host}
	first := east.startNode(t, name, env, "--backend", "docker")
	ours := e.run(t, first, "same-name", 1)
	containers := e.running(t, ours)

	second := west.startNode(t, name, env, "--backend", "docker")
	theirs := e.run(t, second, "same-name", 1)
	second.awaitOutput(t, "ClusterMismatch", "get", "events", "--field-selector=involvedObject.name="+name)
	second.kubectl(t, "delete", "pod", theirs.Name, "--timeout="+patience.String())

	assert.ElementsMatch(t, containers, e.running(t, ours))
	assert.True(t, ready(first.get(t, ours.Name)))
	first.kubectl(t, "delete", "pod", ours.Name, "--timeout="+patience.String())
}

func (c *cluster) awaitGone(t *testing.T, pod string) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) {
		assert.True(t, slices.ContainsFunc(c.sightings(pod), func(s sighting) bool { return s.Type == "DELETED" }), "the pod is still there")
	})
}

// engineAPI is a Docker engine that tests know only by its API.
type engineAPI struct{ host string }

func standInEngine(t *testing.T) engineAPI {
	return engineAPI{host: startEngine(t, dockertest.Options{}).host}
}

func (e engineAPI) url() string { return strings.Replace(e.host, "tcp:", "http:", 1) }

// run returns a pod once it is ready. It has that many seconds to stop.
func (e engineAPI) run(t *testing.T, n *node, name string, grace int) *v1.Pod {
	t.Helper()
	n.run(t, name, fmt.Sprintf(`
terminationGracePeriodSeconds: %d
automountServiceAccountToken: false
containers: [{name: app, image: "%s", command: [sleep, "3600"]}]`, grace, lab.Busybox))
	pod := n.await(t, name, "ready", ready).Object
	require.NotEmpty(t, e.running(t, pod))
	return pod
}

// running returns the names of a pod's running containers.
func (e engineAPI) running(t require.TestingT, pod *v1.Pod) []string {
	names, err := servers.Listed(e.url()+"/v1.41/containers/json", string(pod.UID))
	require.NoError(t, err)
	return names
}

// A gate stands before an engine. It counts the requests that may change something, and can
// leave all requests unanswered.
type gate struct {
	url    string
	frozen atomic.Bool
	writes atomic.Int64
}

func (e engineAPI) gate(t *testing.T) *gate {
	target, err := url.Parse(e.url())
	require.NoError(t, err)
	g, forward := &gate{}, faultproxy.Forward(target)
	g.url = serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for g.frozen.Load() {
			time.Sleep(20 * time.Millisecond)
		}
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			g.writes.Add(1)
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(g.thaw)
	return g
}

func (g *gate) env() string { return "DOCKER_HOST=" + strings.Replace(g.url, "http:", "tcp:", 1) }
func (g *gate) freeze()     { g.frozen.Store(true) }
func (g *gate) thaw()       { g.frozen.Store(false) }
