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

// target returns the way to the job's run.
func (j *job) target() prober.Target {
	return prober.Target{
		Backend: reach{j.Provider}, ID: j.e.identity(j.Provider), Container: j.Step.Run.Container, Reaching: j.limits.reaching,
		IP: func() (ip string) {
			j.locked(func() {
				if w := j.e.Workload; w != nil && len(w.Observation.IPs) > 0 {
					ip = w.Observation.IPs[0]
				}
			})
			return ip
		},
		Runs: func(ctx context.Context) bool {
			w, _ := j.get(ctx)
			return w != nil && slices.ContainsFunc(w.Observation.Containers, func(c status.Container) bool {
				return c.Name == j.Step.Run.Container && c.Restarts == j.Step.Run.Restarts && c.State == status.Running
			})
		},
	}
}

// probe runs the probe that the step names, and publishes its verdicts.
func (j *job) probe(ctx context.Context) error {
	r, kind, name := j.run, j.Verb, j.Step.Run.Container
	pr := prober.Prober{Target: j.target()}
	var delay time.Duration
	j.locked(func() {
		// A startup probe counts its failures as a liveness probe does, and ends at its first success.
		pr.Probe, pr.Healthy = j.container.Probe(kind), kind != lifecycle.Readiness || r.Ready
		delay = firstDelay(kind, pr.Probe, r)
	})
	erring := false
	pr.OnResult = func(res prober.Result) {
		wasErring := erring
		erring = res.Outcome == prober.NotRun || res.Outcome == prober.Unseen
		if !erring && j.cfg.OnProbe != nil {
			j.cfg.OnProbe(ProbeResult{Pod: pr.ID, Container: name, Type: string(kind), Passed: res.Outcome <= prober.Warned, Duration: res.Duration})
		}
		switch errKind := podbridge.KindOf(res.Err); {
		case erring && !wasErring && (errKind == podbridge.ErrInvalid || errKind == podbridge.ErrUnsupported || errKind == podbridge.ErrDenied):
			j.tell(ctx, lifecycle.Warning("Unhealthy", name, "%s probe errored and resulted in unknown state: %s", kind, j.scrub(ctx, res.Err.Error())))
		case erring:
			// An outage is the node's news, and not each pod's.
		case res.Outcome == prober.Warned:
			j.tell(ctx, lifecycle.Warning("ProbeWarning", name, "%s probe warning: %s", kind, j.scrub(ctx, res.Output)))
		case res.Outcome != prober.Passed:
			j.tell(ctx, lifecycle.Warning("Unhealthy", name, "%s probe failed: %s", kind, j.scrub(ctx, res.Output)))
		}
		if res.Outcome <= prober.Warned && kind == lifecycle.Startup {
			j.record(ctx, func() { r.Started = true })
		}
	}
	pr.OnVerdict = func(healthy bool) {
		j.record(ctx, func() {
			if kind == lifecycle.Readiness {
				r.Ready = healthy
			} else if !healthy && j.node.CanKill {
				r.Failed = kind
			}
		})
	}
	pr.Run(ctx, delay)
	return nil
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

// postStart runs the hook once. It is tried again only if it never reached the container.
func (j *job) postStart(ctx context.Context) error {
	res, name := j.target().Hook(ctx, j.container.PostStart), j.Step.Run.Container
	if res.Outcome == prober.NotRun {
		j.delay = hookRetryDelay
		return cmp.Or(res.Err, ctx.Err())
	}
	if res.Output == "" && res.Err != nil {
		res.Output = res.Err.Error()
	}
	output := j.scrub(ctx, res.Output)
	j.record(ctx, func() {
		switch res.Outcome {
		case prober.Passed:
			j.run.Hooked = true
		case prober.Unseen:
			// It must not run twice, and an outage must not restart the container.
			j.run.Hooked = true
			j.e.Tell(lifecycle.Warning("FailedPostStartHook", name, "PostStartHook was started, but its result is not known"))
		default:
			// As on a kubelet, the event leaves out the output, which may hold secrets.
			j.run.Failed, j.run.Output = lifecycle.PostStart, output
			j.e.Tell(lifecycle.Warning("FailedPostStartHook", name, "PostStartHook failed"))
		}
	})
	return nil
}

// preStop runs the hook once. An outage that keeps it from the container uses up no grace period.
func (j *job) preStop(ctx context.Context) error {
	j.record(ctx, func() { j.e.StartClock(time.Now()) })
	res := j.target().Hook(ctx, j.container.PreStop)
	if res.Outcome == prober.NotRun {
		if j.outage(ctx) {
			j.record(ctx, j.e.StopClock)
		}
		j.delay = hookRetryDelay
		return cmp.Or(res.Err, ctx.Err())
	}
	j.record(ctx, func() {
		j.run.PreStopped = true
		if res.Outcome != prober.Passed {
			j.e.Tell(lifecycle.Warning("FailedPreStopHook", j.Step.Run.Container, "PreStopHook failed"))
		}
	})
	return nil
}
