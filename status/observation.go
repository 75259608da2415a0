// Package status computes what a kubelet would report for a pod, from what a back
// end has observed. It is pure.
//
// A back end's adapter fills in an [Observation] and leaves out what it does not
// know. [Compute] never invents an exit code or a success, and never leaves a
// terminal state.
package status

import (
	"time"

	v1 "k8s.io/api/core/v1"
)

// Observation is what a back end says of a workload. Any of it may be unknown, which
// is the zero value. Its text must hold no secret; [Compute] cuts long messages.
type Observation struct {
	// Containers holds app, init and ephemeral containers, in any order. One that is left out
	// keeps its previous status.
	Containers []Container
	// IPs are the pod's addresses, the primary one first. Malformed ones, and all
	// but the first of each family, are left out.
	IPs []string
	// Unrouted is set if the cluster can't reach those addresses. Package provider then keeps
	// them from the Services that select the pod.
	Unrouted bool
	// HostIP is the address of the machine that runs the pod.
	HostIP string
	// StartedAt is when the back end accepted the workload.
	StartedAt time.Time
	// Outcome says whether anything may still run.
	Outcome Outcome
	// Reason, in CamelCase, and Message say why the pod as a whole waits or failed.
	// "Unschedulable" is for a workload that the back end has queued for lack of room:
	// package provider gives up on that after its StartTimeout.
	Reason, Message string
	// Disruption, if set, becomes the reason of a true DisruptionTarget condition:
	// the back end is taking the workload away.
	Disruption string
}

// Outcome is the state of a workload as a whole.
type Outcome int

const (
	// Active means that containers may still start or restart. The phase follows
	// from the containers and their restart policies.
	Active Outcome = iota
	// Ended means that nothing runs or will run again. The pod has succeeded if every
	// app container is known to have exited with 0, and has failed otherwise.
	Ended
	// Failed is Ended, and the pod has failed whatever its containers did.
	Failed
	// Deleted is Ended, and even containers that never started are reported as
	// terminated.
	Deleted
)

// Container is what a back end says of one container.
type Container struct {
	// Name is the container's name in the pod.
	Name string
	// ID has the form "<runtime>://<id>".
	ID string
	// Image is the image that the run was made from, as the pod named it. The default
	// is the one that was reported before, or else the pod's.
	Image   string
	ImageID string
	State   State
	// Reason and Message say why a container is Waiting, in a kubelet's words where
	// it has some, such as "ErrImagePull". An empty Reason becomes
	// "CrashLoopBackOff" after an exit, else "PodInitializing" or "ContainerCreating".
	Reason, Message string
	// StartedAt is when a Running container started.
	StartedAt time.Time
	// Exit is how an Exited container ended.
	Exit Exit
	// Last is how the run before ended. A Waiting container that has one will restart.
	Last     *Exit
	Restarts int32
	// Started and Ready are the verdicts of the startup and readiness probes. Nil
	// means that the back end runs no such probe, so a running container passes.
	Started, Ready *bool
	// Resources are the requests and limits that are in force, and User is whom the
	// process runs as. Each is nil if the back end does not tell.
	Resources *v1.ResourceRequirements
	User      *v1.LinuxContainerUser
}

// Run names one run of a container.
type Run struct {
	// Container is the container's name in the pod.
	Container string
	// Restarts is the run's [Container.Restarts].
	Restarts int32
}

// State is the state of a container.
type State int

const (
	// Unknown keeps the container's previous status.
	Unknown State = iota
	// Waiting is before the first run, or between two.
	Waiting
	// Running is while the process lives.
	Running
	// Exited is after a run.
	Exited
)

// Exit is the end of one run of a container. A run lasts from one start to its exit.
type Exit struct {
	// Code is nil if the back end does not tell. The container is then reported as a
	// kubelet reports a lost one: "ContainerStatusUnknown", with 137.
	Code   *int32
	Signal int32
	// Reason is for what the code does not say: "OOMKilled", "StartError". An empty
	// one becomes "Completed" or "Error". Message is what the back end says of the exit, which
	// package provider removes the pod's secrets from.
	Reason, Message string
	// TerminationMessage is what the container itself wrote. It arrives unchanged.
	TerminationMessage    string
	StartedAt, FinishedAt time.Time
}
