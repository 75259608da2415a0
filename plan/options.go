package plan

import (
	"net"
	"net/netip"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
)

// Options is all that a plan depends on, apart from the pod. The zero value works.
type Options struct {
	// Sources holds the objects that the pod refers to.
	Sources Sources
	// Policy decides which findings refuse the pod.
	Policy podbridge.Policy
	// Node holds the facts that a kubelet has from its own configuration.
	Node Node
	// AssumeReferences takes objects that Sources lacks to exist, with placeholder
	// values and a finding each. It is for checking manifests, not for running them.
	AssumeReferences bool
	// EnvResolved is for a host that has resolved env already. A pod that virtual-kubelet has
	// resolved is recognised without it. Env values are then not expanded again, no service
	// links are added, and every value counts as secret, since it is no longer known which were.
	EnvResolved bool
	// DisabledDuties are those that the host does not do. By default it does all that the
	// back end leaves to it. See [Plan.Delegate].
	DisabledDuties podbridge.Duties
	// LookUpImages says that the host can fetch facts about images. Those that an adapter
	// needs and Sources lacks are then missing references.
	LookUpImages bool
}

// Node holds the facts of a virtual node.
type Node struct {
	// Cluster tells clusters apart that share a back end. The default is "default".
	Cluster string `json:"cluster,omitempty"`
	// ClusterUID is the UID of the namespace kube-system, which workloads are stamped with.
	// It is no setting: the host reads it from the cluster.
	ClusterUID types.UID `json:"-"`
	// Name is the node's name. The default is the pod's spec.nodeName.
	Name string `json:"name,omitempty"`
	// IP is the address of the machine that runs the pods, for status.hostIP in env. Without
	// it, the back end fills the value in: see [Text.Deferred].
	IP string `json:"ip,omitempty"`
	// ClusterDNS holds the addresses of the cluster's DNS service, as pods reach it.
	// Without any, Service names don't resolve.
	ClusterDNS []string `json:"clusterDNS,omitempty"`
	// ClusterDomain is the cluster's DNS domain. The default is "cluster.local".
	ClusterDomain string `json:"clusterDomain,omitempty"`
	// APIServer is the "host:port" at which pods reach the API server. If set, it
	// replaces the address of the Service default/kubernetes in env.
	APIServer string `json:"apiServer,omitempty"`
	// DefaultResources is the cpu and memory of a container that sets none, on back
	// ends that need an amount.
	DefaultResources v1.ResourceList `json:"defaultResources,omitempty"`
	// Allocatable is what a resourceFieldRef gives for a limit that is not set. For a
	// resource that it lacks, DefaultResources stands in. Pods may ask for the extended
	// resources in it.
	Allocatable v1.ResourceList `json:"allocatable,omitempty"`
	// AllowedUnsafeSysctls lists the sysctls, beyond the safe ones, that pods may set where
	// they share a kernel. An entry may end in *, as in a kubelet's setting of this name.
	AllowedUnsafeSysctls []string `json:"allowedUnsafeSysctls,omitempty"`
}

// Validate returns a podbridge.ErrInvalid error if a setting or the policy is malformed.
func (o Options) Validate() error {
	if err := o.Node.validate(); err != nil {
		return err
	}
	return o.Policy.Validate()
}

func (n *Node) validate() error {
	if n.IP != "" && !isIP(n.IP) {
		return podbridge.Errorf(podbridge.ErrInvalid, "node.ip: %q is not an IP address", n.IP)
	}
	for i, server := range n.ClusterDNS {
		if !isIP(server) {
			return podbridge.Errorf(podbridge.ErrInvalid, "node.clusterDNS[%d]: %q is not an IP address", i, server)
		}
	}
	if _, _, ok := splitAddress(n.APIServer); n.APIServer != "" && !ok {
		return podbridge.Errorf(podbridge.ErrInvalid, "node.apiServer: the address must have the form host:port")
	}
	for name, amount := range n.DefaultResources {
		if amount.Sign() < 0 {
			return podbridge.Errorf(podbridge.ErrInvalid, "node.defaultResources[%s]: the amount is negative", name)
		}
	}
	return validateUnsafeSysctls(n.AllowedUnsafeSysctls)
}

func isIP(text string) bool {
	ip, err := netip.ParseAddr(text)
	return err == nil && ip.Zone() == ""
}

func splitAddress(address string) (host string, port int32, ok bool) {
	if address == "" {
		return "", 0, false
	}
	host, portText, err := net.SplitHostPort(address)
	if err != nil || host == "" {
		return "", 0, false
	}
	number, err := strconv.ParseUint(portText, 10, 16)
	return host, int32(number), err == nil && number > 0
}
