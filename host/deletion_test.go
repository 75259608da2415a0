package host

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	k8stesting "k8s.io/client-go/testing"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
)

// terminating returns a copy of a pod as an API server marks it for deletion.
func terminating(pod *v1.Pod, at time.Time, grace int64) *v1.Pod {
	pod = pod.DeepCopy()
	pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = ptr.To(metav1.NewTime(at.Add(time.Duration(grace)*time.Second))), &grace
	return pod
}

// deletingBackend has no workload, and passes on the options of each Delete.
type deletingBackend struct {
	idleBackend
	deletes chan backend.DeleteOptions
}

func (deletingBackend) Create(context.Context, *plan.Plan) ([]podbridge.Finding, error) {
	return nil, podbridge.ErrNoCapacity
}

func (deletingBackend) Get(context.Context, podbridge.Identity) (backend.Workload, error) {
	return backend.Workload{}, podbridge.ErrNotFound
}

func (deletingBackend) List(context.Context) ([]backend.Workload, error) { return nil, nil }

func (b deletingBackend) Delete(ctx context.Context, _ podbridge.Identity, opts backend.DeleteOptions) error {
	select {
	case b.deletes <- opts:
	case <-ctx.Done():
	}
	return nil
}

func TestAForcedDeletionReachesTheBackEndThoughThePodGoesAtOnce(t *testing.T) {
	client, updates := newCluster("v1.34.3"), watch.NewFake()
	client.PrependWatchReactor("pods", k8stesting.DefaultWatchReactor(updates, nil))
	b := deletingBackend{deletes: make(chan backend.DeleteOptions)}
	p := testProvider(t, b, client, Config{})
	ended := make(chan error)
	go func() { ended <- p.Run(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-ended) })

	pod := testPod("pod")
	updates.Add(pod)
	require.Eventually(t, func() bool {
		_, err := p.GetPod(t.Context(), pod.Namespace, pod.Name)
		return err == nil
	}, time.Minute, 10*time.Millisecond)
	pod = terminating(pod, time.Now(), 0)
	updates.Modify(pod)
	updates.Delete(pod)
	select {
	case opts := <-b.deletes:
		assert.Equal(t, ptr.To(time.Duration(0)), opts.GracePeriod)
	case <-time.After(time.Minute):
		require.Fail(t, "the back end got no Delete")
	}
}
