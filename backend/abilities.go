package backend

import (
	"context"
	"net"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// Owner is a back end that knows which node it serves, so that the node's identity need
// be given only once.
type Owner interface {
	// Owner returns the cluster and the node. An empty cluster stands for "default".
	Owner() (cluster, node string)
}

// Delegator is a back end that says which duties it leaves to the host. Package provider
// refuses one that lacks an ability that they take. Any other back end is offered the duties
// that its abilities allow, apart from podbridge.DutyResize.
type Delegator interface {
	// Duties returns every duty that a workload may leave to the host, with the client's settings.
	Duties() podbridge.Duties
}

// ChangeReader is a back end that can name the pods whose workloads have changed.
type ChangeReader interface {
	// Changes blocks until a workload may have changed since the call that returned the
	// given mark. With an empty mark it returns a mark for the present at once. It may
	// also return when nothing has changed.
	Changes(ctx context.Context, mark string) (Changes, error)
}

// Changes says whose workloads to read again. It is a hint: a change may be missing, late
// or told twice, so the caller still lists now and then.
type Changes struct {
	// Mark is for the next call.
	Mark string
	// Pods are those whose workloads may have appeared, changed or gone.
	Pods []podbridge.Identity
	// Missed is set if the back end can't tell all that changed since the mark. The
	// caller lists.
	Missed bool
}

// Dialer is a back end that opens TCP connections to pods.
type Dialer interface {
	// Dial connects to a port. It returns only once the port has accepted, and gives
	// podbridge.ErrUnreachable if it refused or did not answer in time. Any other error
	// means that the port was not tried. The context does not bound the connection.
	Dial(ctx context.Context, id podbridge.Identity, opts DialOptions) (net.Conn, error)
}

// DialOptions says where to connect.
type DialOptions struct {
	// Host is a name or address as the pod sees it. The default is the pod's IP.
	// "localhost" is the pod's loopback where the back end can reach that, else its IP.
	Host string
	Port int32
	// Timeout, if positive, is how long the port has to accept. The time that the back
	// end takes to get to the pod does not count.
	Timeout time.Duration
}

// Run names one run of a container. A call that takes one does nothing, and returns nil,
// if the container has moved on to a later run, so repeating it is safe.
type Run = status.Run

// ContainerStopper is a back end that can stop one container of a pod.
type ContainerStopper interface {
	// StopContainer sends the stop signal, kills the container after the grace period,
	// and returns once the run has ended. The container's restart policy then applies.
	StopContainer(ctx context.Context, id podbridge.Identity, run Run, opts StopOptions) error
}

// StopOptions says how to stop a container.
type StopOptions struct {
	GracePeriod time.Duration
	// Final says that the whole pod is ending, so the container must not start again. A
	// back end that can't ensure that gives podbridge.ErrUnsupported, and stops nothing.
	Final bool
}

// FileReplacer is a back end that can change the files of a running pod's volumes.
type FileReplacer interface {
	// ReplaceFiles makes each volume hold exactly the given files, all at once where the
	// back end can. What a container has mounted by subPath keeps its content.
	ReplaceFiles(ctx context.Context, id podbridge.Identity, volumes []*plan.Volume) error
}

// Updater is a back end that can change a running pod.
type Updater interface {
	// Update brings the workload's images, resources and ephemeral containers to the
	// plan's, as far as the plan offers those duties and [Workload.Duties] has them. It
	// leaves alone what is right already. podbridge.ErrUnsupported says what it can't change.
	// A [Runtime] changes only the resources of the containers that run.
	Update(ctx context.Context, p *plan.Plan) error
}
