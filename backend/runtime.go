package backend

import (
	"context"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// Runtime is a back end that runs single containers, and holds none of a kubelet's rules.
// The host decides which container starts or stops, and when. So a runtime gets init
// containers, sidecars and restarts without writing them.
//
// The methods of [Backend] mean this on a runtime:
//
//   - Create makes the pod's sandbox, which is what its containers share, such as a network
//     and volumes. It starts no container. If the sandbox has stopped, Create starts it again.
//   - Get and List report the latest run of each container, as running or exited, and the
//     exit before it. They leave out a container that has had no run.
//
// A runtime that is also a [Stopper] is stopped once the pod's work is done.
type Runtime interface {
	Backend
	ContainerStopper
	// RunContainer pulls the container's image and starts a run of it, as the plan has it
	// now. It does nothing if that run or a later one has been started. It may remove the
	// runs before the previous one. Filling volumes is not its job: in its plan, a volume
	// whose source has been deleted is empty.
	//
	// A command that can't start is no error: the run has exited, with the reason
	// "StartError" and the code 128. After an error there is no run, and the container
	// waits with the error's Reason, such as "ErrImagePull" or "CreateContainerConfigError".
	RunContainer(ctx context.Context, p *plan.Plan, run Run) error
}

// Sandbox is the state of what a pod's containers share on a [Runtime]. The zero value
// suits a runtime whose sandboxes can't stop.
type Sandbox struct {
	// Stopped is set while no container can run in it, as after a reboot.
	Stopped bool
	// StartedAt is when it last started, by the clock of the containers' times. A container
	// that started earlier is stopped, and an init container that did runs again.
	StartedAt time.Time
}

// ContainerStarter is a back end of whole pods that can hold a container back until the host
// starts it. With podbridge.DutyOrder the workload leaves a container that it holds out of its
// observation. With podbridge.DutyRestarts it reports a run that has ended as exited, whatever
// the restart policy.
type ContainerStarter interface {
	// StartContainer starts a run of a container that the workload has. It does nothing if
	// that run or a later one has been started.
	StartContainer(ctx context.Context, id podbridge.Identity, run Run) error
}
