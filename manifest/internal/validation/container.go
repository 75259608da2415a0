package validation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// A containerPlace is a container's place, with what its rules need to know of the pod.
type containerPlace struct {
	place
	pod            *v1.PodSpec
	claimVolumes   seen
	resourceClaims seen
}

func (p place) containers(spec *v1.PodSpec) {
	at := containerPlace{pod: spec, claimVolumes: seen{}, resourceClaims: seen{}}
	for i := range spec.Volumes {
		volume := &spec.Volumes[i]
		at.claimVolumes[volume.Name] = volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil
	}
	for _, claim := range spec.ResourceClaims {
		at.resourceClaims[claim.Name] = true
	}
	for i := range spec.InitContainers {
		c := &spec.InitContainers[i]
		at.place = p.child("initContainers").index(i)
		at.container(c)
		at.hostPorts(c.Ports, seen{}) // Init containers run one at a time.
		if ptr.Deref(c.RestartPolicy, "") != v1.ContainerRestartPolicyAlways {
			const sidecarsOnly = "An init container can have this only with restartPolicy Always."
			at.child("livenessProbe").rejectIf(c.LivenessProbe != nil, sidecarsOnly)
			at.child("readinessProbe").rejectIf(c.ReadinessProbe != nil, sidecarsOnly)
			at.child("startupProbe").rejectIf(c.StartupProbe != nil, sidecarsOnly)
			at.child("lifecycle").rejectIf(c.Lifecycle != nil, sidecarsOnly)
		}
	}
	hostPorts := seen{}
	for i := range spec.Containers {
		c := &spec.Containers[i]
		at.place = p.child("containers").index(i)
		at.container(c)
		at.hostPorts(c.Ports, hostPorts)
		for j, port := range c.Ports {
			at.child("ports").index(j).child("hostPort").rejectIf(spec.HostNetwork && port.HostPort != 0 && port.HostPort != port.ContainerPort,
				"With hostNetwork, this must equal containerPort.")
		}
	}
}

func (p containerPlace) container(c *v1.Container) {
	names := seen{}
	for i, port := range c.Ports {
		if name := p.child("ports").index(i).child("name"); port.Name != "" {
			name.is(portName, port.Name)
			names.once(name, port.Name)
		}
	}
	p.env(c)
	p.mounts(c)
	p.child("resources").resources(&c.Resources)
	for i, claim := range c.Resources.Claims {
		p.child("resources.claims").index(i).rejectIf(!p.resourceClaims[claim.Name], "The pod's resourceClaims has no entry of this name.")
	}
	p.resizePolicy(c.ResizePolicy)
	p.probes(c)
	if c.Lifecycle != nil {
		p.hook("lifecycle.postStart", c.Lifecycle.PostStart)
		p.hook("lifecycle.preStop", c.Lifecycle.PreStop)
		p.child("lifecycle.stopSignal").rejectIf(c.Lifecycle.StopSignal != nil && p.pod.OS == nil, "This needs spec.os.name.")
	}
	if c.SecurityContext != nil {
		p.child("securityContext").containerSecurity(c.SecurityContext, ptr.Deref(p.pod.HostUsers, true))
	}
}

func (p containerPlace) hostPorts(ports []v1.ContainerPort, taken seen) {
	for i, port := range ports {
		number := port.HostPort
		if p.pod.HostNetwork {
			number = cmp.Or(number, port.ContainerPort)
		}
		if number != 0 {
			taken.once(p.child("ports").index(i).child("hostPort"), fmt.Sprint(cmp.Or(port.Protocol, v1.ProtocolTCP), "/", port.HostIP, "/", number))
		}
	}
}

func (p place) env(c *v1.Container) {
	const oneSource = "This can have only one source."
	for i, from := range c.EnvFrom {
		at := p.child("envFrom").index(i)
		at.child("prefix").isIfSet(envName, from.Prefix)
		at.rejectIf(from.ConfigMapRef != nil && from.SecretRef != nil, oneSource)
		// An API server checks these two names as prefixes, which may end in a hyphen.
		if ref := from.ConfigMapRef; ref != nil {
			at.child("configMapRef.name").is(dnsSubdomain, strings.TrimRight(ref.Name, "-"))
		}
		if ref := from.SecretRef; ref != nil {
			at.child("secretRef.name").is(dnsSubdomain, strings.TrimRight(ref.Name, "-"))
		}
	}
	for i, entry := range c.Env {
		from := entry.ValueFrom
		if from == nil {
			continue
		}
		p.child("env").index(i).child("name").is(envName, entry.Name)
		at := p.child("env").index(i).child("valueFrom")
		at.rejectIf(count(from.FieldRef != nil, from.ResourceFieldRef != nil, from.ConfigMapKeyRef != nil, from.SecretKeyRef != nil) > 1, oneSource)
		at.downward(from.FieldRef, from.ResourceFieldRef)
		if ref := from.ConfigMapKeyRef; ref != nil {
			at.child("configMapKeyRef.name").is(dnsSubdomain, ref.Name)
			at.child("configMapKeyRef.key").is(dataKey, ref.Key)
		}
		if ref := from.SecretKeyRef; ref != nil {
			at.child("secretKeyRef.name").is(dnsSubdomain, ref.Name)
			at.child("secretKeyRef.key").is(dataKey, ref.Key)
		}
	}
}

func (p place) downward(field *v1.ObjectFieldSelector, amount *v1.ResourceFieldSelector) {
	if field != nil {
		oneOfIfSet(p.child("fieldRef.apiVersion"), field.APIVersion, "v1")
		if _, key, ok := strings.Cut(field.FieldPath, "['"); ok {
			p.child("fieldRef.fieldPath").is(labelKey, strings.ToLower(strings.TrimSuffix(key, "']")))
		}
	}
	if amount == nil || amount.Divisor.IsZero() {
		return
	}
	divisors := []string{"1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"}
	if strings.HasSuffix(amount.Resource, ".cpu") {
		divisors = []string{"1", "1m"}
	}
	divisor := amount.Divisor // String would write to the pod's own.
	oneOf(p.child("resourceFieldRef.divisor"), divisor.String(), divisors...)
}

func (p containerPlace) mounts(c *v1.Container) {
	privileged := c.SecurityContext != nil && ptr.Deref(c.SecurityContext.Privileged, false)
	for i, m := range c.VolumeMounts {
		at := p.child("volumeMounts").index(i)
		at.child("mountPath").require(m.MountPath != "")
		propagation := ptr.Deref(m.MountPropagation, v1.MountPropagationNone)
		oneOf(at.child("mountPropagation"), propagation, "None", "HostToContainer", "Bidirectional")
		at.child("mountPropagation").rejectIf(propagation == v1.MountPropagationBidirectional && !privileged, "Bidirectional needs a privileged container.")
		recursive := ptr.Deref(m.RecursiveReadOnly, v1.RecursiveReadOnlyDisabled)
		oneOf(at.child("recursiveReadOnly"), recursive, "Disabled", "IfPossible", "Enabled")
		at.child("recursiveReadOnly").rejectIf(recursive != v1.RecursiveReadOnlyDisabled && (!m.ReadOnly || propagation != v1.MountPropagationNone),
			"This needs readOnly, and no mountPropagation.")
	}
	for i, device := range c.VolumeDevices {
		at := p.child("volumeDevices").index(i)
		isClaim, inTemplate := p.claimVolumes[device.Name]
		at.child("name").rejectIf(inTemplate && !isClaim, "Only a claim can be a block device.")
		at.child("devicePath").require(device.DevicePath != "")
	}
}

func (p containerPlace) resizePolicy(policies []v1.ContainerResizePolicy) {
	resources := seen{}
	for i, policy := range policies {
		at := p.child("resizePolicy").index(i)
		oneOf(at.child("resourceName"), policy.ResourceName, "cpu", "memory")
		resources.once(at.child("resourceName"), string(policy.ResourceName))
		oneOf(at.child("restartPolicy"), policy.RestartPolicy, "NotRequired", "RestartContainer")
		at.child("restartPolicy").rejectIf(policy.RestartPolicy == v1.RestartContainer && p.pod.RestartPolicy == v1.RestartPolicyNever,
			"This must be NotRequired in a pod whose restartPolicy is Never.")
	}
}

func (p place) probes(c *v1.Container) {
	for _, named := range []struct {
		name  string
		probe *v1.Probe
	}{{"livenessProbe", c.LivenessProbe}, {"readinessProbe", c.ReadinessProbe}, {"startupProbe", c.StartupProbe}} {
		at, probe := p.child(named.name), named.probe
		if probe == nil {
			continue
		}
		at.request(probe.HTTPGet, probe.TCPSocket)
		if grace := at.child("terminationGracePeriodSeconds"); named.name == "readinessProbe" {
			grace.rejectIf(probe.TerminationGracePeriodSeconds != nil, "A readiness probe ends no container, and can't have this.")
		} else {
			atLeast(grace, probe.TerminationGracePeriodSeconds, 1)
			at.child("successThreshold").rejectIf(probe.SuccessThreshold > 1, "This must be 1, except in a readiness probe.")
		}
	}
}

func (p containerPlace) hook(name string, hook *v1.LifecycleHandler) {
	if hook == nil {
		return
	}
	p.child(name).request(hook.HTTPGet, hook.TCPSocket)
	if hook.Sleep != nil {
		grace := ptr.Deref(p.pod.TerminationGracePeriodSeconds, v1.DefaultTerminationGracePeriodSeconds)
		p.child(name).child("sleep.seconds").rejectIf(hook.Sleep.Seconds < 0 || hook.Sleep.Seconds > max(grace, 0),
			"This must be between 0 and the pod's terminationGracePeriodSeconds, whose default is 30.")
	}
}

func (p place) request(get *v1.HTTPGetAction, socket *v1.TCPSocketAction) {
	if get != nil {
		p.child("httpGet.port").namedPort(get.Port)
		oneOfIfSet(p.child("httpGet.scheme"), get.Scheme, "HTTP", "HTTPS")
		for i, header := range get.HTTPHeaders {
			p.child("httpGet.httpHeaders").index(i).child("name").is(headerName, header.Name)
		}
	}
	if socket != nil {
		p.child("tcpSocket.port").namedPort(socket.Port)
	}
}

func (p place) namedPort(port intstr.IntOrString) {
	switch {
	case port.Type != intstr.String:
	case port.StrVal != "" && strings.Trim(port.StrVal, "0123456789") == "":
		p.rejectIf(true, "In quotes this is a port's name, which needs a letter. Remove the quotes.")
	default:
		p.is(portName, port.StrVal)
	}
}

func (p place) containerSecurity(sc *v1.SecurityContext, hostUsers bool) {
	p.profiles(sc.SeccompProfile, sc.AppArmorProfile)
	p.child("procMount").rejectIf(hostUsers && ptr.Deref(sc.ProcMount, "") == v1.UnmaskedProcMount, "Unmasked needs hostUsers to be false.")
	admin := sc.Capabilities != nil && slices.Contains(sc.Capabilities.Add, "CAP_SYS_ADMIN")
	p.child("allowPrivilegeEscalation").rejectIf(!ptr.Deref(sc.AllowPrivilegeEscalation, true) && (admin || ptr.Deref(sc.Privileged, false)),
		"This can't be false in a container that is privileged or adds CAP_SYS_ADMIN.")
}
