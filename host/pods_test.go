package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/podbridge/podbridge"
)

var podsResource = v1.SchemeGroupVersion.WithResource("pods")

// A podRig is a pod controller between a fake cluster and a broker that goes by names. The
// broker stops a pod only when the test says so.
type podRig struct {
	lifecycle
	client *fake.Clientset
	// away makes the cluster refuse writes, and doubt makes the Lease not live.
	away, doubt atomic.Bool
	notify      func(*v1.Pod)
	admit       func(context.Context, *v1.Pod) error

	mu    sync.Mutex
	held  map[string]*v1.Pod
	calls []string
}

func newPodRig(t *testing.T, pods ...*v1.Pod) *podRig {
	r := &podRig{client: newCluster("v1.34.3"), held: map[string]*v1.Pod{}}
	r.client.PrependReactor("*", "pods", func(action k8stesting.Action) (bool, runtime.Object, error) {
		return r.away.Load() && action.GetVerb() != "list", nil, errors.New("no route")
	})
	for _, pod := range pods {
		require.NoError(t, r.client.Tracker().Add(pod))
	}
	return r
}

func (r *podRig) start(t *testing.T) *podRig {
	c := &podController{
		caches: newCaches(r.client, "virtual"), provider: r, remote: true, admit: r.admit,
		warn: func(*v1.Pod, string, string) {}, logger: slog.New(slog.DiscardHandler),
		lease: func() error {
			if r.doubt.Load() {
				return errLeaseNotLive
			}
			return nil
		},
	}
	require.NoError(t, c.caches.start(t.Context()))
	go func() { assert.NoError(t, c.run(t.Context())) }()
	synctest.Wait()
	return r
}

func (r *podRig) note(call string, pod *v1.Pod) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, call+" "+string(pod.UID))
	if call == "create" {
		r.held[pod.Name] = pod
	}
	return nil
}

func (r *podRig) CreatePod(_ context.Context, pod *v1.Pod) error     { return r.note("create", pod) }
func (r *podRig) UpdatePod(_ context.Context, pod *v1.Pod) error     { return r.note("update", pod) }
func (r *podRig) DeletePod(_ context.Context, pod *v1.Pod) error     { return r.note("delete", pod) }
func (r *podRig) NotifyPods(_ context.Context, notify func(*v1.Pod)) { r.notify = notify }

func (r *podRig) GetPod(_ context.Context, _, name string) (*v1.Pod, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if pod := r.held[name]; pod != nil {
		return pod, nil
	}
	return nil, podbridge.ErrNotFound
}

func (r *podRig) GetPods(context.Context) (pods []*v1.Pod, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, pod := range r.held {
		pods = append(pods, pod)
	}
	return pods, nil
}

func (r *podRig) stopped(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.held, name)
}

func (r *podRig) called() []string {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.calls
}

func (r *podRig) change(t *testing.T, pod *v1.Pod) {
	require.NoError(t, r.client.Tracker().Update(podsResource, pod, pod.Namespace))
	synctest.Wait()
}

// after returns the cluster's pod once the time has passed, or nil.
func (r *podRig) after(d time.Duration, name string) *v1.Pod {
	time.Sleep(d)
	synctest.Wait()
	object, _ := r.client.Tracker().Get(podsResource, "default", name)
	pod, _ := object.(*v1.Pod)
	return pod
}

func inPhase(pod *v1.Pod, phase v1.PodPhase) *v1.Pod {
	pod = pod.DeepCopy()
	pod.Status.Phase = phase
	return pod
}

func TestAPodStaysUntilItHasStopped(t *testing.T) {
	for _, phase := range []v1.PodPhase{v1.PodPending, v1.PodRunning, v1.PodFailed} {
		synctest.Test(t, func(t *testing.T) {
			pod := testPod("pod")
			r := newPodRig(t, pod).start(t)
			r.change(t, terminating(inPhase(pod, phase), time.Now(), 30))
			assert.NotNil(t, r.after(10*time.Minute, "pod"), phase)
			assert.Equal(t, []string{"create pod", "delete pod"}, r.called())

			r.stopped("pod")
			assert.Nil(t, r.after(maxRetryDelay, "pod"), phase)
			assert.Len(t, r.called(), 2)
		})
	}
}

func TestStoppedPodsGoAfterALongOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pods []*v1.Pod
		for i := range workers + 1 {
			pods = append(pods, terminating(testPod(fmt.Sprint("pod-", i)), time.Now(), 3600))
		}
		r := newPodRig(t, pods...)
		r.away.Store(true)
		r.start(t)
		assert.NotNil(t, r.after(10*time.Minute, "pod-0"))
		r.away.Store(false)
		time.Sleep(maxRetryDelay)
		for _, pod := range pods {
			assert.Nil(t, r.after(0, pod.Name))
		}
	})
}

func TestAPodThatStoppedWhileNobodyWatchedGetsALastStatusAndGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newPodRig(t, terminating(inPhase(testPod("pod"), v1.PodRunning), time.Now(), 3600)).start(t)
		assert.Nil(t, r.after(0, "pod"))
		actions := r.client.Actions()
		assert.True(t, finished(actions[len(actions)-2].(k8stesting.UpdateAction).GetObject().(*v1.Pod)))
	})
}

// After a broken watch, an informer shows a deletion and a creation as one update.
func TestANamesakeWithAnEqualSpecStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := testPod("pod"), testPod("pod")
		second.UID = "second"
		r := newPodRig(t, first).start(t)
		r.change(t, second)
		calls := r.called()
		assert.Equal(t, "delete pod", calls[1])
		assert.Equal(t, "create second", calls[len(calls)-1])

		r.notify(inPhase(first, v1.PodFailed))
		assert.Empty(t, r.after(0, "pod").Status.Phase, "the first pod's status is not the second's")
	})
}

func TestOnlyChangesThatMatterReachTheProvider(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pod := testPod("pod")
		r := newPodRig(t, pod, inPhase(testPod("done"), v1.PodSucceeded))
		r.held["orphan"] = testPod("orphan")
		r.start(t).change(t, inPhase(pod, v1.PodRunning))
		assert.ElementsMatch(t, []string{"create pod", "delete orphan"}, r.called())
		pod.Labels = map[string]string{"a": "b"}
		r.change(t, pod)
		assert.Equal(t, []string{"update pod"}, r.called()[2:])
	})
}

func TestNothingIsWrittenWhileTheLeaseIsInDoubt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pod := testPod("pod")
		r := newPodRig(t, pod)
		r.doubt.Store(true)
		r.start(t).notify(inPhase(pod, v1.PodRunning))
		assert.Empty(t, r.after(time.Minute, "pod").Status.Phase)
		assert.Empty(t, r.called())
		r.doubt.Store(false)
		assert.Equal(t, v1.PodRunning, r.after(maxRetryDelay, "pod").Status.Phase)
		assert.Equal(t, []string{"create pod"}, r.called())
	})
}

func TestAStatusUndoesNothingOfOthers(t *testing.T) {
	condition := func(kind v1.PodConditionType, status v1.ConditionStatus) v1.PodCondition {
		return v1.PodCondition{Type: kind, Status: status}
	}
	stored := testPod("pod")
	stored.Labels = map[string]string{"release": "new"}
	stored.Spec.ReadinessGates = []v1.PodReadinessGate{{ConditionType: "gate"}, {ConditionType: "unset"}}
	stored.Status.Conditions = []v1.PodCondition{
		condition("gate", "True"), condition(v1.DisruptionTarget, "True"), condition(v1.ContainersReady, "False"), condition(v1.PodResizePending, "True"),
	}
	written := withStatus(stored, v1.PodStatus{Conditions: []v1.PodCondition{condition(v1.ContainersReady, "True"), condition("gate", "False")}})
	assert.Equal(t, stored.ObjectMeta, written.ObjectMeta)
	assert.Equal(t, []v1.PodCondition{
		condition(v1.ContainersReady, "True"), condition("gate", "True"), condition(v1.DisruptionTarget, "True"),
	}, written.Status.Conditions)
}

func TestABrokerTakesOnlyTheClustersPods(t *testing.T) {
	client, ours, theirs := newCluster("v1.34.3"), testPod("ours"), testPod("theirs")
	theirs.Spec.NodeName = "other"
	require.NoError(t, errors.Join(client.Tracker().Add(ours), client.Tracker().Add(theirs)))
	p := testProvider(t, idleBackend{}, client, Config{})
	broker := boundPods{p.local, p.caches}

	namesake := testPod("ours")
	namesake.UID = "made-up"
	for _, pod := range []*v1.Pod{testPod("made-up"), testPod("theirs"), namesake} {
		assert.ErrorIs(t, broker.CreatePod(t.Context(), pod), podbridge.ErrRefused, pod.UID)
		assert.ErrorIs(t, broker.UpdatePod(t.Context(), pod), podbridge.ErrRefused, pod.UID)
	}
	altered := testPod("ours")
	altered.Spec.Containers[0].Image = "altered"
	require.NoError(t, broker.CreatePod(t.Context(), altered))
	require.NoError(t, p.caches.pods.Informer().GetStore().Add(ours))
	held, err := broker.GetPod(t.Context(), "default", "ours")
	require.NoError(t, err)
	assert.Equal(t, ours.Spec, held.Spec)
	assert.ErrorIs(t, broker.DeletePod(t.Context(), terminating(p.caches.pod(cache.MetaObjectToName(ours)), time.Now(), 0)), podbridge.ErrRefused)
}
