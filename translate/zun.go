package translate

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
	"github.com/podbridge/podbridge/zun"
)

// PodToZun returns the request that a node sends to OpenStack Zun for a pod: for a plain
// container if the pod can be one, and otherwise for a capsule, which the policy must allow.
func PodToZun(pod *v1.Pod, cfg zun.Config, opts Options) (*zun.PodRequest, []podbridge.Finding, error) {
	return plan.Translate(pod, opts, cfg, zun.TranslatePod)
}

// PodToCapsule returns the request that runs a pod as an OpenStack Zun capsule.
func PodToCapsule(pod *v1.Pod, cfg zun.Config, opts Options) (*zun.Request, []podbridge.Finding, error) {
	return plan.Translate(pod, opts, cfg, zun.Translate)
}

// CapsuleToPodStatus returns the status of a pod whose capsule is in the given state.
// If the capsule's labels lack the containers' names, they are matched by position.
func CapsuleToPodStatus(pod *v1.Pod, state zun.State, now time.Time) v1.PodStatus {
	return status.Compute(pod, zun.Observe(state.NamedAfter(pod)), now)
}

// PodToZunContainer returns the request that runs a pod as a plain OpenStack Zun
// container. The pod must have one container, and no init containers.
func PodToZunContainer(pod *v1.Pod, cfg zun.Config, opts Options) (*zun.PlainRequest, []podbridge.Finding, error) {
	return plan.Translate(pod, opts, cfg, zun.TranslatePlain)
}

// ZunContainerToPodStatus returns the status of a pod whose plain container is in the
// given state. If the labels lack the container's name, it is the pod's first.
func ZunContainerToPodStatus(pod *v1.Pod, state zun.PlainState, now time.Time) v1.PodStatus {
	seen := zun.ObservePlain(state)
	if c := &seen.Containers[0]; c.Name == "" && pod != nil && len(pod.Spec.Containers) > 0 {
		c.Name = pod.Spec.Containers[0].Name
	}
	return status.Compute(pod, seen, now)
}
