package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/test/rig/servers"
)

// programsEnv names a folder that holds the programs already. scripts/check-consumer sets it.
const programsEnv = "PODBRIDGE_E2E_PROGRAMS"

// The programs, by their folders. Each is built once for all tests.
const (
	commandProgram = "../host/cmd/podbridge-kubelet"
	wholeProgram   = "../host/examples/whole"
	partsProgram   = "../host/examples/parts"
)

var programs struct {
	sync.Mutex
	dir string
}

func TestMain(m *testing.M) {
	m.Run()
	if programs.dir != "" {
		os.RemoveAll(programs.dir)
	}
}

func build(t testing.TB, folder string) string {
	t.Helper()
	if dir := os.Getenv(programsEnv); dir != "" {
		return filepath.Join(dir, filepath.Base(folder))
	}
	programs.Lock()
	defer programs.Unlock()
	if programs.dir == "" {
		dir, err := os.MkdirTemp("", "podbridge-e2e")
		require.NoError(t, err)
		programs.dir = dir
		require.NoError(t, os.Chmod(dir, 0o755)) // The programs may be run as another user.
	}
	path := filepath.Join(programs.dir, filepath.Base(folder))
	if _, err := os.Stat(path); err != nil {
		// The tag is that of deploy/Dockerfile.
		out, err := exec.Command("go", "build", "-C", folder, "-tags=grpcnotrace", "-ldflags=-w", "-o", path).CombinedOutput()
		require.NoError(t, err, "building %s: %s", folder, out)
		require.NoError(t, os.Chmod(path, 0o755))
	}
	return path
}

func startProgram(t testing.TB, folder string, env []string, args ...string) *servers.Process {
	t.Helper()
	p := servers.Start(t, servers.Dir(t), env, build(t, folder), args...)
	// With GOFLAGS=-race the program is built with the detector too.
	t.Cleanup(func() { assert.NotRegexp(t, "DATA RACE|(?m)^panic:", p.Output()) })
	return p
}

// startKubelet runs podbridge-kubelet, and waits until it says that it is ready.
func startKubelet(t testing.TB, env []string, args ...string) *servers.Process {
	t.Helper()
	if args[slices.Index(args, "--backend")+1] != "web" {
		args = append(noRegistry(t), args...)
	}
	p := startProgram(t, commandProgram, env, args...)
	awaitLog(t, p, "INFO ready ")
	return p
}

// noRegistry keeps image look-ups on this machine. A test's own --config comes later, and wins.
func noRegistry(t testing.TB) []string {
	config := filepath.Join(servers.Dir(t), "mirrors.yaml")
	require.NoError(t, os.WriteFile(config, []byte(`registryMirrors: {"*": ["http://`+freeAddress(t)+`"]}`), 0o644))
	return []string{"--config", config}
}

func awaitLog(t testing.TB, p *servers.Process, text string) {
	t.Helper()
	require.NoError(t, p.Await(func() error {
		if out := p.Output(); !strings.Contains(out, text) {
			return fmt.Errorf("it printed: %s", out)
		}
		return nil
	}))
}

// node is a virtual node: podbridge-kubelet, registered with a cluster.
type node struct {
	*cluster
	name, listen string
	env, args    []string
	kubelet      *servers.Process
}

func (c *cluster) startNode(t testing.TB, name string, env []string, args ...string) *node {
	t.Helper()
	n := &node{cluster: c, name: name, listen: freeAddress(t), env: env, args: args}
	c.grant(t, name)
	n.start(t)
	return n
}

func (n *node) start(t testing.TB) {
	t.Helper()
	n.kubelet = startKubelet(t,
		append([]string{"KUBECONFIG=" + n.kubeletConfig}, n.env...),
		append([]string{"--node", n.name, "--as-node", "--listen", n.listen}, n.args...)...)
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
