package duty

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/restart"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/status"
)

// repeatAfter is how long a workload may go on asking for a release or a restart that it
// has been given, before it gets it again.
const repeatAfter = 30 * time.Second

// A run is one run of a container.
type run struct {
	backend.Run
	// startedAt is by the back end's clock, and seenAt, when it was first seen running, by
	// the host's.
	startedAt, seenAt time.Time
	// adopted is set if an earlier provider reported the run, and told once it has had its events.
	adopted, told bool
	running       bool
	// stopping is set once the run is to end with its pod, and replaced once it is to end for an update.
	stopping, replaced bool
	// hooked, started and ready are the results of postStart and the startup and readiness probes.
	hooked, started, ready bool
	// kill is why the run is to be stopped, if it is.
	kill *kill
	// preStopped is closed when the preStop hook has ended. It is nil until that is asked for.
	preStopped chan struct{}
	// delay is the back-off after the run. It is nil until the run awaits a restart.
	delay *time.Duration
	jobs  [jobsPerRun]job
}

const (
	jobPostStart = iota
	jobStartup
	jobReadiness
	jobLiveness
	jobKill
	jobPreStop
	jobReplace
	jobRelease
	jobRestart
	jobsPerRun
)

func (r *run) cancel() {
	if r == nil {
		return
	}
	for i := range r.jobs {
		r.jobs[i].cancel()
	}
}

// syncRun follows a container's runs, and does their hooks and probes.
func (p *Pod) syncRun(pod *v1.Pod, c *container, seen *status.Container) {
	p.followRun(pod, c, seen)
	r := c.run
	p.tellStart(r, seen)
	if !r.running {
		r.jobs[jobPreStop].cancel()
		r.jobs[jobReplace].cancel()
	}
	hooked, started := true, ptr.Deref(seen.Started, true)
	if a := c.actions; a != nil {
		hooked = r.hooked || a.postStart == nil
		startupPassed := r.started || a.startup == nil
		started = started && hooked && startupPassed
		watched := r.running && p.stage == active && r.kill == nil

		p.keep(&r.jobs[jobPostStart], watched && !hooked, func(ctx context.Context) { p.postStart(ctx, r, a.postStart) })
		p.keepProbe(&r.jobs[jobStartup], watched && hooked && !startupPassed, r, startup, a.startup)
		p.keepProbe(&r.jobs[jobLiveness], watched && started, r, liveness, a.liveness)
		p.keepProbe(&r.jobs[jobReadiness], r.running && started, r, readiness, a.readiness)
		p.keep(&r.jobs[jobKill], r.running && p.stage == active && r.kill != nil, func(ctx context.Context) { p.kill(ctx, c, r) })
		showRun(r, a, hooked, started, seen)
	}

	// A kubelet goes on to the next container when one's hook fails or it ends, but waits
	// for a sidecar.
	passed := r.running && hooked && (started || c.role != roleSidecar)
	givenUp := c.role != roleSidecar && (r.kill != nil || seen.State == status.Exited || seen.Last != nil && !r.running)
	held := p.workload.AwaitsRelease
	p.keep(&r.jobs[jobRelease], p.stage == active && held.Container == c.name && (passed || givenUp), func(ctx context.Context) {
		p.release(ctx, r.Run)
	})
}

// followRun makes c.run the run that was seen.
func (p *Pod) followRun(pod *v1.Pod, c *container, seen *status.Container) {
	switch r := c.run; {
	case r == nil:
		c.run = firstRun(reportedContainer(pod, c.name), seen)
	case seen.Restarts > r.Restarts,
		// Not every back end counts every start.
		seen.State == status.Running && !r.running && !r.startedAt.IsZero() && seen.StartedAt.After(r.startedAt):
		r.cancel()
		c.run = &run{Run: backend.Run{Container: c.name, Restarts: seen.Restarts}}
	}
	r := c.run
	if seen.State != status.Unknown {
		r.running = seen.State == status.Running
	}
	if r.running && r.seenAt.IsZero() {
		r.startedAt, r.seenAt = seen.StartedAt, time.Now()
	}
}

// firstRun takes over what an earlier provider has reported of a run. A container is
// reported as running only after its postStart hook.
func firstRun(reported *v1.ContainerStatus, seen *status.Container) *run {
	r := &run{Run: backend.Run{Container: seen.Name, Restarts: max(seen.Restarts, 0)}}
	if reported.RestartCount < seen.Restarts {
		return r
	}
	r.adopted = reported.State.Running != nil
	r.hooked, r.started, r.ready = r.adopted, r.adopted && ptr.Deref(reported.Started, false), r.adopted && reported.Ready
	r.told = r.adopted || reported.State.Terminated != nil || reported.LastTerminationState.Terminated != nil
	return r
}

// showRun lays the results of a run's hook and probes over its observation.
func showRun(r *run, actions *actions, hooked, started bool, seen *status.Container) {
	if seen.State != status.Running {
		return
	}
	if !hooked {
		seen.State, seen.Reason = status.Waiting, "ContainerCreating"
		if r.kill != nil {
			seen.Reason, seen.Message = "PostStartHookError", r.kill.detail
		}
	}
	if actions.startup != nil {
		seen.Started = &started
	}
	if actions.readiness != nil {
		seen.Ready = ptr.To(r.ready)
	}
}

func (p *Pod) release(ctx context.Context, r backend.Run) {
	p.insist(ctx, r.Container, "start the containers after "+r.Container, func(ctx context.Context) error {
		return p.cfg.Backend.Release(ctx, p.id, r)
	})
}

// syncRestart restarts a run that awaits it, after the back-off. It does so even if
// podbridge.DutyRestarts has been switched off since, as nothing else would.
func (p *Pod) syncRestart(c *container, seen *status.Container, messagePending bool) {
	r := c.run
	// An update that is under way starts the container itself, from its new image.
	due := p.stage == active && slices.Contains(p.workload.AwaitsRestart, r.Run) && !messagePending && !p.updates.replaces(c.name)
	if !due {
		r.jobs[jobRestart].cancel()
		return
	}
	exit := seen.Last
	if seen.State == status.Exited || exit == nil {
		exit = ptr.To(seen.Exit)
	}
	if r.delay == nil {
		r.delay = ptr.To(c.backoff.Next(exit.StartedAt, exit.FinishedAt))
		if *r.delay > 0 {
			p.host.Tell(warning(ReasonBackOff, c.name, "Back-off restarting failed container %s in pod %s_%s(%s)", c.name, p.id.Name, p.id.Namespace, p.id.UID))
		}
	}
	delay := *r.delay
	p.keep(&r.jobs[jobRestart], true, func(ctx context.Context) { p.restart(ctx, r.Run, delay) })
	if delay > 0 && (seen.State == status.Exited || seen.Reason == "" || seen.Reason == "CrashLoopBackOff") {
		seen.State, seen.Last = status.Waiting, exit
		seen.Reason, seen.Message = "CrashLoopBackOff", restart.Message(delay, p.id, c.name)
	}
}

func (p *Pod) restart(ctx context.Context, ended backend.Run, delay time.Duration) {
	if !retry.Sleep(ctx, delay) {
		return
	}
	p.insist(ctx, ended.Container, "restart container "+ended.Container, func(ctx context.Context) error {
		return p.cfg.Backend.RestartContainer(ctx, p.id, ended)
	})
}

// insist makes a call that the workload waits for, until Sync sees it move on and cancels the job.
func (p *Pod) insist(ctx context.Context, container, what string, call func(context.Context) error) {
	// The call outlives the job, since the workload may move on before all of it is done.
	try := func() error {
		return p.steps.do(p.traced(p.ctx), func(callCtx context.Context) error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return call(callCtx)
		})
	}
	for p.persist(ctx, ReasonFailedSync, container, what, try) {
		if !retry.Sleep(ctx, repeatAfter) {
			return
		}
	}
}
