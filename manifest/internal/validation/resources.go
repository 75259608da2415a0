package validation

import (
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func isHugePages(name v1.ResourceName) bool {
	return strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix)
}

func isCompute(name v1.ResourceName) bool { return name == v1.ResourceCPU || name == v1.ResourceMemory }

// isExclusive reports whether a resource can't be shared beyond its request.
func isExclusive(name v1.ResourceName) bool {
	return isHugePages(name) || strings.Contains(string(name), "/") && !strings.Contains(string(name), v1.ResourceDefaultNamespacePrefix)
}

func resourceNames(lists ...v1.ResourceList) (names []v1.ResourceName) {
	for _, list := range lists {
		names = slices.AppendSeq(names, maps.Keys(list))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (p place) resources(r *v1.ResourceRequirements) {
	names := resourceNames(r.Limits, r.Requests)
	p.rejectIf(slices.ContainsFunc(names, isHugePages) && !slices.ContainsFunc(names, isCompute), "Huge pages need an amount of cpu or memory beside them.")
	for _, name := range resourceNames(r.Limits) {
		p.child("limits").key(string(name)).is(labelKey, string(name))
	}
	for _, name := range resourceNames(r.Requests) {
		limit, limited := r.Limits[name]
		p.child("requests").key(string(name)).rejectIf(isExclusive(name) && (!limited || limit.Cmp(r.Requests[name]) != 0),
			"This resource needs a limit that equals its request.")
	}
}

func (p place) podResources(spec *v1.PodSpec) {
	claims := seen{}
	for i, claim := range spec.ResourceClaims {
		at := p.child("resourceClaims").index(i)
		at.child("name").is(dnsLabel, claim.Name)
		claims.once(at.child("name"), claim.Name)
		at.rejectIf(count(claim.ResourceClaimName != nil, claim.ResourceClaimTemplateName != nil) != 1,
			"This needs either a resourceClaimName or a resourceClaimTemplateName.")
	}
	own := spec.Resources
	if own == nil {
		return
	}
	for _, name := range resourceNames(own.Limits, own.Requests) {
		p.child("resources").rejectIf(!isCompute(name) && !isHugePages(name), "A pod's own resources can only be cpu, memory and huge pages.")
	}
	for _, name := range []v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory} {
		var requested resource.Quantity
		podLimit, limited := own.Limits[name]
		for i := range spec.Containers {
			r := &spec.Containers[i].Resources
			request, ok := r.Requests[name]
			if !ok {
				request = r.Limits[name]
			}
			requested.Add(request)
			p.child("containers").index(i).child("resources.limits").key(string(name)).rejectIf(limited && podLimit.Cmp(r.Limits[name]) < 0,
				"This is larger than the pod's own limit.")
		}
		const tooSmall = "This is less than what the containers request together."
		if podRequest, ok := own.Requests[name]; ok {
			p.child("resources.requests").key(string(name)).rejectIf(podRequest.Cmp(requested) < 0, tooSmall)
		} else {
			p.child("resources.limits").key(string(name)).rejectIf(limited && podLimit.Cmp(requested) < 0, tooSmall)
		}
	}
}
