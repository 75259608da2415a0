package docker

import (
	"github.com/docker/docker/api/types/container"

	"github.com/podbridge/podbridge/internal/engine/podstate"
	"github.com/podbridge/podbridge/status"
)

// State is what the engine holds for one pod. The output of docker inspect
// decodes into Containers.
type State struct {
	// Dialect picks the scheme of container IDs.
	Dialect Dialect
	// Containers are all of the pod's containers, the sandbox too, in any order.
	Containers []container.InspectResponse
}

// Observe says what the engine's state means for the pod. It leaves out a container that has had
// no run. Secret values of a container's environment are taken out of the engine's messages.
func Observe(s State) status.Observation {
	return podstate.Read(s.Containers, s.Dialect == HyperSh).Observe(nil)
}
