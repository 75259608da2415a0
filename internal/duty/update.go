package duty

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/status"
)

const (
	// updateLimit bounds an Update apart from its grace period. It leaves room for a large image.
	updateLimit = 10 * time.Minute
	// maxPullDelay is a kubelet's longest wait between two tries to pull an image.
	maxPullDelay = 5 * time.Minute
	notApplied   = "The workload runs on as it was created. Re-create the pod to apply the change."
)

// updates follows the changes to a running pod.
type updates struct {
	// podResources are those of the whole pod that the workload has.
	podResources amounts
	// pending changes are being applied. Rejected ones can't be, and the user has been told.
	pending, rejected []change
	// err is why the latest try failed.
	err error
	job job
	// wake cuts short the wait after a failure.
	wake chan struct{}
}

// replaces reports whether a pending change restarts the container.
func (u *updates) replaces(container string) bool {
	return slices.ContainsFunc(u.pending, func(ch change) bool { return ch.container == container && ch.restarts })
}

func (p *Pod) syncUpdates(pod *v1.Pod, seen *status.Observation) {
	u := &p.updates
	changes := p.changes(pod, seen)
	if p.stage != active {
		u.job.cancel()
		u.pending = nil
		return
	}
	var pending, rejected, impossible []change
	for _, ch := range changes {
		switch {
		case slices.Contains(u.rejected, ch):
			rejected = append(rejected, ch)
		case p.duties.Has(ch.duty):
			pending = append(pending, ch)
		default:
			impossible = append(impossible, ch)
		}
	}
	u.rejected = rejected
	p.reject(impossible, "")
	if slices.Equal(pending, u.pending) {
		return
	}
	u.pending, u.err = pending, nil
	if u.wake == nil {
		u.wake = make(chan struct{}, 1)
	}
	select {
	case u.wake <- struct{}{}:
	default:
	}
	// The job ends by itself, since an Update must not be cut off when part of it shows.
	if len(pending) > 0 {
		p.keep(&u.job, true, p.update)
	}
}

// reject tells the user of changes that the workload does not follow.
func (p *Pod) reject(changes []change, why string) {
	if len(changes) == 0 {
		return
	}
	p.updates.rejected = append(p.updates.rejected, changes...)
	var fields []string
	var findings []podbridge.Finding
	for _, ch := range changes {
		fields = append(fields, ch.field)
		findings = append(findings, podbridge.Finding{
			Field: ch.field, Code: podbridge.CodeUnsupported, Severity: podbridge.Dropped, Scope: podbridge.ScopePod, Message: notApplied,
		})
	}
	event := warning(ReasonUpdateNotApplied, "", "Can't change %s%s. %s", strings.Join(fields, ", "), why, notApplied)
	event.Findings = findings
	p.host.Tell(event)
}

// update applies changes until none is pending.
func (p *Pod) update(ctx context.Context) {
	u := &p.updates
	delays := retry.Delays(p.cfg.Retry)
	delays.MaxInterval = maxPullDelay
	for {
		var pod *v1.Pod
		var changes []change
		p.record(ctx, func() {
			if len(u.pending) == 0 {
				u.job.cancel()
				return
			}
			pod, changes = p.without(p.host.Pod(), u.rejected), u.pending
			select {
			case <-u.wake:
			default:
			}
		})
		if pod == nil {
			return
		}
		err := p.apply(ctx, pod, changes)
		var again bool
		p.report(ctx, func() { again = p.noteUpdate(pod, changes, err) })
		if !again {
			delays.Reset()
			continue
		}
		p.logFailure(ctx, "update", err)
		delay := delays.NextBackOff()
		if retry.Details(err).Reason == "" {
			// Only a registry needs to be spared for minutes.
			delay = min(delay, retry.Delays(p.cfg.Retry).MaxInterval)
		}
		retry.Await(ctx, u.wake, max(delay, retry.Details(err).RetryAfter))
	}
}

// apply has the back end update the workload, after the preStop hooks of the containers
// that will restart.
func (p *Pod) apply(ctx context.Context, pod *v1.Pod, changes []change) error {
	// An outage must not use up the grace period of a container that is to restart.
	if _, err := p.read(ctx); err != nil {
		return errors.New(p.host.Scrub(ctx, err.Error()))
	}
	grace := gracePeriod(pod)
	limited, cancel := context.WithTimeout(p.traced(ctx), updateLimit+2*grace)
	defer cancel()
	return p.host.Update(limited, pod, func() {
		deadline := time.Now().Add(grace)
		var hooks sync.WaitGroup
		p.record(ctx, func() {
			for _, ch := range changes {
				if c := p.container(ch.container); ch.restarts && c.running() {
					r := c.run
					p.beginReplace(c, ch, deadline)
					hooks.Go(func() { p.preStop(ctx, c, r, deadline) })
				}
			}
		})
		hooks.Wait()
	})
}

// beginReplace tells that a run is about to end for a change. The back end gives it a whole
// grace period, so one that has spent part of that in a hook is stopped when the time is up.
func (p *Pod) beginReplace(c *container, ch change, deadline time.Time) {
	r := c.run
	if r.replaced {
		return
	}
	r.replaced = true
	message := "Container %s definition changed, will be restarted"
	if ch.duty == podbridge.DutyResize {
		message = "Container %s resize requires restart"
	}
	p.host.Tell(normal(ReasonKilling, c.name, message, c.name))
	p.keep(&r.jobs[jobReplace], c.hasPreStop(), func(ctx context.Context) {
		if retry.Sleep(ctx, time.Until(deadline)) {
			stop := func() error { return p.stopRun(ctx, r, backend.StopOptions{GracePeriod: minGrace}) }
			p.persist(ctx, ReasonFailedKillPod, c.name, "stop container "+c.name, stop)
		}
	})
}

// noteUpdate takes in the result of an update, and reports whether to try again.
func (p *Pod) noteUpdate(pod *v1.Pod, changes []change, err error) (again bool) {
	u := &p.updates
	switch podbridge.KindOf(err) {
	case podbridge.ErrUnsupported, podbridge.ErrRefused, podbridge.ErrInvalid:
		for _, ch := range changes {
			if c := p.container(ch.container); c != nil && c.run != nil {
				c.run.jobs[jobReplace].cancel()
			}
		}
		p.reject(changes, " ("+err.Error()+")")
		u.err = nil
		return false
	}
	if err != nil {
		if u.err == nil && podbridge.KindOf(err) != podbridge.ErrNoCapacity {
			p.host.Tell(warning(ReasonFailed, changes[0].container, "Error: %v", err))
		}
		// The call may have taken effect, so going back to the old image takes another.
		for _, ch := range changes {
			if ch.duty == podbridge.DutyImages {
				p.container(ch.container).image = ""
			}
		}
		u.err = err
		return true
	}
	u.podResources, u.err = amountsOf(pod.Spec.Resources), nil
	for spec := range specsOf(pod) {
		c := p.container(spec.Name)
		if c == nil {
			continue
		}
		c.setImage(spec.Image)
		p.setResources(c, amountsOf(&spec.Resources))
	}
	return false
}

// setImage notes a container's new image, which starts without a back-off.
func (c *container) setImage(image string) {
	if c.image != image {
		c.backoff.Reset()
		if c.run != nil && c.run.delay != nil {
			*c.run.delay = 0
		}
	}
	c.image = image
}

// showUpdates says why a container that an update should have started does not run.
func (p *Pod) showUpdates(seen *status.Observation) {
	u := &p.updates
	wait := func(name, reason, message string) {
		c := observedContainer(seen, name)
		if c == nil {
			seen.Containers = append(seen.Containers, status.Container{Name: name})
			c = &seen.Containers[len(seen.Containers)-1]
		}
		if c.State == status.Exited {
			c.Last = ptr.To(c.Exit)
		}
		if c.State != status.Running {
			c.State, c.Reason, c.Message = status.Waiting, reason, message
		}
	}
	for _, c := range p.containers {
		// This one has been added, and the next read will show it.
		if c.role == roleEphemeral && c.image != "" && observedContainer(seen, c.name) == nil {
			wait(c.name, "ContainerCreating", "")
		}
	}
	for _, ch := range u.rejected {
		if ch.duty == podbridge.DutyEphemeral {
			// Without this, kubectl debug would wait in silence.
			wait(ch.container, "CreateContainerError", "This node can't add the ephemeral container. The pod's events say why.")
		}
	}
	for _, ch := range u.pending {
		switch {
		case !ch.restarts && ch.duty != podbridge.DutyEphemeral:
		case u.err != nil:
			wait(ch.container, cmp.Or(retry.Details(u.err).Reason, "CreateContainerError"), u.err.Error())
		default:
			// The end of the old run is not the container's, whatever its restart policy.
			wait(ch.container, "ContainerCreating", "")
		}
	}
}

// Resize returns the condition that a kubelet would report for a resize that is not done.
// Its Type is empty if there is none.
func (p *Pod) Resize() v1.PodCondition {
	u := &p.updates
	resizes := func(ch change) bool { return ch.duty == podbridge.DutyResize }
	switch {
	case p.stage != active:
	case slices.ContainsFunc(u.rejected, resizes):
		return v1.PodCondition{Type: v1.PodResizePending, Reason: v1.PodReasonInfeasible, Message: notApplied}
	case !slices.ContainsFunc(u.pending, resizes):
	case u.err == nil:
		return v1.PodCondition{Type: v1.PodResizeInProgress}
	case podbridge.KindOf(u.err) == podbridge.ErrNoCapacity:
		return v1.PodCondition{Type: v1.PodResizePending, Reason: v1.PodReasonDeferred, Message: u.err.Error()}
	default:
		return v1.PodCondition{Type: v1.PodResizeInProgress, Reason: v1.PodReasonError, Message: u.err.Error()}
	}
	return v1.PodCondition{}
}
