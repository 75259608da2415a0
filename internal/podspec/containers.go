package podspec

import (
	"iter"

	v1 "k8s.io/api/core/v1"
)

// Containers yields a pod's init, app and ephemeral containers, in that order, each with its
// place among all of them.
func Containers(spec *v1.PodSpec) iter.Seq2[int, *v1.Container] {
	return func(yield func(int, *v1.Container) bool) {
		inits, apps := len(spec.InitContainers), len(spec.Containers)
		for i := range inits + apps + len(spec.EphemeralContainers) {
			var c *v1.Container
			switch {
			case i < inits:
				c = &spec.InitContainers[i]
			case i < inits+apps:
				c = &spec.Containers[i-inits]
			default:
				c = (*v1.Container)(&spec.EphemeralContainers[i-inits-apps].EphemeralContainerCommon)
			}
			if !yield(i, c) {
				return
			}
		}
	}
}

// Container returns a pod's container of a name, or nil.
func Container(spec *v1.PodSpec, name string) *v1.Container {
	for _, c := range Containers(spec) {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// ContainerStatus returns the status of a pod's container, or an empty one.
func ContainerStatus(st *v1.PodStatus, name string) *v1.ContainerStatus {
	for _, list := range [][]v1.ContainerStatus{st.InitContainerStatuses, st.ContainerStatuses, st.EphemeralContainerStatuses} {
		for i := range list {
			if list[i].Name == name {
				return &list[i]
			}
		}
	}
	return &v1.ContainerStatus{}
}
