package command

import (
	"cmp"
	"errors"
	"os"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/docker/dockerclient"
	"github.com/podbridge/podbridge/eci/eciclient"
	"github.com/podbridge/podbridge/hyper/hyperclient"
	"github.com/podbridge/podbridge/nomad/nomadclient"
	"github.com/podbridge/podbridge/settings"
	"github.com/podbridge/podbridge/zun/zunclient"
)

// newBackend connects to --backend, with its section of --config laid over its variables.
// A cluster's name from those variables goes into the host's settings.
func newBackend(o *options) (backend.Backend, error) {
	node := &o.host.Provider.Node
	own := func(cluster string) (string, string) {
		node.Cluster = cmp.Or(node.Cluster, cluster)
		return node.Cluster, node.Name
	}
	var file settings.File
	switch o.backend {
	case "nomad":
		cfg, err := nomadclient.ConfigFromEnv(os.Getenv)
		if err := errors.Join(err, overlay(o, &file, &file.Nomad, &cfg.Translate)); err != nil {
			return nil, err
		}
		cfg.Translate.Driver = cmp.Or(o.nomadDriver, cfg.Translate.Driver)
		cfg.Cluster, cfg.Node = own(cfg.Cluster)
		return nomadclient.New(cfg)
	case "eci":
		cfg, err := eciclient.ConfigFromEnv(os.Getenv)
		if err := errors.Join(err, overlay(o, &file, &file.ECI, &cfg.Translate)); err != nil {
			return nil, err
		}
		cfg.Cluster, cfg.Node = own(cfg.Cluster)
		return eciclient.New(cfg)
	case "zun":
		cfg, err := zunclient.ConfigFromEnv(os.Getenv)
		if err := errors.Join(err, overlay(o, &file, &file.Zun, &cfg.Translate)); err != nil {
			return nil, err
		}
		cfg.Cluster, cfg.Node = own(cfg.Cluster)
		return zunclient.New(cfg)
	case "hyper":
		cfg, err := hyperclient.HyperShConfigFromEnv(os.Getenv)
		if err := errors.Join(err, overlay(o, &file, &file.Hyper, &cfg.Translate)); err != nil {
			return nil, err
		}
		cfg.Cluster, cfg.Node = own(cfg.Cluster)
		return hyperclient.New(cfg)
	default:
		cfg, err := dockerclient.ConfigFromEnv(os.Getenv)
		if err := errors.Join(err, overlay(o, &file, &file.Docker, &cfg.Translate)); err != nil {
			return nil, err
		}
		cfg.Cluster, cfg.Node = own(cfg.Cluster)
		return dockerclient.New(cfg)
	}
}

// overlay lays a section of --config, which is a field of file, over a back end's settings.
func overlay[T any](o *options, file *settings.File, section, over *T) error {
	*section = *over
	err := file.Read(o.configFile)
	*over = *section
	return err
}
