package duty

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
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
		if sameResources(&spec.Resources, &c.resources) || observed != nil && observed.Resources != nil && sameResources(&spec.Resources, observed.Resources) {
			p.setResources(c, spec.Resources)
		} else {
			add(".resources", podbridge.DutyResize, resourcesText(&spec.Resources), resizeRestarts(spec.Container, &c.resources))
		}
	}
	none := &v1.ResourceRequirements{}
	if wanted := cmp.Or(pod.Spec.Resources, none); !sameResources(wanted, cmp.Or(p.updates.podResources, none)) {
		all = append(all, change{field: "spec.resources", duty: podbridge.DutyResize, value: resourcesText(wanted)})
	}
	return all
}

// setResources notes what a container has now, which the downward API's files follow.
func (p *Pod) setResources(c *container, resources v1.ResourceRequirements) {
	if p.files != nil && p.files.timer != nil && !sameResources(&c.resources, &resources) {
		p.files.refresh()
	}
	c.resources = resources
}

// adoptDefinitions finds the images and resources that were changed while no provider ran.
func (p *Pod) adoptDefinitions(pod *v1.Pod, seen *status.Observation) {
	p.updates.podResources = pod.Spec.Resources
	if pod.Generation == 1 {
		return // The spec has never changed.
	}
	for _, c := range p.containers {
		observed := ptr.Deref(observedContainer(seen, c.name), status.Container{})
		c.image = cmp.Or(observed.Image, reportedContainer(pod, c.name).Image, c.image)
		if observed.Resources != nil {
			c.resources = v1.ResourceRequirements{
				Requests: inForce(c.resources.Requests, observed.Resources.Requests),
				Limits:   inForce(c.resources.Limits, observed.Resources.Limits),
			}
		}
	}
}

// inForce returns the wanted amounts, each replaced by the back end's where it tells one.
func inForce(wanted, observed v1.ResourceList) v1.ResourceList {
	list := maps.Clone(wanted)
	for name := range list {
		if amount, ok := observed[name]; ok {
			list[name] = amount
		}
	}
	return list
}

func sameResources(a, b *v1.ResourceRequirements) bool {
	return maps.EqualFunc(a.Requests, b.Requests, resource.Quantity.Equal) && maps.EqualFunc(a.Limits, b.Limits, resource.Quantity.Equal)
}

func resourcesText(r *v1.ResourceRequirements) string {
	var text []string
	for side, list := range []v1.ResourceList{r.Requests, r.Limits} {
		for name, amount := range list {
			text = append(text, fmt.Sprint(side, name, "=", amount.String()))
		}
	}
	slices.Sort(text)
	return fmt.Sprint(text)
}

// resizeRestarts reports whether the container's resizePolicy asks for a restart.
func resizeRestarts(spec *v1.Container, old *v1.ResourceRequirements) bool {
	return slices.ContainsFunc(spec.ResizePolicy, func(policy v1.ContainerResizePolicy) bool {
		name, wanted := policy.ResourceName, &spec.Resources
		same := wanted.Requests[name].Equal(old.Requests[name]) && wanted.Limits[name].Equal(old.Limits[name])
		return policy.RestartPolicy == v1.RestartContainer && !same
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
			pod.Spec.Resources = p.updates.podResources
		}
		for spec := range specsOf(pod) {
			switch {
			case spec.Name != ch.container:
			case ch.duty == podbridge.DutyImages:
				spec.Image = p.container(spec.Name).image
			case ch.duty == podbridge.DutyResize:
				spec.Resources = p.container(spec.Name).resources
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
