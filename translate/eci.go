package translate

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// PodToContainerGroup returns the request that runs a pod on Alibaba Cloud's Elastic
// Container Instance, and the findings.
func PodToContainerGroup(pod *v1.Pod, cfg eci.Config, opts Options) (*eci.Request, []podbridge.Finding, error) {
	return plan.Translate(pod, opts, cfg, eci.Translate)
}

// ContainerGroupToPodStatus returns the status that a kubelet would report for a pod
// whose container group is in the given state.
func ContainerGroupToPodStatus(pod *v1.Pod, state eci.State, now time.Time) v1.PodStatus {
	return status.Compute(pod, eci.Observe(state), now)
}
