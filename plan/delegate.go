package plan

import (
	"slices"

	"github.com/podbridge/podbridge"
)

// pausingDuties are those whose absence a running pod feels while the host is down.
const pausingDuties = podbridge.DutyProbes | podbridge.DutyHooks | podbridge.DutyRestarts | podbridge.DutyFiles | podbridge.DutyDeadline

var dutiesPause = note{At("spec.nodeName").NodeScope(), *difference(
	"The virtual kubelet does for pods what the back end can't, such as probes, hooks and renewing files. That pauses while it is down, as it does on a node whose kubelet is down.")}

// Delegate hands duties to the host. An adapter calls it before [Plan.Track], with the duties
// that its client has the abilities for and that its back end can't do exactly.
//
// It returns those of them that the host offers and this pod needs, and a plan in which they
// are accounted for: it lacks their probes, hooks and deadline, and no finding is made of
// them. The adapter stores the duties with the workload, for backend.Workload.Duties.
func (p *Plan) Delegate(can podbridge.Duties) (*Plan, podbridge.Duties) {
	can &= p.offered
	if can == 0 && len(p.EphemeralContainers) == 0 {
		return p, 0
	}
	rest := *p
	d := delegation{rest: &rest, can: can, duties: can & podbridge.DutyUpdates}
	rest.delegated = slices.Clip(p.delegated)
	rest.InitContainers, rest.Containers = d.containers(p.InitContainers), d.containers(p.Containers)
	rest.EphemeralContainers = nil
	if can.Has(podbridge.DutyEphemeral) {
		rest.EphemeralContainers = d.containers(p.EphemeralContainers)
	}
	delegatePart(&d, podbridge.DutyDeadline, &rest.ActiveDeadline)
	for _, f := range p.fields {
		switch f.left {
		case leftNotRenewed, leftTokenExpires:
			d.take(podbridge.DutyFiles, f)
		case leftResizePolicy:
			d.take(podbridge.DutyResize, f)
		}
	}
	if d.duties.Has(pausingDuties) {
		rest.notes = append(slices.Clip(p.notes), dutiesPause)
	}
	return &rest, d.duties
}

// A delegation is one call of Delegate.
type delegation struct {
	rest        *Plan
	can, duties podbridge.Duties
}

// take gives a field to the host, and reports whether the host does that duty.
func (d *delegation) take(duty podbridge.Duties, f *Field) bool {
	if !d.can.Has(duty) {
		return false
	}
	d.duties |= duty
	d.rest.delegated = append(d.rest.delegated, f)
	return true
}

func delegatePart[T any](d *delegation, duty podbridge.Duties, part *Part[T]) {
	if part.Set() && d.take(duty, part.Field) {
		*part = Part[T]{}
	}
}

// containers returns copies of the containers without what the host does.
func (d *delegation) containers(given []*Container) []*Container {
	copies := slices.Clone(given)
	for i, c := range given {
		rest := *c
		rest.Liveness = d.probe(podbridge.DutyLiveness, c.Liveness)
		rest.Readiness = d.probe(podbridge.DutyReadiness, c.Readiness)
		rest.Startup = d.probe(podbridge.DutyStartup, c.Startup)
		rest.PostStart, rest.PreStop = d.hook(c.PostStart), d.hook(c.PreStop)
		rest.AwaitsRelease = rest.PostStart != c.PostStart || c.Sidecar.Value && rest.Startup != c.Startup
		delegatePart(d, podbridge.DutyMessages, &rest.MessageFromLogs)
		if c.mayRestart() {
			d.duties |= d.can & podbridge.DutyRestarts
		}
		d.duties |= d.can & (podbridge.DutyOrder | podbridge.DutyEnv | podbridge.DutyEviction)
		copies[i] = &rest
	}
	return copies
}

// probe returns the probe if it stays with the adapter, else nil.
func (d *delegation) probe(duty podbridge.Duties, probe *Probe) *Probe {
	if probe == nil || !d.take(duty, probe.Field) {
		return probe
	}
	d.rest.NeedsDial = d.rest.NeedsDial || probe.dials()
	return nil
}

// hook returns the hook if it stays with the adapter, else nil.
func (d *delegation) hook(hook *Hook) *Hook {
	if hook == nil || !d.take(podbridge.DutyHooks, hook.Field) {
		return hook
	}
	d.rest.NeedsDial = d.rest.NeedsDial || hook.dials()
	return nil
}
