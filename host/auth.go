package host

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/util/cert"
)

// clientCAMap is the ConfigMap in kube-system where an API server publishes the CA of its clients.
const clientCAMap = "extension-apiserver-authentication"

// A clientCA follows the changes of its file or ConfigMap while it runs.
type clientCA interface {
	dynamiccertificates.CAContentProvider
	dynamiccertificates.ControllerRunner
}

func (p *Provider) loadClientCA(ctx context.Context) (clientCA, error) {
	if p.cfg.ClientCAFile != "" {
		ca, err := dynamiccertificates.NewDynamicCAContentFromFile("client-ca", p.cfg.ClientCAFile)
		if err != nil {
			return nil, invalid("ClientCAFile: %w", err)
		}
		return ca, nil
	}
	stored, err := p.client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, clientCAMap, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("reading the cluster's client CA: %w", err)
	}
	if err != nil || stored.Data["client-ca-file"] == "" {
		p.cfg.Logger.Warn("the cluster publishes no client CA, so only callers with a token get in")
	}
	return dynamiccertificates.NewDynamicCAFromConfigMapController("client-ca", metav1.NamespaceSystem, clientCAMap, "client-ca-file", p.client)
}

// guard lets through those whom a kubelet would: callers with a client certificate or a
// token, whom the API server allows to use that part of the node.
func (p *Provider) guard(h http.Handler) (http.Handler, error) {
	auth, err := nodeutil.WebhookAuth(p.client, p.cfg.nodeName(), func(c *nodeutil.WebhookAuthConfig) error {
		c.AuthnConfig.ClientCertificateCAContentProvider = p.clientCA
		return nil
	})
	if err != nil {
		return nil, err
	}
	return nodeutil.WithAuth(fineGrained{auth}, h), nil
}

// fineGrained accepts nodes/pods and nodes/healthz where a kubelet does. virtual-kubelet asks
// for nodes/proxy there, which also allows exec.
type fineGrained struct{ nodeutil.Auth }

var subresources = map[string]string{"/pods": "pods", "/runningpods": "pods", "/healthz": "healthz", "/readyz": "healthz"}

func (f fineGrained) Authorize(ctx context.Context, asked authorizer.Attributes) (authorizer.Decision, string, error) {
	narrow, ok := asked.(authorizer.AttributesRecord)
	if narrow.Subresource = subresources[strings.TrimSuffix(asked.GetPath(), "/")]; ok && narrow.Subresource != "" {
		if decision, reason, err := f.Auth.Authorize(ctx, narrow); err != nil || decision == authorizer.DecisionAllow {
			return decision, reason, err
		}
	}
	return f.Auth.Authorize(ctx, asked)
}

// tlsConfig asks for the client's certificate, and leaves it to guard to verify it.
func (c *Config) tlsConfig() (*tls.Config, error) {
	pair, err := c.keyPair()
	if err != nil {
		return nil, invalid("CertFile: %w", err)
	}
	var last atomic.Pointer[tls.Certificate]
	last.Store(&pair)
	// Each handshake reads the files, which costs less than the handshake. While they are
	// half renewed, the last good pair serves.
	current := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if c.CertFile != "" {
			if pair, err := c.keyPair(); err == nil {
				last.Store(&pair)
			}
		}
		return last.Load(), nil
	}
	return &tls.Config{GetCertificate: current, ClientAuth: tls.RequestClientCert}, nil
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
