package provider

import (
	"context"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
)

// The reasons of the provider's events. All but the last four also appear as a pod's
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
	// ReasonFindings tells where a pod, or every pod of the node, differs from a kubelet's.
	ReasonFindings = "Findings"
	// ReasonUpdateNotApplied tells of a change to a pod that its workload does not follow.
	ReasonUpdateNotApplied = "UpdateNotApplied"
	// ReasonFailedKillPod tells that the back end has failed twice to end a workload.
	ReasonFailedKillPod = "FailedKillPod"
	// ReasonFailedSync tells that the back end has failed twice to advance a workload.
	ReasonFailedSync = "FailedSync"
)

// maxMessage bounds a status's message, which is repeated for each container.
const maxMessage = 4096

// Event is something that a pod's user or the node's operator should be told. Its
// fields suit client-go's EventRecorder, and hold no secret apart from the pod itself.
// A pod gets one event for each reason, and one for each update that is not applied.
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

// A nodeFinding is what node-scope findings of different pods have in common.
type nodeFinding struct {
	field string
	code  podbridge.Code
}

var subscripts = regexp.MustCompile(`\[[^]]*]`)

// tell sends a warning about a pod. It is called without the lock.
func (p *Provider) tell(pod *v1.Pod, why verdict, findings []podbridge.Finding) {
	p.cfg.OnEvent(Event{Pod: pod.DeepCopy(), Type: v1.EventTypeWarning, Reason: why.reason, Message: why.message, Findings: findings})
}

// tellIfRepeated tells of a step's failure, once, if the step before it failed too. It
// is called without the lock.
func (p *Provider) tellIfRepeated(ctx context.Context, e *entry, why verdict) {
	var pod *v1.Pod
	p.locked(func() {
		if e.delays != nil && !interrupted(ctx) && e.tellOnce(why.reason) {
			pod = e.view()
		}
	})
	if pod != nil {
		p.tell(pod, verdict{why.reason, clip(why.message)}, nil)
	}
}

// tellUnplaced tells that the back end has queued the workload for lack of room.
func (p *Provider) tellUnplaced(_ context.Context, e *entry) error {
	var pod *v1.Pod
	var why verdict
	p.locked(func() {
		if e.shown.Reason == v1.PodReasonUnschedulable && e.tellOnce(e.shown.Reason) {
			pod, why = e.pod, verdict{e.shown.Reason, clip(e.shown.Message)}
		}
	})
	if pod != nil {
		p.tell(pod, why, nil)
	}
	return nil
}

// tellFindings sends those findings that have not been sent. It is called without the lock.
func (p *Provider) tellFindings(e *entry, findings []podbridge.Finding) {
	var ofPod []podbridge.Finding
	var events []Event
	p.locked(func() {
		for _, f := range findings {
			if f.Scope != podbridge.ScopeNode {
				ofPod = append(ofPod, f)
			} else if key := (nodeFinding{subscripts.ReplaceAllString(f.Field, ""), f.Code}); !p.nodeFindings[key] {
				p.nodeFindings[key] = true
				events = append(events, findingsEvent(nil, []podbridge.Finding{f}))
			}
		}
		if len(ofPod) > 0 && e.tellOnce(ReasonFindings) {
			events = append(events, findingsEvent(e.pod.DeepCopy(), ofPod))
		}
	})
	for _, event := range events {
		p.cfg.OnEvent(event)
	}
}

func findingsEvent(pod *v1.Pod, findings []podbridge.Finding) Event {
	event := Event{Pod: pod, Type: v1.EventTypeNormal, Reason: ReasonFindings, Findings: findings}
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
