package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/docker/dockertest"
	"github.com/podbridge/podbridge/test/rig/servers"
	"github.com/podbridge/podbridge/zun/zuntest"
)

// TestE2EOperation shows what an operator meets. Its tests take turns, since one counts the
// API server's watches.
func TestE2EOperation(t *testing.T) {
	c := startCluster(t)
	c.kubectl(t, "create", "secret", "generic", "shared", "--from-literal=KEY=value-of-shared")
	t.Run("manifests", c.testManifests)
	t.Run("rights", c.testRights)
	t.Run("port", c.testPort)
	t.Run("admission", c.testAdmission)
	t.Run("watches", c.testWatches)
	t.Run("upgrade", c.testUpgrade)
	t.Run("missing abilities", c.testMissingAbilities)
}

func (c *cluster) testManifests(t *testing.T) {
	c.kubectl(t, "label", "namespace", "kube-system", "pod-security.kubernetes.io/warn=restricted")
	c.kubectl(t, "apply", "--warnings-as-errors", "--validate=strict", "-f", "../deploy/deployment.yaml")

	c.apply(t, `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: agent, image: agent}]}}}}`)
	assert.Contains(t, c.kubectl(t, "patch", "daemonset", "agent", "--patch-file", "../deploy/off-virtual-nodes.yaml", "-o", "yaml"), "NotIn")
}

var secretWatches = regexp.MustCompile(`(?m)^apiserver_longrunning_requests\{.*resource="secrets",scope="(\w+)".*verb="WATCH".* (\d+)$`)

// watchesOfSecrets returns how many watches there are of a single Secret, and of all.
func (c *cluster) watchesOfSecrets(t require.TestingT) (single, all string) {
	metrics, err := c.Kubectl("", "get", "--raw", "/metrics")
	require.NoError(t, err)
	counts := map[string]string{"resource": "0"}
	for _, m := range secretWatches.FindAllStringSubmatch(metrics, -1) {
		counts[m[1]] = m[2]
	}
	return counts["resource"], counts["cluster"]
}

func (c *cluster) testWatches(t *testing.T) {
	_, before := c.watchesOfSecrets(t)
	awaitWatches := func(want string) {
		eventually(t, func(t *assert.CollectT) {
			single, all := c.watchesOfSecrets(t)
			assert.Equal(t, []string{want, before}, []string{single, all})
		})
	}
	engine := startEngine(t, dockertest.Options{})
	n := c.startNode(t, "watcher", []string{"DOCKER_HOST=" + engine.host}, "--backend", "docker")
	awaitWatches("0")
	for _, name := range []string{"first", "second"} {
		n.run(t, name, greeter)
		n.awaitPhase(t, name, v1.PodRunning)
	}
	awaitWatches("1")
	n.kubectl(t, "delete", "pod", "first", "second")
	awaitWatches("0")
}

// A replica is one of the processes that stand for a node.
type replica struct {
	*servers.Process
	listen, health string
}

// startReplica returns once the process has joined the election.
func (n *node) startReplica(t *testing.T, args ...string) replica {
	t.Helper()
	r := replica{listen: freeAddress(t), health: freeAddress(t)}
	n.grant(t, n.name)
	r.Process = startProgram(t, commandProgram, append([]string{"KUBECONFIG=" + n.kubeletConfig}, n.env...),
		slices.Concat(noRegistry(t), []string{"--node", n.name, "--as-node", "--listen", r.listen, "--health-listen", r.health}, args)...)
	awaitLog(t, r.Process, "INFO standing by ")
	return r
}

func (r replica) get(t *testing.T, path string) string {
	t.Helper()
	code, body := get(t, http.DefaultClient, "http://"+r.health+path, "")
	return fmt.Sprint(code, " ", body)
}

// testUpgrade replaces a leader as a Deployment does.
func (c *cluster) testUpgrade(t *testing.T) {
	engine := startEngine(t, dockertest.Options{})
	n := &node{cluster: c, name: "upgraded", env: []string{"DOCKER_HOST=" + engine.host}}
	flags := []string{"--backend=docker", "--arch=arm64", "--node-taint=team=a:PreferNoSchedule"}
	old := n.startReplica(t, append(flags, "--node-label=release=old,dropped=soon")...)
	awaitLog(t, old.Process, "INFO ready ")
	describe := []string{"get", "node", n.name, "-o",
		`jsonpath={.metadata.labels.release},{.metadata.labels.dropped} {.status.nodeInfo['architecture','kubeletVersion']} {.spec.taints[0:2].key}`}
	assert.Regexp(t, `^old,soon arm64 v1\.\d+\.\d+\+podbridge team virtual-kubelet.io/provider$`, n.kubectl(t, describe...))
	n.run(t, "survivor", greeter)
	pod := n.awaitPhase(t, "survivor", v1.PodRunning)
	held := engine.held()

	for _, line := range []string{
		"podbridge_leader 1", `podbridge_backend_calls_total{operation="Create"} 1`, `podbridge_backend_throttles_total{operation="Create"} 0`,
		`podbridge_backend_call_duration_seconds_count{operation="Create"} 1`, `podbridge_findings_total{code=`,
	} {
		eventually(t, func(c *assert.CollectT) { assert.Contains(c, old.get(t, "/metrics"), "\n"+line) })
	}

	// A release that can't reach the back end never gets ready, so its rollout stops here.
	misled := &node{cluster: c, name: n.name, env: []string{"DOCKER_HOST=" + strings.Replace(serve(t, http.NotFoundHandler()), "http", "tcp", 1)}}
	broken := misled.startReplica(t, flags...)
	assert.Equal(t, "503 the back end does not answer\n", broken.get(t, "/readyz"))
	assert.Zero(t, broken.Interrupt())

	next := n.startReplica(t, append(flags, "--node-label=release=new")...)
	for _, path := range []string{"/healthz", "/readyz"} {
		assert.Equal(t, "200 ok", old.get(t, path))
		assert.Equal(t, "200 ok", next.get(t, path))
	}
	assert.Contains(t, next.get(t, "/metrics"), "\npodbridge_leader 0")
	assert.NotContains(t, next.get(t, "/metrics"), `operation="List"`, "one that stands by runs no provider")

	holder := []string{"get", "lease", "-n", "kube-system", "podbridge-" + n.name, "-o", "jsonpath={.spec.holderIdentity}"}
	oldHolder := n.kubectl(t, holder...)
	assert.Zero(t, old.Interrupt())
	assert.NotEqual(t, oldHolder, n.kubectl(t, holder...), "it gave the Lease up")
	awaitLog(t, next.Process, "INFO ready ")
	assert.Regexp(t, "^new, arm64 ", n.kubectl(t, describe...))
	assert.Contains(t, next.get(t, "/metrics"), "\n"+`podbridge_pods{phase="Running"} 1`)
	n.awaitOutput(t, "hello, value-of-shared\n", "logs", "survivor")
	assert.Equal(t, pod.Status.ContainerStatuses, n.get(t, "survivor").Status.ContainerStatuses)
	assert.Equal(t, held, engine.held())
}

// testMissingAbilities uses Zun's capsules, which have none of kubectl's streams.
func (c *cluster) testMissingAbilities(t *testing.T) {
	n := c.startZunNode(t, "unable", zuntest.New(zuntest.Options{}))
	n.run(t, "unable", greeter)
	n.awaitPhase(t, "unable", v1.PodRunning)
	for command, want := range map[string]string{
		"attach unable": "capsule.* has no attach",
		"debug -i unable --image=app --profile=baseline": "Warning: container .*ephemeral container",
		"exec unable -- true":                            "capsule.* has no exec",
		"port-forward --address=127.0.0.1 unable :80":    "routeToPods",
	} {
		n.startSession(t, strings.Fields(command)...).awaitLine(t, want)
	}
	code, body := get(t, selfSigned, "https://"+n.listen+"/metrics/resource", n.Token)
	assert.Equal(t, http.StatusBadRequest, code)
	assert.Contains(t, body, "capsule")
}
