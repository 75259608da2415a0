package provider

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestQueueMergesAddsAndNeverOverlapsAKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int64
		finish := make(chan struct{})
		q := newQueue[string]()
		q.add("a")
		q.add("a")
		go q.run(t.Context(), 4, 4, func(context.Context, string) {
			runs.Add(1)
			<-finish
		})
		synctest.Wait()
		q.add("a")
		q.add("a")
		time.Sleep(time.Minute)
		assert.EqualValues(t, 1, runs.Load())

		close(finish)
		synctest.Wait()
		assert.EqualValues(t, 2, runs.Load())
	})
}

func TestQueueLetsSlowJobsGiveUpTheirPlacesUpToALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int64
		q := newQueue[int]()
		for i := range 10 {
			q.add(i)
		}
		go q.run(t.Context(), 4, 9, func(ctx context.Context, _ int) {
			started.Add(1)
			<-ctx.Done()
		})
		for _, want := range []int{4, 8, 9, 9} {
			synctest.Wait()
			assert.EqualValues(t, want, started.Load())
			time.Sleep(patience)
		}
	})
}
