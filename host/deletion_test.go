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
)

// terminating returns a copy of a pod as an API server marks it for deletion.
func terminating(pod *v1.Pod, at time.Time, grace int64) *v1.Pod {
	pod = pod.DeepCopy()
	pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = ptr.To(metav1.NewTime(at.Add(time.Duration(grace)*time.Second))), &grace
	return pod
}

func TestForced(t *testing.T) {
	now := time.Now()
	pending, running, finished := testPod("pod"), testPod("pod"), testPod("pod")
	running.Status.ContainerStatuses = []v1.ContainerStatus{{State: v1.ContainerState{Running: &v1.ContainerStateRunning{}}}}
	finished.Status.Phase = v1.PodSucceeded
	for name, c := range map[string]struct {
		before, after *v1.Pod
		want          bool
	}{
		"no deletion":                 {running, running, false},
		"graceful":                    {running, terminating(running, now, 30), false},
		"at once":                     {running, terminating(running, now, 0), true},
		"at once, while initializing": {pending, terminating(pending, now, 0), true},
		"during the grace period":     {terminating(running, now, 30), terminating(running, now, 0), true},
		"at the deadline":             {terminating(running, now.Add(-time.Minute), 60), terminating(running, now, 0), false},
		"removed while initializing":  {terminating(pending, now, 30), terminating(pending, now, 0), false},
		"finished":                    {finished, terminating(finished, now, 0), false},
	} {
		assert.Equal(t, c.want, forced(c.before, c.after, now), name)
	}
}

// deletingBackend has no workload, and passes on the options of each Delete.
type deletingBackend struct {
	idleBackend
	deletes chan backend.DeleteOptions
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
