//go:build linux

package agent

import (
	"fmt"
	"net/netip"

	"k8s.io/client-go/rest"

	"github.com/podbridge/podbridge/internal/podnet"
)

// Config says who an agent is.
type Config struct {
	podnet.Settings
	// Node is the ordinary node that the agent runs on, or the virtual node of its machine.
	Node string
	// Machine and Range are set on a back end's machine.
	Machine string
	Range   netip.Prefix
	// API is the way to the API server.
	API *rest.Config
}

// OnMachine reports whether the agent runs on a back end's machine, and not on an ordinary node.
func (c *Config) OnMachine() bool { return c.Machine != "" }

// ConfigFromEnv reads the variables that the DaemonSet or the kubelet has set. Without a token
// among them, it uses that of the pod which it runs in.
func ConfigFromEnv(getenv func(string) string) (cfg Config, err error) {
	cfg = Config{Node: getenv(podnet.EnvNode), Machine: getenv(podnet.EnvMachine)}
	if cfg.Settings, err = podnet.ParseSettings(getenv); err != nil {
		return cfg, err
	}
	if cfg.Node == "" {
		return cfg, fmt.Errorf("%s is not set", podnet.EnvNode)
	}
	if cfg.OnMachine() {
		cfg.Range, err = netip.ParsePrefix(getenv(podnet.EnvRange))
		if err != nil || cfg.Range.Bits() != podnet.RangeBits || !cfg.Pool.Contains(cfg.Range.Addr()) {
			return cfg, fmt.Errorf("%s is %q, but must be a /%d of the pool %s", podnet.EnvRange, getenv(podnet.EnvRange), podnet.RangeBits, cfg.Pool)
		}
	}
	cfg.API = &rest.Config{BearerTokenFile: getenv(podnet.EnvTokenFile), TLSClientConfig: rest.TLSClientConfig{CAData: []byte(getenv(podnet.EnvCA))}}
	switch {
	case cfg.API.BearerTokenFile == "":
		if cfg.API, err = rest.InClusterConfig(); err != nil {
			return cfg, err
		}
	case cfg.APIServer == "":
		return cfg, fmt.Errorf("%s is set, but %s is not", podnet.EnvTokenFile, podnet.EnvAPIServer)
	}
	if cfg.APIServer != "" {
		cfg.API.Host = "https://" + cfg.APIServer
	}
	return cfg, nil
}
