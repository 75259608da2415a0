package provider

import (
	"cmp"
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/lifecycle"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/plan"
)

// NodeSource is a [Source] that can read the node's own object. Pods can then ask for the
// extended resources that others add to its status.
type NodeSource interface {
	// Allocatable returns the node's status.allocatable. It must not lag behind the scheduler.
	Allocatable(ctx context.Context) (v1.ResourceList, error)
}

// admit returns the host's findings on a pod, and an error if they refuse it or if it does not
// fit. It adds to opts the extended resources that the node has for the pod.
func (j *job) admit(ctx context.Context, pod *v1.Pod, opts *plan.Options) (findings []podbridge.Finding, err error) {
	var extended v1.ResourceList
	j.unlocked(func() {
		if j.cfg.Admit != nil {
			findings, err = j.cfg.Admit(ctx, pod.DeepCopy())
		}
		if err == nil {
			extended, err = j.extendedResources(ctx, pod)
		}
	})
	if err != nil {
		return nil, podbridge.Errorf(podbridge.ErrTransient, "admitting the pod: %w", err)
	}
	if findings, err = j.cfg.Policy.Apply(findings); err == nil && !j.e.admitted {
		err = j.takeRoom(pod, extended)
	}
	maps.Copy(extended, opts.Node.Allocatable)
	opts.Node.Allocatable = extended
	return findings, err
}

// extendedResources returns how much the node has of those that the pod asks for. It runs without the lock.
func (j *job) extendedResources(ctx context.Context, pod *v1.Pod) (v1.ResourceList, error) {
	var names []v1.ResourceName
	for _, c := range podspec.Containers(&pod.Spec) {
		for name := range c.Resources.Limits { // An API server demands a limit for each.
			if podspec.IsExtended(name) {
				names = append(names, name)
			}
		}
	}
	extended := v1.ResourceList{}
	source, ok := j.cfg.Source.(NodeSource)
	if !ok || len(names) == 0 {
		return extended, nil
	}
	allocatable, err := source.Allocatable(ctx)
	for _, name := range names {
		if amount, ok := allocatable[name]; ok {
			extended[name] = amount
		}
	}
	return extended, err
}

// takeRoom gives the pod its host ports and resources, or rejects it as a kubelet does. The
// scheduler sends no such pod, but one with a nodeName has not been through that.
func (j *job) takeRoom(pod *v1.Pod, extended v1.ResourceList) error {
	limits := j.limitsFor(pod)
	maps.Copy(limits, extended)
	var err error
	if len(limits)+len(hostPorts(pod)) > 0 && fit(pod, j.others(j.e, nil), limits) != nil {
		// The scheduler counts no pod that was deleted by force or failed by someone else, even
		// if the host has yet to say so.
		gone := map[*entry]bool{}
		for _, e := range j.entries() {
			stored, known := j.listerPod(e.name)
			gone[e] = known && (stored == nil || stored.UID != e.ID.UID || podspec.Terminal(stored.Status.Phase))
		}
		err = fit(pod, j.others(j.e, gone), limits)
	}
	j.e.admitted = err == nil
	return err
}

// noRoomToResize says why the node can't give a pod the larger requests that it asks for, as a
// kubelet would. The scheduler never sees a resize.
func (p *Provider) noRoomToResize(e *entry) lifecycle.Cause {
	before := e.BeforeResize()
	if before == nil {
		return lifecycle.Cause{}
	}
	limits := p.limitsFor(e.Object)
	maps.DeleteFunc(limits, func(name v1.ResourceName, _ resource.Quantity) bool {
		return podspec.Requested(&e.Object.Spec, name) <= podspec.Requested(&before.Spec, name)
	})
	if err := fitResources(e.Object, nil, limits); err != nil {
		return lifecycle.Cause{Reason: v1.PodReasonInfeasible, Message: err.Error()}
	}
	if err := fitResources(e.Object, p.others(e, nil), limits); err != nil {
		return lifecycle.Cause{Reason: v1.PodReasonDeferred, Message: err.Error()}
	}
	return lifecycle.Cause{}
}

// limitsFor returns the node's share of each resource that it guards against the pod.
func (p *Provider) limitsFor(pod *v1.Pod) v1.ResourceList {
	limits := v1.ResourceList{}
	if !podspec.Critical(&pod.Spec) { // A kubelet would end other pods for it.
		for _, name := range p.guarded {
			limits[name] = p.allocatable[name]
		}
	}
	return limits
}

// others returns the pods that hold room beside this one, with the resources that they have been granted.
func (p *Provider) others(this *entry, gone map[*entry]bool) (pods []*v1.Pod) {
	for _, e := range p.entries() {
		if e != this && !gone[e] && e.holdsRoom() {
			pods = append(pods, e.Accepted())
		}
	}
	return pods
}

func (e *entry) holdsRoom() bool {
	return (e.admitted || e.Created) && e.Claimed() && !e.Replaced && e.State() != lifecycle.Deleted && !podspec.Terminal(e.Object.Status.Phase)
}

// fit returns a kubelet's reason and message if the pod has no room beside the others.
func fit(pod *v1.Pod, others []*v1.Pod, allocatable v1.ResourceList) error {
	return cmp.Or(fitResources(pod, others, allocatable), fitPorts(pod, others))
}

func fitResources(pod *v1.Pod, others []*v1.Pod, allocatable v1.ResourceList) error {
	for _, name := range slices.Sorted(maps.Keys(allocatable)) {
		requested, has, used := podspec.Requested(&pod.Spec, name), podspec.Amount(name, allocatable[name]), int64(0)
		if requested == 0 {
			continue
		}
		for _, other := range others {
			used += podspec.Requested(&other.Spec, name)
		}
		if requested > has-used {
			return rejection("OutOf"+string(name), "Node didn't have enough resource: %s, requested: %d, used: %d, capacity: %d", name, requested, used, has)
		}
	}
	return nil
}

func fitPorts(pod *v1.Pod, others []*v1.Pod) error {
	for _, port := range hostPorts(pod) {
		for _, other := range others {
			if slices.ContainsFunc(hostPorts(other), port.collides) {
				return rejection("NodePorts", "Predicate NodePorts failed: node(s) didn't have free ports for the requested pod ports (%d/%s)", port.number, port.protocol)
			}
		}
	}
	return nil
}

func rejection(reason, format string, args ...any) error {
	err := podbridge.Errorf(podbridge.ErrRefused, format, args...)
	err.Reason = reason
	return err
}

const anyAddress = "0.0.0.0"

type hostPort struct {
	address  string
	number   int32
	protocol v1.Protocol
}

func (a hostPort) collides(b hostPort) bool {
	return a.number == b.number && a.protocol == b.protocol && (a.address == b.address || a.address == anyAddress || b.address == anyAddress)
}

// hostPorts returns those of a pod's sidecars and app containers.
func hostPorts(pod *v1.Pod) (ports []hostPort) {
	for i, c := range podspec.Containers(&pod.Spec) {
		for _, port := range c.Ports {
			if port.HostPort > 0 && (i >= len(pod.Spec.InitContainers) || podspec.IsSidecar(c)) {
				ports = append(ports, hostPort{cmp.Or(port.HostIP, anyAddress), port.HostPort, cmp.Or(port.Protocol, v1.ProtocolTCP)})
			}
		}
	}
	return ports
}
