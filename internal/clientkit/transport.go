package clientkit

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/httpx"
)

// NewTransport returns a transport of a client's own, which it may change further. With nil
// TLS settings it trusts the system's roots.
func NewTransport(settings *tls.Config) *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		TLSClientConfig:     cmp.Or(settings, &tls.Config{MinVersion: tls.VersionTLS12}),
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 32,
		IdleConnTimeout:     30 * time.Second,
	}
}

// Trusting returns TLS settings that trust the authorities in a PEM file. Without a file they
// trust the system's.
func Trusting(caFile string) (*tls.Config, error) {
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	if caFile == "" {
		return settings, nil
	}
	settings.RootCAs = x509.NewCertPool()
	pem, err := os.ReadFile(caFile)
	if err == nil && !settings.RootCAs.AppendCertsFromPEM(pem) {
		err = fmt.Errorf("%s holds no PEM certificate", caFile)
	}
	return settings, err
}

// NewHTTPClient returns a client that follows no redirect, so that credentials reach one host only.
func NewHTTPClient(transport http.RoundTripper) *http.Client {
	return &http.Client{Transport: Leased(transport), CheckRedirect: httpx.NoRedirects}
}

// Leased returns a transport that sends no change without the host's lease.
func Leased(transport http.RoundTripper) http.RoundTripper { return leased{transport} }

type leased struct{ http.RoundTripper }

func (l leased) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet && req.Method != http.MethodHead {
		if err := backend.CheckLease(req.Context()); err != nil {
			if req.Body != nil {
				req.Body.Close()
			}
			return nil, err
		}
	}
	return l.RoundTripper.RoundTrip(req)
}

// CloseIdleConnections passes on the call of an http.Client.
func (l leased) CloseIdleConnections() {
	(&http.Client{Transport: l.RoundTripper}).CloseIdleConnections()
}
