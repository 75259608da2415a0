// Package zunclient runs pods as OpenStack Zun capsules.
//
// Zun has no logs, exec or stop for a capsule, so a [Client] has no such methods, and
// package provider answers those calls with podbridge.ErrUnsupported.
package zunclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/internal/units"
)

// Client manages one node's capsules in one OpenStack project. It is safe for
// concurrent use.
type Client struct {
	cfg     *Config
	session *session
	turns   turns
	doomed  doomed
}

var (
	_ backend.Backend  = (*Client)(nil)
	_ backend.Advancer = (*Client)(nil)
)

// New checks the settings and returns a client. It calls no server.
func New(cfg Config) (*Client, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	cfg.Capacity = cfg.Capacity.DeepCopy()
	s, err := newSession(&cfg)
	if err != nil {
		return nil, err
	}
	return &Client{cfg: &cfg, session: s}, nil
}

// Close closes idle connections. The client stays usable.
func (c *Client) Close() error {
	c.session.zun.HTTPClient.CloseIdleConnections()
	return nil
}

// Format prints the settings that are not secret.
func (c *Client) Format(f fmt.State, verb rune) { c.cfg.Format(f, verb) }

// Capacity returns Config.Capacity and, for what that leaves out, the project's Zun
// quota. Where the quota is unlimited or may not be read, it returns 20 CPUs, 100Gi
// and 20 pods.
func (c *Client) Capacity(ctx context.Context) (v1.ResourceList, error) {
	capacity := v1.ResourceList{}
	for name, amount := range c.cfg.Capacity {
		capacity[name] = amount.DeepCopy()
	}
	var quota map[string]int64
	for _, r := range []struct {
		name           v1.ResourceName
		key            string
		fallback, unit int64
		format         resource.Format
	}{
		{v1.ResourceCPU, "cpu", 20, 1, resource.DecimalSI},
		{v1.ResourceMemory, "memory", 100 << 10, units.MiB, resource.BinarySI},
		{v1.ResourcePods, "containers", 20, 1, resource.DecimalSI},
	} {
		if _, given := capacity[r.name]; given {
			continue
		}
		if quota == nil {
			var err error
			if quota, err = retry.Do(ctx, c.cfg.Retry, c.quota); err != nil {
				return nil, err
			}
		}
		limit, ok := quota[r.key]
		if !ok || limit < 0 {
			limit = r.fallback
		}
		capacity[r.name] = *resource.NewQuantity(limit*r.unit, r.format)
	}
	return capacity, nil
}

func (c *Client) quota(ctx context.Context) (map[string]int64, error) {
	project, err := c.session.open(ctx)
	if err != nil {
		return nil, err
	}
	quota, err := get[map[string]int64](ctx, c, "read the quota", "quotas/"+url.PathEscape(project.id))
	if errors.Is(err, podbridge.ErrDenied) && errors.Is(err, errAnswered) {
		return map[string]int64{}, nil
	}
	return quota, err
}

// get makes one try at reading a document.
func get[T any](ctx context.Context, c *Client, op, path string) (T, error) {
	data, err := c.session.send(ctx, call{op: op, method: http.MethodGet, path: path})
	if err != nil {
		var zero T
		return zero, err
	}
	return httpx.Decode[T]("zun: "+op, data)
}

func (c *Client) owns(id podbridge.Identity) bool { return id.OwnedBy(c.cfg.Cluster, c.cfg.Node) }
