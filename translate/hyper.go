package translate

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// PodToContainers returns the containers that run a pod on a Docker Engine or, with
// that dialect, on Hyper.sh.
func PodToContainers(pod *v1.Pod, cfg hyper.Config, opts Options) (*hyper.Request, []podbridge.Finding, error) {
	return plan.Translate(pod, opts, cfg, hyper.Translate)
}

// ContainersToPodStatus returns the status of a pod whose containers are in the given state.
func ContainersToPodStatus(pod *v1.Pod, state hyper.State, now time.Time) v1.PodStatus {
	return status.Compute(pod, hyper.Observe(state), now)
}
