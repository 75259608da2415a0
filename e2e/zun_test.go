package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/zun/zuntest"
)

// TestE2EZunPlainContainers runs pods as plain containers on the Zun stand-in, through a
// real API server.
func TestE2EZunPlainContainers(t *testing.T) {
	c := startCluster(t)
	c.StartControllers(t)
	cloud := zuntest.New(zuntest.Options{})
	var env []string
	for name, value := range zuntest.Env(serve(t, cloud)) {
		env = append(env, name+"="+value)
	}
	n := zunNode{c.startNode(t, "zun-plain", env, "--backend", "zun", "--allow", "SecretExposed"), cloud}
	inParallel(t, map[string]func(*testing.T){"job": n.testJob, "service": n.testService})
}

type zunNode struct {
	*node
	cloud *zuntest.Server
}

// containersOf returns the pod's plain containers.
func (n zunNode) containersOf(pod *v1.Pod) []zuntest.PlainContainer {
	var found []zuntest.PlainContainer
	for _, one := range n.cloud.PlainContainers() {
		if one.Labels["podbridge.uid"] == string(pod.UID) {
			found = append(found, one)
		}
	}
	return found
}

// awaitRunning returns the pod and its one container.
func (n zunNode) awaitRunning(t *testing.T, name string) (*v1.Pod, zuntest.PlainContainer) {
	t.Helper()
	pod := n.awaitPhase(t, name, v1.PodRunning)
	found := n.containersOf(pod)
	require.Len(t, found, 1)
	return pod, found[0]
}

// testJob runs a Job, which ends with its container's exit code and keeps its log.
func (n zunNode) testJob(t *testing.T) {
	n.apply(t, `
apiVersion: batch/v1
kind: Job
metadata: {name: report}
spec:
  backoffLimit: 0
  template:
    spec:
      nodeName: `+n.name+`
      restartPolicy: Never
      containers:
      - {name: app, image: registry.example.com/app:1, command: [/report], terminationMessagePolicy: FallbackToLogsOnError}`)
	name := n.awaitOutput(t, "report-", "get", "pods", "--selector=job-name=report", "-o", "jsonpath={.items[*].metadata.name}")
	pod, job := n.awaitRunning(t, name)
	assert.Equal(t, []string{"/report"}, job.Argv)
	token, err := n.cloud.ReadFile(job.UUID, tokenPath)
	require.NoError(t, err)
	assert.Equal(t, 2, strings.Count(token.Content, "."), "the service account's token is a JWT")
	assert.Equal(t, "hello\n", n.kubectl(t, "exec", name, "--", "echo", "hello"))

	require.NoError(t, n.cloud.WriteLog(job.UUID, "reading\nno such table\n"))
	require.NoError(t, n.cloud.ExitPlain(job.UUID, 3))
	end := exit(t, n.awaitPhase(t, name, v1.PodFailed), "app")
	assert.EqualValues(t, 3, end.ExitCode)
	assert.Equal(t, "reading\nno such table\n", end.Message)
	assert.Equal(t, "reading\nno such table\n", n.kubectl(t, "logs", "job/report"))
	assert.Equal(t, "no such table\n", n.kubectl(t, "logs", "job/report", "--tail=1"))
	n.awaitOutput(t, "BackoffLimitExceeded", "get", "job", "report", "-o", "jsonpath={.status.conditions[*].reason}")

	n.kubectl(t, "delete", "job", "report")
	eventually(t, func(t *assert.CollectT) { assert.Empty(t, n.containersOf(pod)) })
}

// testService has the host do a kubelet's duties.
func (n zunNode) testService(t *testing.T) {
	n.kubectl(t, "create", "configmap", "settings", "--from-literal=level=info")
	n.run(t, "service", `
containers:
- name: app
  image: registry.example.com/app:1
  volumeMounts: [{name: settings, mountPath: /etc/app}]
  readinessProbe: {exec: {command: ["true"]}, periodSeconds: 1}
volumes: [{name: settings, configMap: {name: settings}}]`)
	pod, service := n.awaitRunning(t, "service")

	n.kubectl(t, "patch", "configmap", "settings", "--patch", `{"data": {"level": "debug"}}`)
	eventually(t, func(t *assert.CollectT) {
		file, _ := n.cloud.ReadFile(service.UUID, "/etc/app/level")
		assert.Equal(t, "debug", file.Content)
	})

	require.NoError(t, n.cloud.ExitPlain(service.UUID, 2))
	again := n.await(t, "service", "ready after a restart", func(p *v1.Pod) bool {
		return container(p, "app").RestartCount == 1 && container(p, "app").Ready
	}).Object
	last := container(again, "app").LastTerminationState.Terminated
	require.NotNil(t, last)
	assert.EqualValues(t, 2, last.ExitCode)

	n.kubectl(t, "delete", "pod", "service")
	eventually(t, func(t *assert.CollectT) { assert.Empty(t, n.containersOf(pod)) })
}
