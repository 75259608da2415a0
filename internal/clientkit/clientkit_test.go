package clientkit_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/plan"
)

type request = map[string]string

func TestCreation(t *testing.T) {
	pod := &v1.Pod{Spec: v1.PodSpec{Containers: []v1.Container{{Name: "a", Image: "a", Env: []v1.EnvVar{{Name: "A", Value: "hunter2"}}}}}}
	p, err := plan.New(pod, plan.Options{Node: plan.Node{Name: "ours"}, EnvResolved: true})
	require.NoError(t, err)
	failing := func(err error) func(request) error { return func(request) error { return err } }
	for name, tc := range map[string]struct {
		node   string
		mutate func(request) error
		want   podbridge.Kind
	}{
		"another node's pod":       {"theirs", failing(nil), podbridge.ErrInvalid},
		"a hook that fails":        {"ours", failing(errors.New("no hunter2")), podbridge.ErrInvalid},
		"a hook that may recover":  {"ours", failing(podbridge.Errorf(podbridge.ErrTransient, "away")), podbridge.ErrTransient},
		"a hook that drops labels": {"ours", func(r request) error { clear(r); return nil }, podbridge.ErrInvalid},
		"a hook that adds a label": {"ours", func(r request) error { r["more"] = ""; return nil }, podbridge.ErrNoCapacity},
	} {
		_, err := clientkit.Creation[request]{
			Backend: "test", Node: tc.node,
			Translate: func(*plan.Plan) (request, []podbridge.Finding, error) { return request{"label": ""}, nil, nil },
			Mutate:    func(_ podbridge.Identity, r request) error { return tc.mutate(r) },
			Address:   func(r request) map[string]string { return r },
			Send: func(context.Context, request) error {
				return podbridge.Errorf(podbridge.ErrNoCapacity, "no room for hunter2")
			},
		}.Run(t.Context(), p)
		assert.Equal(t, tc.want, podbridge.KindOf(err), name)
		assert.NotContains(t, err.Error(), "hunter2", name)
	}
}

func TestALockHoldsUpOnlyItsOwnPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks clientkit.Locks
		unlock, err := locks.Lock(t.Context(), podbridge.Identity{Name: "a"})
		require.NoError(t, err)
		_, err = locks.Lock(t.Context(), podbridge.Identity{Name: "b"})
		require.NoError(t, err)

		start := time.Now()
		time.AfterFunc(time.Second, unlock)
		_, err = locks.Lock(t.Context(), podbridge.Identity{Cluster: "default", Name: "a"})
		require.NoError(t, err)
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestAPacerKeepsEveryMinuteWithinTheQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const quota = 100
		pacer, calls := clientkit.NewPacer(quota, 10), []time.Time{}
		for range 3 * quota {
			require.NoError(t, pacer.Wait(t.Context()))
			calls = append(calls, time.Now())
		}
		for i, call := range calls[quota:] {
			assert.GreaterOrEqual(t, call.Sub(calls[i]), time.Minute)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		assert.True(t, retry.Throttled(pacer.Wait(ctx)))
	})
}
