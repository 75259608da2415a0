package lifecycle

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge"
)

// resizeRetry is how often a resize that is held back is looked at again.
const resizeRetry = 10 * time.Second

// BeforeResize returns the pod with the resources that it has, or nil if it asks for no others.
func (p *Pod) BeforeResize() *v1.Pod {
	if len(p.updates.resizes) == 0 {
		return nil
	}
	return p.without(p.updates.resizes)
}

// HoldResize records why the node has no room for the pod's resize, or with the zero Cause that
// it has. The reason is that of the condition PodResizePending. It reports whether that is news.
func (p *Pod) HoldResize(noRoom Cause) (news bool) {
	news, p.updates.noRoom = p.updates.noRoom != noRoom, noRoom
	return news
}

func sameResources(a, b v1.ResourceRequirements) bool {
	return maps.EqualFunc(a.Requests, b.Requests, resource.Quantity.Equal) && maps.EqualFunc(a.Limits, b.Limits, resource.Quantity.Equal)
}

// overlay returns the resources, each replaced by the amount in force where that is known.
func overlay(resources v1.ResourceRequirements, inForce *v1.ResourceRequirements) v1.ResourceRequirements {
	if inForce == nil {
		return resources
	}
	replace := func(list, with v1.ResourceList) v1.ResourceList {
		list = maps.Clone(list)
		for name := range list {
			if amount, ok := with[name]; ok {
				list[name] = amount
			}
		}
		return list
	}
	return v1.ResourceRequirements{Requests: replace(resources.Requests, inForce.Requests), Limits: replace(resources.Limits, inForce.Limits)}
}

// resizeRestarts reports whether a container's resizePolicy asks for a restart.
func (c *Container) resizeRestarts() bool {
	return slices.ContainsFunc(c.spec.ResizePolicy, func(policy v1.ContainerResizePolicy) bool {
		name, wanted := policy.ResourceName, &c.spec.Resources
		same := wanted.Requests[name].Equal(c.resources.Requests[name]) && wanted.Limits[name].Equal(c.resources.Limits[name])
		return policy.RestartPolicy == v1.RestartContainer && !same
	})
}

// resizeCondition returns what a kubelet would report for a resize that is not done. Its Type is
// empty if there is none.
func (p *Pod) resizeCondition() v1.PodCondition {
	u := &p.updates
	resizes := func(ch change) bool { return ch.duty == podbridge.DutyResize }
	switch {
	case slices.ContainsFunc(u.rejected, resizes):
		return v1.PodCondition{Type: v1.PodResizePending, Reason: v1.PodReasonInfeasible, Message: notApplied}
	case u.noRoom != Cause{}:
		return v1.PodCondition{Type: v1.PodResizePending, Reason: u.noRoom.Reason, Message: u.noRoom.Message}
	case !slices.ContainsFunc(u.pending, resizes):
		return v1.PodCondition{}
	case u.kind == "":
		return v1.PodCondition{Type: v1.PodResizeInProgress}
	case u.kind == podbridge.ErrNoCapacity:
		return v1.PodCondition{Type: v1.PodResizePending, Reason: v1.PodReasonDeferred, Message: Clip(u.failure.Message)}
	}
	return v1.PodCondition{Type: v1.PodResizeInProgress, Reason: v1.PodReasonError, Message: Clip(u.failure.Message)}
}
