// Package hyperclient runs pods on Hyper.sh. The service closed in 2019, and settings that don't
// name its dialect are for a Docker Engine, as with package dockerclient.
package hyperclient

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/docker/dockerclient"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/internal/engine/engineclient"
	"github.com/podbridge/podbridge/internal/jsontext"
	"github.com/podbridge/podbridge/internal/scrub"
)

// Config sets up a Client. The fields without a comment are as in [dockerclient.Config].
type Config struct {
	// Translate holds the settings of translation, the dialect among them.
	Translate     hyper.Config
	Cluster, Node string

	// Host is the service's address. Hyper.sh's default is https://REGION.hyper.sh.
	Host string
	TLS  *tls.Config `json:"-"`
	// AccessKey, SecretKey and Region are those of a Hyper.sh account. The default
	// region is us-west-1.
	AccessKey, SecretKey, Region string

	Capacity v1.ResourceList
	Retry    backend.RetryPolicy
	Mutate   func(podbridge.Identity, *hyper.Request) error `json:"-"`
}

// MarshalJSON leaves the secret key out.
func (c Config) MarshalJSON() ([]byte, error) {
	type plain Config
	if c.SecretKey != "" {
		c.SecretKey = scrub.Redacted
	}
	return json.Marshal(plain(c))
}

// Format prints the settings without the secret key, whatever the verb.
func (c Config) Format(f fmt.State, _ rune) { jsontext.Format(f, c) }

// HyperShConfigFromEnv returns the settings for Hyper.sh, from HYPERSH_ACCESS_KEY,
// HYPERSH_SECRET_KEY, HYPERSH_REGION, HYPERSH_INSTANCE_TYPE and HYPERSH_HOST.
func HyperShConfigFromEnv(getenv func(string) string) (Config, error) {
	cfg := Config{
		Translate: hyper.Config{Dialect: hyper.HyperSh, DefaultSize: getenv("HYPERSH_INSTANCE_TYPE")},
		Host:      getenv("HYPERSH_HOST"),
		AccessKey: getenv("HYPERSH_ACCESS_KEY"),
		SecretKey: getenv("HYPERSH_SECRET_KEY"),
		Region:    getenv("HYPERSH_REGION"),
	}
	if cfg.AccessKey == "" || cfg.SecretKey == "" {
		return Config{}, podbridge.Errorf(podbridge.ErrInvalid, "HYPERSH_ACCESS_KEY and HYPERSH_SECRET_KEY must both be set")
	}
	if err := cfg.Translate.Validate(); err != nil {
		return Config{}, podbridge.Errorf(podbridge.ErrInvalid, "HYPERSH_INSTANCE_TYPE: %w", err)
	}
	return cfg, nil
}

// ConfigFromEnv returns the settings for the Docker Engine that [dockerclient.ConfigFromEnv] names.
func ConfigFromEnv(getenv func(string) string) (Config, error) {
	cfg, err := dockerclient.ConfigFromEnv(getenv)
	return Config{Translate: cfg.Translate, Host: cfg.Host, TLS: cfg.TLS}, err
}

// Client is a [backend.Runtime] with the methods of a [dockerclient.Client]. On Hyper.sh, those
// for changes, files, updates, stats and the disk answer podbridge.ErrUnsupported.
type Client struct{ *runtime }

type runtime = engineclient.Client

// New returns a client. It checks the settings, and does not contact the service.
func New(cfg Config) (*Client, error) {
	shared := engineclient.Config{
		Settings: cfg.Translate, Translate: hyper.Translate, Cluster: cfg.Cluster, Node: cfg.Node,
		Host: cfg.Host, TLS: cfg.TLS, Capacity: cfg.Capacity, Retry: cfg.Retry, Mutate: cfg.Mutate,
	}
	if cfg.Translate.Dialect == hyper.HyperSh {
		if cfg.AccessKey == "" || cfg.SecretKey == "" {
			return nil, podbridge.Errorf(podbridge.ErrInvalid, "Hyper.sh needs AccessKey and SecretKey")
		}
		s := &signer{cfg.AccessKey, cfg.SecretKey, cmp.Or(cfg.Region, defaultRegion)}
		shared.Host, shared.Secret = cmp.Or(cfg.Host, "https://"+s.region+hyperDomain), cfg.SecretKey
		shared.Sign = func(r *http.Request) (*http.Request, error) { return s.sign(r, time.Now()) }
	}
	c, err := engineclient.New(shared)
	if err != nil {
		return nil, err
	}
	return &Client{c}, nil
}
