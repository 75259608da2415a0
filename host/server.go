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
	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/util/cert"
)

const (
	// streamIdleTimeout is a kubelet's. virtual-kubelet's would cut a quiet shell off after 30 s.
	streamIdleTimeout     = 4 * time.Hour
	streamCreationTimeout = 30 * time.Second
)

// prepareServer makes the kubelet's handler and its TLS settings.
func (p *Provider) prepareServer() (err error) {
	if p.cfg.ClientCAFile == "" && !p.cfg.Listen.Addr().IsLoopback() {
		return invalid("Listen is not on loopback, so it needs ClientCAFile: anyone could exec in pods")
	}
	if p.tls, err = p.cfg.tlsConfig(); err != nil {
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
	mux.Handle("/containerLogs/", withLogRequest(pods))
	mux.HandleFunc("GET /portForward/{namespace}/{pod}", p.servePortForward)
	mux.HandleFunc("POST /portForward/{namespace}/{pod}", p.servePortForward)
	return mux
}

// guard lets through those whom a kubelet would: callers with a client certificate or a
// token, whom the API server allows to use nodes/proxy, nodes/stats or nodes/metrics.
func (p *Provider) guard(h http.Handler) (_ http.Handler, err error) {
	if p.cfg.ClientCAFile == "" {
		return h, nil
	}
	if p.clientCA, err = dynamiccertificates.NewDynamicCAContentFromFile("client-ca", p.cfg.ClientCAFile); err != nil {
		return nil, invalid("ClientCAFile: %w", err)
	}
	auth, err := nodeutil.WebhookAuth(p.client, p.cfg.nodeName(), func(c *nodeutil.WebhookAuthConfig) error {
		c.AuthnConfig.ClientCertificateCAContentProvider = p.clientCA
		return nil
	})
	if err != nil {
		return nil, err
	}
	return nodeutil.WithAuth(auth, h), nil
}

// tlsConfig asks for the client's certificate, and leaves it to guard to verify it.
func (c *Config) tlsConfig() (*tls.Config, error) {
	pair, err := c.keyPair()
	if err != nil {
		return nil, invalid("CertFile: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequestClientCert}, nil
}

func (c *Config) keyPair() (tls.Certificate, error) {
	if c.CertFile != "" {
		return tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
	}
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey(c.Listen.Addr().String(), nil, nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certPEM, keyPEM)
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
