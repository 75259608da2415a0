package validation

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
)

// Pod returns the mistakes in a pod or in a pod template.
func Pod(meta *metav1.ObjectMeta, spec *v1.PodSpec) (findings []podbridge.Finding) {
	place{findings: &findings}.pod(meta, spec)
	return findings
}

func (p place) pod(meta *metav1.ObjectMeta, spec *v1.PodSpec) {
	p.child("metadata").metadata(meta)
	p.child("metadata.annotations").appArmorAnnotations(meta.Annotations, spec)
	p = p.child("spec")
	// A pod with a UID comes from a cluster, where it may have gained them.
	p.child("ephemeralContainers").rejectIf(len(spec.EphemeralContainers) > 0 && meta.UID == "",
		"Ephemeral containers can only be added to a pod that exists, as with kubectl debug.")
	p.child("activeDeadlineSeconds").rejectIf(ptr.Deref(spec.ActiveDeadlineSeconds, 0) > math.MaxInt32, "This must be at most 2147483647.")
	p.child("serviceAccountName").isIfSet(dnsSubdomain, spec.ServiceAccountName)
	if spec.ServiceAccountName == "" {
		p.child("serviceAccount").isIfSet(dnsSubdomain, spec.DeprecatedServiceAccount)
	}
	if spec.RuntimeClassName != nil {
		p.child("runtimeClassName").is(dnsSubdomain, *spec.RuntimeClassName)
	}
	if spec.OS != nil {
		oneOf(p.child("os.name"), spec.OS.Name, "linux", "windows")
	}
	for i, gate := range spec.ReadinessGates {
		p.child("readinessGates").index(i).child("conditionType").is(labelKey, string(gate.ConditionType))
	}
	p.names(spec)
	p.hostNamespaces(spec)
	p.podSecurity(spec)
	p.scheduling(spec)
	p.podResources(spec)
	p.volumes(spec.Volumes)
	p.containers(spec)
}

func (p place) appArmorAnnotations(annotations map[string]string, spec *v1.PodSpec) {
	containers := containerNames(spec)
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		name, isProfile := strings.CutPrefix(key, v1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix)
		p.key(key).rejectIf(isProfile && !containers[name], noSuchContainer)
	}
}

const noSuchContainer = "The pod has no container of this name."

func containerNames(spec *v1.PodSpec) seen {
	names := seen{}
	for _, containers := range [][]v1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			names[containers[i].Name] = true
		}
	}
	for i := range spec.EphemeralContainers {
		names[spec.EphemeralContainers[i].Name] = true
	}
	return names
}

// names checks what goes into the host name, the hosts file and resolv.conf.
func (p place) names(spec *v1.PodSpec) {
	p.child("hostname").isIfSet(dnsLabel, spec.Hostname)
	p.child("subdomain").isIfSet(dnsLabel, spec.Subdomain)
	for i, alias := range spec.HostAliases {
		for j, name := range alias.Hostnames {
			p.child("hostAliases").index(i).child("hostnames").index(j).is(dnsSubdomain, name)
		}
	}
	if spec.DNSConfig == nil {
		return
	}
	p = p.child("dnsConfig")
	searches := spec.DNSConfig.Searches
	p.child("nameservers").rejectIf(len(spec.DNSConfig.Nameservers) > 3, "A pod can have at most 3 name servers.")
	p.child("searches").rejectIf(len(searches) > 32 || len(strings.Join(searches, " ")) > 2048,
		"A pod can have at most 32 search domains, with 2048 characters in all.")
	for i, domain := range searches {
		if domain != "." { // A search domain may also have underscores, and a last dot.
			p.child("searches").index(i).is(dnsSubdomain, strings.ReplaceAll(strings.TrimSuffix(domain, "."), "_", "x"))
		}
	}
}

func (p place) hostNamespaces(spec *v1.PodSpec) {
	p.child("shareProcessNamespace").rejectIf(spec.HostPID && ptr.Deref(spec.ShareProcessNamespace, false), "This can't be combined with hostPID.")
	p.child("hostUsers").rejectIf(!ptr.Deref(spec.HostUsers, true) && (spec.HostPID || spec.HostIPC), "This can't be false with hostPID or hostIPC.")
}

var sysctlName = regexp.MustCompile(`^([a-z0-9]([-_a-z0-9]*[a-z0-9])?[./])*[a-z0-9]([-_a-z0-9]*[a-z0-9])?$`)

func (p place) podSecurity(spec *v1.PodSpec) {
	sc := spec.SecurityContext
	if sc == nil {
		return
	}
	p = p.child("securityContext")
	p.id("runAsUser", sc.RunAsUser)
	p.id("runAsGroup", sc.RunAsGroup)
	p.id("fsGroup", sc.FSGroup)
	oneOfIfGiven(p.child("fsGroupChangePolicy"), sc.FSGroupChangePolicy, "Always", "OnRootMismatch")
	oneOfIfGiven(p.child("seLinuxChangePolicy"), sc.SELinuxChangePolicy, "Recursive", "MountOption")
	p.profiles(sc.SeccompProfile, sc.AppArmorProfile)
	names := seen{}
	for i, sysctl := range sc.Sysctls {
		name := p.child("sysctls").index(i).child("name")
		names.once(name, sysctl.Name)
		name.rejectIf(!sysctlName.MatchString(sysctl.Name), "This must be lower-case words with dots or slashes between them.")
		name.rejectIf(spec.HostNetwork && (strings.HasPrefix(sysctl.Name, "net.") || strings.HasPrefix(sysctl.Name, "net/")),
			"A pod with hostNetwork can't set the network's sysctls.")
	}
}

func (p place) id(name string, id *int64) {
	p.child(name).rejectIf(id != nil && (*id < 0 || *id > math.MaxInt32), "A user or group ID must be between 0 and 2147483647.")
}

func (p place) profiles(seccomp *v1.SeccompProfile, appArmor *v1.AppArmorProfile) {
	const localOnly = "This goes with the type Localhost, which needs it."
	if seccomp != nil {
		at := p.child("seccompProfile")
		if seccomp.Type != "OCI" { // It came with Kubernetes 1.38.
			oneOf(at.child("type"), seccomp.Type, "RuntimeDefault", "Unconfined", "Localhost")
		}
		at.child("localhostProfile").rejectIf((seccomp.Type == v1.SeccompProfileTypeLocalhost) != (seccomp.LocalhostProfile != nil), localOnly)
		at.child("localhostProfile").relativePath(ptr.Deref(seccomp.LocalhostProfile, ""))
	}
	if appArmor != nil {
		at := p.child("appArmorProfile")
		oneOf(at.child("type"), appArmor.Type, "RuntimeDefault", "Unconfined", "Localhost")
		at.child("localhostProfile").rejectIf((appArmor.Type == v1.AppArmorProfileTypeLocalhost) != (appArmor.LocalhostProfile != nil), localOnly)
	}
}
