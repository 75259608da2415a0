package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
)

func (n nomadNode) testDelete(t *testing.T) {
	n.kubectl(t, "create", "secret", "generic", "doomed", "--from-literal=KEY=value-of-doomed")
	for name, c := range map[string]struct {
		script string
		phase  v1.PodPhase
		flags  []string
	}{
		"delete-running":  {"trap \"echo TERM >" + n.file("delete") + "; exit 0\" TERM; echo up; while :; do sleep 0.2; done", v1.PodRunning, nil},
		"delete-finished": {"echo up", v1.PodSucceeded, nil},
		"delete-forced":   {`trap "" TERM; echo up; exec sleep 600`, v1.PodRunning, []string{"--force", "--grace-period=0"}},
	} {
		// The grace period outlasts the test: a pod that has stopped must go at once.
		n.run(t, name, `
restartPolicy: Never
terminationGracePeriodSeconds: 3600
initContainers: [{name: a, image: app, command: [/bin/true]}, {name: b, image: app, command: [/bin/true]}]
containers: [{name: app, image: app, command: [/bin/sh, -c, '`+c.script+`'], envFrom: [{secretRef: {name: doomed}}]}]`)
		pod := n.awaitPhase(t, name, c.phase)
		n.awaitOutput(t, "up\n", "logs", name)
		job := n.job(t, pod)
		require.NotEmpty(t, n.variables(t, job))

		n.kubectl(t, append([]string{"delete", "pod", name, "--timeout=" + patience.String()}, c.flags...)...)
		n.awaitRemoved(t, pod, job)
		eventually(t, func(t *assert.CollectT) { assert.NotContains(t, n.allocations(t, job), "running") })
	}
	assert.Equal(t, "TERM\n", n.read(t, "delete"))
	exit(t, n.await(t, "delete-running", "reported as ended", finished).Object, "app")
}

func (n nomadNode) testNamesake(t *testing.T) {
	n.run(t, "namesake", sleeper)
	first := n.awaitPhase(t, "namesake", v1.PodRunning)
	job := n.job(t, first)

	_, err := n.Kubectl(n.manifest("namesake", sleeper), "replace", "--force", "--grace-period=0", "-f", "-")
	require.NoError(t, err)
	second := n.await(t, "namesake", "running anew", func(p *v1.Pod) bool { return p.UID != first.UID && p.Status.Phase == v1.PodRunning }).Object
	assert.NotEqual(t, job, n.job(t, second))
	n.awaitRemoved(t, first, job)
}

// testReadinessGate shows that what others write to a pod counts, and survives.
func (n nomadNode) testReadinessGate(t *testing.T) {
	n.run(t, "gate", "readinessGates: [{conditionType: example.com/gate}]\n"+sleeper)
	assert.False(t, ready(n.awaitPhase(t, "gate", v1.PodRunning)))
	n.kubectl(t, "label", "pod", "gate", "added=later")
	n.kubectl(t, "patch", "pod", "gate", "--subresource=status", "-p", `{"status": {"conditions": [{"type": "example.com/gate", "status": "True"}]}}`)
	assert.Equal(t, "later", n.await(t, "gate", "ready", ready).Object.Labels["added"])
}

func (n nomadNode) testSIGKILL(t *testing.T) {
	// Each container notes that it started, waits for the file of its name, and exits with the code.
	step := func(name string, code int) string {
		return fmt.Sprintf(`{name: %[1]s, image: app, command: [/bin/sh, -c, 'echo %[1]s | tee -a %[2]s; until [ -e %[3]s ]; do sleep 0.2; done; exit %[4]d']}`,
			name, n.file("starts"), n.file(name), code)
	}
	release := func(name string) { require.NoError(t, os.WriteFile(n.file(name), nil, 0o644)) }
	pods := map[string]*v1.Pod{}
	for name, code := range map[string]int{"runs-on": 0, "ended-before": 0, "ends-unseen": 3, "deleted-unseen": 0} {
		n.run(t, name, "restartPolicy: Never\ncontainers: ["+step(name, code)+"]")
		pods[name] = n.awaitPhase(t, name, v1.PodRunning)
		n.awaitOutput(t, name, "logs", name)
	}
	n.run(t, "half-way", "restartPolicy: Never\ninitContainers: ["+step("first", 0)+", "+step("second", 0)+"]\ncontainers: ["+step("last", 0)+"]")
	pods["half-way"] = n.await(t, "half-way", "in its first init container", func(p *v1.Pod) bool { return container(p, "first").State.Running != nil }).Object
	release("ended-before")
	n.awaitPhase(t, "ended-before", v1.PodSucceeded)
	orphan := n.job(t, pods["deleted-unseen"])

	n.kubelet.Kill()
	for _, name := range []string{"ends-unseen", "first", "second", "last"} {
		release(name)
	}
	n.kubectl(t, "delete", "pod", "deleted-unseen", "--force", "--grace-period=0")
	unseen := n.job(t, pods["ends-unseen"])
	eventually(t, func(t *assert.CollectT) { assert.Equal(t, []string{"failed"}, n.allocations(t, unseen)) })
	n.start(t)

	assert.EqualValues(t, 3, exit(t, n.awaitPhase(t, "ends-unseen", v1.PodFailed), "ends-unseen").ExitCode)
	n.awaitPhase(t, "half-way", v1.PodSucceeded)
	n.awaitRemoved(t, pods["deleted-unseen"], orphan)
	delete(pods, "deleted-unseen")
	assert.Equal(t, "ended-before\n", n.kubectl(t, "logs", "ended-before"))
	assert.Equal(t, pods["runs-on"].Status.ContainerStatuses, n.get(t, "runs-on").Status.ContainerStatuses)
	release("runs-on")
	assert.Equal(t, pods["runs-on"].Status.StartTime, n.awaitPhase(t, "runs-on", v1.PodSucceeded).Status.StartTime)

	assert.ElementsMatch(t, []string{"runs-on", "ended-before", "ends-unseen", "deleted-unseen", "first", "second", "last"},
		strings.Fields(n.read(t, "starts")), "each container starts once")
	for name, pod := range pods {
		job := n.job(t, pod)
		assert.Len(t, n.allocations(t, job), 1, name)
		n.kubectl(t, "delete", "pod", name)
		n.awaitRemoved(t, pod, job)
	}
}
