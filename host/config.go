package host

import (
	"cmp"
	"log/slog"
	"net/netip"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/provider"
)

// TaintKey is the key of the taint that keeps away pods which did not ask for the node.
const TaintKey = "virtual-kubelet.io/provider"

// Config holds a node's settings. With a back end that is a backend.Owner, as all of this
// library's are, the zero value works.
type Config struct {
	// Provider holds the node's facts, the policy and the lifecycle's settings. The host
	// fills in what is left empty: Node.Name and Node.Cluster from a backend.Owner,
	// Node.Allocatable from the back end, Source, Pods and Logger. Node.ClusterUID is always
	// the cluster's. Lease, Admit, OnEvent and OnCall are called in addition to the host's own.
	Provider provider.Config
	// Source holds the settings for service-account tokens and images.
	Source SourceConfig

	// BackendName names the back end in the node's taint and system info. The default is
	// "podbridge".
	BackendName string
	// Labels are added to the node's own, and replace those with the same key.
	Labels map[string]string
	// Taints are given to the node when it is first registered. Nil stands for
	// TaintKey=BackendName:NoSchedule; an empty slice for none.
	Taints []v1.Taint

	// Listen is where the API server reaches this process for kubectl's calls. It is
	// also the node's address and kubelet port. The default is 127.0.0.1:10250.
	Listen netip.AddrPort
	// ClientCAFile holds the CA of callers' client certificates. A caller may sign in with a
	// bearer token instead. Either way it needs the API server's permission, as with a kubelet. The
	// default is the client CA that the API server publishes.
	ClientCAFile string
	// CertFile and KeyFile hold the serving certificate, and may be replaced at any time. The
	// default is a self-signed one.
	CertFile, KeyFile string

	// HealthListen, if set, is the "host:port" where /healthz, /readyz and /metrics are
	// served over plain HTTP, to anyone.
	HealthListen string
	// LeaderElection changes the settings of the node's Lease. Nil stands for the defaults.
	LeaderElection *LeaderElection
	// Logger receives the host's log. The default is slog.Default(). Under [Run],
	// virtual-kubelet logs to klog, as client-go does.
	Logger *slog.Logger
}

// LeaderElection says how the processes that stand for one node pick the one that works.
// They share the Lease "podbridge-NODE", and brokers "podbridge.broker-NODE". The zero value works.
type LeaderElection struct {
	// Namespace holds the Lease. The default is "kube-system".
	Namespace string
	// LeaseDuration is how long the others wait for a leader that has gone silent. A leader
	// that can't renew the Lease pauses after two thirds of that. The default is 15 s, and
	// the least is 2 s.
	LeaseDuration time.Duration
}

func (c *Config) nodeName() string { return c.Provider.Node.Name }

// complete fills in the defaults, and checks what every kind of host needs.
func (c *Config) complete() error {
	c.BackendName = cmp.Or(c.BackendName, "podbridge")
	c.Listen = cmp.Or(c.Listen, netip.MustParseAddrPort("127.0.0.1:10250"))
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.Source.setDefaults()
	election := ptr.Deref(c.LeaderElection, LeaderElection{})
	c.LeaderElection = &LeaderElection{
		Namespace:     cmp.Or(election.Namespace, metav1.NamespaceSystem),
		LeaseDuration: cmp.Or(election.LeaseDuration, 15*time.Second).Truncate(time.Second), // A Lease holds whole seconds.
	}
	if c.Taints == nil {
		c.Taints = []v1.Taint{{Key: TaintKey, Value: c.BackendName, Effect: v1.TaintEffectNoSchedule}}
	}
	switch {
	case validation.IsDNS1123Subdomain(c.nodeName()) != nil:
		return invalid("Provider.Node.Name is %q, but must be a node's name: lower-case letters, digits, - and dots", c.nodeName())
	case !c.Listen.IsValid() || c.Listen.Addr().IsUnspecified() || c.Listen.Port() == 0:
		return invalid("Listen must be the IP and port at which others reach this process")
	case (c.CertFile == "") != (c.KeyFile == ""):
		return invalid("CertFile and KeyFile go together")
	case c.LeaderElection.LeaseDuration < 2*time.Second:
		return invalid("LeaderElection.LeaseDuration must be at least 2s")
	}
	problems := metavalidation.ValidateLabels(c.Labels, field.NewPath("Labels"))
	for i, taint := range c.Taints {
		problems = append(problems, validateTaint(taint, field.NewPath("Taints").Index(i))...)
	}
	if len(problems) > 0 {
		return invalid("%w", problems[0])
	}
	return nil
}

func validateTaint(taint v1.Taint, path *field.Path) field.ErrorList {
	problems := metavalidation.ValidateLabels(map[string]string{taint.Key: taint.Value}, path)
	switch taint.Effect {
	case v1.TaintEffectNoSchedule, v1.TaintEffectPreferNoSchedule, v1.TaintEffectNoExecute:
		return problems
	}
	return append(problems, field.Invalid(path, taint.Effect, "the effect must be NoSchedule, PreferNoSchedule or NoExecute"))
}

func invalid(format string, args ...any) error {
	return podbridge.Errorf(podbridge.ErrInvalid, "host: Config."+format, args...)
}

// SourceConfig holds the settings of a [Source]. The zero value works.
type SourceConfig struct {
	// TokenLifetime, if set, replaces the lifetime of the token that the API server gives
	// every pod. It is for back ends on which it can't be renewed. The least is 10 minutes.
	// A token that a pod asks for itself keeps its own lifetime.
	TokenLifetime time.Duration
	// RegistryMirrors holds, by a registry's host or "*" for all others, the URLs that are
	// asked about images in its place, in order. To fall back on the registry, list its own
	// URL too. Only that one gets the pod's pull secrets.
	RegistryMirrors map[string][]string
	// Architecture is that of the machines that run pods. It picks the image of a
	// multi-platform index, and is the node's kubernetes.io/arch. The default is "amd64".
	Architecture string
}

func (c *SourceConfig) setDefaults() { c.Architecture = cmp.Or(c.Architecture, "amd64") }
