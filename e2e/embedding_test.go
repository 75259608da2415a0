package e2e

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/docker/dockertest"
)

// TestE2EEmbedding runs a pod with the command, and with each way of embedding the host.
func TestE2EEmbedding(t *testing.T) {
	c := startCluster(t)
	c.kubectl(t, "create", "secret", "generic", "shared", "--from-literal=KEY=value-of-shared")
	for _, program := range []string{commandProgram, wholeProgram, partsProgram} {
		t.Run(filepath.Base(program), func(t *testing.T) { c.testEmbedding(t, program) })
	}
}

func (c *cluster) testEmbedding(t *testing.T, program string) {
	engine := startEngine(t, dockertest.Options{})
	seen := engineAPI{host: engine.host}
	gate := seen.gate(t)
	n := &node{cluster: c, name: filepath.Base(program), listen: freeAddress(t)}
	var args []string
	if program == commandProgram {
		args = []string{"--backend", "docker", "--node", n.name, "--listen", n.listen}
	}
	env := []string{"KUBECONFIG=" + c.Kubeconfig, gate.env(), "NODE_NAME=" + n.name, "LISTEN=" + n.listen}
	n.kubelet = startProgram(t, program, env, args...)
	n.awaitOutput(t, "True amd64", "get", "node", n.name, "-o",
		`jsonpath={.status.conditions[?(@.type=="Ready")].status} {.metadata.labels.kubernetes\.io/arch}`)

	n.run(t, n.name, "terminationGracePeriodSeconds: 3600"+greeter)
	assert.Equal(t, dockertest.HostIP, n.awaitPhase(t, n.name, v1.PodRunning).Status.HostIP)
	n.awaitOutput(t, "hello, value-of-shared\n", "logs", n.name)
	assert.Empty(t, n.kubectl(t, "logs", n.name, "--tail=0"))
	assert.Equal(t, "done\n", n.kubectl(t, "exec", n.name, "--", "finish"))
	n.awaitOutput(t, "Pod spec.containers{app}", "get", "events", "--field-selector=reason=Started,involvedObject.name="+n.name,
		"-o", "jsonpath={.items[*].involvedObject['kind', 'fieldPath']}")

	n.kubectl(t, "delete", "pod", n.name, "--timeout="+patience.String())
	eventually(t, func(t *assert.CollectT) { assert.Zero(t, engine.held()) })

	seen.testFrozenEngine(t, n, gate)
	assert.Zero(t, n.kubelet.Interrupt())
}
