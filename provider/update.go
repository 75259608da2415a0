package provider

import (
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/podbridge/podbridge"
)

// update takes a newer copy of a claimed pod.
func (p *Provider) update(e *entry, pod *v1.Pod) {
	if e.applied == nil {
		e.applied = e.pod
	}
	spec := *e.pod
	spec.Spec = pod.Spec
	if !e.created && !e.creating {
		spec.Status.InitContainerStatuses = withImages(spec.Status.InitContainerStatuses, pod.Spec.InitContainers)
		spec.Status.ContainerStatuses = withImages(spec.Status.ContainerStatuses, pod.Spec.Containers)
	}
	e.pod = &spec
	p.merge(e, pod)
}

// withImages returns the statuses of containers that have yet to be created, with the
// images that they will get.
func withImages(statuses []v1.ContainerStatus, containers []v1.Container) []v1.ContainerStatus {
	images := make(map[string]string, len(containers))
	for i := range containers {
		images[containers[i].Name] = containers[i].Image
	}
	statuses = slices.Clone(statuses)
	for i := range statuses {
		statuses[i].Image = images[statuses[i].Name]
	}
	return statuses
}

// judgeUpdate tells the user of the changes that the workload does not follow.
func (p *Provider) judgeUpdate(_ context.Context, e *entry) error {
	var before, after *v1.Pod
	var finished bool
	p.locked(func() { before, after, finished, e.applied = e.applied, e.pod, e.finished(), nil })
	fields := unappliable(&before.Spec, &after.Spec)
	if len(fields) == 0 || finished {
		return nil
	}
	const advice = "The workload runs on as it was created. Re-create the pod to apply the change."
	findings := make([]podbridge.Finding, len(fields))
	for i, field := range fields {
		findings[i] = podbridge.Finding{
			Field: field, Code: podbridge.CodeUnsupported, Severity: podbridge.Dropped, Scope: podbridge.ScopePod, Message: advice,
		}
	}
	p.tell(after, verdict{ReasonUpdateNotApplied, "Can't change " + strings.Join(fields, ", ") + ". " + advice}, findings)
	return nil
}

// unappliable lists the changes that the API server allows and a kubelet would carry out.
func unappliable(before, after *v1.PodSpec) []string {
	fields := slices.Concat(
		changedContainers("spec.initContainers", before.InitContainers, after.InitContainers),
		changedContainers("spec.containers", before.Containers, after.Containers),
	)
	for i := len(before.EphemeralContainers); i < len(after.EphemeralContainers); i++ {
		fields = append(fields, fmt.Sprintf("spec.ephemeralContainers[%d]", i))
	}
	if !equality.Semantic.DeepEqual(before.Resources, after.Resources) {
		fields = append(fields, "spec.resources")
	}
	return fields
}

func changedContainers(path string, before, after []v1.Container) []string {
	if len(before) != len(after) {
		return []string{path}
	}
	var fields []string
	for i := range after {
		if before[i].Image != after[i].Image {
			fields = append(fields, fmt.Sprintf("%s[%d].image", path, i))
		}
		if !equality.Semantic.DeepEqual(before[i].Resources, after[i].Resources) {
			fields = append(fields, fmt.Sprintf("%s[%d].resources", path, i))
		}
	}
	return fields
}
