package plan

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/internal/units"
)

// metadataField returns a field that env and files can both have.
func (b *builder) metadataField(fieldPath string) (string, bool) {
	p := b.plan
	switch fieldPath {
	case "metadata.name":
		return p.Identity.Name, true
	case "metadata.namespace":
		return p.Identity.Namespace, true
	case "metadata.uid":
		return string(p.Identity.UID), true
	}
	if rest, ok := strings.CutSuffix(fieldPath, "']"); ok {
		if key, ok := strings.CutPrefix(rest, "metadata.labels['"); ok {
			return p.labels[key], true
		}
		if key, ok := strings.CutPrefix(rest, "metadata.annotations['"); ok {
			return p.Annotations[key], true
		}
	}
	return "", false
}

func (b *builder) envField(f *Field, fieldPath string) Text {
	switch fieldPath {
	case "spec.nodeName", "spec.host":
		return PlainText(b.plan.Identity.Node)
	case "spec.serviceAccountName":
		return PlainText(b.spec.ServiceAccountName)
	case "status.hostIP", "status.hostIPs":
		if b.plan.NodeIP != "" {
			return PlainText(b.plan.NodeIP)
		}
		fallthrough
	case "status.podIP", "status.podIPs":
		// An address in the status is that of an earlier workload, or of this one: using it
		// would make the plan change once the pod runs.
		return b.finish(f, &textBuilder{gaps: []gap{{0, fieldPath}}})
	}
	value, ok := b.metadataField(fieldPath)
	if !ok {
		b.invalid(f.Child("fieldPath"), "The downward API has no field "+quote(fieldPath)+" for env.")
	}
	return PlainText(value)
}

// assumedForPath returns a placeholder for a node name or UID that a raw manifest lacks, in a
// container that builds a path from its env. A cluster never leaves those empty.
func (b *builder) assumedForPath(f *Field, c *v1.Container, fieldPath string, value Text) Text {
	clusterFills := fieldPath == "spec.nodeName" || fieldPath == "metadata.uid" || fieldPath == "metadata.name"
	buildsPath := func(m v1.VolumeMount) bool { return m.SubPathExpr != "" }
	if !clusterFills || value.Reveal() != "" || !slices.ContainsFunc(c.VolumeMounts, buildsPath) {
		return value
	}
	b.report(f, podbridge.Approximated, podbridge.CodeAssumed,
		"Only a cluster fills in "+fieldPath+", so "+quote(placeholder)+" stands in for it, here and in subPathExpr.")
	return PlainText(placeholder)
}

func (b *builder) fileField(f *Field, fieldPath string) Text {
	switch fieldPath {
	case "metadata.labels":
		return formatOnce(&b.labelsFile, b.plan.labels)
	case "metadata.annotations":
		return formatOnce(&b.annotationsFile, b.plan.Annotations)
	}
	value, ok := b.metadataField(fieldPath)
	if !ok {
		b.invalid(f.Child("fieldPath"), "The downward API has no field "+quote(fieldPath)+" for files.")
	}
	return PlainText(value)
}

// formatOnce returns a map as a file has it, and keeps that for the next file.
func formatOnce(kept *string, m map[string]string) Text {
	if *kept == "" {
		lines := make([]string, 0, len(m))
		for _, key := range slices.Sorted(maps.Keys(m)) {
			lines = append(lines, key+"="+strconv.Quote(m[key]))
		}
		*kept = strings.Join(lines, "\n")
	}
	return PlainText(*kept)
}

// resourceField returns a container's request or limit, in units of the divisor and
// rounded up. It is one of own, unless the reference names a container.
func (b *builder) resourceField(f *Field, own *v1.ResourceRequirements, ref *v1.ResourceFieldSelector, inEnv bool) (Text, bool) {
	if ref.ContainerName != "" {
		own = b.resourcesOf(ref.ContainerName)
	}
	if own == nil {
		b.invalid(f.Child("containerName"), "The pod has no container named "+quote(ref.ContainerName)+".")
		return Text{}, false
	}
	side, suffix, _ := strings.Cut(ref.Resource, ".")
	name, hugePages := v1.ResourceName(suffix), strings.HasPrefix(suffix, v1.ResourceHugePagesPrefix)
	known := hugePages || name == v1.ResourceCPU || name == v1.ResourceMemory || name == v1.ResourceEphemeralStorage
	if !known || side != "requests" && side != "limits" || ref.Divisor.Sign() < 0 {
		b.invalid(f, "This needs the requests or limits of cpu, memory, ephemeral-storage or huge pages, and a positive divisor.")
		return Text{}, false
	}
	amount, ok := podspec.Request(own, name), true
	if side == "limits" {
		amount = own.Limits[name]
		if amount.IsZero() && !hugePages {
			amount, ok = b.absentLimit(f, name, inEnv)
		}
	}
	divisor := ref.Divisor
	if divisor.IsZero() {
		divisor = *resource.NewQuantity(1, resource.DecimalSI)
	}
	steps, _ := units.Steps(amountOf(name, amount), amountOf(name, divisor))
	return PlainText(strconv.FormatInt(steps, 10)), ok
}

// absentLimit returns what stands for a limit that a container does not set.
func (b *builder) absentLimit(f *Field, name v1.ResourceName, inEnv bool) (resource.Quantity, bool) {
	if pods := b.spec.Resources; inEnv && pods != nil {
		if limit := pods.Limits[name]; !limit.IsZero() {
			return limit, true
		}
	}
	if allocatable, ok := b.opts.Node.Allocatable[name]; ok {
		return allocatable, true
	}
	if byDefault, ok := b.opts.Node.DefaultResources[name]; ok {
		b.report(f, podbridge.Approximated, podbridge.CodeDefaulted,
			"The container has no "+string(name)+" limit, so this is the node's default amount, not all that a node has. Set a limit.")
		return byDefault, true
	}
	b.report(f, podbridge.Refused, podbridge.CodeNotConfigured,
		"The container has no "+string(name)+" limit, and the node's allocatable amount, which stands in for one, was not given. Set a limit, or have the operator set allocatable.")
	return resource.Quantity{}, false
}

func (b *builder) resourcesOf(container string) *v1.ResourceRequirements {
	if b.resourcesByName == nil {
		b.resourcesByName = map[string]*v1.ResourceRequirements{}
		for _, c := range podspec.Containers(&b.spec) {
			b.resourcesByName[c.Name] = &c.Resources
		}
	}
	return b.resourcesByName[container]
}
