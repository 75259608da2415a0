package lifecycle

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/status"
)

const notApplied = "The workload runs on as it was created. Re-create the pod to apply the change."

// updates follows the changes to a running pod.
type updates struct {
	// podResources are those of the whole pod that the workload has.
	podResources v1.ResourceRequirements
	// pending changes are being applied. Rejected ones can't be, and the user has been told.
	pending, rejected []change
	// resizes are those that have not been rejected. They are held back while noRoom is set.
	resizes []change
	noRoom  Cause
	// failure is why the latest Update failed, and kind the kind of its error.
	failure Cause
	kind    podbridge.Kind
}

// A change is one difference between a pod and its workload.
type change struct {
	field string
	// duty is the one that applies it.
	duty podbridge.Duties
	// container is nil for the resources of the whole pod.
	container *Container
	// value tells one change of a field from the next.
	value string
	// restarts is set if applying the change ends the container's run.
	restarts bool
}

// declined returns the changes that are not to be applied, for now or for good.
func (u *updates) declined() []change {
	if u.noRoom == (Cause{}) {
		return u.rejected
	}
	return slices.Concat(u.rejected, u.resizes)
}

// restarting returns the duty of a pending change that restarts the container, or 0.
func (u *updates) restarting(c *Container) podbridge.Duties {
	for _, ch := range u.pending {
		if ch.container == c && ch.restarts {
			return ch.duty
		}
	}
	return 0
}

func (u *updates) replaces(c *Container) bool { return u.restarting(c) != 0 }

// followUpdates sorts the changes into those that can be applied and those that can't.
func (p *Pod) followUpdates() {
	u := &p.updates
	var pending, rejected, impossible, resizes []change
	for _, ch := range p.changes() {
		switch {
		case !p.active():
		case slices.Contains(u.rejected, ch):
			rejected = append(rejected, ch)
		case !p.does(ch.duty):
			impossible = append(impossible, ch)
		default:
			if ch.duty == podbridge.DutyResize {
				resizes = append(resizes, ch)
				if u.noRoom != (Cause{}) {
					continue
				}
			}
			// A runtime makes the next run from the pod as it is then.
			if !p.Node.Runtime || ch.container == nil || ch.container.running() {
				pending = append(pending, ch)
			}
		}
	}
	if !slices.Equal(pending, u.pending) {
		u.failure, u.kind = Cause{}, ""
	}
	u.pending, u.rejected, u.resizes = pending, rejected, resizes
	p.reject(impossible, "")
}

// changes lists what the pod asks for and the workload lacks. What the back end shows to be in
// force is noted as applied.
func (p *Pod) changes() (all []change) {
	for _, c := range p.containers {
		spec, seen := c.spec, &c.seen
		if (c.running() || c.exited()) && (c.role == ephemeral || seen.Image == spec.Image) {
			c.setImage(spec.Image)
		}
		if seen.Resources != nil && sameResources(spec.Resources, *seen.Resources) {
			c.resources = spec.Resources
		}
		if c.role == ephemeral {
			if c.image == "" {
				all = append(all, change{c.field, podbridge.DutyEphemeral, c, spec.Name, false})
			}
			continue
		}
		if spec.Image != c.image {
			all = append(all, change{c.field + ".image", podbridge.DutyImages, c, spec.Image, true})
		}
		if !sameResources(spec.Resources, c.resources) {
			all = append(all, change{c.field + ".resources", podbridge.DutyResize, c, spec.Resources.String(), c.resizeRestarts()})
		}
	}
	if wanted := ptr.Deref(p.Object.Spec.Resources, v1.ResourceRequirements{}); !sameResources(wanted, p.updates.podResources) {
		all = append(all, change{field: "spec.resources", duty: podbridge.DutyResize, value: wanted.String()})
	}
	return all
}

// setImage notes a container's new image, which starts without a back-off.
func (c *Container) setImage(image string) {
	if c.image != image {
		c.backOff.Reset()
	}
	c.image = image
}

// reject tells the user of changes that the workload does not follow.
func (p *Pod) reject(changes []change, why string) {
	if len(changes) == 0 {
		return
	}
	p.updates.rejected = append(p.updates.rejected, changes...)
	var fields []string
	var findings []podbridge.Finding
	for _, ch := range changes {
		fields = append(fields, ch.field)
		findings = append(findings, podbridge.Finding{
			Field: ch.field, Code: podbridge.CodeUnsupported, Severity: podbridge.Dropped, Scope: podbridge.ScopePod, Message: notApplied,
		})
	}
	event := Warning(ReasonUpdateNotApplied, "", "Can't change %s%s. %s", strings.Join(fields, ", "), why, notApplied)
	event.Findings = findings
	p.Tell(event)
}

// forUpdate returns the pending changes that the back end's Update applies. On a runtime the
// others are a stop and a start.
func (p *Pod) forUpdate() (changes, others []change) {
	for _, ch := range p.updates.pending {
		if p.Node.Runtime && ch.restarts {
			others = append(others, ch)
		} else {
			changes = append(changes, ch)
		}
	}
	return changes, others
}

// update wants an Update, once the preStop hooks of the containers that it restarts have run.
func (d *decision) update() {
	changes, _ := d.forUpdate()
	inHook := func(ch change) bool {
		c := ch.container
		return ch.restarts && c.running() && (c.Run.termination == nil || c.PreStop != nil && !c.Run.PreStopped && !d.graceIsOver(c))
	}
	d.wantIf(len(changes) > 0 && !slices.ContainsFunc(changes, inHook), Update, status.Run{})
}

// A Revision is one try to update a workload.
type Revision struct {
	// Pod is the version to plan.
	Pod     *v1.Pod
	changes []change
}

// Revision returns what the next Update applies.
func (p *Pod) Revision() Revision {
	changes, others := p.forUpdate()
	return Revision{p.without(slices.Concat(p.updates.declined(), others)), changes}
}

// Accepted returns the pod less the changes that can't be applied, or are held back.
func (p *Pod) Accepted() *v1.Pod { return p.without(p.updates.declined()) }

// InForce returns the pod less all changes that have not been applied.
func (p *Pod) InForce() *v1.Pod {
	return p.without(slices.Concat(p.updates.pending, p.updates.declined()))
}

// without returns the pod as it would be if the given changes had not been made.
func (p *Pod) without(changes []change) *v1.Pod {
	if len(changes) == 0 {
		return p.Object
	}
	pod := p.Object.DeepCopy()
	for _, ch := range changes {
		switch c := ch.container; {
		case c == nil:
			pod.Spec.Resources = p.updates.podResources.DeepCopy()
		case ch.duty == podbridge.DutyImages:
			podspec.Container(&pod.Spec, c.spec.Name).Image = cmp.Or(c.image, c.spec.Image)
		case ch.duty == podbridge.DutyResize:
			podspec.Container(&pod.Spec, c.spec.Name).Resources = c.resources
		default:
			pod.Spec.EphemeralContainers = slices.DeleteFunc(pod.Spec.EphemeralContainers, func(added v1.EphemeralContainer) bool {
				return added.Name == c.spec.Name
			})
		}
	}
	return pod
}

// NoteUpdate takes in the result of an Update, whose kind is empty if it succeeded. It reports
// whether to try again.
func (p *Pod) NoteUpdate(r Revision, kind podbridge.Kind, failure Cause) (again bool) {
	u := &p.updates
	final := kind == podbridge.ErrUnsupported || kind == podbridge.ErrRefused || kind == podbridge.ErrInvalid
	for _, ch := range r.changes {
		switch c := ch.container; {
		case c == nil && kind == "":
			u.podResources = ptr.Deref(r.Pod.Spec.Resources, v1.ResourceRequirements{})
		case c == nil:
		case kind == "":
			spec := podspec.Container(&r.Pod.Spec, c.spec.Name)
			c.setImage(spec.Image)
			c.resources = spec.Resources
		case final && c.Run.termination != nil && c.Run.termination.reason == containerChange:
			c.Run.termination, c.Run.mustRestart, c.Run.PreStopped = nil, false, false
		case !final && ch.duty == podbridge.DutyImages:
			// The call may have taken effect, so going back to the old image takes another.
			c.image = ""
		}
	}
	switch {
	case final:
		p.reject(r.changes, " ("+failure.Message+")")
	case kind != "" && u.kind == "" && kind != podbridge.ErrNoCapacity:
		p.Tell(Warning(ReasonFailed, r.changes[0].containerName(), "Error: %s", failure.Message))
	}
	u.failure, u.kind = failure, kind
	return kind != "" && !final
}

func (ch change) containerName() string {
	if ch.container == nil {
		return ""
	}
	return ch.container.spec.Name
}

// awaitedUpdate returns why a container that an update should start does not run, if that is so.
func (p *Pod) awaitedUpdate(c *Container) (why Cause, waits bool) {
	u := &p.updates
	adds := func(ch change) bool { return ch.container == c && ch.duty == podbridge.DutyEphemeral }
	switch {
	case slices.ContainsFunc(u.rejected, adds):
		// Without this, kubectl debug would wait in silence.
		return Cause{ReasonCreateError, "This node can't add the ephemeral container. The pod's events say why."}, true
	case !u.replaces(c) && !slices.ContainsFunc(u.pending, adds):
		return Cause{Reason: reasonCreating}, c.role == ephemeral && c.seen.State == status.Unknown && p.active()
	case u.kind != "":
		return Cause{cmp.Or(u.failure.Reason, ReasonCreateError), u.failure.Message}, true
	}
	// The end of the old run is not the container's, whatever its restart policy.
	return Cause{Reason: reasonCreating}, true
}
