package duty

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/plan"
)

// minGrace is what a container gets after its stop signal, however long its hook took.
const minGrace = 2 * time.Second

// A kill is why one run is stopped while its pod goes on.
type kill struct {
	// probe is the kind that failed, or empty for the postStart hook, whose output is detail.
	probe, detail string
	grace         plan.Part[time.Duration]
}

// gracePeriod returns the pod's own, cut to what a time.Duration can hold.
func gracePeriod(pod *v1.Pod) time.Duration {
	return podspec.Seconds(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, v1.DefaultTerminationGracePeriodSeconds))
}

// graceLeft returns the time to the deadline in whole seconds, as a kubelet counts it.
func graceLeft(deadline time.Time) time.Duration {
	return max((time.Until(deadline) + time.Second - 1).Truncate(time.Second), minGrace)
}

// kill stops a run that has failed a probe or its postStart hook.
func (p *Pod) kill(ctx context.Context, c *container, r *run) {
	var grace time.Duration
	p.record(ctx, func() {
		message := "FailedPostStartHook"
		if r.kill.probe != "" {
			message = "Container " + c.name + " failed " + r.kill.probe + " probe"
			if c.actions.policy != v1.RestartPolicyNever {
				message += ", will be restarted"
			}
		}
		p.host.Tell(normal(ReasonKilling, c.name, "%s", message))
		grace = gracePeriod(p.host.Pod())
		if r.kill.grace.Set() {
			grace = r.kill.grace.Value
		}
	})
	deadline := time.Now().Add(grace)
	p.preStop(ctx, c, r, deadline)
	opts := backend.StopOptions{GracePeriod: graceLeft(deadline)}
	p.persist(ctx, ReasonFailedKillPod, c.name, "stop container "+c.name, func() error { return p.stopRun(ctx, r, opts) })
}

func (p *Pod) stopRun(ctx context.Context, r *run, opts backend.StopOptions) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit+opts.GracePeriod)
	defer cancel()
	return p.cfg.Backend.StopContainer(ctx, p.id, r.Run, opts)
}

// finishSidecars stops the sidecars of a pod whose other containers are done.
func (p *Pod) finishSidecars(ctx context.Context) {
	p.persist(ctx, ReasonFailedKillPod, "", "stop the pod's sidecars", func() error {
		var grace time.Duration
		p.locked(func() { grace = gracePeriod(p.host.Pod()) })
		_, err := p.stopInOrder(ctx, grace)
		return err
	})
}

// Stop does what must come before the back end stops the whole workload: the preStop hooks
// and the order of sidecars. It follows [Pod.Terminating] and a Sync. The grace period is the
// pod's unless one is given. Stop returns what is left of it, or the given one if there was
// nothing to do.
//
// It may be called again, and then repeats no hook and goes on with the earlier deadline,
// or a nearer one. An error means that the back end is away, and the clock starts again.
func (p *Pod) Stop(ctx context.Context, given *time.Duration) (*time.Duration, error) {
	var grace time.Duration
	var ordered bool
	p.locked(func() {
		if p.stage == closed {
			return
		}
		grace = ptr.Deref(given, gracePeriod(p.host.Pod()))
		hooked := slices.ContainsFunc(p.containers, func(c *container) bool { return c.running() && c.hasPreStop() })
		ordered = grace > 0 && (hooked || p.duties != 0 && p.anyRunning(roleSidecar))
		if !ordered {
			p.beginStop(grace)
		}
	})
	if !ordered {
		return given, nil
	}
	deadline, err := p.stopInOrder(ctx, grace)
	if err != nil && ctx.Err() == nil {
		// If the back end answers, its own Stop or Delete takes over.
		_, err = p.read(ctx)
	}
	if err != nil {
		p.record(ctx, func() { p.stopBy = time.Time{} })
	}
	return ptr.To(graceLeft(deadline)), err
}

// beginStop sets the deadline, and tells of each container that is to be stopped, once.
func (p *Pod) beginStop(grace time.Duration) {
	if deadline := time.Now().Add(grace); p.stopBy.IsZero() || deadline.Before(p.stopBy) {
		p.stopBy = deadline
	}
	for _, c := range p.containers {
		if c.running() && !c.run.stopping {
			c.run.stopping = true
			p.host.Tell(normal(ReasonKilling, c.name, "Stopping container %s", c.name))
		}
	}
}

// stopInOrder runs all preStop hooks at once. It stops each container after its hook, and a
// sidecar only after the app containers and the later sidecars, as long as the grace period
// lasts. Where the back end can't stop one container for good, it runs only the hooks.
func (p *Pod) stopInOrder(ctx context.Context, grace time.Duration) (deadline time.Time, err error) {
	type turn struct {
		container *container
		run       *run
		stopped   chan struct{}
	}
	var turns []turn
	p.locked(func() {
		p.beginStop(grace)
		deadline = p.stopBy
		for _, c := range p.containers {
			if c.running() {
				turns = append(turns, turn{c, c.run, make(chan struct{})})
			}
		}
	})

	var stops sync.WaitGroup
	var failure atomic.Pointer[error]
	for i, t := range turns {
		stops.Go(func() {
			hookEnded := p.preStop(ctx, t.container, t.run, deadline)
			// The containers are in the order of starting.
			for _, later := range turns[i+1:] {
				if t.container.role == roleSidecar && later.container.role != roleEphemeral {
					retry.Await(ctx, later.stopped, time.Until(deadline))
				}
			}
			defer close(t.stopped)
			err := p.stopRun(ctx, t.run, backend.StopOptions{GracePeriod: graceLeft(deadline), Final: true})
			if podbridge.KindOf(err) == podbridge.ErrUnsupported {
				err = nil
				if !hookEnded {
					_, err = p.read(ctx)
				}
			}
			if err != nil {
				failure.Store(&err)
			}
		})
	}
	stops.Wait()
	return deadline, ptr.Deref(failure.Load(), ctx.Err())
}
