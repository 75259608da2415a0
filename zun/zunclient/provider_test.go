package zunclient_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
	"github.com/podbridge/podbridge/zun/zuntest"
)

// A host is a provider on a cloud, with the pods as an API server would hold them.
type host struct {
	*provider.Provider
	t      *testing.T
	stored sync.Map
}

func (c *cloud) startHost(policy podbridge.Policy, sources plan.Sources) *host {
	h := &host{t: c.t}
	var err error
	h.Provider, err = provider.New(c.client(), provider.Config{
		Policy: policy, Source: provider.StaticSource(sources), PollInterval: 20 * time.Millisecond, BackOff: 20 * time.Millisecond,
		Pods: func(_, name string) (*v1.Pod, error) {
			if pod, found := h.stored.Load(name); found {
				return pod.(*v1.Pod), nil
			}
			return nil, podbridge.Errorf(podbridge.ErrNotFound, "no pod %s", name)
		},
	})
	require.NoError(c.t, err)
	ctx, cancel := context.WithCancel(c.t.Context())
	h.NotifyPods(ctx, func(pod *v1.Pod) { h.stored.Store(pod.Name, pod) })
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(c.t, h.Run(ctx)) })
	c.t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	return h
}

func (h *host) add(p *testPod) {
	h.stored.Store(p.pod.Name, p.pod)
	require.NoError(h.t, h.CreatePod(h.t.Context(), p.pod))
}

func (h *host) await(p *testPod, done func(v1.PodStatus) bool) (st v1.PodStatus) {
	h.t.Helper()
	require.EventuallyWithT(h.t, func(t *assert.CollectT) {
		pod, _ := h.stored.Load(p.pod.Name)
		st = pod.(*v1.Pod).Status
		assert.True(t, done(st), "%+v", st)
	}, time.Minute, 5*time.Millisecond)
	return st
}

func inPhase(phase v1.PodPhase) func(v1.PodStatus) bool {
	return func(st v1.PodStatus) bool { return st.Phase == phase }
}

func isReady(st v1.PodStatus) bool {
	return len(st.ContainerStatuses) > 0 && st.ContainerStatuses[0].Ready
}

func TestARunningCapsuleIsAdoptedWithoutTheWaiver(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	old, next := podWith(t, "old", ""), podWith(t, "next", "")
	for _, p := range []*testPod{old, next} {
		p.pod.Spec.Containers = append(p.pod.Spec.Containers, v1.Container{Name: "second", Image: "app:1"})
	}
	old.opts.Policy = allowCapsules
	c.run(old)
	before := c.Capsules()

	h := c.startHost(podbridge.Policy{}, plan.Sources{})
	h.add(old)
	h.add(next)
	h.await(next, func(st v1.PodStatus) bool { return st.Reason == provider.ReasonRefused })
	h.await(old, isReady)
	assert.Equal(t, before, c.Capsules())
}

func TestAFinishedPodMakesRoomInTheQuota(t *testing.T) {
	c := newCloud(t, zuntest.Options{Quota: map[string]int{"containers": 1}})
	h := c.startHost(podbridge.Policy{}, plan.Sources{})
	job, next := podWith(t, "job", "", "restartPolicy: OnFailure"), podWith(t, "next", "")
	h.add(job)
	h.await(job, isReady)
	require.NoError(t, c.ExitPlain(job.name, 0))
	h.await(job, inPhase(v1.PodSucceeded))

	h.add(next)
	h.await(next, isReady)
	assert.Equal(t, next.name, c.only().Name)
	h.await(job, inPhase(v1.PodSucceeded))
}

func TestAHookWhoseResultIsLostRunsOnce(t *testing.T) {
	var runs atomic.Int32
	c := newCloud(t, zuntest.Options{ReplyTimeout: time.Millisecond, Exec: func(string, []string) zuntest.ExecResult {
		runs.Add(1)
		return zuntest.ExecResult{Output: "\xff"}
	}})
	h := c.startHost(podbridge.Policy{}, plan.Sources{})
	p := podWith(t, "web", "lifecycle: {postStart: {exec: {command: [migrate]}}}")
	h.add(p)
	h.await(p, isReady)
	assert.Equal(t, []int{1, 1}, []int{int(runs.Load()), c.only().Runs})
}

func TestAMessageFromTheLogArrivesUnchanged(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	flags := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "flags"}, StringData: map[string]string{"SHARD": "1", "USE_TLS": "true"}}
	h := c.startHost(podbridge.Policy{Allow: []string{"SecretExposed"}}, plan.Sources{Secrets: []*v1.Secret{flags}})
	p := podWith(t, "job", "envFrom: [{secretRef: {name: flags}}], terminationMessagePolicy: FallbackToLogsOnError", neverRestarts)
	h.add(p)
	h.await(p, isReady)
	const message = `{"done":true,"rows":1}`
	require.NoError(t, c.WriteLog(p.name, message))
	require.NoError(t, c.ExitPlain(p.name, 1))
	assert.Equal(t, message, h.await(p, inPhase(v1.PodFailed)).ContainerStatuses[0].State.Terminated.Message)
}
