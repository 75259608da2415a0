package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/test/rig/servers"
	"github.com/podbridge/podbridge/web"
)

// testWeb runs the command twice: as a kubelet with --backend web, and as its broker for Nomad.
func testWeb(t *testing.T, c *cluster, nomad *servers.Nomad) {
	address, token := freeAddress(t), "WEB_ENDPOINT_TOKEN="+rand.Text()
	c.grant(t, "web")
	startBroker := func() *servers.Process {
		return startKubelet(t, []string{"KUBECONFIG=" + c.kubeletConfig, "NOMAD_ADDR=" + nomad.Addr, token},
			"--broker", "--listen", address, "--node", "web", "--as-node", "--backend", "nomad", "--nomad-driver", "raw_exec")
	}
	broker := startBroker()
	n := nomadNode{c.startNode(t, "web", []string{"WEB_ENDPOINT_URL=http://" + address, token}, "--backend", "web"), nomad}
	n.assertRegistered(t)
	// A broker leaves out the system's 256Mi and 4%, and what the other tests' pods hold just then.
	const forPods int64 = (400_000 - 256 - 16_000) << 20
	memory, err := resource.ParseQuantity(n.memory(t))
	require.NoError(t, err)
	assert.LessOrEqual(t, memory.Value(), forPods)
	assert.Greater(t, memory.Value(), forPods/2)
	code, _ := get(t, http.DefaultClient, "http://"+address+"/getPods", "")
	assert.Equal(t, http.StatusUnauthorized, code)

	n.kubectl(t, "create", "secret", "generic", "brokered", "--from-literal=WORD=pa$$word-of-brokered")
	n.run(t, "brokered", fmt.Sprintf(`
restartPolicy: Never
containers:
- name: app
  image: app
  command: [/bin/sh, -c, 'echo "$WORD"; until [ -e %s ]; do sleep 0.2; done; exit 3']
  envFrom: [{secretRef: {name: brokered}}]`, n.file("brokered")))
	n.run(t, "brokered-running", "terminationGracePeriodSeconds: 3600\n"+sleeper)
	pod, running := n.awaitPhase(t, "brokered", v1.PodRunning), n.awaitPhase(t, "brokered-running", v1.PodRunning)
	job, runningJob := n.job(t, pod), n.job(t, running)
	n.awaitOutput(t, "pa$$word-of-brokered\n", "logs", "brokered")

	// The pods outlive their broker, and the next one carries on.
	broker.Kill()
	require.NoError(t, os.WriteFile(n.file("brokered"), nil, 0o644))
	startBroker()
	ended := n.awaitPhase(t, "brokered", v1.PodFailed)
	assert.EqualValues(t, 3, exit(t, ended, "app").ExitCode)
	assert.Equal(t, pod.Status.StartTime, ended.Status.StartTime)
	assert.Equal(t, "app", container(ended, "app").Image)
	assert.Equal(t, []string{"running"}, n.allocations(t, runningJob))
	assert.Equal(t, running.Status.ContainerStatuses, n.get(t, "brokered-running").Status.ContainerStatuses)
	assert.Equal(t, running.Annotations, n.get(t, "brokered-running").Annotations)

	n.kubectl(t, "delete", "pod", "brokered", "brokered-running", "--timeout="+patience.String())
	n.awaitRemoved(t, pod, job)
	n.awaitRemoved(t, running, runningJob)
}

// testForeignBroker shows --web-resolve-env with a broker that knows only the protocol.
func (c *cluster) testForeignBroker(t *testing.T) {
	var held atomic.Pointer[v1.Pod]
	broker := http.NewServeMux()
	answer := func(path string, value func() any) {
		broker.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(value()) })
	}
	answer("/capacity", func() any { return map[string]string{"pods": "1"} })
	answer("/nodeConditions", func() any { return []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}} })
	answer("/getPods", func() any {
		if pod := held.Load(); pod != nil {
			return []*v1.Pod{pod}
		}
		return nil
	})
	broker.HandleFunc("POST /createPod", func(_ http.ResponseWriter, r *http.Request) {
		pod := &v1.Pod{}
		assert.NoError(t, json.NewDecoder(r.Body).Decode(pod))
		pod.Status.Phase = v1.PodRunning
		held.Store(pod)
	})

	n := c.startNode(t, "foreign", []string{"WEB_ENDPOINT_URL=" + serve(t, broker)}, "--backend", "web", "--web-resolve-env")
	n.run(t, "resolved", greeter)
	n.awaitPhase(t, "resolved", v1.PodRunning)
	assert.Contains(t, held.Load().Spec.Containers[0].Env, v1.EnvVar{Name: "KEY", Value: "value-of-shared"})
}

// testWebKubeletRestart stops a pod while its kubelet is away, and sends the broker a pod of no cluster.
func (c *cluster) testWebKubeletRestart(t *testing.T) {
	engine := standInEngine(t)
	gate, address, token := engine.gate(t), freeAddress(t), rand.Text()
	c.grant(t, "restarted")
	startKubelet(t, []string{"KUBECONFIG=" + c.kubeletConfig, gate.env(), "WEB_ENDPOINT_TOKEN=" + token},
		"--broker", "--listen", address, "--node", "restarted", "--as-node", "--backend", "docker")
	n := c.startNode(t, "restarted", []string{"WEB_ENDPOINT_URL=http://" + address, "WEB_ENDPOINT_TOKEN=" + token}, "--backend", "web")
	pod := engine.run(t, n, "stops-unseen", 3600)

	broker, err := web.New(web.Config{URL: "http://" + address, Token: token})
	require.NoError(t, err)
	stray := pod.DeepCopy()
	stray.Name, stray.UID = "stray", "made-up"
	require.ErrorIs(t, broker.CreatePod(t.Context(), stray), podbridge.ErrRefused)

	gate.freeze()
	n.kubectl(t, "delete", "pod", pod.Name, "--wait=false")
	eventually(t, func(c *assert.CollectT) {
		held, err := broker.GetPod(t.Context(), pod.Namespace, pod.Name)
		require.NoError(c, err)
		assert.NotNil(c, held.DeletionTimestamp)
	})
	require.Zero(t, n.kubelet.Interrupt())
	gate.thaw()
	eventually(t, func(t *assert.CollectT) { assert.Empty(t, engine.running(t, pod)) })
	n.start(t)
	n.awaitGone(t, pod.Name)
}
