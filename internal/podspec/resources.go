package podspec

import (
	"strings"

	v1 "k8s.io/api/core/v1"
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
			largest = max(largest, together+need(c))
		} else {
			together += need(c)
		}
	}
	return max(together, largest)
}

// Requested returns a pod's request for a resource that is counted in whole units.
func Requested(spec *v1.PodSpec, name v1.ResourceName) int64 {
	return Peak(spec, func(c *v1.Container) int64 {
		request := Request(&c.Resources, name)
		return request.Value()
	})
}
