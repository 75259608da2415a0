package nomad

import (
	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

// Duties returns all that a pod may leave to the host with these settings. Nomad restarts tasks
// itself, and any change of a task's resources or of the set of tasks replaces the allocation.
func (c Config) Duties() podbridge.Duties {
	can := podbridge.DutyOrder | podbridge.DutyProbes | podbridge.DutyHooks | podbridge.DutyDeadline | podbridge.DutyMessages
	if c.withDefaults().Driver == DriverDocker {
		can |= podbridge.DutyFiles | podbridge.DutyImages | podbridge.DutyEviction
	}
	return can
}

// dutiesFor returns those of Duties that the client can help the host do for a pod.
func (c Config) dutiesFor(p *plan.Plan) podbridge.Duties {
	can := c.Duties()
	if !c.UnlimitedRetries {
		can &^= podbridge.DutyImages
	}
	if c.Driver == DriverDocker || c.RouteToPods {
		return can
	}
	// The other drivers have no helper task to dial from.
	return can &^ p.DutiesThatDial()
}

// noteDuties tells the client which duties hold up later containers, and the user where the host
// can't do one exactly on Nomad. It takes the whole plan.
func (x *translator) noteDuties(whole *plan.Plan) {
	for i, c := range whole.AllContainers() {
		if rest := x.all[i]; rest.PostStart != c.PostStart || c.Sidecar.Value && rest.Startup != c.Startup {
			x.addToList(podjob.MetaAwaited, podjob.TaskName(c.Name))
		}
		if x.duties.Has(podbridge.DutyHooks) && c.Sidecar.Value && c.PreStop != nil {
			x.t.Approximate(c.PreStop.Field, podbridge.CodeDiffers,
				"When the app containers finish by themselves, Nomad stops the sidecar without this hook. It runs when the pod is deleted.")
		}
	}
	if x.duties.Has(podbridge.DutyLiveness | podbridge.DutyStartup) {
		x.t.Approximate(plan.At("spec.terminationGracePeriodSeconds").NodeScope(), podbridge.CodeDiffers,
			"A container that fails a probe gets its lifecycle.stopSignal or else SIGTERM, not its image's signal. Under OnFailure it is stopped as Nomad stops a task, and restarted at once.")
	}
}
