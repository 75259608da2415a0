package status

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/internal/podspec"
)

// qosClass returns the class that the API server would give the pod.
func qosClass(spec *v1.PodSpec) v1.PodQOSClass {
	q := qos{guaranteed: true}
	if own := spec.Resources; own != nil && len(own.Requests)+len(own.Limits) > 0 {
		q.add(podspec.PodResources(spec))
	} else {
		for _, containers := range [][]v1.Container{spec.InitContainers, spec.Containers} {
			for i := range containers {
				q.add(&containers[i].Resources)
			}
		}
	}
	switch {
	case !q.asks:
		return v1.PodQOSBestEffort
	case q.guaranteed:
		return v1.PodQOSGuaranteed
	}
	return v1.PodQOSBurstable
}

type qos struct{ asks, guaranteed bool }

func (q *qos) add(r *v1.ResourceRequirements) {
	for _, name := range [...]v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory} {
		limit, request := r.Limits[name], podspec.Request(r, name)
		q.asks = q.asks || limit.Sign() > 0 || request.Sign() > 0
		q.guaranteed = q.guaranteed && limit.Sign() > 0 && ptr.To(podspec.Bounded(limit)).Cmp(podspec.Bounded(request)) == 0
	}
}
