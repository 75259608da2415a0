package nomadclient

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/semaphore"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
)

// An agent refuses the 101st connection from one address. Calls, users' streams and the host's
// streams have a share each, so that open logs can starve neither probes nor the pods' lifecycle.
const (
	maxCalls       = 24
	maxUserStreams = 48
	maxDutyStreams = 24
)

// A purpose is the share that a stream takes from.
type purpose bool

const forUser, forDuty purpose = false, true

// A conn speaks Nomad's HTTP API. The SDK's own client is not used: it reads the
// environment, bounds no answer, and dials machines' addresses for logs and exec.
type conn struct {
	base    *url.URL
	scope   url.Values
	header  http.Header
	secrets []string
	retry   backend.RetryPolicy

	calls, streams       *http.Client
	transport            *http.Transport
	userSlots, dutySlots *semaphore.Weighted
}

func newConn(cfg *Config) (*conn, error) {
	base, err := url.Parse(cmp.Or(cfg.Address, "http://127.0.0.1:4646"))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "nomad: the address must be http://HOST:PORT or https://HOST:PORT")
	}
	c := &conn{base: base, scope: url.Values{}, header: http.Header{}, retry: cfg.Retry}
	c.userSlots, c.dutySlots = semaphore.NewWeighted(maxUserStreams), semaphore.NewWeighted(maxDutyStreams)
	c.scope.Set("namespace", cmp.Or(cfg.Translate.Namespace, api.DefaultNamespace))
	if cfg.Translate.Region != "" {
		c.scope.Set("region", cfg.Translate.Region)
	}
	if err := c.setCredentials(cfg); err != nil {
		return nil, err
	}
	c.transport = clientkit.NewTransport(nil)
	// Nomad would set up a compressor for each answer, which costs it more than most answers do.
	// It would also hold back a log's lines until a block is full.
	c.transport.MaxConnsPerHost, c.transport.DisableCompression = maxCalls, true
	c.calls = clientkit.NewHTTPClient(c.transport)
	if err := api.ConfigureTLS(&http.Client{Transport: c.transport}, &cfg.TLS); err != nil {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "nomad: TLS settings: %w", err)
	}
	streams := c.transport.Clone()
	streams.MaxConnsPerHost, streams.DisableKeepAlives = 0, true
	c.streams = clientkit.NewHTTPClient(streams)
	return c, nil
}

func (c *conn) setCredentials(cfg *Config) error {
	auth := cfg.HTTPAuth
	if user := c.base.User; user != nil {
		password, _ := user.Password()
		auth, c.base.User = cmp.Or(auth, user.Username()+":"+password), nil
	}
	if auth != "" {
		user, password, _ := strings.Cut(auth, ":")
		c.header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
		c.secrets = append(c.secrets, auth, password)
	}
	if token := strings.TrimSpace(cfg.Token); token != "" {
		if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return podbridge.Errorf(podbridge.ErrInvalid, "nomad: the token holds a character that no token has")
		}
		c.header.Set("X-Nomad-Token", token)
		c.secrets = append(c.secrets, token)
	}
	return nil
}

// A call is one request of the API.
type call struct {
	method, path string
	query        url.Values
	body         any
	// scrub, if set, takes the secrets that the body holds out of a failure's text.
	scrub func(string) string
}

func (r call) String() string { return "nomad: " + r.method + " " + r.path }

func (c *conn) url(r call) *url.URL {
	query := maps.Clone(c.scope)
	maps.Copy(query, r.query)
	u := *c.base
	u.Path, u.RawPath, u.RawQuery = strings.TrimSuffix(u.Path, "/")+r.path, "", query.Encode()
	return &u
}

// send makes one try, and returns a successful answer with its body open.
func (c *conn) send(ctx context.Context, client *http.Client, r call) (*http.Response, error) {
	var body io.Reader
	if r.body != nil {
		data, err := json.Marshal(r.body)
		if err != nil {
			return nil, podbridge.Errorf(podbridge.ErrInvalid, "%s: %w", r, err)
		}
		body = bytes.NewReader(data)
	}
	req, err := http.NewRequestWithContext(ctx, r.method, c.url(r).String(), body)
	if err != nil {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "%s: no valid request can be made of it", r)
	}
	req.Header = c.header.Clone()
	resp, err := client.Do(req)
	if err != nil {
		return nil, httpx.TransportError(r.String(), err)
	}
	if resp.StatusCode/100 != 2 {
		return nil, c.failure(r, resp)
	}
	return resp, nil
}

// fetch makes one try, and returns the whole answer.
func (c *conn) fetch(ctx context.Context, r call) ([]byte, http.Header, error) {
	resp, err := c.send(ctx, c.calls, r) //nolint:bodyclose // ReadBody closes it.
	if err != nil {
		return nil, nil, err
	}
	data, err := httpx.ReadBody(r.String(), resp)
	return data, resp.Header, err
}

// do repeats a call as the policy allows, and decodes the answer.
func do[T any](ctx context.Context, c *conn, r call) (T, error) {
	return retry.Do(ctx, c.retry, func(ctx context.Context) (value T, err error) {
		data, _, err := c.fetch(ctx, r)
		if err != nil {
			return value, err
		}
		return httpx.Decode[T](r.String(), data)
	})
}

// list returns all of a list. Nomad cuts none into pages unless it is asked to.
func list[T any](ctx context.Context, c *conn, path string, query url.Values) ([]*T, error) {
	r := call{method: http.MethodGet, path: path, query: query}
	items, err := do[[]*T](ctx, c, r)
	if podbridge.KindOf(err) == podbridge.ErrNotFound {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "%s; the address may not be Nomad's", err)
	}
	for _, item := range items {
		if item == nil {
			return nil, podbridge.Errorf(podbridge.ErrTransient, "%s: the list holds a null", r)
		}
	}
	return items, err
}

// read repeats a call as the policy allows, and returns the answer as it is.
func (c *conn) read(ctx context.Context, r call) ([]byte, error) {
	return retry.Do(ctx, c.retry, func(ctx context.Context) ([]byte, error) {
		data, _, err := c.fetch(ctx, r)
		return data, err
	})
}

// run repeats a call whose answer says nothing that is needed.
func (c *conn) run(ctx context.Context, r call) error {
	_, err := c.read(ctx, r)
	return err
}

// waiting returns the policy for a call that waits for a change.
func (c *conn) waiting(wait time.Duration) backend.RetryPolicy {
	policy := c.retry
	policy.Timeout = cmp.Or(policy.Timeout, 30*time.Second) + wait + wait/8 // Nomad adds up to a sixteenth.
	return policy
}

// index returns the index of the latest change of any allocation.
func (c *conn) index(ctx context.Context) (string, error) {
	r := call{method: http.MethodGet, path: "/v1/allocations", query: url.Values{"per_page": {"1"}, "task_states": {"false"}}}
	return retry.Do(ctx, c.retry, func(ctx context.Context) (string, error) {
		_, header, err := c.fetch(ctx, r)
		index := header.Get("X-Nomad-Index")
		if err == nil && index == "" {
			return "", podbridge.Errorf(podbridge.ErrTransient, "%s: the answer has no X-Nomad-Index", r)
		}
		return index, err
	})
}

// reserve takes slots for streams, and returns the function that gives them back. A duty waits
// for its turn, and a user is told at once.
func (c *conn) reserve(ctx context.Context, why purpose, slots int64) (func(), error) {
	if why == forDuty {
		if err := c.dutySlots.Acquire(ctx, slots); err != nil {
			return nil, httpx.TransportError("nomad: waiting for a connection", err)
		}
		return func() { c.dutySlots.Release(slots) }, nil
	}
	if !c.userSlots.TryAcquire(slots) {
		return nil, podbridge.Errorf(podbridge.ErrTransient, "nomad: too many logs and commands are open at once")
	}
	return func() { c.userSlots.Release(slots) }, nil
}
