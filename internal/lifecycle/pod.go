// Package lifecycle decides what happens next to a pod, as a kubelet's computePodActions does.
//
// A [Pod] holds what is desired, what the back end has shown, and the results of probes and
// hooks. [Actions] turns that into steps. Package provider carries the steps out, and records
// their results in the Pod. Nothing here makes a call, starts a goroutine or reads a clock.
package lifecycle

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/plan"
)

// Node is what holds for all pods of a node.
type Node struct {
	SettleTime, StartTimeout, BackOff time.Duration
	// Options are what pods are planned with. Their DisabledDuties include those that the
	// back end lacks the abilities for.
	Options plan.Options
	// Runtime is set for a backend.Runtime, CanKill for a backend.ContainerStopper, and CanStop
	// for a backend.Stopper.
	Runtime, CanKill, CanStop bool
	// Listed is set once the back end has been listed.
	Listed bool
	// ClusterConfirmed is set once a pod whose status names no cluster has been found under
	// the configured one. The setting has then not changed since those statuses were written.
	ClusterConfirmed bool
}

// Pod is all that is known of one pod. The objects and workloads in it are replaced and never
// changed, so they may be kept.
type Pod struct {
	Node *Node
	ID   podbridge.Identity
	Desired
	Observed
	Secrets Secrets

	// containers are in the order of starting. There are none until the pod has a workload.
	containers []*Container
	// failures holds why containers could not be started, by their names.
	failures map[string]*startFailure
	updates  updates
	// followed is set once the containers have been compared with a whole workload.
	followed bool
	// workDone is set when nothing is left to run but sidecars and ephemeral containers.
	workDone bool
	// gracePaused is set while an outage keeps grace periods from running out.
	gracePaused bool

	// events wait for [Pod.TakeEvents].
	events []Event
	// toldOnce holds the reasons that [Pod.TellOnce] has had.
	toldOnce []string
	// toldPulls are the workload's steps that have had their events.
	toldPulls []backend.Pull
}

// Desired is what the host and the provider want to become of a pod.
type Desired struct {
	// Object is the host's pod, with the status that was computed last. It is nil until the
	// host claims the workload.
	Object *v1.Pod
	// Held is a pod that the host gave while its lister had another of that name. It is
	// claimed once the lister has it.
	Held *v1.Pod
	Goal Goal
	// Grace replaces the pod's own grace period.
	Grace *time.Duration
	// Replaced is set when another pod has taken the name.
	Replaced bool

	// failure is why the provider ends the pod, if it does.
	failure Cause
	// discard has the workload deleted once it has stopped, to free the room that it takes.
	discard bool
}

// Goal is what is to become of a workload.
type Goal uint8

const (
	// GoalRun creates the workload if the pod has never had one, and then follows it.
	GoalRun Goal = iota
	// GoalStop ends the workload, keeps its logs if it can, and goes back to GoalRun.
	GoalStop
	// GoalDelete removes the workload.
	GoalDelete
)

// Observed is what the back end and the cluster have said of a pod.
type Observed struct {
	// Workload is what the back end last showed, or nil.
	Workload *backend.Workload
	// Stale is set if the workload may have changed since.
	Stale bool
	// VerifiedAt is when the last Get began, unless a list has shown a change since.
	VerifiedAt time.Time
	// MissingSince is when the workload was first missed.
	MissingSince time.Time
	// Created is set once a whole workload has existed. It is never created again.
	Created bool
	// Creating is set during a Create. Reads are ignored meanwhile, since they may show half of its work.
	Creating bool
	// Absent is set while it is certain that the back end holds nothing.
	Absent bool
	// Stopped is set if the workload has not changed since Stop succeeded. CannotStop is set
	// if it has to be deleted instead.
	Stopped, CannotStop bool
	// Services names the Services that select the pod. It is nil until that is known.
	Services []string
	// Disk is what the pod had written when that was last measured.
	Disk backend.DiskUsage

	// waiting is why the pod has no workload yet.
	waiting Cause
	// blockedSince is when the back end first had no room for the pod, or was away.
	blockedSince time.Time
	// unplacedSince is when the back end first gave up placing the workload, and createAt when
	// it is to be created again.
	unplacedSince, createAt time.Time
	// deletedAt is when Delete last succeeded for a deleted pod.
	deletedAt time.Time
	// cluster is the one that the workload was created for. It is empty if the pod's status
	// is from a release that did not record it.
	cluster string
}

// A Cause is the reason and message of a status or an event.
type Cause struct{ Reason, Message string }

// New returns a pod of which nothing is known yet.
func New(node *Node, id podbridge.Identity) Pod {
	return Pod{Node: node, ID: id, Observed: Observed{cluster: id.Cluster}, failures: map[string]*startFailure{}}
}

// State is where a pod is in its life.
type State string

const (
	// Unclaimed is a workload whose pod the host has not handed over.
	Unclaimed State = "Unclaimed"
	// Starting is a pod that has never had a whole workload.
	Starting State = "Starting"
	// Running is a pod whose status follows its workload.
	Running State = "Running"
	// Stopping is a failed or finished pod whose workload may still run.
	Stopping State = "Stopping"
	// Finished is a pod whose phase is Succeeded or Failed.
	Finished State = "Finished"
	// Deleting is a deleted pod whose workload may still exist.
	Deleting State = "Deleting"
	// Deleted is remembered for a while, in case a Create that was given up on arrives late.
	Deleted State = "Deleted"
)

// State returns where the pod is in its life.
func (p *Pod) State() State {
	switch {
	case p.Goal == GoalDelete && p.Absent && !p.deletedAt.IsZero():
		return Deleted
	case p.Goal == GoalDelete:
		return Deleting
	case !p.Claimed():
		return Unclaimed
	case p.Goal == GoalStop:
		return Stopping
	case p.finished():
		return Finished
	case p.Created:
		return Running
	}
	return Starting
}

// Claimed reports whether the host has handed the pod over.
func (p *Pod) Claimed() bool { return p.Object != nil }

// Ours reports whether the workload is known to be this cluster's: by its stamp, or because the
// cluster has its pod. Any other is left alone.
func (p *Pod) Ours() bool { return p.Claimed() || p.ID.ClusterUID == p.Node.Options.Node.ClusterUID }

// Visible reports whether the host can find the pod.
func (p *Pod) Visible() bool {
	return (p.Claimed() || p.Workload != nil && p.Ours()) && p.deletedAt.IsZero() && !p.Replaced
}

func (p *Pod) finished() bool { return p.Claimed() && podspec.Terminal(p.Object.Status.Phase) }

// whole returns the workload, or nil if there is none or it is incomplete.
func (p *Pod) whole() *backend.Workload {
	if p.Workload == nil || p.Workload.Incomplete {
		return nil
	}
	return p.Workload
}

// does reports whether the host does any of the duties for the pod's workload.
func (p *Pod) does(duties podbridge.Duties) bool {
	if p.Node.Runtime && duties.Has(podbridge.DutyStarts) {
		return true
	}
	return p.Workload != nil && (p.Workload.Duties &^ p.Node.Options.DisabledDuties).Has(duties)
}

// Delete has the workload deleted, or deleted sooner. It reports whether that is news.
func (p *Pod) Delete(grace *time.Duration) (news bool) {
	news, p.Goal = p.Goal != GoalDelete, GoalDelete
	if grace != nil && (p.Grace == nil || *grace < *p.Grace) {
		news, p.Grace = true, grace
	}
	return news
}

// Discard has a finished pod's workload deleted, with its logs.
func (p *Pod) Discard() { p.Goal, p.discard = GoalStop, true }
