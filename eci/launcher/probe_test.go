//go:build linux

package main

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// answerProbes is healthy for the gRPC service "up", and for a request with the right headers.
func answerProbes(w http.ResponseWriter, r *http.Request) {
	switch body, _ := io.ReadAll(r.Body); {
	case r.URL.Path == "/grpc.health.v1.Health/Check" && r.ProtoMajor == 2:
		status := byte(2) // NOT_SERVING
		if strings.HasSuffix(string(body), "\x0a\x02up") {
			status = 1
		}
		_, _ = w.Write([]byte{0, 0, 0, 0, 2, 0x08, status})
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	case r.URL.Path == "/away":
		http.Redirect(w, r, "http://elsewhere.invalid/", http.StatusFound)
	case r.Host != "shop" || r.Header.Get("Cookie") != "a: b" || r.URL.RawQuery != "deep":
		w.WriteHeader(http.StatusForbidden)
	}
}

func TestProbes(t *testing.T) {
	for scheme, start := range map[string]func(*httptest.Server){"http": (*httptest.Server).Start, "https": (*httptest.Server).StartTLS} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(answerProbes))
		server.EnableHTTP2, server.Config.Protocols = true, new(http.Protocols)
		server.Config.Protocols.SetHTTP1(true)
		server.Config.Protocols.SetHTTP2(true)
		server.Config.Protocols.SetUnencryptedHTTP2(true)
		start(server)
		defer server.Close()
		ip, port, err := net.SplitHostPort(server.Listener.Addr().String())
		require.NoError(t, err)
		run := func(kind string, rest ...string) error {
			return probe(ip, append([]string{kind, scheme, port}, rest...))
		}

		assert.NoError(t, run("--grpc", "up"), scheme)
		assert.ErrorContains(t, run("--grpc"), "NOT_SERVING", scheme)
		assert.NoError(t, run("--get", "/?deep", "Host: shop", "Cookie: a: b"), scheme)
		assert.ErrorContains(t, run("--get", "/?deep", "Host: shop"), "403", scheme)
		assert.NoError(t, run("--get", "/away"), "a redirect to another host passes, and is not followed")
		assert.ErrorContains(t, run("--get"), "needs more arguments")
	}
}
