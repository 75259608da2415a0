package cluster

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/test/rig/lab"
)

// InstallNetwork takes a user's steps: it pushes the agent's image, and applies deploy/network.yaml for each virtual node.
// It waits until the node "real" and these machines have joined, and the nodes have their addresses.
// All but the first machine pull the image by themselves.
func (c *Cluster) InstallNetwork(t testing.TB, nodes, machines []string) {
	t.Helper()
	PushImage(t, c.agentImage, lab.Image{
		Layers:     []string{Tools("cluster/agent"), filepath.Join(c.Dir, "agent")},
		Entrypoint: []string{"/usr/local/bin/podbridge-network"},
	}, machines[0])
	for _, node := range nodes {
		_, err := c.Kubectl(c.networkManifest(t, node), "apply", "-f", "-")
		require.NoError(t, err)
	}
	c.AwaitPeers(t, append([]string{"real"}, machines...))
	for _, node := range nodes {
		c.NodeAddress(t, node)
	}
}

// NodeAddress waits until a virtual node has a machine's address, at which the API server reaches its kubelet.
func (c *Cluster) NodeAddress(t testing.TB, node string) (address string) {
	t.Helper()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		var err error
		address, err = c.Kubectl("", "get", "node", node, `--output=jsonpath={.status.addresses[?(@.type=="InternalIP")].address}`)
		require.NoError(collect, err)
		require.Regexp(collect, `^10\.208\.\d+\.1$`, address)
		_, err = c.Kubectl("", "get", "--request-timeout=20s", "--raw", "/api/v1/nodes/"+node+"/proxy/healthz")
		require.NoError(collect, err)
	}, Patience, 3*time.Second)
	return address
}

// AwaitPeers waits until each of the machines has an agent that says it is ready.
func (c *Cluster) AwaitPeers(t testing.TB, machines []string) {
	t.Helper()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		peers, err := c.Kubectl("", "get", "peers", "--namespace=podbridge-network", "--no-headers",
			"--output=custom-columns=:.spec.endpoint,:.status.ready,:.status.problem")
		require.NoError(collect, err)
		for _, machine := range machines {
			assert.Regexp(collect, Addresses[machine]+`:\d+ +true`, peers, machine)
		}
	}, Patience, 5*time.Second)
}

// RemoveNetwork deletes what InstallNetwork applied.
func (c *Cluster) RemoveNetwork(t testing.TB, nodes []string) {
	t.Helper()
	for _, node := range nodes {
		_, err := c.Kubectl(c.networkManifest(t, node), "delete", "--ignore-not-found", "--timeout="+Patience.String(), "-f", "-")
		require.NoError(t, err)
	}
}

// networkManifest makes the two changes that the manifest's first lines ask for.
func (c *Cluster) networkManifest(t testing.TB, node string) string {
	t.Helper()
	manifest, err := os.ReadFile(filepath.Join(c.root, "deploy/network.yaml"))
	require.NoError(t, err)
	return strings.NewReplacer("registry.example.com/podbridge-network:1", c.agentImage, "virtual-1", node).Replace(string(manifest))
}
