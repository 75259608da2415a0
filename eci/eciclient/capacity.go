package eciclient

import (
	"context"
	"maps"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge/internal/httpx"
)

const resourceGPU v1.ResourceName = "nvidia.com/gpu"

// Capacity returns [Config.Capacity] with its defaults. If that has no CPU, it asks ECI for
// the account's quota in the region. A key that may not ask gets 1000.
func (c *Client) Capacity(ctx context.Context) (v1.ResourceList, error) {
	if err := ctx.Err(); err != nil {
		return nil, httpx.TransportError("eci: capacity", err)
	}
	all := v1.ResourceList{
		v1.ResourceCPU: resource.MustParse("1000"), v1.ResourceMemory: resource.MustParse("4Ti"),
		v1.ResourcePods: resource.MustParse("1000"), v1.ResourceEphemeralStorage: resource.MustParse("100Ti"),
	}
	if c.cfg.Translate.DefaultGPUInstanceType != "" || len(c.cfg.Translate.GPUInstanceTypes) > 0 {
		all[resourceGPU] = resource.MustParse("100")
	}
	maps.Copy(all, c.cfg.Capacity.DeepCopy())
	if _, set := c.cfg.Capacity[v1.ResourceCPU]; set {
		return all, nil
	}
	usage, err := do[struct {
		Attributes struct {
			MaxCPU *float64 `json:"MaxCpu"`
		}
	}](ctx, c, call{action: actionUsage})
	if err != nil && !lacksPermission(err) {
		return nil, err
	}
	if quota := usage.Attributes.MaxCPU; quota != nil {
		all[v1.ResourceCPU] = *resource.NewMilliQuantity(int64(*quota*1000), resource.DecimalSI)
	}
	return all, nil
}
