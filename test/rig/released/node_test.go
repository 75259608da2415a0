package released

// This file is compiled in the released commits too, so it may use only the API that all of them have.

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/eci/eciclient"
	"github.com/podbridge/podbridge/hyper/hyperclient"
	"github.com/podbridge/podbridge/manifest"
	"github.com/podbridge/podbridge/nomad/nomadclient"
	"github.com/podbridge/podbridge/provider"
	"github.com/podbridge/podbridge/zun/zunclient"
)

const (
	cluster      = "released"
	pollInterval = time.Second
	patience     = 5 * time.Minute
	// orderVariable holds the order for TestCreateOnOrder, as JSON.
	orderVariable = "PODBRIDGE_RELEASED_ORDER"
)

// An order says which pod to run where.
type order struct {
	Backend, NomadDriver, Node string
	// Env holds the back end's variables.
	Env map[string]string
	// Settings is JSON for the Translate settings of Zun's client.
	Settings string
	// Manifest holds a pod and its objects.
	Manifest string
	// Result is the file for the pod as it runs, and its workload.
	Result string
}

func (o order) connect() (backend.Backend, error) {
	getenv := func(name string) string { return o.Env[name] }
	switch o.Backend {
	case "docker", "hyper":
		fromEnv := hyperclient.ConfigFromEnv
		if o.Backend == "hyper" {
			fromEnv = hyperclient.HyperShConfigFromEnv
		}
		cfg, envErr := fromEnv(getenv)
		cfg.Cluster, cfg.Node = cluster, o.Node
		client, err := hyperclient.New(cfg)
		return client, errors.Join(envErr, err)
	case "nomad":
		cfg, envErr := nomadclient.ConfigFromEnv(getenv)
		cfg.Cluster, cfg.Node, cfg.Translate.Driver = cluster, o.Node, o.NomadDriver
		client, err := nomadclient.New(cfg)
		return client, errors.Join(envErr, err)
	case "eci":
		cfg, envErr := eciclient.ConfigFromEnv(getenv)
		cfg.Cluster, cfg.Node = cluster, o.Node
		client, err := eciclient.New(cfg)
		return client, errors.Join(envErr, err)
	default:
		cfg, envErr := zunclient.ConfigFromEnv(getenv)
		cfg.Cluster, cfg.Node = cluster, o.Node
		if o.Settings != "" {
			envErr = errors.Join(envErr, json.Unmarshal([]byte(o.Settings), &cfg.Translate))
		}
		client, err := zunclient.New(cfg)
		return client, errors.Join(envErr, err)
	}
}

// startNode runs a provider until the test ends. It returns the order's pod too, and does not create it.
func (o order) startNode(t *testing.T, cfg provider.Config) (backend.Backend, *provider.Provider, *v1.Pod) {
	b, err := o.connect()
	require.NoError(t, err)
	pods, err := manifest.Parse("pod.yaml", []byte(o.Manifest))
	require.NoError(t, err)
	cfg.Node.Cluster, cfg.Node.Name = cluster, o.Node
	cfg.Source, cfg.PollInterval = provider.StaticSource(pods[0].Sources), pollInterval
	p, err := provider.New(b, cfg)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = p.Run(ctx) }) // It only ends with ctx.
	t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	return b, p, pods[0].Pod
}

// createAndAwait gives the provider the pod, and returns it once it is ready.
func createAndAwait(t *testing.T, p *provider.Provider, pod *v1.Pod) (ready *v1.Pod) {
	require.NoError(t, p.CreatePod(t.Context(), pod))
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		var err error
		ready, err = p.GetPod(t.Context(), pod.Namespace, pod.Name)
		require.NoError(c, err)
		require.NotEmpty(c, ready.Status.ContainerStatuses)
		for _, container := range ready.Status.ContainerStatuses {
			require.True(c, container.Ready, "%s: %+v", ready.Status.Message, container)
		}
	}, patience, 100*time.Millisecond)
	return ready
}

func TestCreateOnOrder(t *testing.T) {
	text := os.Getenv(orderVariable)
	if text == "" {
		t.Skip("the other tests run this one in the released commits")
	}
	var o order
	require.NoError(t, json.Unmarshal([]byte(text), &o))
	b, p, pod := o.startNode(t, provider.Config{})
	pod = createAndAwait(t, p, pod)
	workloads, err := b.List(t.Context())
	require.NoError(t, err)
	require.Len(t, workloads, 1)
	result, err := json.Marshal(map[string]any{"Pod": pod, "Workload": workloads[0]})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(o.Result, result, 0o600))
}
