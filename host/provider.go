package host

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"sync/atomic"

	vknode "github.com/virtual-kubelet/virtual-kubelet/node"
	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/provider"
	"github.com/podbridge/podbridge/web"
)

// Provider is a nodeutil.Provider, a node.PodNotifier and a node.NodeProvider, for a
// kubelet that runs virtual-kubelet itself. Give nodeutil.NewNode [Provider.Provide] and
// [Provider.NodeOpt], and call [Provider.Run] beside the node's Run. Its methods for pods
// are those of provider.Provider.
type Provider struct {
	lifecycle
	cfg      Config
	client   kubernetes.Interface
	version  *version.Version
	caches   *caches
	runner   runner
	lease    *lease
	policies *networkPolicies

	// These are unset if a web broker runs the pods.
	local   *provider.Provider
	backend backend.Backend
	network *podNetwork
	// provisioning is unset if the back end makes no volumes.
	provisioning *provisioning
	// source is unset if nothing in this process reads what pods name.
	source *Source

	events  *eventWriter
	metrics *metrics
	usage   usageHistory

	handler  http.Handler
	tls      *tls.Config
	clientCA clientCA

	// node is the object that the node controller registers, and reported its latest state.
	node     *v1.Node
	reported atomic.Pointer[v1.Node]
	// ran is set by Run, working once it has the Lease, and started once the controllers run.
	ran, working, started atomic.Bool

	// These come from nodeutil.NewNode.
	hasNodeOpt bool
	embedder   atomic.Pointer[embedder]
}

var (
	_ nodeutil.Provider   = (*Provider)(nil)
	_ vknode.NodeProvider = (*Provider)(nil)
)

type lifecycle interface {
	vknode.PodLifecycleHandler
	vknode.PodNotifier
}

// A runner is what a provider.Provider and a web.Watcher have in common.
type runner interface {
	lifecycle
	web.Logger
	web.Node
	Exec(ctx context.Context, namespace, pod, container string, argv []string, streams backend.Streams) (int, error)
}

func brokerLacks(what string) error {
	return podbridge.Errorf(podbridge.ErrUnsupported, "this node's back end is a web broker, whose protocol has no %s", what)
}

// NewProvider returns a provider for the back end. It checks the settings and that the API
// server answers, and changes nothing. Config.HealthListen is for [Run] alone.
func NewProvider(ctx context.Context, b backend.Backend, client kubernetes.Interface, cfg Config) (*Provider, error) {
	p, err := newLocalProvider(ctx, b, client, cfg, kubeletLease)
	if err != nil {
		return nil, err
	}
	p.network.address = p.cfg.Listen.Addr()
	if err := p.prepareServer(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

// newLocalProvider returns a provider that runs pods in this process, and has no server yet.
func newLocalProvider(ctx context.Context, b backend.Backend, client kubernetes.Interface, cfg Config, leasePrefix string) (*Provider, error) {
	if b == nil {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "host: the back end is nil")
	}
	if owner, ok := b.(backend.Owner); ok {
		cluster, name := owner.Owner()
		node := &cfg.Provider.Node
		node.Cluster, node.Name = cmp.Or(node.Cluster, cluster), cmp.Or(node.Name, name)
	}
	p, err := newProvider(ctx, client, cfg, leasePrefix)
	if err != nil {
		return nil, err
	}
	if p.source, err = newSource(p.caches, p.cfg.Source); err != nil {
		return nil, err
	}
	system, err := client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading the namespace kube-system, whose UID marks this cluster's workloads: %w", err)
	}
	p.backend = b
	p.network = p.newPodNetwork(system.UID)
	p.policies.enforced = p.network.covers
	p.provisioning = p.newProvisioning(system.UID)
	if p.local, err = provider.New(b, p.providerConfig(system.UID)); err != nil {
		return nil, err
	}
	p.lifecycle, p.runner = p.local, p.local
	// The first pods need it, for admission and for the downward API.
	if _, err := p.capacity(ctx); err != nil {
		p.cfg.Logger.Warn("the back end's capacity is unknown", "error", err)
	}
	return p, nil
}

// newProvider returns a provider that lacks its runner.
func newProvider(ctx context.Context, client kubernetes.Interface, cfg Config, leasePrefix string) (_ *Provider, err error) {
	if client == nil {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "host: the client is nil")
	}
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	p := &Provider{cfg: cfg, client: client, caches: newCaches(client, cfg.nodeName())}
	if err := p.caches.checkAccess(ctx); err != nil {
		return nil, err
	}
	if p.version, err = p.kubeletVersion(); err != nil {
		return nil, err
	}
	if c, _ := client.CoreV1().RESTClient().(*rest.RESTClient); c != nil && c.GetRateLimiter() != nil && c.GetRateLimiter().QPS() <= rest.DefaultQPS {
		cfg.Logger.Warn("the client has client-go's rate limit, so statuses will lag: use host.NewClient, or set its QPS to -1")
	}
	p.lease = newLease(client, leasePrefix, &p.cfg)
	p.events = newEventWriter(client.CoreV1(), cfg.nodeName(), cfg.Logger)
	p.metrics = newMetrics(p)
	if _, err := client.NetworkingV1().NetworkPolicies("").List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
		return nil, fmt.Errorf("listing NetworkPolicies: %w", err)
	}
	p.policies = &networkPolicies{
		informer: p.caches.cluster.Networking().V1().NetworkPolicies(), caches: p.caches, warn: p.events.warn,
		enforced: func(*v1.Pod) bool { return false }, told: map[types.UID]string{},
	}
	p.node = &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: cfg.nodeName()}}
	return p, nil
}

// providerConfig joins the user's settings with the host's parts.
func (p *Provider) providerConfig(cluster types.UID) provider.Config {
	theirs, c := p.cfg.Provider, p.cfg.Provider
	c.Node.ClusterUID = cluster
	c.EnvResolved = false // Pods are handed over as the cluster has them.
	if c.Source == nil {
		c.Source = p.source
	}
	if c.Pods == nil {
		c.Pods = p.source.Pod
	}
	c.Logger = cmp.Or(c.Logger, p.cfg.Logger)

	c.Lease = func() error {
		if err := p.lease.check(); err != nil || theirs.Lease == nil {
			return err
		}
		return theirs.Lease()
	}
	c.Admit = func(ctx context.Context, pod *v1.Pod) ([]podbridge.Finding, error) {
		ours, err := p.admit(ctx, pod)
		if err != nil || theirs.Admit == nil {
			return ours, err
		}
		more, err := theirs.Admit(ctx, pod)
		return append(ours, more...), err
	}
	c.OnEvent = func(e provider.Event) {
		if e.Pod == nil {
			p.cfg.Logger.Info(e.Reason, "message", e.Message) // It comes once, and events expire.
		}
		p.events.add(e)
		p.metrics.countFindings(e.Findings)
		if theirs.OnEvent != nil {
			theirs.OnEvent(e)
		}
	}
	c.OnCall = func(call provider.Call) {
		p.metrics.countCall(call)
		if theirs.OnCall != nil {
			theirs.OnCall(call)
		}
	}
	c.OnProbe = func(result provider.ProbeResult) {
		p.metrics.probes.count(result)
		if theirs.OnProbe != nil {
			theirs.OnProbe(result)
		}
	}
	return c
}
