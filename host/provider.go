package host

import (
	"cmp"
	"context"
	"crypto/tls"
	"net/http"
	"sync/atomic"

	vknode "github.com/virtual-kubelet/virtual-kubelet/node"
	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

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
	cfg     Config
	client  kubernetes.Interface
	version *version.Version
	caches  *caches
	runner  runner

	// These are unset if a web broker runs the pods.
	local   *provider.Provider
	backend backend.Backend
	source  *Source
	resizes bool

	events   record.EventBroadcaster
	recorder record.EventRecorder
	metrics  *metrics
	usage    usageHistory

	handler  http.Handler
	tls      *tls.Config
	clientCA *dynamiccertificates.DynamicFileCAContent

	// node is the object that the node controller registers, and reported its latest state.
	node     *v1.Node
	reported atomic.Pointer[v1.Node]
	// working is set while Run runs, and started once the controllers do too.
	working, started atomic.Bool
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
// server answers, and changes nothing. Config.HealthListen and Config.LeaderElection are
// for [Run] alone.
func NewProvider(ctx context.Context, b backend.Backend, client kubernetes.Interface, cfg Config) (*Provider, error) {
	p, err := newLocalProvider(ctx, b, client, cfg)
	if err != nil {
		return nil, err
	}
	if err := p.prepareServer(); err != nil {
		return nil, err
	}
	return p, nil
}

// newLocalProvider returns a provider that runs pods in this process, and has no server yet.
func newLocalProvider(ctx context.Context, b backend.Backend, client kubernetes.Interface, cfg Config) (*Provider, error) {
	if b == nil {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "host: the back end is nil")
	}
	if owner, ok := b.(backend.Owner); ok {
		cluster, name := owner.Owner()
		node := &cfg.Provider.Node
		node.Cluster, node.Name = cmp.Or(node.Cluster, cluster), cmp.Or(node.Name, name)
	}
	p, err := newProvider(ctx, client, cfg)
	if err != nil {
		return nil, err
	}
	if p.source, err = newSource(p.caches, p.cfg.Source); err != nil {
		return nil, err
	}
	p.backend = b
	if p.local, err = provider.New(b, p.providerConfig(ctx)); err != nil {
		return nil, err
	}
	p.lifecycle, p.runner = p.local, p.local
	_, updates := b.(backend.Updater)
	p.resizes = updates && !cfg.Provider.DisabledDuties.Has(podbridge.DutyResize)
	return p, nil
}

// newProvider returns a provider that lacks its runner.
func newProvider(ctx context.Context, client kubernetes.Interface, cfg Config) (_ *Provider, err error) {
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
	// The node gets many findings with one reason, which the defaults would merge or drop.
	p.events = record.NewBroadcaster(record.WithCorrelatorOptions(record.CorrelatorOptions{MaxEvents: 100, BurstSize: 100}))
	p.recorder = p.events.NewRecorder(scheme.Scheme, v1.EventSource{Component: "podbridge", Host: cfg.nodeName()})
	p.metrics = newMetrics(p)
	p.node = &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: cfg.nodeName()}}
	return p, nil
}

// providerConfig joins the user's settings with the host's parts.
func (p *Provider) providerConfig(ctx context.Context) provider.Config {
	theirs, c := p.cfg.Provider, p.cfg.Provider
	c.Node.IP = cmp.Or(c.Node.IP, p.cfg.Listen.Addr().String())
	if c.Node.Allocatable == nil {
		// It stands in for a missing limit in the downward API.
		ctx, cancel := context.WithTimeout(ctx, nodeInterval)
		defer cancel()
		var err error
		if c.Node.Allocatable, err = p.backend.Capacity(ctx); err != nil {
			p.cfg.Logger.Warn("the back end's capacity is unknown", "error", err)
		}
	}
	if c.Source == nil {
		c.Source = p.source
	}
	if c.Pods == nil {
		c.Pods = p.source.Pod
	}
	c.Logger = cmp.Or(c.Logger, p.cfg.Logger)

	publish := EventSink(p.recorder, c.Node.Name)
	c.OnEvent = func(e provider.Event) {
		if e.Pod == nil {
			p.cfg.Logger.Info(e.Reason, "message", e.Message) // It comes once, and events expire.
		}
		publish(e)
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
	return c
}

// Run fills the caches and does the provider's work until ctx ends. Pods keep running, for
// the next provider to adopt. A provider runs only once.
func (p *Provider) Run(ctx context.Context) error {
	return p.run(ctx, func() {})
}

// run calls filled once the caches are full.
func (p *Provider) run(ctx context.Context, filled func()) error {
	if p.working.Swap(true) {
		return podbridge.Errorf(podbridge.ErrInvalid, "host: Run was called twice")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p.events.StartRecordingToSink(&corev1.EventSinkImpl{Interface: p.client.CoreV1().Events("")})
	defer p.events.Shutdown()
	if p.clientCA != nil {
		go p.clientCA.Run(ctx, 1)
	}
	if _, err := p.caches.pods.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		UpdateFunc: func(before, pod any) {
			p.stopIfForced(ctx, before.(*v1.Pod), pod.(*v1.Pod))
			p.removeIfStopped(ctx, pod.(*v1.Pod))
		},
	}); err != nil {
		return err
	}
	if p.source != nil {
		defer p.source.objects.stop()
	}

	var forEnv []cache.SharedIndexInformer
	if p.cfg.Provider.EnvResolved {
		forEnv = append(forEnv, p.caches.cluster.ConfigMaps().Informer(), p.caches.cluster.Secrets().Informer())
	}
	if err := p.caches.start(ctx, forEnv...); err != nil {
		return unlessEnded(ctx, err)
	}
	filled()
	if p.local != nil {
		return p.local.Run(ctx)
	}
	<-ctx.Done()
	return nil
}

// unlessEnded drops the error of something that failed because it was told to stop.
func unlessEnded(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return nil
	default:
		return err
	}
}
