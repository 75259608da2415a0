package web_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/test/rig/faultproxy"
	"github.com/podbridge/podbridge/web"
)

// faultHost plays a kubelet: it repeats what fails, and checks all that it is told.
type faultHost struct {
	t *testing.T
	*web.Watcher
	broker *memory
	seen   sync.Map // From a pod's name to a channel of its phases.
}

func (h *faultHost) check(err error) {
	assert.ErrorIs(h.t, err, podbridge.ErrTransient)
	assert.NotRegexp(h.t, "pa55|"+token, err.Error())
}

func (h *faultHost) insist(ctx context.Context, call func() error) error {
	for {
		err := call()
		if ctx.Err() != nil || !errors.Is(err, podbridge.ErrTransient) {
			return err
		}
		h.check(err)
	}
}

func (h *faultHost) lifetime(ctx context.Context, name string) error {
	pod, phases := newPod(name), make(chan v1.PodPhase, 10)
	h.seen.Store(name, phases)
	expect := func(want v1.PodPhase) error {
		select {
		case got := <-phases:
			assert.Equal(h.t, want, got, name)
		case <-ctx.Done():
		}
		return ctx.Err()
	}
	if err := h.insist(ctx, func() error { return h.CreatePod(ctx, pod) }); err != nil {
		return err
	}
	err := errors.Join(expect(v1.PodRunning), h.insist(ctx, func() error {
		status, err := h.GetPodStatus(ctx, pod.Namespace, name)
		if err == nil {
			assert.Equal(h.t, v1.PodRunning, status.Phase)
		}
		return err
	}))
	if err != nil {
		return err
	}
	h.broker.setPhase(name, v1.PodSucceeded)
	if err := expect(v1.PodSucceeded); err != nil {
		return err
	}
	if err := h.insist(ctx, func() error { return h.DeletePod(ctx, pod) }); !errors.Is(err, podbridge.ErrNotFound) {
		return err
	}
	return nil
}

func TestAThousandLifetimesOnABadNetwork(t *testing.T) {
	const lifetimes = 1000
	host := &faultHost{t: t, broker: newMemory()}
	proxy := faultproxy.Start(handlerOf(t, host.broker), faultproxy.Options{Seed: 1, Rate: 0.2, Hang: 20 * time.Millisecond})
	defer proxy.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	host.Watcher = newClient(t, web.Config{
		URL: proxy.URL, Token: token, HTTPClient: proxy.Client(),
		Retry: backend.RetryPolicy{Attempts: 2, MaxDelay: time.Millisecond},
	}).Watch(web.WatchOptions{Interval: 2 * time.Millisecond, OnError: host.check})
	host.NotifyPods(ctx, func(pod *v1.Pod) {
		phases, _ := host.seen.Load(pod.Name)
		phases.(chan v1.PodPhase) <- pod.Status.Phase
	})

	var group errgroup.Group
	group.SetLimit(100)
	for i := range lifetimes {
		group.Go(func() error { return host.lifetime(ctx, fmt.Sprint("pod-", i)) })
	}
	require.NoError(t, group.Wait())

	host.broker.locked(func() {
		assert.Empty(t, host.broker.pods)
		assert.Len(t, host.broker.starts, lifetimes)
		for uid, starts := range host.broker.starts {
			assert.Equal(t, 1, starts, uid)
		}
	})
	for _, fault := range proxy.Faults() {
		assert.Positive(t, proxy.Counts()[fault], fault)
	}
}
