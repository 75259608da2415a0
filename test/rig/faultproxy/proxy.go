// Package faultproxy puts a bad network between a client and its server, on loopback.
//
// The faults come from a seed: the nth request always meets the same one. The proxy keeps the Host header, so
// signatures hold, and a server that builds links from it sends its clients back through the proxy.
package faultproxy

import (
	"bytes"
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"time"
)

// Options says how bad the network is. The zero value is a perfect network.
type Options struct {
	Seed uint64
	// Rate is the share of requests that meet a fault, from 0 to 1.
	Rate float64
	// Only limits the faults to these. Empty means all that the other options allow.
	Only []Fault
	// Hang is how long a hung request lasts if its client does not give up. The default is 300 ms.
	Hang time.Duration
	// TLS serves HTTPS, with a certificate that Proxy.Client trusts.
	TLS bool

	// Throttled writes the back end's own throttling answer, if it has one.
	Throttled http.HandlerFunc
	// ExpiredToken writes the back end's answer to an expired token, if it has one.
	ExpiredToken http.HandlerFunc
	// Cursor recognises a request for a page of a listing, and returns its cursor: "" for the first page.
	// It must not read r.Body. With it, one in three listings that reach a third page fails there.
	Cursor func(r *http.Request, body []byte) (cursor string, ok bool)
	// Step is called before each request is served and again after it. It may call Proxy.Cut.
	Step func()
}

// A Proxy is a running fault proxy. It is safe for concurrent use.
type Proxy struct {
	// URL is where clients reach the proxy.
	URL string

	server http.Handler
	opts   Options
	faults []Fault // those that any request can meet
	front  *httptest.Server

	mu       sync.Mutex
	idle     *sync.Cond // signalled when inFlight falls
	inFlight int
	cut      bool
	calm     bool
	rand     *rand.Rand
	cursors  []string // of the latest listing, without its first page
	listings int      // that have reached a third page
	counts   map[Fault]int
}

// Start starts a proxy in front of server: a stand-in, or a real server through [Forward].
func Start(server http.Handler, opts Options) *Proxy {
	if opts.Hang == 0 {
		opts.Hang = 300 * time.Millisecond
	}
	p := &Proxy{server: server, opts: opts, rand: rand.New(rand.NewPCG(opts.Seed, 0)), counts: map[Fault]int{}}
	p.idle = sync.NewCond(&p.mu)
	p.faults = slices.DeleteFunc(p.Faults(), func(f Fault) bool { return f == ThirdPage })
	p.front = httptest.NewUnstartedServer(http.HandlerFunc(p.handle))
	p.front.Config.ErrorLog = log.New(io.Discard, "", 0)
	if opts.TLS {
		p.front.StartTLS()
	} else {
		p.front.Start()
	}
	p.URL = p.front.URL
	return p
}

// Forward returns a handler that passes requests to the server at target, each on a connection of its own.
func Forward(target *url.URL) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Host = r.In.Host
		},
		Transport: &http.Transport{DisableKeepAlives: true},
		ErrorLog:  log.New(io.Discard, "", 0),
	}
}

// Faults lists the faults that the options allow.
func (p *Proxy) Faults() []Fault {
	all := []Fault{TooManyRequests, Throttled, ExpiredToken, ServerError, Echo, Reset, Hang, ThirdPage, LostAnswer, Truncated, Malformed}
	return slices.DeleteFunc(all, func(f Fault) bool {
		return f == Throttled && p.opts.Throttled == nil ||
			f == ExpiredToken && p.opts.ExpiredToken == nil ||
			f == ThirdPage && p.opts.Cursor == nil ||
			len(p.opts.Only) > 0 && !slices.Contains(p.opts.Only, f)
	})
}

// Client returns a new client for the proxy, with an *http.Transport of its own.
func (p *Proxy) Client() *http.Client {
	transport := p.front.Client().Transport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 64
	return &http.Client{Transport: transport}
}

// Counts says how often each fault has struck.
func (p *Proxy) Counts() map[Fault]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.counts)
}

// Calm ends the faults for good.
func (p *Proxy) Calm() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calm = true
}

// Cut lets no more requests reach the server until [Proxy.Restore], as if the client's process had died.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = true
}

// Restore drops every connection, waits for the server to finish the requests that it has, and lets new ones through.
func (p *Proxy) Restore() {
	p.front.CloseClientConnections()
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.inFlight > 0 {
		p.idle.Wait()
	}
	p.cut = false
}

// Close stops the proxy.
func (p *Proxy) Close() {
	p.Cut()
	p.front.CloseClientConnections()
	p.front.Close()
}

func (p *Proxy) handle(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		reset(w)
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	p.step()
	s, ok := p.enter(r, body)
	if !ok {
		reset(w)
		return
	}
	defer p.leave()
	p.serve(w, r, body, s)
	p.step()
}

func (p *Proxy) step() {
	if p.opts.Step != nil {
		p.opts.Step()
	}
}

// enter counts a request in and chooses its fault. It reports false while the proxy is cut.
func (p *Proxy) enter(r *http.Request, body []byte) (strike, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cut {
		return strike{}, false
	}
	p.inFlight++
	roll, which, s := p.rand.Float64(), p.rand.Int(), strike{variant: p.rand.Int()}
	switch {
	case p.calm || r.Header.Get("Upgrade") != "":
		return strike{}, true
	case p.doomedPage(r, body):
		s.fault = ThirdPage
	case roll < p.opts.Rate && len(p.faults) > 0:
		s.fault = p.faults[which%len(p.faults)]
	default:
		return strike{}, true
	}
	p.counts[s.fault]++
	return s, true
}

func (p *Proxy) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inFlight--
	p.idle.Broadcast()
}

// doomedPage follows the latest listing, and reports whether r asks for a third page that is to fail.
func (p *Proxy) doomedPage(r *http.Request, body []byte) bool {
	if !slices.Contains(p.Faults(), ThirdPage) {
		return false
	}
	cursor, ok := p.opts.Cursor(r, body)
	switch {
	case !ok:
		return false
	case cursor == "":
		p.cursors = nil
	case !slices.Contains(p.cursors, cursor):
		p.cursors = append(p.cursors, cursor)
		if len(p.cursors) == 2 {
			p.listings++
		}
	}
	return len(p.cursors) >= 2 && p.cursors[1] == cursor && p.listings%3 == 1
}
