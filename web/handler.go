package web

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/podbridge/podbridge"
)

const defaultMaxRequestBytes = 16 << 20

// HandlerOptions holds a [Handler]'s settings. No fmt verb shows its token.
type HandlerOptions struct {
	// Token is the bearer token that every request must carry.
	Token string `json:"-"`
	// AllowAnonymous serves requests without a token. Whoever can reach the handler
	// can then run pods and read their env.
	AllowAnonymous bool
	// MaxRequestBytes bounds a request's body. The default is 16 MiB; an API server
	// takes no pod above 3 MiB.
	MaxRequestBytes int64
}

// Format prints the settings without the token.
func (o HandlerOptions) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "{Token:%s AllowAnonymous:%t MaxRequestBytes:%d}", redact(o.Token), o.AllowAnonymous, o.MaxRequestBytes)
}

// Handler returns a broker that serves p. The options must have either a Token or
// AllowAnonymous. To serve below a path, wrap it in [http.StripPrefix].
//
// The calls of [Logger] and [Node] answer 501 if p lacks them. The text of p's errors
// goes to the client.
func Handler(p Provider, opts HandlerOptions) (http.Handler, error) {
	switch {
	case p == nil:
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "web: the provider is nil")
	case opts.AllowAnonymous == (opts.Token != ""):
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "web: set either Token or, to let anyone in, AllowAnonymous")
	case opts.MaxRequestBytes < 0:
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "web: MaxRequestBytes is negative")
	}
	if err := checkToken(opts.Token); err != nil {
		return nil, err
	}
	return &handler{
		endpoints: endpoints(p),
		anonymous: opts.AllowAnonymous,
		tokenSum:  sha256.Sum256([]byte(opts.Token)),
		maxBytes:  cmp.Or(opts.MaxRequestBytes, defaultMaxRequestBytes),
	}, nil
}

type handler struct {
	endpoints map[route]endpoint
	anonymous bool
	tokenSum  [sha256.Size]byte
	maxBytes  int64
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if !h.anonymous && !h.authorized(r) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "the bearer token is missing or wrong", http.StatusUnauthorized)
		return
	}
	// Any web page could otherwise run pods through an anonymous broker on loopback.
	if h.anonymous && (r.Header.Get("Origin") != "" || r.Header.Get("Sec-Fetch-Site") == "cross-site") {
		http.Error(w, "a broker without a token takes no requests from web pages", http.StatusForbidden)
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, h.maxBytes)
	for route, serve := range h.endpoints {
		if route.name != strings.TrimPrefix(r.URL.Path, "/") {
			continue
		}
		if r.Method != route.method {
			w.Header().Set("Allow", route.method)
			http.Error(w, route.name+" takes "+route.method, http.StatusMethodNotAllowed)
		} else if err := serve(w, r); err != nil {
			writeError(w, err)
		}
		return
	}
	// Not 404, which would tell a client with a wrong URL that its pods are gone.
	http.Error(w, "the broker protocol has no such call; check the path of the broker's URL", http.StatusBadRequest)
}

// authorized compares digests, so that its time tells nothing of the token's length.
func (h *handler) authorized(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	sum := sha256.Sum256([]byte(strings.TrimSpace(token)))
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(sum[:], h.tokenSum[:]) == 1
}

// requestError is a fault of a request that has a status of its own.
type requestError struct {
	status  int
	message string
}

func (e *requestError) Error() string { return e.message }

func writeError(w http.ResponseWriter, err error) {
	var e *podbridge.Error
	if errors.As(err, &e) && e.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(e.RetryAfter.Seconds()))))
	}
	http.Error(w, err.Error(), statusOf(err))
}

// statusOf also knows the errors of virtual-kubelet's errdefs, by their methods.
func statusOf(err error) int {
	var e *requestError
	if errors.As(err, &e) {
		return e.status
	}
	if status, ok := statuses[podbridge.KindOf(err)]; ok {
		return status
	}
	var notFound interface{ NotFound() bool }
	if errors.As(err, &notFound) && notFound.NotFound() {
		return http.StatusNotFound
	}
	var invalid interface{ InvalidInput() bool }
	if errors.As(err, &invalid) && invalid.InvalidInput() {
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}
