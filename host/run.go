package host

import (
	"context"
	"sync"

	"github.com/virtual-kubelet/virtual-kubelet/log"
	"github.com/virtual-kubelet/virtual-kubelet/log/klogv2"
	vknode "github.com/virtual-kubelet/virtual-kubelet/node"
	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/web"
)

// Run makes a node of the back end, and returns nil once ctx has ended and all work has
// stopped. The node stays registered and its pods keep running, for the next run to adopt.
// It returns an error if it can't start, or if another process takes the node's Lease.
func Run(ctx context.Context, b backend.Backend, client kubernetes.Interface, cfg Config) error {
	p, err := NewProvider(ctx, b, client, cfg)
	if err != nil {
		return unlessEnded(ctx, err)
	}
	return p.operate(ctx, p.startKubelet)
}

// RunWeb is [Run] for a node whose pods a web broker runs. Of Config.Provider it reads
// Node.Name, Policy, and EnvResolved, which resolves env for a broker that can't read the cluster.
func RunWeb(ctx context.Context, broker *web.Client, client kubernetes.Interface, cfg Config) error {
	p, err := newProvider(ctx, client, cfg, kubeletLease)
	if err != nil {
		return unlessEnded(ctx, err)
	}
	if cfg.Provider.EnvResolved {
		if p.source, err = newSource(p.caches, p.cfg.Source); err != nil {
			return err
		}
	}
	p.runner = broker.Watch(web.WatchOptions{OnError: func(err error) { p.cfg.Logger.Warn("asking the broker failed", "error", err) }})
	p.lifecycle = p.runner
	if err := p.prepareServer(ctx); err != nil {
		return unlessEnded(ctx, err)
	}
	return p.operate(ctx, p.startKubelet)
}

// RunBroker serves the back end at Config.Listen as a web broker, to callers with the
// token, and registers no node. It runs only pods that the cluster binds to its node, as the
// cluster has them. Without Config.CertFile it speaks plain HTTP, which it does only on loopback.
func RunBroker(ctx context.Context, b backend.Backend, client kubernetes.Interface, cfg Config, token string) error {
	p, err := newLocalProvider(ctx, b, client, cfg, brokerLease)
	if err != nil {
		return unlessEnded(ctx, err)
	}
	if p.handler, err = web.Handler(boundPods{p.local, p.caches}, web.HandlerOptions{Token: token}); err != nil {
		return err
	}
	switch {
	case cfg.CertFile != "":
		if p.tls, err = p.cfg.tlsConfig(); err != nil {
			return err
		}
	case !p.cfg.Listen.Addr().IsLoopback():
		return invalid("Listen is not on loopback, so a broker needs CertFile to keep its token secret")
	}
	return p.operate(ctx, p.startBroker)
}

// Run waits for the node's Lease, and then runs the node's pods until ctx ends. They keep
// running, for the next provider to adopt. It returns an error if another process takes the
// Lease. A provider runs only once.
func (p *Provider) Run(ctx context.Context) error { return p.lead(ctx, p.startPods) }

// A starter sets its parts going in group, and returns when they are ready.
type starter func(ctx context.Context, group *errgroup.Group) error

// operate serves the health checks from the start, and works for as long as it leads.
func (p *Provider) operate(parent context.Context, start starter) error {
	// virtual-kubelet logs nothing by default, and its adapter for slog panics on an error.
	ctx, cancel := context.WithCancel(log.WithLogger(parent, klogv2.New(nil)))
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	if p.cfg.HealthListen != "" {
		if err := p.serve(ctx, group, p.cfg.HealthListen, nil, p.healthRoutes()); err != nil {
			return err
		}
	}
	group.Go(func() error { return p.lead(ctx, start) })
	return unlessEnded(parent, group.Wait())
}

// lead does the node's work once it holds the Lease, and returns when all of it has stopped.
func (p *Provider) lead(ctx context.Context, start starter) error {
	if p.ran.Swap(true) {
		return podbridge.Errorf(podbridge.ErrInvalid, "host: Run was called twice")
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	helpers.Go(func() { p.events.run(ctx) })
	if p.clientCA != nil {
		helpers.Go(func() { p.clientCA.Run(ctx, 1) })
	}
	if p.source != nil {
		defer p.source.objects.stop()
	}
	return p.lease.hold(ctx, func(leading context.Context) error {
		p.working.Store(true)
		group, ctx := errgroup.WithContext(backend.WithLease(leading, p.lease.check))
		group.Go(func() error {
			if err := p.startProvider(ctx, group); err != nil {
				return err
			}
			if err := start(ctx, group); err != nil {
				return err
			}
			p.started.Store(true)
			p.cfg.Logger.Info("ready", "node", p.cfg.nodeName(), "backend", p.cfg.BackendName, "listen", p.cfg.Listen)
			return nil
		})
		return unlessEnded(leading, group.Wait())
	})
}

// startProvider fills the caches, and then runs the provider if it is in this process.
func (p *Provider) startProvider(ctx context.Context, group *errgroup.Group) error {
	if err := p.caches.start(ctx, p.policies.informer.Informer()); err != nil {
		return err
	}
	if p.local == nil {
		// The pod controller tries a refused pod again by itself.
		return p.policies.follow(ctx, func(context.Context, *v1.Pod) {})
	}
	joinMachines, err := p.network.start(ctx)
	if err != nil {
		return err
	}
	group.Go(joinMachines)
	group.Go(p.provisioning.start(ctx))
	group.Go(func() error { return p.local.Run(ctx) })
	return p.policies.follow(ctx, func(ctx context.Context, pod *v1.Pod) {
		if err := p.local.UpdatePod(ctx, pod); err != nil {
			p.cfg.Logger.Warn("trying a refused pod again failed", "pod", pod.Namespace+"/"+pod.Name, "error", err)
		}
	})
}

func (p *Provider) startPods(ctx context.Context, group *errgroup.Group) error {
	pods := &podController{
		caches: p.caches, provider: p, remote: p.local == nil,
		lease: p.lease.check, warn: p.events.warn, logger: p.cfg.Logger,
	}
	if pods.remote {
		pods.admit = p.admitToBroker
	}
	if pods.remote && p.source != nil {
		pods.prepare = p.source.resolveEnv
	}
	if theirs := p.embedder.Load(); theirs != nil {
		notifier, ok := theirs.provider.(vknode.PodNotifier)
		if !ok {
			notifier = p
		}
		pods.filter, pods.provider = theirs.config.PodEventFilterFunc, struct {
			vknode.PodLifecycleHandler
			vknode.PodNotifier
		}{theirs.provider, notifier}
	}
	group.Go(func() error { return pods.run(ctx) })
	return nil
}

// startKubelet serves kubectl's calls, takes the node's pods, and then registers the node.
func (p *Provider) startKubelet(ctx context.Context, group *errgroup.Group) error {
	if err := p.serve(ctx, group, p.cfg.Listen.String(), p.tls, p.handler); err != nil {
		return err
	}
	if err := p.startPods(ctx, group); err != nil {
		return err
	}
	p.describe(p.node)
	node, err := vknode.NewNodeController(p, p.node, p.client.CoreV1().Nodes(),
		vknode.WithNodeEnableLeaseV1(nodeutil.NodeLeaseV1Client(p.client), vknode.DefaultLeaseDuration),
		vknode.WithNodeStatusUpdateErrorHandler(p.registerAgain))
	if err != nil {
		return err
	}
	group.Go(func() error { return node.Run(ctx) })
	select {
	case <-node.Ready():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// startBroker hands the provider the node's pods first, since a kubelet does not send them
// again when its broker restarts.
func (p *Provider) startBroker(ctx context.Context, group *errgroup.Group) error {
	for _, pod := range p.caches.listPods() {
		if err := p.CreatePod(ctx, pod); err != nil {
			return err
		}
	}
	return p.serve(ctx, group, p.cfg.Listen.String(), p.tls, p.handler)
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
