package plan

import (
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
)

// dutyWords says what the host does for each duty that a pod relies on even if it never changes.
var dutyWords = []struct {
	duty  podbridge.Duties
	words string
}{
	{podbridge.DutyOrder, "starting containers in their order"},
	{podbridge.DutyRestarts, "restarts"},
	{podbridge.DutyEnv, "reading env at each start"},
	{podbridge.DutyStartup, "startup probes"},
	{podbridge.DutyLiveness, "liveness probes"},
	{podbridge.DutyReadiness, "readiness probes"},
	{podbridge.DutyHooks, "hooks"},
	{podbridge.DutyFiles, "renewing files"},
	{podbridge.DutyDeadline, "the deadline"},
	{podbridge.DutyEviction, "eviction"},
	{podbridge.DutyMessages, "termination messages from logs"},
}

// leftToHost returns the note that names a pod's duties, if it has any such.
func leftToHost(duties podbridge.Duties) []note {
	named := make([]string, 0, 16)
	for _, d := range dutyWords {
		if duties.Has(d.duty) {
			named = append(named, d.words)
		}
	}
	if len(named) == 0 {
		return nil
	}
	left := difference("The request leaves this to the virtual kubelet: " + strings.Join(named, ", ") +
		". Package provider does that while it runs. If the request is sent without it, nothing does.")
	left.duties = duties
	return []note{{At("spec.nodeName").NodeScope(), *left}}
}

// Delegate hands duties to the host. An adapter calls it before [Plan.Track], with the duties
// that its client has the abilities for and that its back end can't do exactly.
//
// It returns those of them that the host offers and this pod needs, and a plan in which they
// are accounted for: it lacks their probes, hooks and deadline, and one finding of node scope
// names them all. The adapter stores the duties with the workload, for
// backend.Workload.Duties.
func (p *Plan) Delegate(can podbridge.Duties) (*Plan, podbridge.Duties) {
	can &= p.offered
	if can == 0 && len(p.EphemeralContainers) == 0 {
		return p, 0
	}
	rest := *p
	d := delegation{rest: &rest, can: can, duties: can & podbridge.DutyUpdates}
	rest.delegated, rest.NeedsDial = slices.Clip(p.delegated), p.NeedsDial || can.Has(p.DutiesThatDial())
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
		case leftEnvReadOnce:
			d.take(podbridge.DutyEnv, f)
		case leftResizePolicy:
			d.take(podbridge.DutyResize, f)
		}
	}
	rest.notes = slices.Concat(p.notes, leftToHost(d.duties))
	return &rest, d.duties
}

// DutiesThatDial returns the duties for which the host would connect to one of the pod's ports.
func (p *Plan) DutiesThatDial() (duties podbridge.Duties) {
	probe := func(duty podbridge.Duties, probe *Probe) {
		if probe != nil && probe.dials() {
			duties |= duty
		}
	}
	for _, c := range p.AllContainers() {
		probe(podbridge.DutyLiveness, c.Liveness)
		probe(podbridge.DutyReadiness, c.Readiness)
		probe(podbridge.DutyStartup, c.Startup)
		if c.PostStart != nil && c.PostStart.dials() || c.PreStop != nil && c.PreStop.dials() {
			duties |= podbridge.DutyHooks
		}
	}
	return duties & p.offered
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

// containers returns the containers without what the host does. It copies those that lose a part.
func (d *delegation) containers(given []*Container) []*Container {
	copies := slices.Clone(given)
	for i, c := range given {
		rest, before := *c, len(d.rest.delegated)
		rest.Liveness = d.probe(podbridge.DutyLiveness, c.Liveness)
		rest.Readiness = d.probe(podbridge.DutyReadiness, c.Readiness)
		rest.Startup = d.probe(podbridge.DutyStartup, c.Startup)
		rest.PostStart, rest.PreStop = d.hook(c.PostStart), d.hook(c.PreStop)
		delegatePart(d, podbridge.DutyMessages, &rest.MessageFromLogs)
		if c.mayRestart() {
			d.duties |= d.can & podbridge.DutyRestarts
		}
		d.duties |= d.can & (podbridge.DutyOrder | podbridge.DutyEnv | podbridge.DutyEviction)
		if len(d.rest.delegated) > before {
			copies[i] = ptr.To(rest)
		}
	}
	return copies
}

// probe returns the probe if it stays with the adapter, else nil.
func (d *delegation) probe(duty podbridge.Duties, probe *Probe) *Probe {
	if probe == nil || !d.take(duty, probe.Field) {
		return probe
	}
	return nil
}

// hook returns the hook if it stays with the adapter, else nil.
func (d *delegation) hook(hook *Hook) *Hook {
	if hook == nil || !d.take(podbridge.DutyHooks, hook.Field) {
		return hook
	}
	return nil
}
