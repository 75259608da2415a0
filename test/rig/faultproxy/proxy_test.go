package faultproxy_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/podbridge/podbridge/test/rig/faultproxy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const document = `{"items":["a","b","c"]}`

// counter is a server that counts the requests it acted on.
type counter struct{ atomic.Int64 }

func (c *counter) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	c.Add(1)
	_, _ = io.WriteString(w, document)
}

type outcome struct {
	status int
	body   string
	broken bool // the transport reported an error
}

func start(t *testing.T, server http.Handler, opts faultproxy.Options) (*faultproxy.Proxy, func(path string) outcome) {
	t.Helper()
	p := faultproxy.Start(server, opts)
	t.Cleanup(p.Close)
	client := p.Client()
	return p, func(path string) outcome {
		resp, err := client.Post(p.URL+path, "text/plain", strings.NewReader("hunter2"))
		if err != nil {
			return outcome{broken: true}
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		return outcome{resp.StatusCode, string(body), err != nil}
	}
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func TestEachFault(t *testing.T) {
	const requests = 12
	for fault, want := range map[faultproxy.Fault]struct {
		acted int64
		is    func(outcome) bool
	}{
		faultproxy.TooManyRequests: {0, func(o outcome) bool { return o.status == 429 }},
		faultproxy.Throttled:       {0, func(o outcome) bool { return o.status == 400 }},
		faultproxy.ExpiredToken:    {0, func(o outcome) bool { return o.status == 401 }},
		faultproxy.ServerError:     {0, func(o outcome) bool { return o.status >= 500 }},
		faultproxy.Echo:            {0, func(o outcome) bool { return o.status == 503 && strings.Contains(o.body, "hunter2") }},
		faultproxy.Reset:           {0, func(o outcome) bool { return o == outcome{broken: true} }},
		faultproxy.Hang:            {0, func(o outcome) bool { return o == outcome{broken: true} }},
		faultproxy.LostAnswer:      {requests, func(o outcome) bool { return o.broken || o.status == 504 }},
		faultproxy.Truncated:       {requests, func(o outcome) bool { return o == outcome{200, document[:11], true} }},
		faultproxy.Malformed:       {requests, func(o outcome) bool { return o.status == 200 && !o.broken && !json.Valid([]byte(o.body)) }},
	} {
		for _, secure := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/tls=%t", fault, secure), func(t *testing.T) {
				var server counter
				p, post := start(t, &server, faultproxy.Options{
					Rate: 1, Only: []faultproxy.Fault{fault}, TLS: secure, Hang: time.Millisecond,
					Throttled: status(400), ExpiredToken: status(401),
				})
				for range requests {
					o := post("/")
					assert.True(t, want.is(o), "%+v", o)
				}
				assert.Equal(t, want.acted, server.Load())
				assert.Equal(t, map[faultproxy.Fault]int{fault: requests}, p.Counts())

				p.Calm()
				assert.Equal(t, outcome{status: 200, body: document}, post("/"))
			})
		}
	}
}

func TestTheSeedDecides(t *testing.T) {
	run := func(seed uint64) (outcomes []outcome) {
		_, post := start(t, &counter{}, faultproxy.Options{Seed: seed, Rate: 0.5, Hang: time.Millisecond})
		for range 60 {
			outcomes = append(outcomes, post("/"))
		}
		return outcomes
	}
	first := run(1)
	assert.Equal(t, first, run(1))
	assert.NotEqual(t, first, run(2))
	assert.Contains(t, first, outcome{status: 200, body: document})
}

func TestThirdPageFailsThroughRetries(t *testing.T) {
	_, post := start(t, &counter{}, faultproxy.Options{
		Cursor: func(r *http.Request, _ []byte) (string, bool) { return r.URL.RawQuery, r.URL.Path == "/list" },
	})
	list := func() (statuses []int) {
		for _, path := range []string{"/list", "/list?2", "/other?3", "/list?3", "/list?3"} {
			statuses = append(statuses, post(path).status)
		}
		return statuses
	}
	assert.Equal(t, []int{200, 200, 200, 503, 503}, list())
	assert.Equal(t, []int{200, 200, 200, 200, 200}, list())
}

func TestCutAndRestore(t *testing.T) {
	var server counter
	p, post := start(t, &server, faultproxy.Options{})
	p.Cut()
	assert.True(t, post("/").broken)
	assert.Zero(t, server.Load())
	p.Restore()
	assert.Equal(t, 200, post("/").status)
}

func TestAnEndlessStreamIsTruncatedToo(t *testing.T) {
	stream := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "abcd")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	_, post := start(t, stream, faultproxy.Options{Rate: 1, Only: []faultproxy.Fault{faultproxy.Truncated}})
	assert.Equal(t, outcome{200, "ab", true}, post("/"))
}

func TestForwardKeepsHostAndBody(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = fmt.Fprintf(w, "http://%s %s", r.Host, body)
	}))
	defer server.Close()
	target, err := url.Parse(server.URL)
	require.NoError(t, err)
	p, post := start(t, faultproxy.Forward(target), faultproxy.Options{})
	assert.Equal(t, p.URL+" hunter2", post("/").body)
}
