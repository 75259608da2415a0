package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/test/rig/lab"
)

// webService is ready while /tmp/ready exists, answers each line of its input, and exits
// with 0 only if its preStop hook ran before SIGTERM came.
const webService = `
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeSelector: {type: virtual-kubelet, kubernetes.io/arch: amd64}
      tolerations: [{key: virtual-kubelet.io/provider, operator: Exists}]
      terminationGracePeriodSeconds: 120
      containers:
      - name: web
        image: ` + lab.Busybox + `
        stdin: true
        command:
        - sh
        - -c
        - |
          trap 'test -e /tmp/stopping; exit $?' TERM
          httpd -p 8080 -h /tmp
          echo serving
          exec 3<&0
          while read -r line; do echo "heard $line"; done <&3 &
          sleep 3600 & wait $!
        resources: {requests: {memory: 32Mi}, limits: {memory: 64Mi}}
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 5, timeoutSeconds: 30, failureThreshold: 1}
        lifecycle: {preStop: {exec: {command: [touch, /tmp/stopping]}}}`

// A service is webService on a virtual node, with the one pod that serves it.
type service struct {
	*node
	pod string
}

// TestE2ELabService takes one Deployment through its life, on real containers and beside a
// scheduler and a controller manager. Each step builds on the one before.
func TestE2ELabService(t *testing.T) {
	l := lab.Require(t)
	k := l.StartKubernetes(t)
	s := &service{node: &node{cluster: newCluster(t, k.Kubernetes), name: lab.NodeName("service"), env: []string{"DOCKER_HOST=" + l.DockerHost}}}
	flags := []string{
		"--backend=docker",
		"--config", writeFile(t, "config.yaml", fmt.Sprintf(`registryMirrors: {"*": ["http://%s"]}`, lab.Registry)),
	}
	leader := s.startReplica(t, flags...)
	awaitLog(t, leader.Process, "INFO ready ")
	standby := s.startReplica(t, flags...)
	t.Cleanup(func() {
		// Containers outlive their kubelet, so it must remove them first.
		s.kubectl(t, "delete", "deployment", "web", "--cascade=foreground", "--timeout="+patience.String())
		containers := strings.Replace(l.DockerHost, "tcp:", "http:", 1) + "/containers/json?all=1"
		eventually(t, func(c *assert.CollectT) {
			resp, err := http.Get(containers)
			require.NoError(c, err)
			defer resp.Body.Close()
			all, err := io.ReadAll(resp.Body)
			require.NoError(c, err)
			assert.False(c, strings.Contains(string(all), s.name), "the node's containers are still there")
		})
	})
	s.apply(t, webService)

	require.True(t, t.Run("readiness", s.testReadiness))
	require.True(t, t.Run("rolling update", s.testRollingUpdate))
	t.Run("logs", s.testLogs)
	t.Run("exec", s.testExec)
	t.Run("cp", s.testCopy)
	t.Run("attach", s.testAttach)
	t.Run("port-forward", s.testPortForward)
	t.Run("top", func(t *testing.T) { s.testTop(t, leader) })
	t.Run("debug", s.testDebug)
	t.Run("resize", s.testResize)
	t.Run("leader's SIGKILL", func(t *testing.T) { s.testFailover(t, leader, standby) })
}

// awaitNewPod returns the Deployment's next pod, once it serves.
func (s *service) awaitNewPod(t *testing.T) (pod *v1.Pod) {
	t.Helper()
	var names []string
	eventually(t, func(t *assert.CollectT) {
		out, err := s.Kubectl("", "get", "pods", "-o", "jsonpath={.items[*].metadata.name}")
		require.NoError(t, err)
		names = slices.DeleteFunc(strings.Fields(out), func(name string) bool { return name == s.pod })
		require.Len(t, names, 1)
	})
	s.awaitPhase(t, names[0], v1.PodRunning)
	s.awaitOutput(t, "statuscode: 404", "get", "events", "--field-selector=reason=Unhealthy,involvedObject.name="+names[0])
	return s.get(t, names[0])
}

func (s *service) awaitReady(t *testing.T, pod string, want v1.ConditionStatus) {
	t.Helper()
	s.awaitOutput(t, string(want), "get", "pod", pod, "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status}`)
}

func (s *service) makeReady(t *testing.T, pod string) {
	t.Helper()
	s.kubectl(t, "exec", pod, "--", "sh", "-c", "echo yes >/tmp/ready")
}

func (s *service) testReadiness(t *testing.T) {
	s.pod = s.awaitNewPod(t).Name
	s.awaitReady(t, s.pod, v1.ConditionFalse)
	s.makeReady(t, s.pod)
	s.awaitReady(t, s.pod, v1.ConditionTrue)
	s.kubectl(t, "exec", s.pod, "--", "rm", "/tmp/ready")
	s.awaitReady(t, s.pod, v1.ConditionFalse)
	s.makeReady(t, s.pod)
	s.awaitReady(t, s.pod, v1.ConditionTrue)

	addresses := s.kubectl(t, "get", "endpointslices", "-l", "kubernetes.io/service-name=web", "-o", "jsonpath={.items[*].endpoints[*].addresses}")
	assert.Empty(t, addresses, "the cluster has no route to the engine's pods")
}

func (s *service) testRollingUpdate(t *testing.T) {
	old := s.get(t, s.pod)
	s.kubectl(t, "set", "env", "deployment/web", "RELEASE=2")
	next := s.awaitNewPod(t)
	assert.False(t, ready(next))
	assert.Nil(t, s.get(t, old.Name).DeletionTimestamp, "the old pod serves until the new one is ready")

	s.pod = next.Name
	s.makeReady(t, s.pod)
	s.kubectl(t, "rollout", "status", "deployment/web", "--timeout="+patience.String())
	assert.Zero(t, exit(t, s.await(t, old.Name, "ended", finished).Object, "web").ExitCode, "preStop ran before SIGTERM")
	s.awaitReady(t, next.Name, v1.ConditionTrue)
}

func (s *service) testFailover(t *testing.T, leader, standby replica) {
	pid := []string{"exec", s.pod, "-c", "web", "--", "cut", "-d", " ", "-f", "22", "/proc/1/stat"}
	before, startedAt, seen := s.get(t, s.pod), s.kubectl(t, pid...), len(s.sightings(s.pod))
	require.True(t, ready(before))
	require.NotContains(t, standby.Output(), "INFO ready ")

	leader.Kill()
	awaitLog(t, standby.Process, "INFO ready ")
	assert.Equal(t, startedAt, s.awaitOutput(t, "\n", pid...), "the process is the same")
	for _, sighting := range s.sightings(s.pod)[seen:] {
		assert.True(t, ready(sighting.Object), "readiness does not flap:\n%s", describe(sighting.Object))
	}

	// The new leader probes the pod that it has adopted.
	s.kubectl(t, "exec", s.pod, "-c", "web", "--", "rm", "/tmp/ready")
	s.awaitReady(t, s.pod, v1.ConditionFalse)
	was, is := container(before, "web"), container(s.get(t, s.pod), "web")
	assert.Equal(t, []any{was.ContainerID, was.State, int32(0)}, []any{is.ContainerID, is.State, is.RestartCount})
}
