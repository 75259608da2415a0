package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/podbridge/podbridge/test/rig/servers"
)

// patience bounds every wait. It is generous because the machine may be busy.
const patience = 5 * time.Minute

// cluster is an API server, with a record of every state that a pod had in it.
type cluster struct {
	*servers.Kubernetes
	// kubeletConfig signs in with no more rights than deploy/rbac.yaml gives. It needs --as-node.
	kubeletConfig string

	mu      sync.Mutex
	history map[string][]sighting // by pod name
}

// sighting is one event of a watch on pods.
type sighting struct {
	Type   string
	Object *v1.Pod
	at     time.Time
}

func startCluster(t testing.TB) *cluster {
	t.Helper()
	return newCluster(t, servers.StartKubernetes(t))
}

func newCluster(t testing.TB, k *servers.Kubernetes) *cluster {
	t.Helper()
	c := &cluster{Kubernetes: k, history: map[string][]sighting{}}
	c.grant(t, "virtual-1")
	c.kubeletConfig = c.KubeconfigFor(t, strings.TrimSpace(c.kubectl(t, "create", "token", "podbridge", "-n", "kube-system", "--duration=3h")))
	c.watchPods(t)
	t.Cleanup(func() { c.checkStatusesAccepted(t) })
	return c
}

// grant applies deploy/rbac.yaml for a node.
func (c *cluster) grant(t testing.TB, node string) {
	t.Helper()
	rights, err := os.ReadFile("../deploy/rbac.yaml")
	require.NoError(t, err)
	_, err = c.Kubectl(strings.ReplaceAll(string(rights), "virtual-1", node), "apply", "--server-side", "--validate=false", "-f", "-")
	require.NoError(t, err)
}

// watchPods records pods until the test ends. The API server drops a watch that
// falls behind, as on a busy machine, so each one carries on from the last.
func (c *cluster) watchPods(t testing.TB) {
	ctx, cancel := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for version := "0"; ctx.Err() == nil; {
			var err error
			if version, err = c.watchFrom(ctx, version); !assert.NoError(t, err, "watching pods") {
				return
			}
		}
	})
	t.Cleanup(func() {
		cancel()
		watcher.Wait()
	})
}

// watchFrom records pods until one watch ends, and returns the version that it reached.
func (c *cluster) watchFrom(ctx context.Context, version string) (string, error) {
	cmd := c.Command("get", "--raw", "/api/v1/namespaces/default/pods?watch=1&timeoutSeconds=3600&resourceVersion="+version)
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return "", err
	}
	if err := cmd.Start(); err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
	for events := json.NewDecoder(stdout); err == nil; {
		var s sighting
		if err = events.Decode(&s); err == nil {
			s.at, version = time.Now(), s.Object.ResourceVersion
			c.mu.Lock()
			c.history[s.Object.Name] = append(c.history[s.Object.Name], s)
			c.mu.Unlock()
		}
	}
	if !errors.Is(err, io.EOF) {
		// The event is no pod: the version is too old. Start again from the pods as they are.
		version = "0"
	}
	if err := cmd.Wait(); ctx.Err() == nil {
		return version, err
	}
	return version, nil
}

var statusWrites = regexp.MustCompile(`(?m)^apiserver_request_total\{code="(\d+)".*resource="(?:pods|nodes)".*subresource="status",verb="(?:PUT|PATCH)".*`)

// checkStatusesAccepted asks the API server how it answered status updates.
// Not found and conflict only say that an update came second.
func (c *cluster) checkStatusesAccepted(t testing.TB) {
	writes := statusWrites.FindAllStringSubmatch(c.kubectl(t, "get", "--raw", "/metrics"), -1)
	assert.NotEmpty(t, writes, "no status was written")
	for _, m := range writes {
		assert.Contains(t, []string{"200", "404", "409"}, m[1], "the API server refused a status: %s", m[0])
	}
}

func (c *cluster) kubectl(t testing.TB, args ...string) string {
	t.Helper()
	out, err := c.Kubectl("", args...)
	require.NoError(t, err)
	return out
}

func (c *cluster) apply(t testing.TB, manifest string) {
	t.Helper()
	_, err := c.Kubectl(manifest, "apply", "-f", "-")
	require.NoError(t, err)
}

func (c *cluster) sightings(pod string) []sighting {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.history[pod])
}

// await returns the first state of the named pod, past or to come, that meets want.
func (c *cluster) await(t testing.TB, pod, what string, want func(*v1.Pod) bool) sighting {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		seen := c.sightings(pod)
		if i := slices.IndexFunc(seen, func(s sighting) bool { return want(s.Object) }); i >= 0 {
			return seen[i]
		}
		if time.Now().After(deadline) {
			require.NotEmpty(t, seen, "there is no pod %s", pod)
			t.Fatalf("pod %s is not %s:\n%s", pod, what, describe(seen[len(seen)-1].Object))
		}
	}
}

// awaitPhase waits for a phase, and fails at once if the pod ends in another.
func (c *cluster) awaitPhase(t testing.TB, name string, phase v1.PodPhase) *v1.Pod {
	t.Helper()
	pod := c.await(t, name, string(phase), func(p *v1.Pod) bool { return p.Status.Phase == phase || finished(p) }).Object
	require.Equal(t, phase, pod.Status.Phase, describe(pod))
	return pod
}

// get returns a pod as it is now.
func (c *cluster) get(t testing.TB, name string) *v1.Pod {
	t.Helper()
	pod := &v1.Pod{}
	require.NoError(t, json.Unmarshal([]byte(c.kubectl(t, "get", "pod", name, "-o", "json")), pod))
	return pod
}

// awaitOutput runs kubectl until what it prints holds want, and returns that.
func (c *cluster) awaitOutput(t testing.TB, want string, args ...string) (out string) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) {
		var err error
		out, err = c.Kubectl("", args...)
		require.NoError(t, err)
		assert.Contains(t, out, want)
	})
	return out
}

func eventually(t testing.TB, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, patience, 250*time.Millisecond)
}

func finished(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

func ready(pod *v1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool {
		return c.Type == v1.PodReady && c.Status == v1.ConditionTrue
	})
}

// container returns the status of a container of any kind, or an empty one.
func container(pod *v1.Pod, name string) v1.ContainerStatus {
	for _, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses) {
		if s.Name == name {
			return s
		}
	}
	return v1.ContainerStatus{}
}

// exit returns how a container ended, and fails the test if it has not.
func exit(t testing.TB, pod *v1.Pod, name string) *v1.ContainerStateTerminated {
	t.Helper()
	end := container(pod, name).State.Terminated
	require.NotNil(t, end, "container %s has not ended:\n%s", name, describe(pod))
	return end
}

func waitingFor(pod *v1.Pod, name, reason string) bool {
	waiting := container(pod, name).State.Waiting
	return waiting != nil && waiting.Reason == reason
}

func describe(pod *v1.Pod) string {
	text, err := yaml.Marshal(pod.Status)
	if err != nil {
		return err.Error()
	}
	return string(text)
}
