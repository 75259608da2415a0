package engineclient

import (
	"context"
	"crypto/sha256"
	"encoding/json"

	"github.com/docker/docker/api/types/container"

	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/internal/engine/podstate"
	"github.com/podbridge/podbridge/plan"
)

// A createdAhead is a pod's first container, made while the sandbox started.
type createdAhead struct {
	id      string
	request [sha256.Size]byte
}

func digestOf(c *docker.Container) [sha256.Size]byte {
	text, _ := json.Marshal(c.Create) // The engine's types always marshal.
	return sha256.Sum256(text)
}

// createAhead creates a new pod's first container, unless that lacks its image or the pod's address.
// RunContainer still decides whether the pod may use the image, and tells of whatever is wrong. The
// only error is a create that may yet take effect.
func (e engine) createAhead(ctx context.Context, p *plan.Plan, sandboxID string, sandbox *docker.Container) error {
	// The engine answers no inspection of a container while it starts.
	state := podstate.Read([]container.InspectResponse{{
		ContainerJSONBase: &container.ContainerJSONBase{ID: sandboxID, State: &container.State{}, HostConfig: sandbox.Create.HostConfig},
		Config:            sandbox.Create.Config,
	}}, false)
	request, _, _ := e.prepareFor(p, state)
	if request == nil {
		return nil
	}
	r := newRun{engine: e, plan: p, state: state, request: request, want: &request.Containers[1]}
	image, _ := e.inspectImage(ctx, r.want.Create.Image)
	if fits := image != nil && r.fit(image) == nil; !fits {
		return nil
	}
	id, err := e.create(ctx, r.want)
	if outOfReach(err) {
		return err
	}
	e.memory.with(p.Identity, func(pod *podMemory) { pod.ahead = createdAhead{id, digestOf(r.want)} })
	return nil
}

// takeAhead returns the container that was created ahead, if it is just what the run needs now. It
// does so only once: a start that was given up may yet reach the engine, and must find its container gone.
func (r newRun) takeAhead() string {
	var ahead createdAhead
	r.memory.with(r.plan.Identity, func(pod *podMemory) { ahead, pod.ahead = pod.ahead, createdAhead{} })
	for _, c := range r.state.Containers {
		if c.ID == ahead.id && !c.Ran() && ahead.request == digestOf(r.want) {
			return c.ID
		}
	}
	return ""
}
