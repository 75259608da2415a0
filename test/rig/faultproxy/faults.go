package faultproxy

import (
	"fmt"
	"net"
	"net/http"
	"time"
)

// A Fault is one way in which a request goes wrong.
type Fault string

// These faults strike before the server sees the request.
const (
	TooManyRequests Fault = "429"           // sometimes with Retry-After
	Throttled       Fault = "throttled"     // Options.Throttled answers
	ExpiredToken    Fault = "expired token" // Options.ExpiredToken answers
	ServerError     Fault = "5xx"
	Echo            Fault = "echo" // a 503 that quotes the request, secrets and all
	Reset           Fault = "reset"
	Hang            Fault = "hang"       // silence for Options.Hang, then a reset
	ThirdPage       Fault = "third page" // 503 for the third page of a listing, however often it is asked for
)

// These faults strike after the server has acted.
const (
	LostAnswer Fault = "lost answer" // a reset or a 504 instead of the answer
	Truncated  Fault = "truncated"   // the connection ends inside the body
	Malformed  Fault = "malformed"   // a complete answer whose body is half of itself, empty or HTML
)

// A strike is the fault chosen for one request. The zero value is no fault.
type strike struct {
	fault   Fault
	variant int // picks among the fault's forms
}

func pick[T any](s strike, forms ...T) T { return forms[s.variant%len(forms)] }

// serve answers r as s demands.
func (p *Proxy) serve(w http.ResponseWriter, r *http.Request, body []byte, s strike) {
	switch s.fault {
	case TooManyRequests:
		if wait := pick(s, "", "", "0", "1"); wait != "" {
			w.Header().Set("Retry-After", wait)
		}
		http.Error(w, "too many requests", http.StatusTooManyRequests)
	case Throttled:
		p.opts.Throttled(w, r)
	case ExpiredToken:
		p.opts.ExpiredToken(w, r)
	case ServerError:
		http.Error(w, "the server is having a bad day",
			pick(s, http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable))
	case ThirdPage:
		http.Error(w, "this page is unavailable", http.StatusServiceUnavailable)
	case Echo:
		http.Error(w, fmt.Sprintf("cannot serve %s: %s", r.URL.RequestURI(), body), http.StatusServiceUnavailable)
	case Hang:
		select {
		case <-time.After(p.opts.Hang):
		case <-r.Context().Done():
		}
		reset(w)
	case Reset:
		reset(w)
	case LostAnswer, Truncated, Malformed:
		spoil(w, p.record(r), s)
	default:
		p.server.ServeHTTP(w, r)
	}
}

// spoil sends a damaged form of the server's answer.
func spoil(w http.ResponseWriter, a *answer, s strike) {
	if s.fault == LostAnswer {
		if pick(s, true, false) {
			reset(w)
		} else {
			http.Error(w, "the upstream server timed out", http.StatusGatewayTimeout)
		}
		return
	}
	for name, values := range a.header {
		w.Header()[name] = values
	}
	body := a.body.Bytes()
	sent := body[:len(body)/2]
	if s.fault == Malformed && len(body) > 0 {
		sent = pick(s, sent, nil, []byte("<html><body>Please sign in to the network.</body></html>"))
		body = sent
	}
	// The server closes a connection on which less was written than was declared.
	w.Header().Set("Content-Length", fmt.Sprint(len(body)))
	w.WriteHeader(a.status)
	_, _ = w.Write(sent)
}

// reset drops the connection with a TCP RST.
func reset(w http.ResponseWriter) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	if secure, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = secure.NetConn()
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}
