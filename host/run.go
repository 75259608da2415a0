package host

import (
	"context"

	"github.com/virtual-kubelet/virtual-kubelet/log"
	"github.com/virtual-kubelet/virtual-kubelet/log/klogv2"
	vknode "github.com/virtual-kubelet/virtual-kubelet/node"
	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/web"
)

// Run makes a node of the back end, and returns nil once ctx has ended and all work has
// stopped. The node stays registered and its pods keep running, for the next run to adopt.
// It returns an error if it can't start, or if it loses the leader's Lease.
func Run(ctx context.Context, b backend.Backend, client kubernetes.Interface, cfg Config) error {
	p, err := NewProvider(ctx, b, client, cfg)
	if err != nil {
		return unlessEnded(ctx, err)
	}
	return p.operate(ctx, p.startKubelet)
}

// RunWeb is [Run] for a node whose pods a web broker runs. Of Config.Provider it reads
// Node.Name, and EnvResolved, which has virtual-kubelet resolve env for a broker that
// can't read the cluster.
func RunWeb(ctx context.Context, broker *web.Client, client kubernetes.Interface, cfg Config) error {
	p, err := newProvider(ctx, client, cfg)
	if err != nil {
		return unlessEnded(ctx, err)
	}
	p.runner = broker.Watch(web.WatchOptions{OnError: func(err error) { p.cfg.Logger.Warn("asking the broker failed", "error", err) }})
	p.lifecycle = p.runner
	if err := p.prepareServer(); err != nil {
		return err
	}
	return p.operate(ctx, p.startKubelet)
}

// RunBroker serves the back end at Config.Listen as a web broker, to callers with the
// token, and registers no node. Without Config.CertFile it speaks plain HTTP, which it
// does only on loopback.
func RunBroker(ctx context.Context, b backend.Backend, client kubernetes.Interface, cfg Config, token string) error {
	p, err := newLocalProvider(ctx, b, client, cfg)
	if err != nil {
		return unlessEnded(ctx, err)
	}
	if p.handler, err = web.Handler(p.local, web.HandlerOptions{Token: token}); err != nil {
		return err
	}
	switch {
	case cfg.LeaderElection != nil:
		return invalid("LeaderElection is not for a broker, which its kubelet calls at one address")
	case cfg.CertFile != "":
		if p.tls, err = p.cfg.tlsConfig(); err != nil {
			return err
		}
	case !p.cfg.Listen.Addr().IsLoopback():
		return invalid("Listen is not on loopback, so a broker needs CertFile to keep its token secret")
	}
	return p.operate(ctx, p.startBroker)
}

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
	group.Go(func() error {
		return p.lead(ctx, func(ctx context.Context) error { return p.work(ctx, start) })
	})
	return unlessEnded(parent, group.Wait())
}

func (p *Provider) work(ctx context.Context, start starter) error {
	group, ctx := errgroup.WithContext(ctx)
	filled := make(chan struct{})
	group.Go(func() error { return p.run(ctx, func() { close(filled) }) })
	group.Go(func() error {
		if err := await(ctx, filled); err != nil {
			return err
		}
		if err := start(ctx, group); err != nil {
			return err
		}
		p.started.Store(true)
		p.cfg.Logger.Info("ready", "node", p.cfg.nodeName(), "backend", p.cfg.BackendName, "listen", p.cfg.Listen)
		return nil
	})
	return group.Wait()
}

// startKubelet serves kubectl's calls, takes the node's pods, and then registers the node.
func (p *Provider) startKubelet(ctx context.Context, group *errgroup.Group) error {
	if err := p.serve(ctx, group, p.cfg.Listen.String(), p.tls, p.handler); err != nil {
		return err
	}
	podsConfig := vknode.PodControllerConfig{Provider: p, EventRecorder: p.recorder}
	p.configurePods(&podsConfig)
	pods, err := vknode.NewPodController(podsConfig)
	if err != nil {
		return err
	}
	group.Go(func() error { return pods.Run(ctx, workers) })
	if err := await(ctx, pods.Ready()); err != nil {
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
	return await(ctx, node.Ready())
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

func await(ctx context.Context, ready <-chan struct{}) error {
	select {
	case <-ready:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
