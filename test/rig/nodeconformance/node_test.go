package nodeconformance

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/test/rig/cluster"
	"github.com/podbridge/podbridge/test/rig/lab"
	"github.com/podbridge/podbridge/test/rig/servers"
)

// TestNodeConformance runs the [NodeConformance] tests on one node in the lab.
func TestNodeConformance(t *testing.T) {
	checkFlags(t, "docker", "nomad", "kubelet")
	l := lab.Require(t)
	command(t, "suite/build", cluster.Tools(""))
	for name, image := range nodeImages() {
		l.PushImage(t, name, image)
	}
	k := l.StartKubernetes(t)
	build := startNode(t, l, k, *backend, lab.NodeName(*backend), *outDir)
	suite{
		program: "node-suite/e2e.test",
		has: func(test string) bool {
			return strings.Contains(test, "[NodeConformance]") && !strings.Contains(test, "[Slow]")
		},
		size: 160,
	}.run(t, build, "--kubeconfig", k.Kubeconfig)
}

func command(t testing.TB, program string, args ...string) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	require.NoError(t, err, "%s: %s", program, out)
}

// startNode starts the real kubelet, or podbridge-kubelet as the checkout has it.
// Of the latter it returns a name for the build, and puts the log in the folder out.
func startNode(t testing.TB, l *lab.Lab, k *lab.Kubernetes, backend, node, out string) (build string) {
	if backend == "kubelet" {
		l.StartKubelet(t, k, node, "10.0.2.15")
		return ""
	}
	dir := servers.Dir(t)
	program, config := filepath.Join(dir, "podbridge-kubelet"), filepath.Join(dir, "settings.yaml")
	command(t, "go", "build", "-C", "../../../host/cmd/podbridge-kubelet", "-buildvcs=false", "-ldflags=-w", "-o", program)
	settings, err := os.ReadFile("testdata/settings.yaml")
	require.NoError(t, err)
	variables := map[string]string{"API_SERVER": k.GuestAddr, "REGISTRY": lab.Registry}
	require.NoError(t, os.WriteFile(config, []byte(os.Expand(string(settings), func(name string) string { return variables[name] })), 0o644))

	kubelet := servers.Start(t, dir, []string{"KUBECONFIG=" + k.Kubeconfig, "DOCKER_HOST=" + l.DockerHost, "NOMAD_ADDR=" + l.NomadAddr},
		program, "--backend", backend, "--node", node, "--config", config, "--listen", fmt.Sprintf("127.0.0.1:%d", servers.FreePorts(t, 1)[0]))
	t.Logf("while it runs: KUBECONFIG=%s, and the kubelet's log is %s", k.Kubeconfig, kubelet.LogPath())
	t.Cleanup(func() {
		assert.NoError(t, k.Drain(node))
		// A pod may leave the API server before its workload has gone.
		assert.EventuallyWithT(t, func(c *assert.CollectT) {
			held, err := l.Held(node)
			assert.NoError(c, err)
			assert.Empty(c, held, "the node's pods are deleted, and these stay")
		}, lab.Patience, 3*time.Second)
		assert.NoError(t, os.WriteFile(filepath.Join(out, "kubelet.log"), []byte(kubelet.Output()), 0o644))
	})
	require.NoError(t, kubelet.Await(func() error {
		_, err := k.Kubectl("", "wait", "--for=create", "--for=condition=Ready", "node/"+node, "--timeout=5s")
		return err
	}))
	_, err = k.Kubectl("", "taint", "node", node, "virtual-kubelet.io/provider-")
	require.NoError(t, err)
	return cluster.Digest(t, program)
}
