// Package backend defines what package provider needs of a place that runs pods.
//
// There are two kinds. A [Backend] takes whole pods. A [Runtime] runs single containers, and
// leaves their order and restarts to the host.
//
// The package's other interfaces are abilities, which either kind adds where it can. Each is
// one call on the back end, with no policy in it. A client whose settings rule an ability out
// answers podbridge.ErrUnsupported. A [Delegator] says which of a kubelet's duties the host is
// to do with them. Package conformance tests an implementation.
//
// All methods are safe for concurrent use and return soon after their context ends.
// Their errors are of type *podbridge.Error, outermost, and hold no secret. A back
// end serves one cluster's node: it lists, changes and deletes no other's workloads.
package backend

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// Backend is the client of a service that runs pods. Every back end has these five methods.
type Backend interface {
	// Create starts the pod's workload, and returns the findings, with an error too.
	// It refuses before any I/O. It is idempotent per identity: if the workload
	// exists, running or finished, nothing runs again, and if it is incomplete,
	// Create completes it.
	Create(ctx context.Context, p *plan.Plan) ([]podbridge.Finding, error)
	// Get returns the workload with exactly this identity, or podbridge.ErrNotFound.
	Get(ctx context.Context, id podbridge.Identity) (Workload, error)
	// List returns all of this node's workloads, finished and incomplete ones too.
	// It returns the whole list or an error, never a part.
	List(ctx context.Context) ([]Workload, error)
	// Delete stops the workload and removes all that Create made. It returns nil
	// once that is gone, and also if it never existed.
	Delete(ctx context.Context, id podbridge.Identity, opts DeleteOptions) error
	// Capacity returns what the node can hold in all.
	Capacity(ctx context.Context) (v1.ResourceList, error)
}

// Workload is what a back end holds for one pod.
type Workload struct {
	Identity    podbridge.Identity
	Observation status.Observation
	// NeedsAdvance is set while the workload waits for a call of [Advancer.Advance].
	NeedsAdvance bool
	// Incomplete is set when a Create was cut short. The workload needs another
	// Create, or a Delete.
	Incomplete bool

	// Duties are those that the workload leaves to the host: what plan.Plan.Delegate
	// returned when it was created. The host does no others, so a workload that runs its
	// own probes gets no second set.
	Duties podbridge.Duties
	// Sandbox is the state of the pod's sandbox. Only a [Runtime] sets it.
	Sandbox Sandbox
	// Pulls holds the latest steps of a back end that pulls images after Create has
	// returned, oldest first. One that pulls within a call tells the [Trace] instead.
	Pulls []Pull
}

// DeleteOptions says how to end a workload.
type DeleteOptions struct {
	// GracePeriod, if set, replaces the pod's own, where the back end allows that.
	GracePeriod *time.Duration
}

// Advancer is a back end whose workloads need further calls after Create. The host calls Advance
// for each workload that has [Workload.NeedsAdvance] set.
type Advancer interface {
	// Advance takes the steps that are due. It works from the back end's state alone, does
	// not wait for containers to finish, and does nothing if no step is due.
	Advance(ctx context.Context, id podbridge.Identity) error
}

// Stopper is a back end that can end a workload and keep its exit codes and logs.
type Stopper interface {
	// Stop returns nil once nothing of the workload runs or will run again.
	Stop(ctx context.Context, id podbridge.Identity, opts DeleteOptions) error
}
