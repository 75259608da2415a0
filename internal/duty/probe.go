package duty

import (
	"context"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/plan"
)

// A probeKind is spelt as in a kubelet's events.
type probeKind string

const (
	liveness  probeKind = "Liveness"
	readiness probeKind = "Readiness"
	startup   probeKind = "Startup"
)

// A prober runs one probe of one run. Its job alone uses it, so a probe whose result is
// no news takes no lock.
type prober struct {
	target
	kind  probeKind
	probe *plan.Probe
	// healthy is the probe's verdict, and streak how many results in a row have been against it.
	healthy bool
	streak  int32
	// erring is set while the probe can't be run.
	erring bool
}

func (p *Pod) keepProbe(j *job, wanted bool, r *run, kind probeKind, probe *plan.Probe) {
	if !wanted || probe == nil {
		j.cancel()
		return
	}
	if *j != nil {
		return
	}
	// A startup probe counts its failures as a liveness probe does, and ends at its first success.
	pr := &prober{target: p.target(r), kind: kind, probe: probe, healthy: kind != readiness || r.ready}
	p.keep(j, true, func(ctx context.Context) { pr.loop(ctx) })
}

// firstDelay returns the time from now to the first probe.
func (pr *prober) firstDelay() time.Duration {
	delay, period, r := pr.probe.InitialDelay.Value, pr.probe.Period.Value, pr.run
	age := time.Since(r.seenAt)
	switch {
	case r.adopted && pr.kind == readiness:
		// The back end's clock can only make readiness early or late, so it is good enough here.
		return min(max(delay-time.Since(r.startedAt), 0), delay) + rand.N(period)
	case r.adopted:
		// The probes of all adopted pods would otherwise come at the same moment.
		return delay + rand.N(period)
	case pr.kind == readiness:
		return delay - age
	}
	// A kubelet runs the probes that kill only at the ticks of their period.
	ticks := max((max(delay, age)+period-1)/period, 1)
	return ticks*period - age
}

func (pr *prober) loop(ctx context.Context) {
	if !retry.Sleep(ctx, pr.firstDelay()) {
		return
	}
	ticker := time.NewTicker(pr.probe.Period.Value)
	defer ticker.Stop()
	for ctx.Err() == nil {
		pr.count(ctx, pr.attempt(ctx))
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// attempt runs the probe, and makes sure that a failure is the container's.
func (pr *prober) attempt(ctx context.Context) result {
	if pr.ip == "" && pr.probe.Exec == nil {
		pr.locked(func() { pr.target = pr.Pod.target(pr.run) })
	}
	res := pr.do(ctx, &pr.probe.Action, "probe", pr.probe.Timeout.Value)
	decisive := pr.healthy && pr.streak+1 >= pr.probe.FailureThreshold.Value
	if res.outcome != silent && (res.outcome != refused || !decisive) {
		return res
	}
	if !pr.stillRuns(ctx, pr.run) {
		return result{outcome: notRun, err: podbridge.Errorf(podbridge.ErrTransient, "the back end or the container went away during the probe")}
	}
	if decisive && res.outcome == silent {
		// The back end may have been away, or slow, for just that moment.
		again := pr.target
		again.patient = true
		res = again.do(ctx, &pr.probe.Action, "probe", pr.probe.Timeout.Value)
		if res.outcome == silent && !pr.stillRuns(ctx, pr.run) {
			res.outcome = notRun
		}
	}
	return res
}

// count tells of a result, and changes the verdict once a threshold is reached.
func (pr *prober) count(ctx context.Context, res result) {
	name := pr.run.Container
	if res.outcome == notRun || res.outcome == unseen {
		pr.noteError(ctx, res.err)
		return
	}
	pr.erring = false
	passed := res.outcome == passed || res.outcome == warned
	switch {
	case !passed:
		pr.tell(ctx, warning(ReasonUnhealthy, name, "%s probe failed: %s", pr.kind, pr.host.Scrub(ctx, res.output)))
	case res.outcome == warned:
		pr.tell(ctx, warning(ReasonProbeWarning, name, "%s probe warning: %s", pr.kind, pr.host.Scrub(ctx, res.output)))
	}
	if passed && pr.kind == startup {
		pr.report(ctx, func() { pr.run.started = true })
		return
	}
	if passed == pr.healthy || pr.kind != readiness && !pr.cfg.CanStop {
		pr.streak = 0
		return
	}
	threshold := pr.probe.FailureThreshold.Value
	if passed {
		threshold = pr.probe.SuccessThreshold.Value
	}
	pr.streak++
	if pr.streak < threshold {
		return
	}
	pr.healthy, pr.streak = passed, 0
	pr.report(ctx, func() {
		if pr.kind == readiness {
			pr.run.ready = passed
		} else {
			pr.run.kill = &kill{probe: strings.ToLower(string(pr.kind)), grace: pr.probe.GracePeriod}
		}
	})
}

// noteError tells of the first of a row of probes that could not be run. An outage is the
// node's news, and not each pod's.
func (pr *prober) noteError(ctx context.Context, err error) {
	if pr.erring || err == nil {
		return
	}
	pr.erring = true
	pr.logFailure(ctx, "probe", err)
	switch podbridge.KindOf(err) {
	case podbridge.ErrInvalid, podbridge.ErrUnsupported, podbridge.ErrDenied:
		pr.tell(ctx, warning(ReasonUnhealthy, pr.run.Container, "%s probe errored and resulted in unknown state: %s", pr.kind, pr.host.Scrub(ctx, err.Error())))
	}
}
