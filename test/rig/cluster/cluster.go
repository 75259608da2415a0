// Package cluster gives tests the cluster that scripts/cluster runs: a control plane, and machines that each have a
// network stack of their own. A test starts the machines that it needs, and they run until the cluster goes down.
package cluster

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/test/rig/lab"
)

// Addresses holds each machine's address, as scripts/cluster gives them.
var Addresses = map[string]string{
	"real": "10.0.2.10", "docker-1": "10.0.2.11", "docker-2": "10.0.2.12", "nomad-1": "10.0.2.21", "nomad-2": "10.0.2.22",
}

// KubeletIP is the address of the virtual kubelets. It lies in the range of the node "real".
const KubeletIP = "10.244.0.254"

// Patience bounds a wait for the machines, which share this one's processors.
const Patience = 10 * time.Minute

// Cluster is a control plane that is up. The test runs in its network namespace.
type Cluster struct {
	// Dir holds the parts' logs, each as PART.log.
	Dir string
	// Kubeconfig is the path of an administrator's kubeconfig.
	Kubeconfig string
	// Build names the kubelet and the agent that were built from the checkout.
	Build string

	root, agentImage string
}

// Require builds the kubelet and the agent, and returns the cluster. It skips a test that does not run under scripts/cluster.
func Require(t testing.TB) *Cluster {
	t.Helper()
	dir := os.Getenv("PODBRIDGE_CLUSTER")
	if dir == "" {
		t.Skip("needs the cluster: run `make e2e-network`, or this test under `scripts/cluster run`")
	}
	_, file, _, _ := runtime.Caller(0)
	c := &Cluster{Dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig"), root: filepath.Join(file, "../../../..")}
	c.must(t, "build")
	agent := Digest(t, filepath.Join(dir, "agent/usr/local/bin/podbridge-network"))
	c.Build = Digest(t, filepath.Join(dir, "podbridge-kubelet")) + "-" + agent
	// A machine pulls only a tag that it lacks.
	c.agentImage = "registry.lab/podbridge-network:" + agent
	return c
}

// Digest returns a short name for the content of a file.
func Digest(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return fmt.Sprintf("%.6x", sha256.Sum256(data))
}

// Start starts those of the machines, kubelets and servers that do not run, and waits for them.
func (c *Cluster) Start(t testing.TB, parts ...string) {
	t.Helper()
	c.must(t, append([]string{"start"}, parts...)...)
}

// Stop kills machines, kubelets or servers.
func (c *Cluster) Stop(t testing.TB, parts ...string) {
	t.Helper()
	c.must(t, append([]string{"stop"}, parts...)...)
}

// Sh runs shell text as root on a machine, and returns what it printed on both streams.
func (c *Cluster) Sh(machine, text string) (string, error) { return c.script("sh", machine, text) }

func (c *Cluster) must(t testing.TB, args ...string) {
	t.Helper()
	_, err := c.script(args...)
	require.NoError(t, err)
}

func (c *Cluster) script(args ...string) (string, error) {
	return output(exec.Command(filepath.Join(c.root, "scripts/cluster"), args...))
}

// Kubectl runs kubectl as the administrator, with stdin as its input, and returns its standard output.
func (c *Cluster) Kubectl(stdin string, args ...string) (string, error) {
	cmd := exec.Command("kubectl", append([]string{"--kubeconfig", c.Kubeconfig, "--cache-dir", filepath.Join(c.Dir, "cache")}, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	return output(cmd)
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

// PushImage puts an image in the registry, and has the engines of these machines pull it.
func PushImage(t testing.TB, image string, spec lab.Image, machines ...string) {
	t.Helper()
	lab.Push(t, image, spec)
	var pulls sync.WaitGroup
	errs := make([]error, len(machines))
	for i, machine := range machines {
		pulls.Go(func() { errs[i] = (&lab.Lab{DockerHost: "tcp://" + Addresses[machine] + ":2375"}).Pull(image) })
	}
	pulls.Wait()
	require.NoError(t, errors.Join(errs...))
}

// PushBaseImages pushes the images that the back ends themselves need for a pod.
func PushBaseImages(t testing.TB, machines ...string) {
	t.Helper()
	pause := lab.Image{Layers: []string{Tools("lab/images/pause")}, User: "65535:65535", Entrypoint: []string{"/pause"}}
	PushImage(t, "registry.k8s.io/pause:3.10.1", pause, machines...)
	PushImage(t, lab.Busybox, lab.Image{Layers: []string{lab.BusyboxLayer()}, Cmd: []string{"sh"}}, machines...)
}

// Tools returns a path below $PODBRIDGE_TOOLS.
func Tools(path string) string { return filepath.Join(os.Getenv("PODBRIDGE_TOOLS"), path) }
