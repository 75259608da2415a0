package duty

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/status"
)

// The reasons of events. All but the last are a kubelet's.
const (
	ReasonPulling             = "Pulling"
	ReasonPulled              = "Pulled"
	ReasonFailed              = "Failed"
	ReasonCreated             = "Created"
	ReasonStarted             = "Started"
	ReasonUnhealthy           = "Unhealthy"
	ReasonProbeWarning        = "ProbeWarning"
	ReasonKilling             = "Killing"
	ReasonBackOff             = "BackOff"
	ReasonFailedMount         = "FailedMount"
	ReasonFailedPostStartHook = "FailedPostStartHook"
	ReasonFailedPreStopHook   = "FailedPreStopHook"
	ReasonFailedKillPod       = "FailedKillPod"
	ReasonFailedSync          = "FailedSync"
	ReasonUpdateNotApplied    = "UpdateNotApplied"
)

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

func warning(reason, container, format string, args ...any) Event {
	return Event{Type: v1.EventTypeWarning, Reason: reason, Container: container, Message: fmt.Sprintf(format, args...)}
}

// tell sends an event from a job that has not been cancelled.
func (p *Pod) tell(ctx context.Context, e Event) {
	p.record(ctx, func() { p.host.Tell(e) })
}

// tellStart tells of a run that has begun, once.
func (p *Pod) tellStart(r *run, seen *status.Container) {
	exit := &seen.Exit
	switch {
	case r.told || p.stage == closed:
		return
	case seen.State == status.Waiting && seen.Last != nil && slices.Contains(p.workload.AwaitsRestart, r.Run):
		exit = seen.Last
	case seen.State != status.Running && seen.State != status.Exited:
		return
	}
	r.told = true
	p.host.Tell(normal(ReasonCreated, r.Container, "Created container: %s", r.Container))
	if exit.Reason == "StartError" || exit.Reason == "ContainerCannotRun" {
		p.host.Tell(warning(ReasonFailed, r.Container, "Error: %s", exit.Message))
	} else {
		p.host.Tell(normal(ReasonStarted, r.Container, "Started container %s", r.Container))
	}
}

// tellPulls tells of the steps that w has and the workload before it had not.
func (p *Pod) tellPulls(w *backend.Workload) {
	var told []backend.Pull
	if p.workload != nil {
		told = p.workload.Pulls
	} else if !p.created {
		return
	}
	// The back end drops its oldest steps, so the list begins with some end of the one before.
	for len(told) > len(w.Pulls) || !slices.Equal(told, w.Pulls[:len(told)]) {
		told = told[1:]
	}
	for _, pull := range w.Pulls[len(told):] {
		if c := p.container(pull.Container); c != nil && pull.Image == "" {
			pull.Image = c.image
		}
		p.host.Tell(pullEvent(pull))
	}
}

// traced returns a context whose calls tell of their pulls.
func (p *Pod) traced(ctx context.Context) context.Context {
	return WithPulls(ctx, func(e Event) {
		if e.Type == v1.EventTypeWarning {
			e.Message = p.host.Scrub(ctx, e.Message)
		}
		p.tell(ctx, e)
	})
}

// WithPulls returns a context whose calls of the back end tell of the images that they pull.
func WithPulls(ctx context.Context, tell func(Event)) context.Context {
	trace := backend.TraceOf(ctx)
	trace.OnPull = func(pull backend.Pull) { tell(pullEvent(pull)) }
	return backend.WithTrace(ctx, trace)
}

// pullEvent words a step of a pull as a kubelet does.
func pullEvent(pull backend.Pull) Event {
	switch {
	case pull.Stage == backend.PullStarted:
		return normal(ReasonPulling, pull.Container, "Pulling image %q", pull.Image)
	case pull.Stage == backend.PullSkipped:
		return normal(ReasonPulled, pull.Container, "Container image %q already present on machine", pull.Image)
	case pull.Stage == backend.PullFailed:
		return warning(ReasonFailed, pull.Container, "Failed to pull image %q: %s", pull.Image, pull.Message)
	case pull.Took > 0:
		return normal(ReasonPulled, pull.Container, "Successfully pulled image %q in %v", pull.Image, pull.Took.Truncate(time.Millisecond))
	}
	return normal(ReasonPulled, pull.Container, "Successfully pulled image %q", pull.Image)
}

// MountEvent words the failure to fill a volume as a kubelet does.
func MountEvent(volume, problem string) Event {
	// A finding's outlook is for a pod that has yet to start.
	problem, _, _ = strings.Cut(problem, " The pod can start")
	return warning(ReasonFailedMount, "", "MountVolume.SetUp failed for volume %q : %s", volume, problem)
}
