package provider

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/restart"
	"github.com/podbridge/podbridge/plan"
)

// Config holds a provider's settings. Only Node.Name is required, and not even that on a
// backend.Owner.
type Config struct {
	// Node holds the node's facts. Its Cluster and Name must be those of the back end.
	// A backend.Owner fills them in where they are empty.
	Node plan.Node
	// Policy waives refusals, or makes lesser findings refuse.
	Policy podbridge.Policy
	// EnvResolved says that the host has resolved each container's env. It need not be set
	// for virtual-kubelet, whose resolved env is recognised.
	EnvResolved bool
	// DisabledDuties are those that the host does not do in the back end's place. By
	// default it does all. Those of podbridge.DutyStarts can't be switched off.
	DisabledDuties podbridge.Duties
	// MaxPods is the most pods that the node takes. The default is the back end's number, or 110.
	MaxPods int
	// SystemReserved is the cpu, memory and ephemeral-storage of each machine that is not for pods.
	// The default for a backend.MachineReader grows with the machine, and for any other is none.
	SystemReserved v1.ResourceList

	// Source fetches the objects that pods refer to. Nil means that there are none. It
	// may also be an [ImageSource] and a [SourceWatcher].
	Source Source
	// Pods returns the API server's copy of a pod of this node, or a not-found error.
	// It is called for each pod again and again, so it must read a cache, as a lister
	// does. With it, the provider follows readiness gates, never reports stale labels
	// or conditions, and removes workloads whose deletion the host missed.
	Pods func(namespace, name string) (*v1.Pod, error)
	// Lease returns an error unless the host is sure, by a monotonic clock, that it alone
	// works for the node. Nothing on the back end is changed meanwhile. It is called before
	// each change, and must return at once. With nil, the host must run one provider at a time.
	Lease func() error
	// Admit returns the findings on a pod that come from the cluster around it, such as a
	// NetworkPolicy that is not enforced. It is asked before each try to create a workload, and
	// Policy applies to its findings. After an error the pod waits, with the Reason of a
	// podbridge.Error if it has one.
	Admit func(context.Context, *v1.Pod) ([]podbridge.Finding, error)
	// OnEvent receives what users should be told. It gets one event at a time, and may
	// block. While 10,000 wait for it, routine events are dropped, which leaves room for warnings.
	OnEvent func(Event)
	// OnCall receives each finished call of the back end, for metrics. It is called
	// concurrently, and must return at once.
	OnCall func(Call)
	// OnProbe receives the result of each probe that reached its container, in the same way.
	OnProbe func(ProbeResult)
	// Logger receives the failures that are tried again. Nil discards them.
	Logger *slog.Logger

	// PollInterval is the time between two lists of the back end. A backend.ChangeReader is
	// listed only at every twelfth interval or less. Failed calls are repeated after a tenth
	// of this time at first, and six times it at most. The default is 5 s.
	PollInterval time.Duration
	// BackOff is the first delay of a container that keeps crashing, or whose image can't be
	// pulled. It doubles, up to 30 times itself. The default is a kubelet's 10 s.
	BackOff time.Duration
	// StartTimeout is how long a pod waits for a back end that is away or full, before
	// it fails. The default is 15 minutes; a negative value means for ever.
	StartTimeout time.Duration
	// SettleTime is how long bad news must last before the provider acts on it: a
	// workload that is missing, a pod that Pods does not know, a back end that can't
	// be listed. The default is 30 s.
	SettleTime time.Duration
	// Workers is how many create calls may run at the same time. Reads, stops and other
	// changes each have the same limit. A call that has taken over a second no longer counts,
	// up to 8 times as many calls in all, or 32 times for stops. The default is 32.
	Workers int
}

func (c *Config) validate() error {
	invalid := func(field, problem string) error {
		return podbridge.Errorf(podbridge.ErrInvalid, "provider: Config.%s %s", field, problem)
	}
	switch {
	case c.Node.Name == "":
		return invalid("Node.Name", "is required")
	case c.PollInterval < 0:
		return invalid("PollInterval", "is negative")
	case c.BackOff < 0:
		return invalid("BackOff", "is negative")
	case c.SettleTime < 0:
		return invalid("SettleTime", "is negative")
	case c.Workers < 0:
		return invalid("Workers", "is negative")
	case c.MaxPods < 0:
		return invalid("MaxPods", "is negative")
	}
	for name, amount := range c.SystemReserved {
		if amount.Sign() < 0 || name != v1.ResourceCPU && name != v1.ResourceMemory && name != v1.ResourceEphemeralStorage {
			return invalid("SystemReserved["+string(name)+"]", "must be cpu, memory or ephemeral-storage, and not negative")
		}
	}
	return plan.Options{Policy: c.Policy, Node: c.Node}.Validate()
}

// takeIdentity fills in the cluster and node from a back end that knows them.
func (c *Config) takeIdentity(b backend.Backend) error {
	owner, ok := b.(backend.Owner)
	if !ok {
		return nil
	}
	cluster, node := owner.Owner()
	if node == "" {
		// A wrapper has the method even if the client behind it does not.
		return nil
	}
	cluster = cmp.Or(cluster, podbridge.DefaultCluster)
	c.Node.Cluster, c.Node.Name = cmp.Or(c.Node.Cluster, cluster), cmp.Or(c.Node.Name, node)
	if c.Node.Cluster != cluster || c.Node.Name != node {
		return podbridge.Errorf(podbridge.ErrInvalid,
			"provider: Config.Node.Cluster and Config.Node.Name are %q and %q, but the back end serves the cluster %q and the node %q; leave them empty to take the back end's",
			c.Node.Cluster, c.Node.Name, cluster, node)
	}
	return nil
}

func (c *Config) setDefaults() {
	c.Node.Cluster = cmp.Or(c.Node.Cluster, podbridge.DefaultCluster)
	c.PollInterval = cmp.Or(c.PollInterval, 5*time.Second)
	c.BackOff = cmp.Or(c.BackOff, restart.DefaultDelay)
	c.StartTimeout = cmp.Or(c.StartTimeout, 15*time.Minute)
	c.SettleTime = cmp.Or(c.SettleTime, 30*time.Second)
	c.Workers = cmp.Or(c.Workers, 32)
	if c.Source == nil {
		c.Source = StaticSource(plan.Sources{})
	}
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
}
