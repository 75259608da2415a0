package translate

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// PodToJob returns the Nomad job for a pod, with the Variables that it reads.
func PodToJob(pod *v1.Pod, cfg nomad.Config, opts Options) (*nomad.Request, []podbridge.Finding, error) {
	return plan.Translate(pod, opts, cfg, nomad.Translate)
}

// JobToPodStatus returns the status of a pod whose Nomad job is in the given state.
func JobToPodStatus(pod *v1.Pod, state nomad.State, now time.Time) v1.PodStatus {
	return status.Compute(pod, nomad.Observe(state), now)
}
