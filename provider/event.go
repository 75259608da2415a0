package provider

import (
	"context"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
)

// The reasons of the provider's own events. All but the last four also appear as a pod's
// status.reason.
const (
	// ReasonMissingReference keeps a pod Pending until an object that it names exists
	// and can be read.
	ReasonMissingReference = "MissingReference"
	// ReasonBackendUnavailable keeps a pod Pending while the back end can't be reached
	// or rejects the credentials. It is also why the node is not ready.
	ReasonBackendUnavailable = "BackendUnavailable"
	// ReasonNoCapacity keeps a pod Pending while the back end has no room.
	ReasonNoCapacity = "NoCapacity"
	// ReasonRefused means that findings or the back end keep the pod from running. The
	// pod fails, unless its restart policy is Always: then it stays Pending.
	ReasonRefused = "Refused"
	// ReasonStartTimeout fails a pod that has waited for Config.StartTimeout.
	ReasonStartTimeout = "StartTimeout"
	// ReasonDeadlineExceeded fails a pod at the end of its activeDeadlineSeconds.
	ReasonDeadlineExceeded = "DeadlineExceeded"
	// ReasonWorkloadLost fails a pod whose workload has vanished from the back end.
	ReasonWorkloadLost = "WorkloadLost"
	// ReasonClusterMismatch is on a pod whose workload the back end does not show, because
	// Node.Cluster has changed or may have. The pod and its workload are left as they are.
	ReasonClusterMismatch = "ClusterMismatch"
	// ReasonFindings tells where a pod, or every pod of the node, differs from a kubelet's.
	ReasonFindings = "Findings"
	// ReasonUpdateNotApplied tells of a change to a pod that its workload does not follow.
	ReasonUpdateNotApplied = "UpdateNotApplied"
	// ReasonFailedKillPod tells that the back end has failed twice to end a workload.
	ReasonFailedKillPod = "FailedKillPod"
	// ReasonFailedSync tells that the back end has failed twice to advance a workload.
	ReasonFailedSync = "FailedSync"
)

const (
	// maxMessage bounds a status's message, which is repeated for each container.
	maxMessage = 4096
	// maxQueuedEvents bounds the events that wait for Config.OnEvent.
	maxQueuedEvents = 10_000
)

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
	return containerPath(&e.Pod.Spec, e.Container)
}

// containerPath returns the field path of the named container, or "" if there is none.
func containerPath(spec *v1.PodSpec, name string) string {
	named := func(c v1.Container) bool { return c.Name == name }
	switch {
	case slices.ContainsFunc(spec.Containers, named):
		return "spec.containers{" + name + "}"
	case slices.ContainsFunc(spec.InitContainers, named):
		return "spec.initContainers{" + name + "}"
	case slices.ContainsFunc(spec.EphemeralContainers, func(c v1.EphemeralContainer) bool { return c.Name == name }):
		return "spec.ephemeralContainers{" + name + "}"
	}
	return ""
}

// emit queues an event for Config.OnEvent, which gets a copy of the pod. It never blocks,
// and may be called with or without the lock.
func (p *Provider) emit(event Event) {
	if p.cfg.OnEvent == nil {
		return
	}
	select {
	case p.events <- &event:
	default:
		p.droppedEvents.Add(1)
	}
}

func (p *Provider) deliverEvents(ctx context.Context) {
	for {
		select {
		case event := <-p.events:
			event.Pod = event.Pod.DeepCopy()
			p.cfg.OnEvent(*event)
		case <-ctx.Done():
			return
		}
		if n := p.droppedEvents.Swap(0); n > 0 {
			p.cfg.Logger.WarnContext(ctx, "events were dropped, because OnEvent did not keep up", "count", n)
		}
	}
}

// emitOnce sends an event about the pod, unless it has had one with that reason.
func (p *Provider) emitOnce(e *entry, event Event) {
	if !slices.Contains(e.reported.events, event.Reason) {
		e.reported.events = append(e.reported.events, event.Reason)
		event.Pod = e.podOrPlaceholder()
		p.emit(event)
	}
}

func (p *Provider) warnOnce(e *entry, why cause, findings []podbridge.Finding) {
	p.emitOnce(e, Event{Type: v1.EventTypeWarning, Reason: why.reason, Message: clip(why.message), Findings: findings})
}

// emitForNode sends an event about the node, once for each key. It is called with the lock.
func (p *Provider) emitForNode(key string, event Event) {
	// An adapter whose messages name each pod would otherwise fill the memory.
	const maxKeys = 1000
	if !p.nodeEvents[key] && len(p.nodeEvents) < maxKeys {
		p.nodeEvents[key] = true
		p.emit(event)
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
		p.emitOnce(e, findingsEvent(ofPod))
	}
}

func findingsEvent(findings []podbridge.Finding) Event {
	event := Event{Type: v1.EventTypeNormal, Reason: ReasonFindings, Findings: findings}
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

func clip(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage], "") + "..."
}
