package zun

import (
	"slices"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// capsuleDuties returns what a client can do for a capsule. It can't run a command in one or
// stop one of its containers, which leaves readiness probes over the network.
func capsuleDuties(p *plan.Plan, cfg *Config) podbridge.Duties {
	outOfReach := func(c *plan.Container) bool { return c.Readiness != nil && !cfg.canDial(&c.Readiness.Action) }
	if slices.ContainsFunc(p.AllContainers(), outOfReach) {
		return podbridge.DutyDeadline
	}
	return podbridge.DutyDeadline | podbridge.DutyReadiness
}

// plainDuties returns what a client can do for the pod's plain container.
func plainDuties(p *plan.Plan, cfg *Config) podbridge.Duties {
	c := p.Containers[0]
	can := podbridge.DutyRestarts | podbridge.DutyFiles | podbridge.DutyDeadline | podbridge.DutyMessages
	if cfg.canProbe(c.Readiness) {
		can |= podbridge.DutyReadiness
	}
	if cfg.canProbe(c.Liveness) {
		can |= podbridge.DutyLiveness
	}
	if cfg.canProbe(c.Startup) {
		can |= podbridge.DutyStartup
	}
	if cfg.canRunHook(c.PostStart) && cfg.canRunHook(c.PreStop) {
		can |= podbridge.DutyHooks
	}
	return can
}

// canProbe rules out a command that Zun might give up on before the probe's timeout, since
// that would fail a healthy container.
func (c *Config) canProbe(probe *plan.Probe) bool {
	if probe == nil {
		return false
	}
	if probe.Exec != nil {
		return probe.Timeout.Value <= c.ExecTimeout()
	}
	return c.canDial(&probe.Action)
}

// canDial reports whether an action connects to the pod, and the host can do so too. Another
// host might not be the same one from there.
func (c *Config) canDial(a *plan.Action) bool {
	return c.RouteToPods && (a.GRPC != nil || a.HTTP != nil && !a.HTTP.Host.Set() || a.TCP != nil && !a.TCP.Host.Set())
}

func (c *Config) canRunHook(hook *plan.Hook) bool {
	return hook == nil || hook.Exec != nil || hook.Sleep != nil || c.canDial(&hook.Action)
}

const needsRoute = "The host has no known route to the pod, so this can't run. Where there is a route, the operator can set routeToPods."

// explainDuties says where the host's probes and hooks differ from a kubelet's, and which
// setting would let it run the others. It takes the container as it was before delegation.
func (b *builder) explainDuties(c *plan.Container) {
	limit := b.cfg.ExecTimeout()
	for duty, probe := range map[podbridge.Duties]*plan.Probe{
		podbridge.DutyLiveness: c.Liveness, podbridge.DutyReadiness: c.Readiness, podbridge.DutyStartup: c.Startup,
	} {
		leaveOut := b.Drop
		if duty == podbridge.DutyReadiness || duty == podbridge.DutyStartup && c.Readiness == nil {
			leaveOut = b.Refuse // The container would be called Ready too early.
		}
		switch {
		case probe == nil:
		case probe.Exec == nil && !b.cfg.RouteToPods:
			leaveOut(probe.Field, podbridge.CodeNotConfigured, needsRoute)
		case probe.Exec == nil:
		case probe.Timeout.Value > limit:
			leaveOut(probe.Field, podbridge.CodeUnsupported,
				"Zun waits only "+limit.String()+" for a command, so the probe can't run. Lower its timeoutSeconds; if the cloud waits longer, the operator can set execTimeoutSeconds.")
		case probe.Timeout.Value < limit && b.duties.Has(duty):
			b.Approximate(probe.Timeout.Field, podbridge.CodeDiffers,
				"Zun does not tell when a command starts, so an exec probe times out only at Zun's own limit of "+limit.String()+".")
		}
	}
	for _, hook := range []*plan.Hook{c.PostStart, c.PreStop} {
		switch {
		case !b.cfg.canRunHook(hook) && !b.cfg.RouteToPods:
			b.Refuse(hook.Field, podbridge.CodeNotConfigured, needsRoute)
		case hook != nil && hook.Exec != nil && b.duties.Has(podbridge.DutyHooks):
			b.Approximate(hook.Field, podbridge.CodeDiffers,
				"Zun waits only "+limit.String()+" for a command, so a hook that takes longer counts as failed. For a delay, use the sleep action.")
		}
	}
}
