package plan

import (
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/scrub"
)

// Plan is what a kubelet would run for one pod. It shares no memory that can change
// with the pod or its sources. Adapters read it and don't change it, so it is safe for
// concurrent use.
type Plan struct {
	Identity podbridge.Identity
	// NodeIP is [Node.IP]. With HostNetwork it is the pod's too.
	NodeIP string
	// Annotations and NodeSelector are the pod's, for a back end's own settings.
	Annotations, NodeSelector map[string]string

	// InitContainers start in this order, each once the one before has succeeded or,
	// if that is a sidecar, started. Then all Containers start.
	InitContainers, Containers []*Container
	// EphemeralContainers are planned only where the host offers podbridge.DutyEphemeral. They
	// join the running pod, and are never restarted.
	EphemeralContainers []*Container
	// Volumes are those that some container uses, in the pod's order.
	Volumes []*Volume

	// RestartPolicy is always set. [Container.Restart] is what it means for a container.
	RestartPolicy Part[v1.RestartPolicy]
	// GracePeriod is the time from the stop signal to the kill. It is always set.
	GracePeriod Part[time.Duration]
	// ActiveDeadline is how long after its start the pod fails.
	ActiveDeadline Part[time.Duration]
	// UnreachableToleration is how long the pod may stay on a machine that does not answer, or
	// nil for ever. It needs no mark.
	UnreachableToleration *time.Duration

	// Hostname is the kernel's host name. It is not set with HostNetwork.
	Hostname Part[string]
	// Domain completes the host name in /etc/hosts: "sub.namespace.svc.cluster.local".
	Domain      Part[string]
	HostAliases Part[[]v1.HostAlias]
	DNS         DNS
	// IngressBandwidth and EgressBandwidth limit the pod's traffic, in bits per second. They
	// come from the annotations kubernetes.io/ingress-bandwidth and egress-bandwidth.
	IngressBandwidth, EgressBandwidth Part[int64]

	HostNetwork, HostPID, HostIPC, ShareProcessNamespace Part[bool]
	// UserNamespace is set by "hostUsers: false".
	UserNamespace Part[bool]
	RuntimeClass  Part[string]
	// OS is set if the pod asks for another system than Linux.
	OS Part[v1.OSName]
	// Sysctls have their names in the form with dots. See [Tracker.SharedKernelSysctls].
	Sysctls Part[[]v1.Sysctl]
	// FSGroup is a supplementary group of every process, and the group of the pod's
	// volumes. What it means for a file is in [File.Owner].
	FSGroup Part[int64]
	// FSGroupOnRootMismatch leaves a claim's files alone if its root belongs to that group already.
	FSGroupOnRootMismatch Part[bool]
	// SupplementalGroups include those that the pod's PersistentVolumes name.
	SupplementalGroups Part[[]int64]
	// StrictGroups leaves out the groups that the image gives the user.
	StrictGroups Part[bool]

	// Resources are those of the pod as a whole, where it sets any.
	Resources Resources
	// DefaultCPU, in millicores, and DefaultMemory, in bytes, are the operator's amounts
	// for a container that sets none, or 0.
	DefaultCPU, DefaultMemory int64

	// NeedsDial is set if [Plan.Delegate] gave the host a probe or hook that connects to a port.
	NeedsDial bool

	labels        map[string]string
	policy        podbridge.Policy
	assumes       bool
	offered       podbridge.Duties
	unsafeSysctls []string
	// fields are in the order of their ids, and delegated holds those that the host carries out.
	fields, delegated []*Field
	// notes are the findings that hold on every back end.
	notes []note
	// implied holds fields that need no mark as long as another is carried out.
	implied []implication
	secrets []Text
}

// DNS is the pod's resolver settings. With none of them set, the back end's own apply.
type DNS struct {
	Servers, Searches Part[[]string]
	// Options have the form "ndots:5" or "rotate".
	Options Part[[]string]
	// Inherit is set if the lists add to the back end's own, and don't replace them.
	Inherit Part[bool]
}

// Labels returns a copy of the pod's labels.
func (p *Plan) Labels() map[string]string {
	labels := make(map[string]string, len(p.labels))
	maps.Copy(labels, p.labels)
	return labels
}

// AllContainers returns the init containers and then the app containers.
func (p *Plan) AllContainers() []*Container {
	if len(p.InitContainers) == 0 {
		return slices.Clip(p.Containers)
	}
	return slices.Concat(p.InitContainers, p.Containers)
}

// Scrub returns text with the plan's secret values replaced by [Redacted], in the forms
// in which servers echo them: plain, quoted, percent-encoded and in base64.
func (p *Plan) Scrub(text string) string {
	secrets := make([]string, len(p.secrets))
	for i, secret := range p.secrets {
		secrets[i] = secret.Reveal()
	}
	slices.Sort(secrets)
	return scrub.Text(text, slices.Compact(secrets)...)
}

// Format prints the pod's name, whatever the verb.
func (p *Plan) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "Plan(%s)", p.Identity) }
