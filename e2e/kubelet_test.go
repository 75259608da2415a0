package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/internal/rig/servers"
)

// binDir holds the example's binary, which is built once for all tests.
var binDir string

func TestMain(m *testing.M) {
	m.Run()
	if binDir != "" {
		os.RemoveAll(binDir)
	}
}

var buildExample = sync.OnceValues(func() (path string, err error) {
	if binDir, err = os.MkdirTemp("", "podbridge-e2e"); err != nil {
		return "", err
	}
	path = filepath.Join(binDir, "example-kubelet")
	if out, err := exec.Command("go", "build", "-C", "../examples/kubelet", "-o", path).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building examples/kubelet: %w\n%s", err, out)
	}
	// It may be run as another user.
	if err := os.Chmod(binDir, 0o755); err != nil {
		return "", err
	}
	return path, os.Chmod(path, 0o755)
})

// startExample runs examples/kubelet, and waits until it says that it is ready.
func startExample(t testing.TB, env []string, args ...string) *servers.Process {
	t.Helper()
	program, err := buildExample()
	require.NoError(t, err)
	p := servers.Start(t, servers.Dir(t), env, program, args...)
	// With GOFLAGS=-race the example is built with the detector too.
	t.Cleanup(func() { assert.NotRegexp(t, "DATA RACE|(?m)^panic:", p.Output()) })
	require.NoError(t, p.Await(func() error {
		if out := p.Output(); !strings.Contains(out, "INFO ready ") {
			return fmt.Errorf("it printed: %s", out)
		}
		return nil
	}))
	return p
}

// node is a virtual node: examples/kubelet, registered with a cluster.
type node struct {
	*cluster
	name, listen string
	env, args    []string
	kubelet      *servers.Process
}

func (c *cluster) startNode(t testing.TB, name string, env []string, args ...string) *node {
	t.Helper()
	n := &node{cluster: c, name: name, listen: freeAddress(t), env: env, args: args}
	n.start(t)
	return n
}

func (n *node) start(t testing.TB) {
	t.Helper()
	n.kubelet = startExample(t,
		append([]string{"KUBECONFIG=" + n.kubeletConfig}, n.env...),
		append([]string{"--node", n.name, "--listen", n.listen}, n.args...)...)
}

// run applies a pod that is bound to the node. The spec is YAML.
func (n *node) run(t testing.TB, name, spec string) {
	t.Helper()
	n.apply(t, n.manifest(name, spec))
}

func (n *node) manifest(name, spec string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {name: %s}\nspec:\n  nodeName: %s\n  %s\n",
		name, n.name, strings.ReplaceAll(strings.TrimSpace(spec), "\n", "\n  "))
}

func freeAddress(t testing.TB) string {
	return fmt.Sprintf("127.0.0.1:%d", servers.FreePorts(t, 1)[0])
}

func inParallel(t *testing.T, tests map[string]func(*testing.T)) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}
