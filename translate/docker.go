package translate

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// PodToContainers returns the containers that run a pod on a Docker Engine. With the dialect
// [hyper.HyperSh] they are for Hyper.sh.
func PodToContainers(pod *v1.Pod, cfg docker.Config, opts Options) (*docker.Request, []podbridge.Finding, error) {
	return plan.Translate(pod, opts, cfg, hyper.Translate)
}

// ContainersToPodStatus returns the status of a pod whose containers are in the given state.
func ContainersToPodStatus(pod *v1.Pod, state docker.State, now time.Time) v1.PodStatus {
	return status.Compute(pod, docker.Observe(state), now)
}
