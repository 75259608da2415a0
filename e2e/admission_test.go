package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
)

// testAdmission shows the refusals that come from the cluster around a pod.
func (c *cluster) testAdmission(t *testing.T) {
	engine := standInEngine(t)
	n := c.startNode(t, "admitting", []string{"DOCKER_HOST=" + engine.host}, "--backend", "docker")
	run := func(name, meta, spec string) {
		n.apply(t, strings.Replace(n.manifest(name, spec+"\ncontainers: [{name: app, image: registry.example.com/app:1, args: [wait]}]"),
			"{name: "+name+"}", "{name: "+name+", "+meta+"}", 1))
	}
	awaitRefusal := func(name, why string) {
		pod := n.await(t, name, "refused", func(p *v1.Pod) bool { return p.Status.Reason == "Refused" || p.Status.Phase == v1.PodRunning }).Object
		assert.Contains(t, pod.Status.Message, why)
		assert.Empty(t, engine.running(t, pod))
	}

	const daemon = "ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: agent, controller: true}]"
	run("agent", daemon, "tolerations: [{operator: Exists}]")
	awaitRefusal("agent", "DaemonSet")
	run("invited", daemon, "tolerations: [{key: virtual-kubelet.io/provider, operator: Exists}]")
	n.awaitPhase(t, "invited", v1.PodRunning)

	run("earlier", "labels: {tier: db}", "restartPolicy: Always")
	earlier := n.awaitPhase(t, "earlier", v1.PodRunning)
	n.apply(t, "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {matchLabels: {tier: db}}}}")
	n.awaitOutput(t, "NetworkPolicy closed", "get", "events", "--field-selector=type=Warning,involvedObject.name=earlier")
	run("later", "labels: {tier: db}", "restartPolicy: Always")
	awaitRefusal("later", "NetworkPolicy closed")
	assert.NotEmpty(t, engine.running(t, earlier))

	n.kubectl(t, "delete", "networkpolicy", "closed")
	n.awaitPhase(t, "later", v1.PodRunning)
}

// testRoom shows what the node has for pods, and that it takes no more.
func (c *cluster) testRoom(t *testing.T) {
	n := c.startNode(t, "roomy", []string{"DOCKER_HOST=" + standInEngine(t).host}, "--backend", "docker", "--max-pods=9", "--system-reserved=cpu=1")
	n.kubectl(t, "patch", "node", n.name, "--subresource=status", "-p", `{"status": {"capacity": {"example.com/dongle": "2"}}}`)
	allocatable := []string{"get", "node", n.name, "-o", "jsonpath={.status.allocatable}"}
	const want = `{"cpu":"7","ephemeral-storage":"90Gi","example.com/dongle":"2","memory":"31202Mi","pods":"9"}`
	n.awaitOutput(t, want, allocatable...)
	assert.Zero(t, n.kubelet.Interrupt())
	n.start(t)
	n.awaitOutput(t, want, allocatable...)

	for _, pod := range []struct{ name, limits, reason string }{
		{"fits", "cpu: 6, example.com/dongle: 2", ""},
		{"no-dongle", "example.com/dongle: 1", "OutOfexample.com/dongle"},
		{"no-cpu", "cpu: 1001m", "OutOfcpu"},
		{"last-cpu", "cpu: 1", ""},
	} {
		n.run(t, pod.name, "containers: [{name: app, image: registry.example.com/app:1, args: [wait], resources: {limits: {"+pod.limits+"}}}]")
		assert.Equal(t, pod.reason, n.await(t, pod.name, "judged", func(p *v1.Pod) bool { return ready(p) || finished(p) }).Object.Status.Reason)
	}
}
