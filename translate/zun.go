package translate

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
	"github.com/podbridge/podbridge/zun"
)

// PodToCapsule returns the request that runs a pod as an OpenStack Zun capsule.
func PodToCapsule(pod *v1.Pod, cfg zun.Config, opts Options) (*zun.Request, []podbridge.Finding, error) {
	return plan.Translate(pod, opts, cfg, zun.Translate)
}

// CapsuleToPodStatus returns the status of a pod whose capsule is in the given state.
// If the capsule's labels lack the containers' names, they are matched by position.
func CapsuleToPodStatus(pod *v1.Pod, state zun.State, now time.Time) v1.PodStatus {
	return status.Compute(pod, zun.Observe(state.NamedAfter(pod)), now)
}
