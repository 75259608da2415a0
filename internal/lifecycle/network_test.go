package lifecycle_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/newer"
)

// A pipeListener accepts connections in memory, which a fake clock needs.
type pipeListener struct {
	conns chan net.Conn
	close sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l *pipeListener) Close() error {
	l.close.Do(func() { close(l.conns) })
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

// A bufferedConn takes each write of its peer whole, as a socket does. Over a bare pipe, a server
// that answers before it has read all would wait for a client that waits for it.
type bufferedConn struct {
	net.Conn
	in *bufio.Reader
}

func (c bufferedConn) Read(data []byte) (int, error) { return c.in.Read(data) }

// serve has the pod answer on port 80, and with TLS on 443.
func (r *rig) serve(handler http.HandlerFunc) {
	listeners := map[int32]*pipeListener{}
	for _, port := range []int32{80, 443} {
		listeners[port] = &pipeListener{conns: make(chan net.Conn)}
		server := &httptest.Server{Listener: listeners[port], EnableHTTP2: true, Config: &http.Server{
			Handler: handler, ErrorLog: log.New(io.Discard, "", 0), Protocols: new(http.Protocols),
		}}
		server.Config.Protocols.SetHTTP1(true)
		server.Config.Protocols.SetHTTP2(true)
		server.Config.Protocols.SetUnencryptedHTTP2(true)
		if port == 443 {
			server.StartTLS()
		} else {
			server.Start()
		}
		r.t.Cleanup(func() {
			server.Close()
			time.Sleep(time.Minute)
		})
	}
	r.accept = func(opts backend.DialOptions) net.Conn {
		if listeners[opts.Port] == nil {
			return nil
		}
		client, server := net.Pipe()
		listeners[opts.Port].conns <- bufferedConn{server, bufio.NewReader(server)}
		return client
	}
}

func website(w http.ResponseWriter, req *http.Request) {
	switch req.URL.Path {
	case "/redirect":
		http.Redirect(w, req, req.FormValue("to"), http.StatusFound)
	case "/loop":
		http.Redirect(w, req, "/loop", http.StatusFound)
	case "/slow":
		wait(req.Context(), 600*time.Millisecond)
		http.Redirect(w, req, req.FormValue("to"), http.StatusFound)
	case "/hints":
		w.WriteHeader(http.StatusEarlyHints)
	case "/endless":
		for wait(req.Context(), time.Millisecond) {
			_, _ = w.Write(make([]byte, 4096))
		}
	case "/broken":
		w.WriteHeader(http.StatusInternalServerError)
	case "/http2":
		if req.ProtoMajor != 2 {
			w.WriteHeader(http.StatusHTTPVersionNotSupported)
		}
	case "/grpc.health.v1.Health/Check":
		health(w, req)
	}
}

// health answers with the bytes of the gRPC health protocol.
func health(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	w.Header().Set("Content-Type", "application/grpc")
	switch string(body) {
	case "\x00\x00\x00\x00\x00":
		_, _ = io.WriteString(w, "\x00\x00\x00\x00\x02\x08\x01")
	case "\x00\x00\x00\x00\x06\x0a\x04down":
		_, _ = io.WriteString(w, "\x00\x00\x00\x00\x02\x08\x02")
	case "\x00\x00\x00\x00\x06\x0a\x04slow":
		wait(req.Context(), time.Minute)
	case "\x00\x00\x00\x00\x05\x0a\x03old":
		w.Header().Set("Grpc-Status", "12")
		w.Header().Set("Grpc-Message", "unknown%20service")
		return
	default:
		w.Header().Set("Grpc-Status", "5")
		w.Header().Set("Grpc-Message", "not found")
		return
	}
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
}

func get(port int32, path string) *v1.HTTPGetAction {
	return &v1.HTTPGetAction{Port: intstr.FromInt32(port), Path: path}
}

func TestNetworkProbes(t *testing.T) {
	web := func(path string) v1.ProbeHandler { return v1.ProbeHandler{HTTPGet: get(80, path)} }
	grpc := func(port int32, service string) v1.ProbeHandler {
		return v1.ProbeHandler{GRPC: &v1.GRPCAction{Port: port, Service: &service}}
	}
	secure, http2, secureGRPC := v1.ProbeHandler{HTTPGet: get(443, "/")}, web("/http2"), grpc(443, "")
	secure.HTTPGet.Scheme = v1.URISchemeHTTPS
	// Older versions of k8s.io/api lack these fields.
	require.NoError(t, json.Unmarshal([]byte(`{"protocol": "HTTP2"}`), http2.HTTPGet))
	require.NoError(t, json.Unmarshal([]byte(`{"mode": "TLS"}`), secureGRPC.GRPC))
	for name, c := range map[string]struct {
		handler v1.ProbeHandler
		ready   bool
		event   string
	}{
		"TCP":                      {v1.ProbeHandler{TCPSocket: &v1.TCPSocketAction{Port: intstr.FromString("web")}}, true, ""},
		"TCP, closed":              {v1.ProbeHandler{TCPSocket: &v1.TCPSocketAction{Port: intstr.FromInt32(81)}}, false, "failed: connection refused"},
		"HTTP":                     {web("/"), true, ""},
		"HTTPS":                    {secure, true, ""},
		"HTTP/2":                   {http2, true, ""},
		"HTTP, closed":             {v1.ProbeHandler{HTTPGet: get(81, "/")}, false, `failed: Get "http://10.0.0.7:81/": connection refused`},
		"an informational answer":  {web("/hints"), true, ""},
		"an endless body":          {web("/endless"), true, ""},
		"HTTP 500":                 {web("/broken"), false, "failed: HTTP probe failed with statuscode: 500"},
		"a local redirect":         {web("/redirect?to=/broken"), false, "failed: HTTP probe failed with statuscode: 500"},
		"a redirect to HTTPS":      {web("/redirect?to=https://10.0.0.7/"), true, ""},
		"a redirect elsewhere":     {web("/redirect?to=http://0.0.0.0/"), true, `warning: Probe terminated redirects, Response body: <a href="http://0.0.0.0/">Found</a>.`},
		"a redirect loop":          {web("/loop"), false, "stopped after 10 redirects"},
		"one slow answer":          {web("/slow?to=/"), true, ""},
		"two slow answers":         {web("/slow?to=/slow?to=/"), false, "context deadline exceeded"},
		"gRPC":                     {grpc(80, ""), true, ""},
		"gRPC with TLS":            {secureGRPC, true, ""},
		"gRPC, not serving":        {grpc(80, "down"), false, `failed: service unhealthy (responded with "NOT_SERVING")`},
		"gRPC, no such service":    {grpc(80, "other"), false, "code = 5 desc = not found"},
		"gRPC, no health protocol": {grpc(80, "old"), false, "does not implement the grpc health protocol (grpc.health.v1.Health): unknown service"},
		"gRPC, slow":               {grpc(80, "slow"), false, "failed: timeout: health rpc did not complete within 1s"},
		"gRPC, closed":             {grpc(81, ""), false, `failed: error: failed to connect service at "10.0.0.7:81"`},
	} {
		t.Run(name, func(t *testing.T) {
			if (name == "HTTP/2" || name == "gRPC with TLS") && !newer.Complete() {
				t.Skip("this version of k8s.io/api lacks the field")
			}
			withRig(t, func(r *rig) {
				r.serve(website)
				// The way to the pod takes longer than the timeout, and does not count.
				r.reach = 2 * time.Second
				app := container("app")
				app.Ports = []v1.ContainerPort{{Name: "web", ContainerPort: 80}}
				app.ReadinessProbe = &v1.Probe{ProbeHandler: c.handler, PeriodSeconds: 60}
				r.start(newPod(app))
				r.pass(30 * time.Second)
				assert.Equal(r.t, c.ready, r.ready())
				events := r.told("Unhealthy", "ProbeWarning")
				if c.event == "" {
					assert.Empty(r.t, events)
				} else if assert.Len(r.t, events, 1) {
					assert.Contains(r.t, events[0], c.event)
				}
			})
		})
	}
}

// A lostConn is a connection through a back end that goes away.
type lostConn struct{ net.Conn }

func (lostConn) Write(data []byte) (int, error) { return len(data), nil }

func (lostConn) Read([]byte) (int, error) { return 0, errAway }

func TestAConnectionThatTheBackEndLosesFailsNoProbe(t *testing.T) {
	withRig(t, func(r *rig) {
		r.accept = func(backend.DialOptions) net.Conn {
			conn, _ := net.Pipe()
			return lostConn{conn}
		}
		app := container("app")
		app.LivenessProbe = &v1.Probe{ProbeHandler: v1.ProbeHandler{HTTPGet: get(80, "/")}, FailureThreshold: 1}
		r.start(newPod(app))
		r.pass(time.Minute)
		assert.Len(r.t, r.called("dial"), 6)
		assert.Empty(r.t, r.told("Unhealthy", "Killing"))
	})
}

func TestAnAnswerThatTheBackEndDelaysRestartsNothing(t *testing.T) {
	for delay, restarts := range map[time.Duration]bool{2500 * time.Millisecond: false, 3500 * time.Millisecond: true} {
		for kind, handler := range map[string]v1.ProbeHandler{
			"HTTP": {HTTPGet: get(80, "/")},
			"exec": execProbe(fmt.Sprint("sleep ", delay.Seconds())).ProbeHandler,
		} {
			withRig(t, func(r *rig) {
				r.serve(func(_ http.ResponseWriter, req *http.Request) { wait(req.Context(), delay) })
				r.reach = 2 * time.Second
				app := container("app")
				app.LivenessProbe = &v1.Probe{ProbeHandler: handler, TimeoutSeconds: 1, FailureThreshold: 1}
				r.start(newPod(app))
				r.pass(time.Minute)
				assert.Equal(r.t, restarts, len(r.told("Killing")) > 0, "%s, with an answer after %s", kind, delay)
			})
		}
	}
}

func TestRequestsHaveAKubeletsHeaders(t *testing.T) {
	withRig(t, func(r *rig) {
		requests := make(chan *http.Request, 2)
		r.serve(func(_ http.ResponseWriter, req *http.Request) { requests <- req })
		hook, probe := get(80, "/hook?a=b"), get(80, "/probe")
		probe.Host = "10.0.0.9"
		probe.HTTPHeaders = []v1.HTTPHeader{{Name: "host", Value: "shop.example"}, {Name: "Accept"}, {Name: "X-Tag", Value: "1"}, {Name: "X-Tag", Value: "2"}}
		app := container("app")
		app.Lifecycle = &v1.Lifecycle{PostStart: &v1.LifecycleHandler{HTTPGet: hook}}
		app.ReadinessProbe = &v1.Probe{ProbeHandler: v1.ProbeHandler{HTTPGet: probe}}
		r.start(newPod(app))

		req := <-requests
		assert.Equal(r.t, "10.0.0.7:80/hook?a=b", req.Host+req.RequestURI)
		assert.Equal(r.t, http.Header{"User-Agent": {"kube-lifecycle/1.37"}, "Accept": {"*/*"}, "Connection": {"close"}}, req.Header)
		req = <-requests
		assert.Equal(r.t, "shop.example", req.Host)
		assert.Equal(r.t, []string{"kube-probe/1.37"}, req.Header["User-Agent"])
		assert.Equal(r.t, []string{"1", "2"}, req.Header["X-Tag"])
		assert.NotContains(r.t, req.Header, "Accept")
		assert.Equal(r.t, []string{"0s dial :80", "0s dial 10.0.0.9:80"}, r.called("dial"))
	})
}

func TestHTTPHooks(t *testing.T) {
	plainServer := get(80, "/")
	plainServer.Scheme = v1.URISchemeHTTPS
	for name, c := range map[string]struct {
		get    *v1.HTTPGetAction
		passes bool
	}{
		"take any status":          {get(80, "/broken"), true},
		"fall back to plain HTTP":  {plainServer, true},
		"fail if the port is shut": {get(81, "/"), false},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.serve(website)
				app := container("app")
				app.Lifecycle = &v1.Lifecycle{PostStart: &v1.LifecycleHandler{HTTPGet: c.get}}
				r.start(newPod(app))
				r.pass(6 * time.Second)
				assert.Equal(r.t, c.passes, r.ready())
				assert.Equal(r.t, c.passes, len(r.told("FailedPostStartHook")) == 0)
			})
		})
	}
}
