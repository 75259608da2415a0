package lifecycle

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/internal/restart"
)

// A startFailure is why one container could not be started.
type startFailure struct {
	Cause
	image string
	// delay is the time until the next try to pull the image.
	delay time.Duration
	// backOffAt is when ErrImagePull turns into ImagePullBackOff. It is zero after that.
	backOffAt time.Time
}

// NoteStartFailure records why a container waits. It returns how long a kubelet would wait
// before the next try, or 0 if it has no rule for that.
func (p *Pod) NoteStartFailure(container string, why Cause, now time.Time) time.Duration {
	spec := podspec.Container(&p.Object.Spec, container)
	if spec == nil {
		return 0
	}
	f := &startFailure{Cause: Cause{why.Reason, Clip(why.Message)}, image: spec.Image}
	switch before := p.failures[container]; {
	case why.Reason == ReasonErrImagePull:
		f.delay, f.backOffAt = p.Node.BackOff, now.Add(p.Node.BackOff/2)
		if before != nil && before.image == f.image {
			f.delay = restart.Longer(before.delay, p.Node.BackOff)
		}
	case before == nil || before.Message != f.Message:
		p.Tell(Warning(ReasonFailed, container, "Error: %s", f.Message))
	}
	p.failures[container] = f
	return f.delay
}

// ClearStartFailures records that no container is known to be held up any more, but the given one.
func (p *Pod) ClearStartFailures(but string) {
	maps.DeleteFunc(p.failures, func(name string, _ *startFailure) bool { return name != but })
}

// backOffPulls turns ErrImagePull into ImagePullBackOff where the time for that has come.
func (p *Pod) backOffPulls(now time.Time) {
	for name, f := range p.failures {
		if !f.backOffAt.IsZero() && !now.Before(f.backOffAt) && p.Goal == GoalRun && !p.finished() {
			f.backOffAt = time.Time{}
			p.Tell(normal(ReasonBackOff, name, "Back-off pulling image %q", f.image))
			f.Cause = Cause{"ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q: %s: %s", f.image, f.Reason, f.Message)}
		}
	}
}

// NoteBlocked records why the workload could not be created. The pod fails if that is final.
func (p *Pod) NoteBlocked(why Cause, kind podbridge.Kind, findings []podbridge.Finding, now time.Time) {
	why.Message = Clip(why.Message)
	p.setBlocked(why.Reason == ReasonBackendUnavailable || why.Reason == ReasonNoCapacity, now)
	// A kubelet's admission fails a pod whatever its restart policy. Other refusals don't
	// fail one that should always run, since its controller would replace it without end.
	rejected := kind == podbridge.ErrRefused && why.Reason != ReasonRefused
	if rejected {
		why.Message = "Pod was rejected: " + why.Message
	} else {
		p.waiting = why
	}
	p.WarnOnce(why, findings)
	policy := p.Object.Spec.RestartPolicy
	if rejected || why.Reason == ReasonRefused && policy != v1.RestartPolicyAlways && policy != "" {
		p.Fail(why, now)
	}
}

// requeue has a workload created again if the back end accepted it, found no place for it, and
// has run nothing of it.
func (p *Pod) requeue(now time.Time) {
	w := p.Workload
	if w == nil || !w.Incomplete || w.Observation.Reason != v1.PodReasonUnschedulable || p.State() != Running || anyRan(&p.Object.Status) {
		return
	}
	p.unplacedSince = cmp.Or(p.unplacedSince, now)
	p.Created, p.MissingSince, p.blockedSince, p.containers, p.followed = false, time.Time{}, p.unplacedSince, nil, false
	p.waiting = Cause{w.Observation.Reason, Clip(p.Secrets.Clean(w.Observation.Message))}
	p.createAt = now.Add(restart.Longer(now.Sub(p.unplacedSince)/2, p.Node.BackOff))
	p.WarnOnce(p.waiting, nil)
}

// setBlocked starts or ends the time that counts towards the start timeout.
func (p *Pod) setBlocked(blocked bool, now time.Time) {
	if !blocked {
		p.blockedSince = time.Time{}
	} else if p.blockedSince.IsZero() {
		p.blockedSince = now
	}
}
