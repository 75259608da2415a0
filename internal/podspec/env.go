package podspec

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// EnvResolved reports whether virtual-kubelet has replaced the pod's env by its values, which
// it does by default. Any of them may then come from a Secret.
func EnvResolved(pod *v1.Pod) bool {
	spec := &pod.Spec
	if pod.UID == "" || len(spec.Containers) == 0 {
		return false // It is a manifest, which no kubelet has seen.
	}
	for _, containers := range [...][]v1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			if !resolved(&containers[i]) {
				return false
			}
		}
	}
	return true
}

func resolved(c *v1.Container) bool {
	if len(c.EnvFrom) > 0 || slices.ContainsFunc(c.Env, func(v v1.EnvVar) bool { return v.ValueFrom != nil }) {
		return false
	}
	// virtual-kubelet leaves an empty list, which an API server never sends. Where the pod has
	// been through JSON since, the links to the API server's Service give it away.
	return c.EnvFrom != nil || slices.ContainsFunc(c.Env, func(v v1.EnvVar) bool {
		return strings.HasPrefix(v.Name, "KUBERNETES_PORT_") && strings.HasSuffix(v.Name, "_TCP_PROTO")
	})
}
