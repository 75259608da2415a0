// Package dockerclient runs pods on a Docker Engine.
//
// A [Client] starts and stops single containers, and keeps no state that it needs. Package
// provider decides when, and so gives pods their init containers, restarts and probes.
package dockerclient

import (
	"crypto/tls"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/internal/engine/engineclient"
)

// Config sets up a Client.
type Config struct {
	// Translate holds the settings of translation. Its APIVersion, if set, is spoken without negotiation.
	Translate docker.Config
	// Cluster and Node say whose pods the client sees.
	Cluster, Node string

	// Host is the engine's address: unix://path, npipe://path, tcp://host:port, or an http or https URL.
	Host string
	// TLS, if set, is used for an https Host, and makes a tcp one https.
	TLS *tls.Config `json:"-"`

	// Capacity replaces what the engine reports, resource by resource.
	Capacity v1.ResourceList
	Retry    backend.RetryPolicy
	// Mutate, if set, may change a pod's request each time that a part of it is about to be sent.
	// It may add labels and mounts. To change the containers' names or order, or a label that
	// podbridge gave a container or a volume, is an error.
	Mutate func(podbridge.Identity, *docker.Request) error `json:"-"`
}

// Client is a [backend.Runtime]. It is also a [backend.Logger], [backend.Execer], [backend.Attacher],
// [backend.Dialer], [backend.Stopper], [backend.ChangeReader], [backend.FileReplacer],
// [backend.Updater], [backend.StatsReader], [backend.TrafficReader], [backend.DiskReader], [backend.ImageCollector],
// [backend.MachineReader], [backend.Provisioner] and [backend.Networker].
// Its method Close ends what it does in the background, and closes idle connections.
type Client struct{ *runtime }

type runtime = engineclient.Client

var _ interface {
	backend.Runtime
	backend.Owner
	backend.Delegator
	backend.Logger
	backend.Execer
	backend.Attacher
	backend.Dialer
	backend.Stopper
	backend.ChangeReader
	backend.FileReplacer
	backend.Updater
	backend.StatsReader
	backend.TrafficReader
	backend.DiskReader
	backend.ImageCollector
	backend.MachineReader
	backend.Provisioner
	backend.Networker
} = (*Client)(nil)

// New returns a client. It checks the settings, and does not contact the engine.
func New(cfg Config) (*Client, error) {
	if cfg.Translate.Dialect != "" {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "docker: dialect: the client for Hyper.sh is in package hyperclient")
	}
	c, err := engineclient.New(engineclient.Config{
		Settings: cfg.Translate, Translate: docker.Translate, Cluster: cfg.Cluster, Node: cfg.Node,
		Host: cfg.Host, TLS: cfg.TLS, Capacity: cfg.Capacity, Retry: cfg.Retry, Mutate: cfg.Mutate,
	})
	if err != nil {
		return nil, err
	}
	return &Client{c}, nil
}
