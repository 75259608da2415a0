package provider

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/lifecycle"
	"github.com/podbridge/podbridge/internal/prober"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// hookRetryDelay is short, since a hook holds up a start or uses up a grace period.
const hookRetryDelay = time.Second

// ProbeResult is what came of one probe, for metrics.
type ProbeResult struct {
	Pod       podbridge.Identity
	Container string
	// Type is "Liveness", "Readiness" or "Startup".
	Type     string
	Passed   bool
	Duration time.Duration
}

// target returns the way to the job's run. The prober uses it without the lock.
func (j *job) target() prober.Target {
	run := j.step.Run
	return prober.Target{
		Backend: reach{j.Provider}, ID: j.e.ID, Container: run.Container,
		IP: func() string {
			j.mu.Lock()
			defer j.mu.Unlock()
			if w := j.e.Workload; w != nil && len(w.Observation.IPs) > 0 {
				return w.Observation.IPs[0]
			}
			return ""
		},
		Runs: func(ctx context.Context) bool {
			j.mu.Lock()
			defer j.mu.Unlock()
			w, _ := j.get(ctx)
			return w != nil && slices.ContainsFunc(w.Observation.Containers, func(c status.Container) bool {
				return c.Name == run.Container && c.Restarts == run.Restarts && c.State == status.Running
			})
		},
	}
}

// A probing is what a probe's job keeps from one period to the next.
type probing struct {
	prober.Prober
	nextAt time.Time
	// errored is set while the probe does not reach its container.
	errored bool
}

// probe runs the probe that the step names, if its time has come.
func (j *job) probe(ctx context.Context) error {
	r, kind := j.run, j.step.Verb
	if j.probing == nil {
		probe := j.container.Probe(kind)
		// A startup probe counts its failures as a liveness probe does, and ends at its first success.
		j.probing = &probing{
			Prober: prober.Prober{Target: j.target(), Probe: probe, Healthy: kind != lifecycle.Readiness || r.Ready},
			nextAt: time.Now().Add(max(firstDelay(kind, probe, r), 0)),
		}
	}
	pr, period := j.probing, j.probing.Probe.Period.Value
	if j.noNews = true; !time.Now().Before(pr.nextAt) {
		// As with a ticker, the periods that a slow probe has missed count as one.
		pr.nextAt = pr.nextAt.Add(time.Since(pr.nextAt).Truncate(period) + period)
		j.noNews = !j.probeOnce(ctx, pr)
	}
	j.pause = time.Until(pr.nextAt)
	return nil
}

// probeOnce runs the probe and records its verdict. It reports whether that is news.
func (j *job) probeOnce(ctx context.Context, pr *probing) (news bool) {
	r, kind, name := j.run, j.step.Verb, j.step.Run.Container
	var res prober.Result
	j.unlocked(func() {
		if res = pr.Run(ctx); res.Counts() && j.cfg.OnProbe != nil && ctx.Err() == nil {
			j.cfg.OnProbe(ProbeResult{Pod: pr.ID, Container: name, Type: string(kind), Passed: res.Passed(), Duration: res.Duration})
		}
	})
	if interrupted(ctx) {
		return false
	}
	switch errKind := podbridge.KindOf(res.Err); {
	case !res.Counts() && !pr.errored && (errKind == podbridge.ErrInvalid || errKind == podbridge.ErrUnsupported || errKind == podbridge.ErrDenied):
		j.e.Tell(lifecycle.Warning("Unhealthy", name, "%s probe errored and resulted in unknown state: %s", kind, j.scrub(ctx, res.Err.Error())))
	case !res.Counts():
		// An outage shows on the node, and gives no event for each pod.
	case res.Outcome == prober.Warned:
		j.e.Tell(lifecycle.Warning("ProbeWarning", name, "%s probe warning: %s", kind, j.scrub(ctx, res.Output)))
	case !res.Passed():
		j.e.Tell(lifecycle.Warning("Unhealthy", name, "%s probe failed: %s", kind, j.scrub(ctx, res.Output)))
	}
	pr.errored = !res.Counts()
	j.emitAll(j.e)
	switch {
	case kind == lifecycle.Readiness && r.Ready != pr.Healthy:
		r.Ready = pr.Healthy
	case kind == lifecycle.Startup && res.Passed():
		r.Started = true
	case kind != lifecycle.Readiness && !pr.Healthy && j.node.CanKill:
		r.Failed = kind
	default:
		return false
	}
	return true
}

// firstDelay returns the time from now to a run's first probe.
func firstDelay(kind lifecycle.Verb, probe *plan.Probe, r *lifecycle.Run) time.Duration {
	delay, period, age := probe.InitialDelay.Value, probe.Period.Value, time.Since(r.SeenAt)
	switch {
	case r.Adopted && kind == lifecycle.Readiness:
		// The back end's clock can only make readiness early or late, so it is good enough here.
		return min(max(delay-time.Since(r.StartedAt), 0), delay) + rand.N(period)
	case r.Adopted:
		// The probes of all adopted pods would otherwise come at the same moment.
		return delay + rand.N(period)
	case kind == lifecycle.Readiness:
		return delay - age
	}
	// A kubelet runs the probes that kill only at the ticks of their period.
	ticks := max((max(delay, age)+period-1)/period, 1)
	return ticks*period - age
}

// runHook runs a hook. It gives an error only if the hook never reached the container, and so may be tried again.
func (j *job) runHook(ctx context.Context, hook *plan.Hook) (res prober.Result, err error) {
	target := j.target()
	if j.unlocked(func() { res = target.Hook(ctx, hook) }); res.Outcome == prober.NotRun || interrupted(ctx) {
		j.delay = hookRetryDelay
		return res, cmp.Or(res.Err, ctx.Err())
	}
	return res, nil
}

func (j *job) postStart(ctx context.Context) error {
	res, err := j.runHook(ctx, j.container.PostStart)
	switch name := j.step.Run.Container; {
	case err != nil:
	case res.Passed():
		j.run.Hooked = true
	case res.Outcome == prober.Unseen:
		// It must not run twice, and an outage must not restart the container.
		j.run.Hooked = true
		j.e.Tell(lifecycle.Warning("FailedPostStartHook", name, "PostStartHook was started, but its result is not known"))
	default:
		if res.Output == "" && res.Err != nil {
			res.Output = res.Err.Error()
		}
		j.run.Failed, j.run.Output = lifecycle.PostStart, j.scrub(ctx, res.Output)
		// As on a kubelet, the event leaves out the output, which may hold secrets.
		j.e.Tell(lifecycle.Warning("FailedPostStartHook", name, "PostStartHook failed"))
	}
	return err
}

// preStop runs the hook. An outage that keeps it from the container uses up no grace period.
func (j *job) preStop(ctx context.Context) error {
	j.e.ResumeGrace(time.Now())
	j.sync(j.e)
	res, err := j.runHook(ctx, j.container.PreStop)
	if err != nil {
		if j.outage(ctx) && !interrupted(ctx) {
			j.e.PauseGrace()
		}
		return err
	}
	if j.run.PreStopped = true; !res.Passed() {
		j.e.Tell(lifecycle.Warning("FailedPreStopHook", j.step.Run.Container, "PreStopHook failed"))
	}
	return nil
}
