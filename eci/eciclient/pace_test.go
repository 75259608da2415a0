package eciclient_test

import (
	"context"
	"math"
	"net/http"
	"net/url"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/eci/eciclient"
	"github.com/podbridge/podbridge/eci/ecitest"
)

func TestNodesThatShareAnAccountStayWithinItsQuota(t *testing.T) {
	for share, throttled := range map[float64]bool{0.5: false, math.Inf(1): true} {
		synctest.Test(t, func(t *testing.T) {
			server := ecitest.New(ecitest.Options{Quotas: true})
			var nodes sync.WaitGroup
			for range 2 {
				client := connectInProcess(t, server, func(c *eciclient.Config) { c.RateShare = share })
				nodes.Go(func() {
					for range 300 {
						_, err := client.Capacity(t.Context())
						assert.NoError(t, err, "a throttled call waits for the next minute")
					}
				})
			}
			nodes.Wait()
			assert.Equal(t, throttled, server.Throttled() > 0)
		})
	}
}

func TestAThrottledPageIsAskedForAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := ecitest.New(ecitest.Options{})
		populate(t, server, 45)
		until := time.Now().Add(time.Minute)
		client := connectInProcess(t, intercept(server, func(w http.ResponseWriter, form url.Values, pass func(http.ResponseWriter)) {
			if form.Has("NextToken") && time.Now().Before(until) {
				respond(http.StatusBadRequest, eciError("Throttling", ""))(w, nil)
				return
			}
			pass(w)
		}))
		throttles := 0
		all, err := client.List(backend.WithTrace(t.Context(), backend.Trace{OnThrottle: func() { throttles++ }}))
		require.NoError(t, err)
		assert.Len(t, all, 45)
		assert.Equal(t, 3+1, server.Calls(describe), "one for each page, and one for the old provider's groups")
		assert.Positive(t, throttles)

		until = time.Now().Add(time.Hour)
		_, err = client.List(t.Context())
		var failure *podbridge.Error
		require.ErrorAs(t, err, &failure)
		assert.Equal(t, backend.ReasonThrottled, failure.Reason)
	})
}

func TestGetsThatComeTogetherShareCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := ecitest.New(ecitest.Options{})
		populate(t, server, 101)
		client := connectInProcess(t, server)
		all, err := client.List(t.Context())
		require.NoError(t, err)
		calls := server.Calls(describe)

		var gets sync.WaitGroup
		for i, want := range all {
			gets.Go(func() {
				// Every other caller gives up, which the rest must not notice.
				ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond+time.Duration(i%2)*time.Minute)
				defer cancel()
				got, err := client.Get(ctx, want.Identity)
				if i%2 == 0 {
					assert.ErrorIs(t, err, context.DeadlineExceeded)
				} else {
					assert.Equal(t, want, got)
				}
			})
		}
		gets.Wait()
		time.Sleep(time.Second)
		assert.Equal(t, 1+100/20, server.Calls(describe)-calls)
	})
}

func TestManyDeletesStayWithinTheQuotas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := ecitest.New(ecitest.Options{Quotas: true, DeleteLag: 2})
		populate(t, server, 600)
		client := connectInProcess(t, server, func(c *eciclient.Config) { c.RateShare = 0.5 })
		all, err := client.List(t.Context())
		require.NoError(t, err)
		began := time.Now()
		var deletes sync.WaitGroup
		for _, w := range all {
			deletes.Go(func() { assert.NoError(t, client.Delete(t.Context(), w.Identity, backend.DeleteOptions{})) })
		}
		deletes.Wait()
		assert.Less(t, time.Since(began), 90*time.Second, "1.25 times what 500 a minute take")
		assert.Empty(t, server.IDs(""))
		assert.Zero(t, server.Throttled())
	})
}
