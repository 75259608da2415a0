package duty

import (
	"iter"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/status"
)

type role uint8

const (
	roleApp role = iota
	roleInit
	roleSidecar
	roleEphemeral
)

// A spec is one container of a pod, with its place.
type spec struct {
	*v1.Container
	role  role
	list  string
	index int
}

// specsOf yields the init, app and ephemeral containers, in that order.
func specsOf(pod *v1.Pod) iter.Seq[spec] {
	return func(yield func(spec) bool) {
		for i := range pod.Spec.InitContainers {
			s := spec{&pod.Spec.InitContainers[i], roleInit, "initContainers", i}
			if podspec.IsSidecar(s.Container) {
				s.role = roleSidecar
			}
			if !yield(s) {
				return
			}
		}
		for i := range pod.Spec.Containers {
			if !yield(spec{&pod.Spec.Containers[i], roleApp, "containers", i}) {
				return
			}
		}
		for i := range pod.Spec.EphemeralContainers {
			common := &pod.Spec.EphemeralContainers[i].EphemeralContainerCommon
			if !yield(spec{(*v1.Container)(common), roleEphemeral, "ephemeralContainers", i}) {
				return
			}
		}
	}
}

func observedContainer(seen *status.Observation, name string) *status.Container {
	for i := range seen.Containers {
		if seen.Containers[i].Name == name {
			return &seen.Containers[i]
		}
	}
	return nil
}

// reportedContainer returns the status that was last reported for a container, or an empty one.
func reportedContainer(pod *v1.Pod, name string) *v1.ContainerStatus {
	st := &pod.Status
	for _, list := range [][]v1.ContainerStatus{st.InitContainerStatuses, st.ContainerStatuses, st.EphemeralContainerStatuses} {
		for i := range list {
			if list[i].Name == name {
				return &list[i]
			}
		}
	}
	return &v1.ContainerStatus{}
}
