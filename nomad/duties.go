package nomad

import (
	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// duties returns those that the client can help the host do for a pod. Nomad restarts tasks
// itself, and any change of a task's resources or of the set of tasks replaces the allocation.
func (c Config) duties(p *plan.Plan) podbridge.Duties {
	can := podbridge.DutyProbes | podbridge.DutyHooks | podbridge.DutyDeadline | podbridge.DutyMessages
	switch {
	case c.Driver == DriverDocker && c.UnlimitedRetries:
		return can | podbridge.DutyFiles | podbridge.DutyImages
	case c.Driver == DriverDocker:
		return can | podbridge.DutyFiles
	case c.RouteToPods:
		return can
	}
	// The other drivers have no helper task to dial from.
	for _, duty := range []podbridge.Duties{podbridge.DutyLiveness, podbridge.DutyReadiness, podbridge.DutyStartup, podbridge.DutyHooks} {
		if rest, _ := p.Delegate(duty); rest.NeedsDial {
			can &^= duty
		}
	}
	return can
}

// noteDuties tells where the host can't do a duty exactly on Nomad. It takes the whole plan.
func (x *translator) noteDuties(whole *plan.Plan) {
	for _, c := range whole.AllContainers() {
		if x.duties.Has(podbridge.DutyHooks) && c.Sidecar.Value && c.PreStop != nil {
			x.t.Approximate(c.PreStop.Field, podbridge.CodeDiffers,
				"When the app containers finish by themselves, Nomad stops the sidecar without this hook. It runs when the pod is deleted.")
		}
	}
	if x.duties.Has(podbridge.DutyLiveness | podbridge.DutyStartup) {
		x.t.Approximate(plan.At("spec.terminationGracePeriodSeconds").NodeScope(), podbridge.CodeDiffers,
			"A container that fails a probe gets its lifecycle.stopSignal or else SIGTERM, not its image's signal. Under OnFailure it is not restarted if it then exits with 0.")
	}
}
