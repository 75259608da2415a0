package zunclient

import (
	"context"
	"maps"
	"net/url"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/internal/units"
)

// Capacity returns Config.Capacity and, for what that leaves out, the project's Zun
// quota. Where the quota is unlimited or may not be read, it returns 20 CPUs, 100Gi
// and 20 pods.
func (c *Client) Capacity(ctx context.Context) (v1.ResourceList, error) {
	given := c.cfg.Capacity.DeepCopy()
	if !given.Cpu().IsZero() && !given.Memory().IsZero() && !given.Pods().IsZero() {
		return given, nil
	}
	project, err := retry.Do(ctx, c.cfg.Retry, c.session.open)
	if err != nil {
		return nil, err
	}
	quota, err := get[map[string]int64](ctx, c, "read the quota", "quotas/"+url.PathEscape(project.id), nil)
	if err != nil && !forbidden(err) {
		return nil, err
	}
	limit := func(name string, fallback int64) int64 {
		if amount, ok := quota[name]; ok && amount >= 0 {
			return amount
		}
		return fallback
	}
	capacity := v1.ResourceList{
		v1.ResourceCPU:    *resource.NewQuantity(limit("cpu", 20), resource.DecimalSI),
		v1.ResourceMemory: *resource.NewQuantity(limit("memory", 100<<10)*units.MiB, resource.BinarySI),
		v1.ResourcePods:   *resource.NewQuantity(limit("containers", 20), resource.DecimalSI),
	}
	maps.Copy(capacity, given)
	return capacity, nil
}
