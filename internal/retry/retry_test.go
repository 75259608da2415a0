package retry

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// tries returns when each try began, on synctest's clock, if all fail with err.
func tries(ctx context.Context, p backend.RetryPolicy, err error) (times []time.Duration, last error) {
	start := time.Now()
	last = Run(ctx, p, func(context.Context) error {
		times = append(times, time.Since(start))
		return err
	})
	return times, last
}

func TestOnlyWhatCanSucceedIsRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for kind, want := range map[podbridge.Kind]int{
			podbridge.ErrTransient: 5, podbridge.ErrInvalid: 1, podbridge.ErrDenied: 1, podbridge.ErrNotFound: 1, podbridge.ErrNoCapacity: 1,
		} {
			failure := podbridge.Errorf(kind, "no")
			times, err := tries(t.Context(), backend.RetryPolicy{}, failure)
			assert.Len(t, times, want, kind)
			assert.Same(t, failure, err, "the error stays outermost")
		}
	})
}

func TestDelaysGrowWithJitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, busy := backend.RetryPolicy{MinDelay: time.Second, MaxDelay: 4 * time.Second}, podbridge.Errorf(podbridge.ErrTransient, "busy")
		first, _ := tries(t.Context(), p, busy)
		for i, want := range []float64{1, 2, 4, 4} {
			assert.InEpsilon(t, want, (first[i+1] - first[i]).Seconds(), 0.501)
		}
		second, _ := tries(t.Context(), p, busy)
		assert.NotEqual(t, first, second)
	})
}

func TestRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		after := func(d time.Duration) error { return &podbridge.Error{Kind: podbridge.ErrTransient, RetryAfter: d} }
		times, _ := tries(t.Context(), backend.RetryPolicy{Attempts: 2}, after(20*time.Second))
		assert.Equal(t, []time.Duration{0, 20 * time.Second}, times)
		times, _ = tries(t.Context(), backend.RetryPolicy{}, after(time.Hour))
		assert.Len(t, times, 1)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		times, _ = tries(ctx, backend.RetryPolicy{}, after(20*time.Second))
		assert.Len(t, times, 1)
		require.NoError(t, ctx.Err(), "a wait that can't end in time is not begun")
	})
}

func TestAHangIsTriedAgainUntilTheContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 45*time.Second)
		defer cancel()
		calls := 0
		err := Run(ctx, backend.RetryPolicy{}, func(ctx context.Context) error {
			calls++
			<-ctx.Done()
			return ctx.Err()
		})
		assert.Equal(t, 2, calls)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, podbridge.ErrTransient, podbridge.KindOf(err))
	})
}

func TestPoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		require.NoError(t, Poll(t.Context(), backend.RetryPolicy{}, func(context.Context) (bool, error) {
			calls++
			return calls == 20, nil
		}))
		assert.Equal(t, 20, calls)

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.ErrorIs(t, Poll(ctx, backend.RetryPolicy{}, func(context.Context) (bool, error) { return false, nil }), context.DeadlineExceeded)
	})
}
