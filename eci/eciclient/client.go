// Package eciclient runs pods on Alibaba Cloud's Elastic Container Instance. A [Client]
// is a backend.Backend and a backend.Logger.
//
// Calls are signed by Alibaba's SDK and sent as HTTPS form bodies, so no secret is in a
// URL. The client contacts no host but its endpoint: it looks up neither credentials nor
// endpoints, and follows no redirect.
//
// There is no exec, as ECI documents neither the stream's framing nor an exit code.
package eciclient

import (
	"cmp"
	"context"
	"maps"
	"net/http"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/lru"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/httpx"
)

// rememberedDeletes is for how many pods a client knows that it deleted their group.
const rememberedDeletes = 1024

// Client is a back end for one cluster's node. It is safe for concurrent use.
type Client struct {
	cfg      Config
	endpoint string
	http     *http.Client
	// deleted maps a group's name to the ID of the last group of that name that Delete
	// saw go. See clientToken.
	deleted *lru.Cache
}

var (
	_ backend.Backend = (*Client)(nil)
	_ backend.Logger  = (*Client)(nil)
)

// New checks the configuration and returns a client. It makes no call.
func New(cfg Config) (*Client, error) {
	endpoint, err := cfg.endpoint()
	if err != nil {
		return nil, err
	}
	if cfg.Credentials == nil {
		return nil, invalid("Credentials (ECI_ACCESS_KEY and ECI_SECRET_KEY) are required")
	}
	if err := cfg.Translate.Validate(); err != nil {
		return nil, err
	}
	transport, err := cfg.transport()
	if err != nil {
		return nil, err
	}
	cfg.Cluster, cfg.Capacity = cmp.Or(cfg.Cluster, "default"), cfg.capacity()
	return &Client{
		cfg: cfg, endpoint: endpoint, deleted: lru.New(rememberedDeletes),
		http: &http.Client{Transport: transport, CheckRedirect: httpx.NoRedirects},
	}, nil
}

// Close ends the client's idle connections. It always returns nil.
func (c *Client) Close() error {
	c.http.CloseIdleConnections()
	return nil
}

// Capacity returns [Config.Capacity] with its defaults. It makes no call.
func (c *Client) Capacity(ctx context.Context) (v1.ResourceList, error) {
	if err := ctx.Err(); err != nil {
		return nil, httpx.TransportError("eci: capacity", err)
	}
	return c.cfg.Capacity.DeepCopy(), nil
}

func (c *Config) capacity() v1.ResourceList {
	all := v1.ResourceList{
		v1.ResourceCPU: resource.MustParse("1000"), v1.ResourceMemory: resource.MustParse("4Ti"),
		v1.ResourcePods: resource.MustParse("1000"), v1.ResourceEphemeralStorage: resource.MustParse("100Ti"),
	}
	if c.Translate.DefaultGPUInstanceType != "" || len(c.Translate.GPUInstanceTypes) > 0 {
		all[resourceGPU] = resource.MustParse("100")
	}
	maps.Copy(all, c.Capacity.DeepCopy())
	return all
}
