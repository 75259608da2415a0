package host

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"
)

// A candidate stands for the node. Its work takes windDown to stop.
type candidate struct {
	stop    context.CancelFunc
	working atomic.Bool
	result  chan error
}

func stand(t *testing.T, client *fake.Clientset, windDown time.Duration, atWork *atomic.Int32) *candidate {
	p := testProvider(t, idleBackend{}, client, Config{LeaderElection: &LeaderElection{}})
	ctx, stop := context.WithCancel(t.Context())
	c := &candidate{stop: stop, result: make(chan error, 1)}
	go func() {
		c.result <- p.lead(ctx, func(ctx context.Context) error {
			assert.EqualValues(t, 1, atWork.Add(1), "two work at once")
			c.working.Store(true)
			<-ctx.Done()
			time.Sleep(windDown)
			atWork.Add(-1)
			return nil
		})
	}()
	synctest.Wait()
	return c
}

func TestALeaderHandsOverOnlyOnceItHasStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var atWork atomic.Int32
		client := newCluster("v1.34.3")
		leader, next := stand(t, client, time.Minute, &atWork), stand(t, client, 0, &atWork)
		leader.stop()
		assert.NoError(t, <-leader.result)
		time.Sleep(5 * time.Second) // A third of the Lease's duration.
		assert.True(t, next.working.Load())
		next.stop()
		assert.NoError(t, <-next.result)
	})
}

func TestALeaderThatIsCutOffStopsBeforeTheNextStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var atWork atomic.Int32
		var cutOff atomic.Bool
		var first string
		client := newCluster("v1.34.3")
		client.PrependReactor("*", "leases", func(action k8stesting.Action) (bool, runtime.Object, error) {
			write, ok := action.(k8stesting.CreateAction)
			if !ok {
				return false, nil, nil
			}
			holder := *write.GetObject().(*coordinationv1.Lease).Spec.HolderIdentity
			if first == "" {
				first = holder
			}
			return cutOff.Load() && (holder == first || holder == ""), nil, errors.New("no route")
		})
		leader, next := stand(t, client, time.Second, &atWork), stand(t, client, 0, &atWork)
		time.Sleep(time.Minute)
		assert.False(t, next.working.Load())

		cutOff.Store(true)
		assert.ErrorContains(t, <-leader.result, "could not be renewed")
		time.Sleep(15 * time.Second)
		assert.True(t, next.working.Load())
		next.stop()
		assert.NoError(t, <-next.result)
	})
}
