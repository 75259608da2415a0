package host

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/virtual-kubelet/virtual-kubelet/node/api"
	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
)

const (
	// streamIdleTimeout is a kubelet's. virtual-kubelet's would cut a quiet shell off after 30 s.
	streamIdleTimeout     = 4 * time.Hour
	streamCreationTimeout = 30 * time.Second
)

// prepareServer makes the kubelet's handler and its TLS settings.
func (p *Provider) prepareServer(ctx context.Context) (err error) {
	if p.tls, err = p.cfg.tlsConfig(); err != nil {
		return err
	}
	if p.clientCA, err = p.loadClientCA(ctx); err != nil {
		return err
	}
	p.handler, err = p.guard(p.routes())
	return err
}

func (p *Provider) routes() http.Handler {
	pods := api.PodHandler(api.PodHandlerConfig{
		GetContainerLogs:      p.GetContainerLogs,
		RunInContainer:        p.RunInContainer,
		AttachToContainer:     p.AttachToContainer,
		GetStatsSummary:       p.GetStatsSummary,
		GetMetricsResource:    p.GetMetricsResource,
		StreamIdleTimeout:     streamIdleTimeout,
		StreamCreationTimeout: streamCreationTimeout,
		GetPodsFromKubernetes: func(context.Context) ([]*v1.Pod, error) { return p.caches.listPods(), nil },
	}, false)
	mux := p.healthRoutes()
	mux.Handle("/", pods)
	mux.Handle("GET /metrics/cadvisor", collectedNow(p.cadvisorMetrics))
	mux.Handle("GET /metrics/probes", collectedNow(p.metrics.probes.collect))
	mux.Handle("GET /metrics/slis", collectedNow(p.healthMetrics))
	mux.Handle("/containerLogs/", withLogRequest(pods))
	mux.HandleFunc("GET /portForward/{namespace}/{pod}", p.servePortForward)
	mux.HandleFunc("POST /portForward/{namespace}/{pod}", p.servePortForward)
	return mux
}

// serve binds the address, and answers requests in group until ctx ends. Without TLS
// settings it speaks plain HTTP.
func (p *Provider) serve(ctx context.Context, group *errgroup.Group, address string, secure *tls.Config, h http.Handler) error {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	if secure != nil {
		l = tls.NewListener(l, secure)
	}
	server := &http.Server{
		Handler:           h,
		ReadHeaderTimeout: 30 * time.Second,
		ErrorLog:          slog.NewLogLogger(p.cfg.Logger.Handler(), slog.LevelWarn),
		// Close does not reach the connections that streams have taken over.
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	group.Go(func() error {
		if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return nil
}
