package prober

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
)

const (
	// kubeletVersion goes into the User-Agent, by which servers recognise probes.
	kubeletVersion = "1.37"
	// hookDialTimeout is how long a hook's port has to accept. Hooks have no other timeout.
	hookDialTimeout = 30 * time.Second
	maxRedirects    = 10
	// maxResponse bounds an answer with its headers. Most fit in smallBuffer.
	maxResponse, smallBuffer = 1 << 20, 256
)

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// An exchange is the requests of one action: the first and its redirects. Each has a
// connection of its own, and the time that those take to open does not count.
type exchange struct {
	Target
	// host is the one that the action names, or empty for the pod's address.
	host  string
	http2 bool
	// left is what remains of the timeout, or 0 if there is none.
	left time.Duration

	ctx    context.Context
	cancel context.CancelCauseFunc
	conn   net.Conn
	// unbind, if set, keeps the end of ctx from closing conn.
	unbind func() bool
	timer  *time.Timer
	since  time.Time
	// dialErr is set if the latest connection could not be opened.
	dialErr error
}

func (t Target) exchange(ctx context.Context, host string, http2 bool, timeout time.Duration) *exchange {
	x := &exchange{Target: t, host: host, http2: http2, left: timeout}
	x.ctx, x.cancel = context.WithCancelCause(ctx)
	return x
}

// url returns the address of the action's server.
func (x *exchange) url(secure bool, port int32, path string) *url.URL {
	u, err := url.Parse(path)
	if err != nil {
		u = &url.URL{Path: path}
	}
	u.Scheme, u.Host = "http", net.JoinHostPort(cmp.Or(x.host, x.IP(), "localhost"), strconv.Itoa(int(port)))
	if secure {
		u.Scheme = "https"
	}
	return u
}

// RoundTrip sends a request over a new connection. Redirects stay on one host, so only the
// port is taken from the request.
func (x *exchange) RoundTrip(req *http.Request) (*http.Response, error) {
	x.hangUp()
	port, err := strconv.ParseUint(cmp.Or(req.URL.Port(), defaultPorts[req.URL.Scheme]), 10, 16)
	if err != nil {
		return nil, err
	}
	asked := time.Now()
	conn, err := x.dial(x.ctx, backend.DialOptions{Host: x.host, Port: int32(port), Timeout: cmp.Or(x.left, hookDialTimeout)})
	x.dialErr = err
	if err != nil {
		return nil, err
	}
	x.conn, x.since = conn, time.Now()
	if x.left != 0 {
		x.left = x.timeoutAfter(asked, x.left)
		x.timer = time.AfterFunc(x.left, func() { x.expire(x.ctx, x.cancel) })
	}
	if req.URL.Scheme == "http" && !x.http2 {
		return x.sendPlain(conn, req)
	}

	transport := &http.Transport{
		DialContext:        func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		DisableKeepAlives:  true,
		DisableCompression: true,
		Protocols:          new(http.Protocols),
	}
	transport.Protocols.SetHTTP1(!x.http2)
	transport.Protocols.SetUnencryptedHTTP2(x.http2)
	if req.URL.Scheme == "https" {
		// A kubelet checks no certificate either.
		transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: true}
		transport.Protocols.SetHTTP2(true)
	}
	return transport.RoundTrip(req)
}

// sendPlain sends a request in HTTP/1.1 without TLS, as nearly all probes are. An
// http.Transport would take three more goroutines for it, and over twice the time.
func (x *exchange) sendPlain(conn net.Conn, req *http.Request) (*http.Response, error) {
	x.unbind = context.AfterFunc(x.ctx, func() { conn.Close() })
	last := *req
	last.Close = true
	w := bufio.NewWriterSize(conn, smallBuffer)
	err := cmp.Or(last.Write(w), w.Flush())
	r := bufio.NewReaderSize(io.LimitReader(conn, maxResponse), smallBuffer)
	for err == nil {
		var resp *http.Response
		resp, err = http.ReadResponse(r, req)
		if err == nil && (resp.StatusCode >= http.StatusOK || resp.StatusCode == http.StatusSwitchingProtocols) {
			// Closing the real body would read it to its end.
			resp.Body = io.NopCloser(resp.Body)
			return resp, nil
		}
	}
	return nil, cmp.Or(context.Cause(x.ctx), err)
}

// hangUp closes the latest connection, and stops the clock.
func (x *exchange) hangUp() {
	if x.timer != nil {
		x.timer.Stop()
		x.timer, x.left = nil, max(x.left-time.Since(x.since), time.Nanosecond)
	}
	if x.unbind != nil {
		x.unbind()
	}
	if x.conn != nil {
		x.conn.Close()
		x.conn = nil
	}
}

func (x *exchange) close() {
	x.hangUp()
	x.cancel(nil)
}

// failure sorts the error of a request.
func (x *exchange) failure(err error) Result {
	switch {
	case x.dialErr != nil:
	case podbridge.KindOf(err) == podbridge.ErrTransient && x.ctx.Err() == nil, errors.Is(context.Cause(x.ctx), errAway):
		// The connection ran through the back end, which has gone away.
		return Result{Outcome: Unseen, Err: err}
	default:
		return Result{Outcome: Silent, Output: err.Error(), Err: err}
	}
	res := dialFailure(x.dialErr)
	res.Output = err.Error()
	return res
}

func (t Target) httpGet(ctx context.Context, a *plan.HTTPAction, purpose string, timeout time.Duration) Result {
	header := http.Header{}
	for _, h := range a.Headers.Value {
		header.Add(h.Name, h.Value)
	}
	if _, ok := header["User-Agent"]; !ok {
		header.Set("User-Agent", "kube-"+purpose+"/"+kubeletVersion)
	}
	if _, ok := header["Accept"]; !ok {
		header.Set("Accept", "*/*")
	} else if header.Get("Accept") == "" {
		header.Del("Accept")
	}

	x := t.exchange(ctx, a.Host.Value, a.Protocol.Set(), timeout)
	defer x.close()
	probing := purpose == "probe"
	res := x.get(x.url(a.HTTPS.Value, a.Port, a.Path), header, probing)
	if probing {
		return res
	}
	// A kubelet tries a hook again without TLS, and takes any status for a success.
	if errors.Is(res.Err, http.ErrSchemeMismatch) {
		header.Del("Authorization")
		res = x.get(x.url(false, a.Port, a.Path), header, probing)
	}
	if res.Outcome == Failed || res.Outcome == Warned {
		return Result{}
	}
	return res
}

func (x *exchange) get(u *url.URL, header http.Header, probing bool) Result {
	req := &http.Request{Method: http.MethodGet, URL: u, Header: header, Host: header.Get("Host")}
	client := http.Client{Transport: x, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		switch {
		case next.URL.Hostname() != u.Hostname():
			return http.ErrUseLastResponse
		case len(via) >= maxRedirects:
			return fmt.Errorf("stopped after %d redirects", maxRedirects)
		}
		return nil
	}}
	resp, err := client.Do(req.WithContext(x.ctx))
	if err != nil {
		return x.failure(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxOutput))
	switch {
	case err != nil && probing:
		// A kubelet throws away a probe whose body it can't read.
		return Result{Outcome: Unseen, Err: err}
	case resp.StatusCode < http.StatusOK || resp.StatusCode >= http.StatusBadRequest:
		return Result{Outcome: Failed, Output: fmt.Sprintf("HTTP probe failed with statuscode: %d", resp.StatusCode)}
	case resp.StatusCode >= http.StatusMultipleChoices:
		return Result{Outcome: Warned, Output: "Probe terminated redirects, Response body: " + string(body)}
	}
	return Result{}
}
