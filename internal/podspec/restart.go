package podspec

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/internal/newer"
)

// IsSidecar reports whether an init container runs beside the app containers.
func IsSidecar(init *v1.Container) bool {
	return init.RestartPolicy != nil && *init.RestartPolicy == v1.ContainerRestartPolicyAlways
}

// RestartPolicy returns the policy that holds for a container: its own, else the
// pod's. A plain init container is never run again after a success.
func RestartPolicy(spec *v1.PodSpec, c *v1.Container, init bool) v1.RestartPolicy {
	if c.RestartPolicy != nil {
		return v1.RestartPolicy(*c.RestartPolicy)
	}
	policy := cmp.Or(spec.RestartPolicy, v1.RestartPolicyAlways)
	if init && policy == v1.RestartPolicyAlways {
		return v1.RestartPolicyOnFailure
	}
	return policy
}

// Restarts reports whether a container that ended with the exit code runs again.
func Restarts(spec *v1.PodSpec, c *v1.Container, init bool, exitCode int32) bool {
	for _, rule := range newer.RestartRules(c) {
		if rule.ExitCodes == nil {
			continue
		}
		listed := slices.Contains(rule.ExitCodes.Values, exitCode)
		if listed == (rule.ExitCodes.Operator == "In") {
			return true
		}
	}
	policy := RestartPolicy(spec, c, init)
	return policy == v1.RestartPolicyAlways || policy == v1.RestartPolicyOnFailure && exitCode != 0
}
