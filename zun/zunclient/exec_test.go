package zunclient_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/zun/zunclient"
	"github.com/podbridge/podbridge/zun/zuntest"
)

// execOnce also reports whether the host would take the command for run.
func execOnce(ctx context.Context, client *zunclient.Client, p *testPod, argv ...string) (code int, ran bool, err error) {
	started := make(chan struct{})
	code, err = client.Exec(ctx, p.id, "app", argv, backend.Streams{Started: started})
	select {
	case <-started:
		return code, true, err
	default:
		return code, false, err
	}
}

func TestASlowCommandWithAPercentSignTimesOut(t *testing.T) {
	c := newCloud(t, zuntest.Options{ExecTimeout: time.Second})
	p := podWith(t, "web", "")
	client := c.run(p, func(cfg *zunclient.Config) { cfg.Translate.ExecTimeoutSeconds = 1 })
	code, ran, err := execOnce(t.Context(), client, p, "sleep", "100%")
	require.NoError(t, err)
	assert.Equal(t, []any{124, true}, []any{code, ran})
}

func TestACommandThatMayHaveRunCountsAsRun(t *testing.T) {
	binary := func(string, []string) zuntest.ExecResult { return zuntest.ExecResult{Output: "\xff"} }
	for name, answer := range map[string]http.HandlerFunc{
		"its output is not UTF-8": nil,
		"a gateway gives up":      func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGatewayTimeout) },
		"the connection breaks":   func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		c := newCloud(t, zuntest.Options{Exec: binary, ReplyTimeout: time.Millisecond})
		p := podWith(t, "web", "")
		client := c.run(p, func(cfg *zunclient.Config) { cfg.Translate.ExecTimeoutSeconds = 600 })
		if answer != nil {
			c.once(endsIn(http.MethodPost, "/execute"), answer)
		}
		_, ran, err := execOnce(t.Context(), client, p, "dump", "100%")
		assert.ErrorContains(t, err, "its result is not known", name)
		assert.True(t, ran, name)
	}
}

func TestACommandThatZunNeverRanMayBeRepeated(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	p := podWith(t, "web", "")
	client := c.run(p)
	_, ran, err := execOnce(backend.WithLease(t.Context(), func() error { return errors.New("no lease") }), client, p, "true")
	assert.ErrorContains(t, err, "no lease")
	assert.False(t, ran)

	c.once(endsIn(http.MethodPost, "/execute"), func(w http.ResponseWriter, r *http.Request) {
		assert.NoError(t, c.ExitPlain(p.name, 0))
		c.ServeHTTP(w, r)
	})
	_, ran, err = execOnce(t.Context(), client, p, "true")
	assert.EqualError(t, err, "zun: run a command in shop/web: HTTP 409: Container "+c.only().UUID+" is not running", "it has no traceback")
	assert.False(t, ran)
}
