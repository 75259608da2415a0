package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// The reasons that package provider exports and describes.
const (
	ReasonMissingReference   = "MissingReference"
	ReasonBackendUnavailable = "BackendUnavailable"
	ReasonNoCapacity         = "NoCapacity"
	ReasonRefused            = "Refused"
	ReasonStartTimeout       = "StartTimeout"
	ReasonDeadlineExceeded   = "DeadlineExceeded"
	ReasonWorkloadLost       = "WorkloadLost"
	ReasonEvicted            = "Evicted"
	ReasonClusterMismatch    = "ClusterMismatch"
	ReasonUnrouted           = "Unrouted"
	ReasonUpdateNotApplied   = "UpdateNotApplied"
	ReasonFailedKillPod      = "FailedKillPod"
	ReasonFailedSync         = "FailedSync"
)

// A kubelet's reasons, of events and of containers that wait.
const (
	ReasonFailed            = "Failed"
	ReasonKilling           = "Killing"
	ReasonBackOff           = "BackOff"
	ReasonErrImagePull      = "ErrImagePull"
	ReasonCreateConfigError = "CreateContainerConfigError"
	ReasonCreateError       = "CreateContainerError"
	reasonCreating          = "ContainerCreating"
)

// maxMessage bounds a message, which a status repeats for each container.
const maxMessage = 4096

// Event is something that a pod's user should be told.
type Event struct {
	// Type is v1.EventTypeNormal or v1.EventTypeWarning.
	Type, Reason string
	// Container is empty for an event about the whole pod.
	Container string
	Message   string
	Findings  []podbridge.Finding
}

func normal(reason, container, format string, args ...any) Event {
	return Event{Type: v1.EventTypeNormal, Reason: reason, Container: container, Message: fmt.Sprintf(format, args...)}
}

// Warning returns an event of that type.
func Warning(reason, container, format string, args ...any) Event {
	return Event{Type: v1.EventTypeWarning, Reason: reason, Container: container, Message: fmt.Sprintf(format, args...)}
}

// Tell queues an event.
func (p *Pod) Tell(e Event) {
	e.Message = Clip(e.Message)
	p.events = append(p.events, e)
}

// TellOnce queues an event, unless the pod has had one with its reason.
func (p *Pod) TellOnce(e Event) {
	if !slices.Contains(p.toldOnce, e.Reason) {
		p.toldOnce, p.events = append(p.toldOnce, e.Reason), append(p.events, e)
	}
}

// WarnOnce is TellOnce for a warning about the whole pod.
func (p *Pod) WarnOnce(why Cause, findings []podbridge.Finding) {
	p.TellOnce(Event{Type: v1.EventTypeWarning, Reason: why.Reason, Message: Clip(why.Message), Findings: findings})
}

// TakeEvents returns the events that have been queued since the last call.
func (p *Pod) TakeEvents() (all []Event) {
	all, p.events = p.events, nil
	return all
}

// Clip cuts a message to the length that an event or a status takes.
func Clip(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage], "") + "..."
}

// tellStart gives a kubelet's events for a run that has begun.
func (p *Pod) tellStart(c *Container) {
	name, exit := c.spec.Name, &c.seen.Exit
	p.Tell(normal("Created", name, "Created container: %s", name))
	if c.exited() && (exit.Reason == "StartError" || exit.Reason == "ContainerCannotRun") {
		p.Tell(Warning(ReasonFailed, name, "Error: %s", exit.Message))
	} else {
		p.Tell(normal("Started", name, "Started container %s", name))
	}
}

// tellPulls gives an event for each of the workload's steps that is new.
func (p *Pod) tellPulls(pulls []backend.Pull) {
	told := p.toldPulls
	// The back end drops its oldest steps, so the list begins with some end of the one before.
	for len(told) > len(pulls) || !slices.Equal(told, pulls[:len(told)]) {
		told = told[1:]
	}
	for _, pull := range pulls[len(told):] {
		if c := p.Container(pull.Container); c != nil && pull.Image == "" {
			pull.Image = c.image
		}
		p.TellPull(pull)
	}
	p.toldPulls = pulls
}

// TellPull gives a kubelet's event for a step of a pull. Its message must hold no secret.
func (p *Pod) TellPull(pull backend.Pull) {
	switch name := pull.Container; {
	case pull.Stage == backend.PullStarted:
		p.Tell(normal("Pulling", name, "Pulling image %q", pull.Image))
	case pull.Stage == backend.PullSkipped:
		p.Tell(normal("Pulled", name, "Container image %q already present on machine", pull.Image))
	case pull.Stage == backend.PullFailed:
		p.Tell(Warning(ReasonFailed, name, "Failed to pull image %q: %s", pull.Image, pull.Message))
	case pull.Took > 0:
		p.Tell(normal("Pulled", name, "Successfully pulled image %q in %v", pull.Image, pull.Took.Truncate(time.Millisecond)))
	default:
		p.Tell(normal("Pulled", name, "Successfully pulled image %q", pull.Image))
	}
}
