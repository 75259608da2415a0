package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/cert"

	"github.com/podbridge/podbridge/web"
)

// startBroker serves p to a kubelet with --backend web, or any other client of the protocol.
func startBroker(ctx context.Context, group *errgroup.Group, o *options, c *cluster, p web.Provider) error {
	token := strings.TrimSpace(os.Getenv("WEB_ENDPOINT_TOKEN"))
	if token == "" {
		return errors.New("--broker needs WEB_ENDPOINT_TOKEN, the token that its callers must send")
	}
	handler, err := web.Handler(p, web.HandlerOptions{Token: token})
	if err != nil {
		return err
	}
	// A kubelet does not send its pods again when its broker restarts.
	pods, err := c.pods.Lister().List(labels.Everything())
	for _, pod := range pods {
		err = errors.Join(err, p.CreatePod(ctx, pod))
	}
	if err != nil {
		return err
	}
	return serve(ctx, group, o, handler)
}

// serve binds --listen, and answers requests in group until ctx ends.
func serve(ctx context.Context, group *errgroup.Group, o *options, h http.Handler) error {
	pair, err := keyPair(o)
	if err != nil {
		return fmt.Errorf("--tls-cert: %w", err)
	}
	l, err := net.Listen("tcp", o.listen.String())
	if err != nil {
		return err
	}
	if !o.broker || o.tlsCert != "" {
		// guard verifies the client's certificate.
		l = tls.NewListener(l, &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequestClientCert})
	}
	server := &http.Server{Handler: h, ReadHeaderTimeout: 30 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	group.Go(func() error { return server.Serve(l) })
	return nil
}

// keyPair loads --tls-cert. Without one it signs its own, as a kubelet does.
func keyPair(o *options) (tls.Certificate, error) {
	if o.tlsCert != "" {
		return tls.LoadX509KeyPair(o.tlsCert, o.tlsKey)
	}
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey(o.listen.Addr().String(), nil, nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certPEM, keyPEM)
}
