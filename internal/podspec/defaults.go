// Package podspec holds the rules about a pod that packages plan, status and provider
// share: the API server's defaults, when a container restarts, and when a pod has finished.
package podspec

import (
	"cmp"
	"math"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
)

// The API server's defaults that k8s.io/api has no constant for.
const (
	ProbeTimeout          = 1
	ProbePeriod           = 10
	ProbeSuccessThreshold = 1
	ProbeFailureThreshold = 3
	TokenSeconds          = 3600
	FileMode              = v1.ConfigMapVolumeSourceDefaultMode
)

// Default fills in, in place, what the API server fills in and a node acts on. It
// changes nothing in a pod that the API server has admitted.
//
// Copying a pod costs more than planning it, so package plan applies the functions that
// this is made of to shallow copies, as it goes.
func Default(pod *v1.Pod) {
	spec := &pod.Spec
	DefaultSpec(spec)
	*spec = *spec.DeepCopy()
	for _, containers := range [][]v1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			defaultContainer(&containers[i], spec.HostNetwork)
		}
	}
	for i := range spec.Volumes {
		defaultVolume(&spec.Volumes[i].VolumeSource)
	}
	roundUp(spec.Overhead)
	spec.Resources = PodResources(spec)
}

// Defaults that specs point to. Nothing writes to them.
var (
	noSecurityContext = &v1.PodSecurityContext{}
	serviceLinks      = ptr.To(v1.DefaultEnableServiceLinks)
	gracePeriod       = ptr.To(int64(v1.DefaultTerminationGracePeriodSeconds))
)

// DefaultSpec defaults the fields of spec itself, and writes to nothing that they point to.
func DefaultSpec(spec *v1.PodSpec) {
	spec.RestartPolicy = cmp.Or(spec.RestartPolicy, v1.RestartPolicyAlways)
	spec.DNSPolicy = cmp.Or(spec.DNSPolicy, v1.DNSClusterFirst)
	spec.ServiceAccountName = cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount, "default")
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	spec.SecurityContext = cmp.Or(spec.SecurityContext, noSecurityContext)
	spec.EnableServiceLinks = cmp.Or(spec.EnableServiceLinks, serviceLinks)
	spec.TerminationGracePeriodSeconds = cmp.Or(spec.TerminationGracePeriodSeconds, gracePeriod)
	if *spec.TerminationGracePeriodSeconds < 0 {
		spec.TerminationGracePeriodSeconds = ptr.To(int64(1))
	}
}

// DefaultContainer is DefaultSpec for a container.
func DefaultContainer(c *v1.Container) {
	if c.ImagePullPolicy == "" {
		c.ImagePullPolicy = PullPolicy(c.Image)
	}
	c.TerminationMessagePath = cmp.Or(c.TerminationMessagePath, v1.TerminationMessagePathDefault)
	c.TerminationMessagePolicy = cmp.Or(c.TerminationMessagePolicy, v1.TerminationMessageReadFile)
}

// Port returns a port with its defaults.
func Port(port v1.ContainerPort, hostNetwork bool) v1.ContainerPort {
	port.Protocol = cmp.Or(port.Protocol, v1.ProtocolTCP)
	if hostNetwork {
		port.HostPort = cmp.Or(port.HostPort, port.ContainerPort)
	}
	return port
}

// Probe returns a probe with its default timing.
func Probe(p v1.Probe) v1.Probe {
	p.TimeoutSeconds = cmp.Or(p.TimeoutSeconds, ProbeTimeout)
	p.PeriodSeconds = cmp.Or(p.PeriodSeconds, ProbePeriod)
	p.SuccessThreshold = cmp.Or(p.SuccessThreshold, ProbeSuccessThreshold)
	p.FailureThreshold = cmp.Or(p.FailureThreshold, ProbeFailureThreshold)
	return p
}

// HTTPGet returns a request with its defaults.
func HTTPGet(get v1.HTTPGetAction) v1.HTTPGetAction {
	get.Path = cmp.Or(get.Path, "/")
	get.Scheme = cmp.Or(get.Scheme, v1.URISchemeHTTP)
	return get
}

// Request returns a container's request for a resource: its limit, if it sets none.
func Request(r *v1.ResourceRequirements, name v1.ResourceName) resource.Quantity {
	if request, ok := r.Requests[name]; ok {
		return request
	}
	return r.Limits[name]
}

// PodResources returns a copy of the pod's own resources with their defaults, or nil.
func PodResources(spec *v1.PodSpec) *v1.ResourceRequirements {
	if spec.Resources == nil {
		return nil
	}
	own := spec.Resources.DeepCopy()
	roundUp(own.Limits)
	roundUp(own.Requests)
	if len(own.Limits) > 0 {
		// With limits of its own, a pod requests what its containers do or, where they
		// request nothing, its limits.
		fillRequests(own, ContainerRequests(spec))
		fillRequests(own, own.Limits)
	}
	return own
}

// ContainerRequests returns the most cpu and memory that a pod's containers request at one time.
// It leaves out a resource that none of them names.
func ContainerRequests(spec *v1.PodSpec) v1.ResourceList {
	peaks := v1.ResourceList{}
	for _, name := range [...]v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory} {
		var running resource.Quantity
		start := func(c *v1.Container, keepsRunning bool) {
			_, requested := c.Resources.Requests[name]
			if _, limited := c.Resources.Limits[name]; !requested && !limited {
				return
			}
			with := Bounded(Request(&c.Resources, name))
			with.RoundUp(resource.Milli)
			with.Add(running)
			if peak, ok := peaks[name]; !ok || with.Cmp(peak) > 0 {
				peaks[name] = with
			}
			if keepsRunning {
				running = with
			}
		}
		for i := range spec.InitContainers {
			start(&spec.InitContainers[i], IsSidecar(&spec.InitContainers[i]))
		}
		for i := range spec.Containers {
			start(&spec.Containers[i], true)
		}
	}
	return peaks
}

// Bounded returns an amount that is quick to add and compare: 1e999999999 takes minutes.
func Bounded(amount resource.Quantity) resource.Quantity {
	if amount.IsZero() {
		return resource.Quantity{Format: amount.Format}
	}
	if math.Abs(amount.AsApproximateFloat64()) > math.MaxInt64 {
		return *resource.NewQuantity(int64(amount.Sign())*math.MaxInt64, resource.DecimalSI)
	}
	return amount.DeepCopy()
}

// PullPolicy returns the pull policy of an image whose container names none.
func PullPolicy(image string) v1.PullPolicy {
	name, _, digested := strings.Cut(image, "@")
	_, tag, tagged := strings.Cut(name[strings.LastIndexByte(name, '/')+1:], ":")
	if tag == "latest" || !tagged && !digested {
		return v1.PullAlways
	}
	return v1.PullIfNotPresent
}

func fill[T any](field **T, value T) {
	if *field == nil {
		*field = ptr.To(value)
	}
}

func defaultContainer(c *v1.Container, hostNetwork bool) {
	DefaultContainer(c)
	for i, port := range c.Ports {
		c.Ports[i] = Port(port, hostNetwork)
	}
	for _, env := range c.Env {
		if env.ValueFrom != nil {
			defaultFieldRef(env.ValueFrom.FieldRef)
		}
	}
	defaultProbe(c.LivenessProbe)
	defaultProbe(c.ReadinessProbe)
	defaultProbe(c.StartupProbe)
	if c.Lifecycle != nil {
		for _, hook := range []*v1.LifecycleHandler{c.Lifecycle.PostStart, c.Lifecycle.PreStop} {
			if hook != nil {
				defaultHTTPGet(hook.HTTPGet)
			}
		}
	}
	roundUp(c.Resources.Limits)
	roundUp(c.Resources.Requests)
	fillRequests(&c.Resources, c.Resources.Limits)
}

func defaultProbe(p *v1.Probe) {
	if p == nil {
		return
	}
	*p = Probe(*p)
	defaultHTTPGet(p.HTTPGet)
	if p.GRPC != nil {
		fill(&p.GRPC.Service, "")
	}
}

func defaultHTTPGet(get *v1.HTTPGetAction) {
	if get != nil {
		*get = HTTPGet(*get)
	}
}

func defaultFieldRef(ref *v1.ObjectFieldSelector) {
	if ref != nil {
		ref.APIVersion = cmp.Or(ref.APIVersion, "v1")
	}
}

func defaultVolume(source *v1.VolumeSource) {
	switch {
	case *source == v1.VolumeSource{}:
		source.EmptyDir = &v1.EmptyDirVolumeSource{}
	case source.ConfigMap != nil:
		fill(&source.ConfigMap.DefaultMode, FileMode)
	case source.Secret != nil:
		fill(&source.Secret.DefaultMode, FileMode)
	case source.DownwardAPI != nil:
		fill(&source.DownwardAPI.DefaultMode, FileMode)
		defaultDownwardFiles(source.DownwardAPI.Items)
	case source.HostPath != nil:
		fill(&source.HostPath.Type, v1.HostPathUnset)
	case source.Image != nil:
		source.Image.PullPolicy = cmp.Or(source.Image.PullPolicy, PullPolicy(source.Image.Reference))
	case source.Projected != nil:
		fill(&source.Projected.DefaultMode, FileMode)
		for _, projection := range source.Projected.Sources {
			if projection.ServiceAccountToken != nil {
				fill(&projection.ServiceAccountToken.ExpirationSeconds, TokenSeconds)
			}
			if projection.DownwardAPI != nil {
				defaultDownwardFiles(projection.DownwardAPI.Items)
			}
		}
	}
}

func defaultDownwardFiles(files []v1.DownwardAPIVolumeFile) {
	for _, file := range files {
		defaultFieldRef(file.FieldRef)
	}
}

func fillRequests(r *v1.ResourceRequirements, from v1.ResourceList) {
	for name, amount := range from {
		if _, ok := r.Requests[name]; ok {
			continue
		}
		if r.Requests == nil {
			r.Requests = make(v1.ResourceList, len(from))
		}
		r.Requests[name] = amount.DeepCopy()
	}
}

func roundUp(list v1.ResourceList) {
	for name, amount := range list {
		if exact := amount.RoundUp(resource.Milli); !exact {
			list[name] = amount
		}
	}
}
