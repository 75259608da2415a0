package duty

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/status"
)

// A change is one difference between a pod and its workload.
type change struct {
	field string
	// duty is the one that would apply it, or 0 if an API server would not allow it.
	duty podbridge.Duties
	// container is empty for the resources of the whole pod.
	container string
	// value tells one change of a field from the next.
	value string
	// restarts is set if applying the change ends the container's run.
	restarts bool
}

// changes lists what the pod asks for and the workload lacks. What the observation shows to
// be in force is noted as applied.
func (p *Pod) changes(pod *v1.Pod, seen *status.Observation) []change {
	var all []change
	for spec := range specsOf(pod) {
		add := func(suffix string, duty podbridge.Duties, value string, restarts bool) {
			all = append(all, change{fmt.Sprintf("spec.%s[%d]%s", spec.list, spec.index, suffix), duty, spec.Name, value, restarts})
		}
		c, observed := p.container(spec.Name), observedContainer(seen, spec.Name)
		switch {
		case c == nil && spec.role != roleEphemeral:
			add("", 0, spec.Name, false)
			continue
		case c == nil:
			c = p.addContainer(spec)
		}
		if spec.role == roleEphemeral {
			if observed != nil && observed.State != status.Waiting {
				c.image = spec.Image
			} else if c.image == "" {
				add("", podbridge.DutyEphemeral, spec.Name, false)
			}
			continue
		}
		if spec.Image != c.image {
			if observed != nil && observed.Image == spec.Image && observed.State != status.Waiting {
				c.setImage(spec.Image)
			} else {
				add(".image", podbridge.DutyImages, spec.Image, true)
			}
		}
		switch wanted := amountsOf(&spec.Resources); {
		case wanted.equal(c.resources):
		case observed != nil && observed.Resources != nil && wanted.equal(amountsOf(observed.Resources)):
			p.setResources(c, wanted)
		default:
			add(".resources", podbridge.DutyResize, wanted.String(), resizeRestarts(spec.ResizePolicy, c.resources, wanted))
		}
	}
	if wanted := amountsOf(pod.Spec.Resources); !wanted.equal(p.updates.podResources) {
		all = append(all, change{field: "spec.resources", duty: podbridge.DutyResize, value: wanted.String()})
	}
	return all
}

// setResources notes what a container has now, which the downward API's files follow.
func (p *Pod) setResources(c *container, resources amounts) {
	if p.files != nil && p.files.timer != nil && !resources.equal(c.resources) {
		p.files.refresh()
	}
	c.resources = resources
}

// adoptDefinitions finds the images and resources that were changed while no provider ran.
func (p *Pod) adoptDefinitions(pod *v1.Pod, seen *status.Observation) {
	p.updates.podResources = amountsOf(pod.Spec.Resources)
	if pod.Generation == 1 {
		return // The spec has never changed.
	}
	for _, c := range p.containers {
		observed := ptr.Deref(observedContainer(seen, c.name), status.Container{})
		c.image = cmp.Or(observed.Image, reportedContainer(pod, c.name).Image, c.image)
		c.resources = c.resources.overlaid(amountsOf(observed.Resources))
	}
}

// resizeRestarts reports whether a container's resizePolicy asks for a restart.
func resizeRestarts(policies []v1.ContainerResizePolicy, old, wanted amounts) bool {
	return slices.ContainsFunc(policies, func(policy v1.ContainerResizePolicy) bool {
		return policy.RestartPolicy == v1.RestartContainer && !old.of(policy.ResourceName).equal(wanted.of(policy.ResourceName))
	})
}

// without returns the pod as it would be if the given changes had not been made.
func (p *Pod) without(pod *v1.Pod, changes []change) *v1.Pod {
	if len(changes) == 0 {
		return pod
	}
	pod = pod.DeepCopy()
	for _, ch := range changes {
		if ch.container == "" {
			pod.Spec.Resources = &v1.ResourceRequirements{}
			p.updates.podResources.putInto(pod.Spec.Resources)
		}
		for spec := range specsOf(pod) {
			switch {
			case spec.Name != ch.container:
			case ch.duty == podbridge.DutyImages:
				spec.Image = cmp.Or(p.container(spec.Name).image, spec.Image)
			case ch.duty == podbridge.DutyResize:
				p.container(spec.Name).resources.putInto(&spec.Resources)
			}
		}
		if ch.duty == podbridge.DutyEphemeral {
			pod.Spec.EphemeralContainers = slices.DeleteFunc(pod.Spec.EphemeralContainers, func(c v1.EphemeralContainer) bool {
				return c.Name == ch.container
			})
		}
	}
	return pod
}

// withResourcesInForce returns the pod less the changes that have not been applied.
func (p *Pod) withResourcesInForce(pod *v1.Pod) *v1.Pod {
	return p.without(pod, slices.Concat(p.updates.pending, p.updates.rejected))
}
