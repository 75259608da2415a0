package podspec

import (
	"cmp"
	"math"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge/internal/units"
)

// IsExtended reports whether a resource is not one of Kubernetes' own.
func IsExtended(name v1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.Contains(string(name), v1.ResourceDefaultNamespacePrefix)
}

// Peak returns the most that the containers that run at one time need together.
func Peak(spec *v1.PodSpec, need func(*v1.Container) int64) int64 {
	var together, largest int64
	for i, c := range Containers(spec) {
		if i < len(spec.InitContainers) && !IsSidecar(c) {
			largest = max(largest, units.Add(together, need(c)))
		} else {
			together = units.Add(together, need(c))
		}
	}
	return max(together, largest)
}

// Amount returns millicores of CPU, or whole units of anything else, rounded up. An
// amount that an int64 can't hold becomes the largest that it can, and a negative one -1.
func Amount(name v1.ResourceName, q resource.Quantity) int64 {
	scale, most := resource.Scale(0), float64(math.MaxInt64/2)
	if name == v1.ResourceCPU {
		scale, most = resource.Milli, most/1000
	}
	switch sign := q.Sign(); {
	case sign <= 0:
		return int64(sign)
	case q.AsApproximateFloat64() > most:
		return math.MaxInt64
	}
	return q.ScaledValue(scale)
}

// Requested returns the [Amount] of a resource that a scheduler counts for a pod.
func Requested(spec *v1.PodSpec, name v1.ResourceName) int64 {
	if name == v1.ResourcePods {
		return 1
	}
	amount := Peak(spec, func(c *v1.Container) int64 { return Amount(name, Request(&c.Resources, name)) })
	if spec.Resources != nil {
		amount = cmp.Or(Amount(name, spec.Resources.Requests[name]), amount)
	}
	return units.Add(amount, Amount(name, spec.Overhead[name]))
}

// Critical reports whether a pod has one of the system's own priorities.
func Critical(spec *v1.PodSpec) bool { return spec.Priority != nil && *spec.Priority >= 2_000_000_000 }
