package hyper

import (
	"math"
	"slices"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/hyper/internal/layout"
	"github.com/podbridge/podbridge/plan"
)

// probes makes an exec probe that the host does not run the container's health check. There is only one, so it
// goes to the probe that matters most: a sidecar's startup probe, which the other
// containers wait for, then readiness, liveness and startup.
func (x *translator) probes(out *Container, c *plan.Container) {
	startup, readiness, liveness := execOnly(c.Startup), execOnly(c.Readiness), execOnly(c.Liveness)
	var checked string
	switch {
	case startup != nil && (c.Sidecar.Value || readiness == nil && liveness == nil):
		checked, startup = layout.Startup, nil
		x.startupCheck(out, c.Startup)
	case readiness != nil && liveness != nil && slices.EqualFunc(readiness.Exec, liveness.Exec, plan.Text.Equal):
		checked, readiness, liveness = layout.Readiness+"+"+layout.Liveness, nil, nil
		x.livenessCheck(out, c)
		x.share(c.Readiness, c.Liveness)
	case readiness != nil:
		checked, readiness = layout.Readiness, nil
		x.check(out, c.Readiness)
	case liveness != nil:
		checked, liveness = layout.Liveness, nil
		x.livenessCheck(out, c)
	}
	if checked != "" {
		x.members[len(x.members)-1].Add(checked)
	}
	x.noNetworkProbe(c.Startup, noNetwork+"the container counts as started at once.")
	x.noNetworkProbe(c.Readiness, noNetwork+"the container is Ready as soon as it starts.")
	x.noNetworkProbe(c.Liveness, noNetwork+"a container that hangs is not restarted.")
	for _, p := range [...]*plan.Probe{startup, readiness, liveness} {
		if p != nil {
			x.Drop(p.Field, podbridge.CodeUnsupported, "The engine runs one check for a container, and that is the "+checked+
				" probe, so this one does not run. A readiness and a liveness probe with the same command both do.")
		}
	}
}

const noNetwork = "The engine makes no HTTP, TCP or gRPC checks, so "

func (x *translator) noNetworkProbe(p *plan.Probe, message string) {
	if p != nil && p.Exec == nil {
		x.Drop(p.Field, podbridge.CodeUnsupported, message+x.noDial())
	}
}

func execOnly(p *plan.Probe) *plan.Probe {
	if p == nil || p.Exec == nil {
		return nil
	}
	return p
}

func (x *translator) check(out *Container, p *plan.Probe) *container.HealthConfig {
	t := x.Tracker
	x.Done(p.Field)
	check := &container.HealthConfig{
		Test:     append([]string{"CMD"}, x.argv(out, p.Field, p.Exec)...),
		Interval: p.Period.Take(t), Timeout: p.Timeout.Take(t), Retries: int(p.FailureThreshold.Take(t)),
	}
	x.startPeriod(check, p.InitialDelay.Value)
	x.Approximate(p.InitialDelay.Field, podbridge.CodeDiffers, "The probe runs during this delay too. Its failures count only after the delay, or after a success.")
	if p.SuccessThreshold.Take(t) > 1 {
		x.Drop(p.SuccessThreshold.Field, podbridge.CodeUnsupported, "One success is enough for the engine. Have the command itself check more than once.")
	}
	out.Create.Healthcheck = check
	return check
}

// startPeriod never leaves a zero, for which the engine takes the value of the image's
// HEALTHCHECK. With no delay it asks for early checks: a kubelet probes at once, and the
// engine would first wait out an interval.
func (x *translator) startPeriod(check *container.HealthConfig, delay time.Duration) {
	switch {
	case x.cfg.lacks("1.44"):
		check.StartPeriod = max(delay, container.MinimumDuration)
	case delay > 0:
		check.StartPeriod, check.StartInterval = delay, check.Interval
	case check.Interval > earlyChecks:
		check.StartPeriod, check.StartInterval = earlyChecks, time.Second
	default:
		check.StartPeriod = container.MinimumDuration
	}
}

// earlyChecks counts from before the engine has set the process up.
const earlyChecks = 3 * time.Second

// livenessCheck leaves a slow starter the time that its startup probe would have.
func (x *translator) livenessCheck(out *Container, c *plan.Container) {
	check := x.check(out, c.Liveness)
	if s := c.Startup; s != nil {
		const longest = 1000 * time.Hour
		patience := min(s.LongestTime(), longest.Seconds())
		x.startPeriod(check, max(c.Liveness.InitialDelay.Value, time.Duration(patience)*time.Second))
	}
}

// startupCheck never turns unhealthy: the engine keeps checking after the first
// success, when a kubelet no longer does.
func (x *translator) startupCheck(out *Container, p *plan.Probe) {
	x.check(out, p).Retries = math.MaxInt32
	x.Drop(p.FailureThreshold.Field, podbridge.CodeUnsupported, "A container that never passes its startup probe stays unstarted and is not restarted. Have it exit when it can't start.")
}

// share accounts for a readiness probe that runs as the liveness probe.
func (x *translator) share(readiness, liveness *plan.Probe) {
	x.Done(readiness.Field)
	x.Done(readiness.InitialDelay.Field, readiness.Timeout.Field, readiness.Period.Field, readiness.SuccessThreshold.Field, readiness.FailureThreshold.Field)
	if timing(readiness) != timing(liveness) {
		x.Approximate(readiness.Field, podbridge.CodeDiffers, "The engine runs one check for both probes, with the liveness probe's timing and thresholds. Give both the same.")
	}
}

func timing(p *plan.Probe) [5]int64 {
	return [...]int64{int64(p.InitialDelay.Value), int64(p.Timeout.Value), int64(p.Period.Value), int64(p.SuccessThreshold.Value), int64(p.FailureThreshold.Value)}
}
