package provider

import (
	"context"
	"regexp"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/lifecycle"
	"github.com/podbridge/podbridge/internal/podspec"
)

// The reasons of the provider's own events. All but the last five also appear as a pod's
// status.reason.
const (
	// ReasonMissingReference keeps a pod Pending until an object that it names exists
	// and can be read.
	ReasonMissingReference = lifecycle.ReasonMissingReference
	// ReasonBackendUnavailable keeps a pod Pending while the back end can't be reached
	// or rejects the credentials. It is also why the node is not ready.
	ReasonBackendUnavailable = lifecycle.ReasonBackendUnavailable
	// ReasonNoCapacity keeps a pod Pending while the back end has no room.
	ReasonNoCapacity = lifecycle.ReasonNoCapacity
	// ReasonRefused means that findings or the back end keep the pod from running. The
	// pod fails, unless its restart policy is Always: then it stays Pending.
	ReasonRefused = lifecycle.ReasonRefused
	// ReasonStartTimeout fails a pod that has waited for Config.StartTimeout.
	ReasonStartTimeout = lifecycle.ReasonStartTimeout
	// ReasonDeadlineExceeded fails a pod at the end of its activeDeadlineSeconds.
	ReasonDeadlineExceeded = lifecycle.ReasonDeadlineExceeded
	// ReasonWorkloadLost fails a pod whose workload has vanished from the back end.
	ReasonWorkloadLost = lifecycle.ReasonWorkloadLost
	// ReasonEvicted fails a pod that has written too much to the disk.
	ReasonEvicted = lifecycle.ReasonEvicted
	// ReasonClusterMismatch is on a pod whose workload the back end does not show, because
	// Node.Cluster has changed or may have. The pod and its workload are left as they are.
	// On the node, it tells of workloads that may be another cluster's.
	ReasonClusterMismatch = lifecycle.ReasonClusterMismatch
	// ReasonUnrouted tells that a pod's address is kept from its Services, since the cluster can't reach it.
	ReasonUnrouted = lifecycle.ReasonUnrouted
	// ReasonFindings tells where a pod, or every pod of the node, differs from a kubelet's.
	ReasonFindings = "Findings"
	// ReasonUpdateNotApplied tells of a change to a pod that its workload does not follow.
	ReasonUpdateNotApplied = lifecycle.ReasonUpdateNotApplied
	// ReasonFailedKillPod tells that the back end has failed twice to end a workload.
	ReasonFailedKillPod = lifecycle.ReasonFailedKillPod
	// ReasonFailedSync tells that the back end has failed twice to take a pod's next step.
	ReasonFailedSync = lifecycle.ReasonFailedSync
)

// The events that wait for Config.OnEvent are bounded. Routine ones may take only part of the room.
const maxRoutineEvents, maxQueuedEvents = 10_000, 50_000

// Event is something that a pod's user or the node's operator should be told. Its
// fields suit client-go's EventRecorder, and hold no secret apart from the pod itself.
// A pod gets each of this package's reasons once, and ReasonUpdateNotApplied once for each
// update. Events with a kubelet's reasons repeat as a kubelet's do.
type Event struct {
	// Pod is the pod concerned, or nil if the event is about the node.
	Pod *v1.Pod
	// Container names the container concerned, if the event is about one.
	Container string
	// Type is v1.EventTypeNormal if everything was carried out, if not exactly, and
	// v1.EventTypeWarning otherwise.
	Type            string
	Reason, Message string
	// Findings are the findings behind the message, if any.
	Findings []podbridge.Finding
}

// FieldPath returns the path of the event's container as a kubelet writes it in an
// event's involvedObject, such as "spec.containers{web}". It is empty without a container.
func (e Event) FieldPath() string {
	if e.Pod == nil {
		return ""
	}
	spec := &e.Pod.Spec
	for i, c := range podspec.Containers(spec) {
		switch {
		case c.Name != e.Container:
		case i < len(spec.InitContainers):
			return "spec.initContainers{" + c.Name + "}"
		case i < len(spec.InitContainers)+len(spec.Containers):
			return "spec.containers{" + c.Name + "}"
		default:
			return "spec.ephemeralContainers{" + c.Name + "}"
		}
	}
	return ""
}

// emitAll sends the events that a pod has queued. The operator is told too if its cluster does not match.
func (p *Provider) emitAll(e *entry) {
	for _, event := range e.TakeEvents() {
		if p.emit(e.pod(), event); event.Reason == ReasonClusterMismatch {
			p.emitForNode(event.Reason, lifecycle.Warning(event.Reason, "", "Pod %s, and maybe others: %s", e.ID, event.Message))
		}
	}
}

// emit queues an event for Config.OnEvent, which gets a copy of the pod. It never blocks.
func (p *Provider) emit(pod *v1.Pod, e lifecycle.Event) {
	if queued := len(p.events); queued < maxRoutineEvents || queued < maxQueuedEvents && e.Type == v1.EventTypeWarning {
		p.events <- &Event{Pod: pod, Container: e.Container, Type: e.Type, Reason: e.Reason, Message: e.Message, Findings: e.Findings}
	} else {
		p.droppedEvents.Add(1)
	}
}

// deliverEvents passes the queue on to Config.OnEvent. It runs without the lock.
func (p *Provider) deliverEvents(ctx context.Context) {
	for {
		select {
		case event := <-p.events:
			if p.cfg.OnEvent != nil {
				event.Pod = event.Pod.DeepCopy()
				p.cfg.OnEvent(*event)
			}
		case <-ctx.Done():
			return
		}
		if n := p.droppedEvents.Swap(0); n > 0 {
			p.cfg.Logger.WarnContext(ctx, "events were dropped, because OnEvent did not keep up", "count", n)
		}
	}
}

// emitForNode sends an event about the node, once for each key.
func (p *Provider) emitForNode(key string, event lifecycle.Event) {
	// An adapter whose messages name each pod would otherwise fill the memory.
	const maxKeys = 1000
	if !p.nodeEvents[key] && len(p.nodeEvents) < maxKeys {
		p.nodeEvents[key] = true
		p.emit(nil, event)
	}
}

var subscripts = regexp.MustCompile(`\[[^]]*]`)

// reportFindings sends those findings that have not been sent. A finding of node scope is
// sent once, whichever pods and containers it comes from.
func (p *Provider) reportFindings(e *entry, findings []podbridge.Finding) {
	var ofPod []podbridge.Finding
	for _, f := range findings {
		if f.Scope == podbridge.ScopeNode {
			p.emitForNode(subscripts.ReplaceAllString(f.Field, "")+" "+string(f.Code)+" "+f.Message, findingsEvent([]podbridge.Finding{f}))
		} else {
			ofPod = append(ofPod, f)
		}
	}
	if len(ofPod) > 0 {
		e.TellOnce(findingsEvent(ofPod))
	}
}

func findingsEvent(findings []podbridge.Finding) lifecycle.Event {
	event := lifecycle.Event{Type: v1.EventTypeNormal, Reason: ReasonFindings, Findings: findings}
	lines := make([]string, len(findings))
	for i, f := range findings {
		lines[i] = f.String()
		if f.Severity != podbridge.Approximated {
			event.Type = v1.EventTypeWarning
		}
	}
	event.Message = strings.Join(lines, "\n")
	return event
}
