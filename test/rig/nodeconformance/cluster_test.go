package nodeconformance

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podbridge/podbridge/test/rig/cluster"
)

// TestClusterConformance runs the [Conformance] tests in a cluster whose two workers are virtual.
func TestClusterConformance(t *testing.T) {
	checkFlags(t, "docker", "nomad")
	c := cluster.Require(t)
	startWorkers(t, c)
	recordEvents(t, c)
	suite{
		program: "cluster-suite/e2e.test",
		has:     func(test string) bool { return strings.Contains(test, "[Conformance]") },
		size:    424,
	}.run(t, c.Build, "--kubeconfig", c.Kubeconfig, "--kubectl-path", cluster.Tools("bin/kubectl"))
}

// startWorkers leaves the node "real" only as the control plane's way to the pods.
func startWorkers(t *testing.T, c *cluster.Cluster) {
	machines := []string{*backend + "-1", *backend + "-2"}
	nodes := []string{"virtual-" + machines[0], "virtual-" + machines[1]}
	c.Start(t, append(machines, "real")...)
	_, err := c.Kubectl("", "taint", "node", "real", "--overwrite", "node-role.kubernetes.io/control-plane:NoSchedule")
	require.NoError(t, err)

	cluster.PushBaseImages(t, machines...)
	for name, image := range clusterImages() {
		cluster.PushImage(t, name, image, machines...)
	}
	for name, image := range aggregatorImages() {
		cluster.PushImage(t, name, image)
	}

	c.Stop(t, nodes...)
	c.Start(t, nodes...)
	all, err := c.Kubectl("", "get", "nodes", "--output=jsonpath={.items[*].metadata.name}")
	require.NoError(t, err)
	require.ElementsMatch(t, append(nodes, "real"), strings.Fields(all), "the cluster has another test's nodes: run `scripts/cluster down`")
	c.InstallNetwork(t, nodes, machines)
}

// recordEvents keeps the cluster's events, which go with each test's namespace.
func recordEvents(t *testing.T, c *cluster.Cluster) {
	log, err := os.OpenFile(filepath.Join(*outDir, "events.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	require.NoError(t, err)
	var watching sync.WaitGroup
	t.Cleanup(watching.Wait)
	watching.Go(func() {
		defer log.Close()
		// The API server ends a watch after half an hour or more.
		wait.UntilWithContext(t.Context(), func(ctx context.Context) {
			cmd := exec.CommandContext(ctx, cluster.Tools("bin/kubectl"), "--kubeconfig", c.Kubeconfig, "get", "events", "--all-namespaces", "--watch",
				`--output=jsonpath={.lastTimestamp} {.metadata.namespace}/{.involvedObject.name} {.reason}: {.message}{"\n"}`)
			cmd.Stdout = log
			var ended *exec.ExitError
			if err := cmd.Run(); err != nil && !errors.As(err, &ended) && ctx.Err() == nil {
				t.Errorf("the cluster's events are not recorded: %v", err)
			}
		}, time.Second)
	})
}
