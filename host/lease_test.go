package host

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	k8stesting "k8s.io/client-go/testing"
)

// versionLeases gives the fake an API server's check of resource versions.
func versionLeases(client *fake.Clientset) {
	version := 0
	client.PrependReactor("*", "leases", func(action k8stesting.Action) (bool, runtime.Object, error) {
		write, ok := action.(k8stesting.CreateAction)
		if !ok {
			return false, nil, nil
		}
		lease := write.GetObject().(*coordinationv1.Lease)
		stored, err := client.Tracker().Get(action.GetResource(), lease.Namespace, lease.Name)
		if err == nil && stored.(*coordinationv1.Lease).ResourceVersion != lease.ResourceVersion {
			return true, nil, apierrors.NewConflict(action.GetResource().GroupResource(), lease.Name, errors.New("changed"))
		}
		version++
		lease.ResourceVersion = strconv.Itoa(version)
		return false, nil, nil
	})
}

// A candidate stands for the node, over a link to the API server that can fail.
type candidate struct {
	coordinationclient.LeaseInterface
	lease                       *lease
	stop                        context.CancelFunc
	cutOff, losesAnswers, works atomic.Bool
	result                      chan error
}

var errNoRoute = errors.New("no route")

func (c *candidate) Get(ctx context.Context, name string, opts metav1.GetOptions) (*coordinationv1.Lease, error) {
	if c.cutOff.Load() {
		return nil, errNoRoute
	}
	return c.LeaseInterface.Get(ctx, name, opts)
}

func (c *candidate) Update(ctx context.Context, lease *coordinationv1.Lease, opts metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	if c.cutOff.Load() {
		return nil, errNoRoute
	}
	written, err := c.LeaseInterface.Update(ctx, lease, opts)
	if c.losesAnswers.Load() {
		return nil, errNoRoute
	}
	return written, err
}

// stand starts a candidate whose work takes windDown to stop.
func stand(t *testing.T, client *fake.Clientset, windDown time.Duration) *candidate {
	cfg := &Config{Logger: slog.New(slog.DiscardHandler)}
	cfg.Provider.Node.Name = "virtual"
	require.NoError(t, cfg.complete())
	ctx, stop := context.WithCancel(t.Context())
	c := &candidate{lease: newLease(client, kubeletLease, cfg), stop: stop, result: make(chan error, 1)}
	c.LeaseInterface, c.lease.client = c.lease.client, c
	go func() {
		c.result <- c.lease.hold(ctx, func(ctx context.Context) error {
			c.works.Store(true)
			<-ctx.Done()
			time.Sleep(windDown)
			c.works.Store(false)
			return nil
		})
	}()
	synctest.Wait()
	return c
}

func (c *candidate) live() bool { return c.lease.check() == nil }

// pass lets time go by, and checks that the two are never sure of the Lease at once.
func pass(t *testing.T, d time.Duration, a, b *candidate) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(250 * time.Millisecond) {
		require.False(t, a.live() && b.live(), "both may write")
	}
}

func TestALeaderHandsOverOnlyOnceItHasStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := newCluster("v1.34.3")
		leader, next := stand(t, client, time.Minute), stand(t, client, 0)
		leader.stop()
		pass(t, 59*time.Second, leader, next)
		assert.False(t, next.works.Load())
		assert.NoError(t, <-leader.result)
		pass(t, 3*time.Second, leader, next)
		assert.True(t, next.works.Load(), "it need not wait for the Lease to run out")
	})
}

func TestALeaderThatIsCutOffPausesAndEndsOnceItIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := newCluster("v1.34.3")
		leader, next := stand(t, client, 0), stand(t, client, 0)
		pass(t, time.Minute, leader, next)
		assert.True(t, leader.live())

		leader.cutOff.Store(true)
		pass(t, 20*time.Second, leader, next)
		assert.True(t, next.live())
		leader.cutOff.Store(false)
		pass(t, 5*time.Second, leader, next)
		assert.ErrorContains(t, <-leader.result, "another process has taken it")
		assert.True(t, next.live())
	})
}

func TestAnOutageOnlyPausesTheLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := newCluster("v1.34.3")
		leader, next := stand(t, client, 0), stand(t, client, 0)
		for _, faults := range [][]*atomic.Bool{{&leader.cutOff, &next.cutOff}, {&leader.losesAnswers, &next.cutOff}} {
			for _, away := range []bool{true, false} {
				for _, fault := range faults {
					fault.Store(away)
				}
				pass(t, 10*time.Minute, leader, next)
				assert.Equal(t, !away, leader.live())
				assert.True(t, leader.works.Load())
				assert.False(t, next.works.Load())
			}
		}
	})
}

func TestDeletingTheLeaseLetsNoSecondProcessIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := newCluster("v1.34.3")
		leader, next := stand(t, client, 0), stand(t, client, 0)
		require.NoError(t, leader.Delete(t.Context(), "podbridge-virtual", metav1.DeleteOptions{}))
		pass(t, time.Minute, leader, next)
		assert.True(t, leader.live())
	})
}
