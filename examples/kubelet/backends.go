package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	vknode "github.com/virtual-kubelet/virtual-kubelet/node"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/yaml"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/eci/eciclient"
	"github.com/podbridge/podbridge/hyper/hyperclient"
	"github.com/podbridge/podbridge/nomad/nomadclient"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
	"github.com/podbridge/podbridge/web"
	"github.com/podbridge/podbridge/zun/zunclient"
)

// podProvider is what a provider.Provider and a web.Watcher have in common.
type podProvider interface {
	vknode.PodLifecycleHandler
	vknode.PodNotifier
	web.Logger
	web.Node
	Exec(ctx context.Context, namespace, pod, container string, argv []string, streams backend.Streams) (int, error)
}

// newProvider returns the running provider for --backend.
func newProvider(ctx context.Context, group *errgroup.Group, o *options, c *cluster) (podProvider, error) {
	if o.backend == "web" {
		return newWebProvider()
	}
	node := o.config.Node
	node.Name, node.IP = o.node, cmp.Or(node.IP, o.listen.Addr().String())
	b, err := newBackend(o, &node)
	if err != nil {
		return nil, err
	}
	if node.Allocatable == nil {
		// It stands in for a missing limit in the downward API.
		if node.Allocatable, err = b.Capacity(ctx); err != nil {
			slog.Warn("the back end's capacity is unknown", "error", err)
		}
	}
	p, err := provider.New(b, provider.Config{
		Node:    node,
		Policy:  o.config.Policy,
		Source:  c,
		Pods:    c.pod,
		OnEvent: c.publish,
		Logger:  slog.Default(),
	})
	if err != nil {
		return nil, err
	}
	group.Go(func() error { return p.Run(ctx) })
	return p, nil
}

func newWebProvider() (podProvider, error) {
	cfg, err := web.ConfigFromEnv(os.Getenv)
	if err != nil {
		return nil, err
	}
	client, err := web.New(cfg)
	if err != nil {
		return nil, err
	}
	return client.Watch(web.WatchOptions{OnError: func(err error) { slog.Warn("asking the broker failed", "error", err) }}), nil
}

// newBackend connects to --backend. Keep the case that you need, and the other SDKs
// leave your binary. A cluster's name from the back end's variables goes into node.
func newBackend(o *options, node *plan.Node) (backend.Backend, error) {
	own := func(cluster string) (string, string) {
		node.Cluster = cmp.Or(node.Cluster, cluster)
		return node.Cluster, node.Name
	}
	switch o.backend {
	case "nomad":
		cfg, err := nomadclient.ConfigFromEnv(os.Getenv)
		if err := errors.Join(err, overlay(o, o.config.Nomad, &cfg.Translate)); err != nil {
			return nil, err
		}
		cfg.Translate.Driver = cmp.Or(o.nomadDriver, cfg.Translate.Driver)
		cfg.Cluster, cfg.Node = own(cfg.Cluster)
		return nomadclient.New(cfg)
	case "eci":
		cfg, err := eciclient.ConfigFromEnv(os.Getenv)
		if err := errors.Join(err, overlay(o, o.config.ECI, &cfg.Translate)); err != nil {
			return nil, err
		}
		cfg.Cluster, cfg.Node = own(cfg.Cluster)
		return eciclient.New(cfg)
	case "zun":
		cfg, err := zunclient.ConfigFromEnv(os.Getenv)
		if err := errors.Join(err, overlay(o, o.config.Zun, &cfg.Translate)); err != nil {
			return nil, err
		}
		cfg.Cluster, cfg.Node = own(cfg.Cluster)
		return zunclient.New(cfg)
	default:
		fromEnv, section := hyperclient.ConfigFromEnv, o.config.Docker
		if o.backend == "hyper" {
			fromEnv, section = hyperclient.HyperShConfigFromEnv, o.config.Hyper
		}
		cfg, err := fromEnv(os.Getenv)
		if err := errors.Join(err, overlay(o, section, &cfg.Translate)); err != nil {
			return nil, err
		}
		cfg.Cluster, cfg.Node = own(cfg.Cluster)
		return hyperclient.New(cfg)
	}
}

// overlay lays a section of --config over a back end's settings.
func overlay[T any](o *options, section []byte, settings *T) error {
	if err := yaml.UnmarshalStrict(section, settings); err != nil {
		return fmt.Errorf("--config: %s: %w", o.backend, err)
	}
	return nil
}
