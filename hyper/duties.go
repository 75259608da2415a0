package hyper

import (
	"slices"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// delegate hands to the host all that hyperclient has the abilities for. An engine does
// none of a kubelet's duties exactly.
func delegate(p *plan.Plan, cfg *Config) (*plan.Plan, podbridge.Duties) {
	can := podbridge.DutyProbes | podbridge.DutyHooks | podbridge.DutyDeadline | podbridge.DutyMessages
	if cfg.Dialect == Docker {
		can |= podbridge.DutyRestarts | podbridge.DutyUpdates
	}
	if cfg.HasBusyBox() {
		can |= podbridge.DutyFiles
	}
	if !cfg.HasBusyBox() && !cfg.Routed {
		// The probes go together, since each kind has a say in when the others run.
		for _, kind := range [...]podbridge.Duties{podbridge.DutyProbes, podbridge.DutyHooks} {
			if trial, _ := p.Delegate(kind); trial.NeedsDial {
				can &^= kind
			}
		}
	}
	return p.Delegate(can)
}

// hostRunsPreStop reports whether an init container has a preStop hook that went to the host.
func (x *translator) hostRunsPreStop(c *plan.Container) bool {
	hooked := func(given *plan.Container) bool { return given.Name == c.Name && given.PreStop != nil }
	return c.PreStop == nil && slices.ContainsFunc(x.whole.InitContainers, hooked)
}

// noDial ends a finding on a probe that the host can't run for lack of a way to the pod.
func (x *translator) noDial() string {
	if x.cfg.HasBusyBox() || x.cfg.Routed {
		return " An exec probe would run."
	}
	return " An exec probe would run, and the virtual kubelet runs any if the operator sets sandboxBusyBox or routed."
}
