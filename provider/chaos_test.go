package provider_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/provider"
	"github.com/podbridge/podbridge/status"
)

// dice is a seeded source of chance for many goroutines.
type dice struct {
	mu   sync.Mutex
	rand *rand.Rand
}

func (d *dice) roll(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.rand.IntN(n)
}

// unreliable makes a call slow, at times for longer than the settle time, or fails it.
func (d *dice) unreliable(ctx context.Context, uid types.UID) error {
	longest := 2 * time.Second
	if d.roll(20) == 0 {
		longest = 2 * settle
	}
	if err := take(time.Duration(1+d.roll(int(longest.Milliseconds())))*time.Millisecond)(ctx, uid); err != nil || d.roll(5) > 0 {
		return err
	}
	return failWith(podbridge.ErrTransient)(ctx, uid)
}

// A chaos is a rig whose users, containers and provider act at random.
type chaos struct {
	*rig
	dice *dice
	uids []types.UID
}

func (c *chaos) act() {
	name := fmt.Sprint("pod-", c.dice.roll(6))
	pod := c.pod(name)
	switch roll := c.dice.roll(20); {
	case pod == nil || roll < 2:
		uid := types.UID(fmt.Sprint("uid-", len(c.uids)))
		c.uids = append(c.uids, uid)
		c.create(newPod(name, withUID(uid)))
	case roll < 4:
		c.delete(name, int64(c.dice.roll(30)))
	case roll < 6:
		c.remove(name)
		if known, err := c.GetPod(c.t.Context(), "team", name); err == nil {
			require.NoError(c.t, c.DeletePod(c.t.Context(), known))
		}
	case roll < 7:
		c.update(name, withDeadline(int64(1+c.dice.roll(60))))
	case roll < 8:
		c.restart()
	case roll < 13:
		c.fake.change(pod.UID, exitWith(int32(c.dice.roll(2))))
	}
}

func (c *chaos) restart() {
	c.start()
	_, _ = c.GetPods(c.t.Context())
	for i := range 6 {
		if pod := c.pod(fmt.Sprint("pod-", i)); pod != nil && !finished(pod) {
			require.NoError(c.t, c.UpdatePod(c.t.Context(), pod))
		}
	}
}

func finished(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

func (c *chaos) runs(uid types.UID) bool {
	return slices.Contains(c.fake.held(), uid) && c.fake.workload(uid).Observation.Outcome == status.Active
}

func (c *chaos) checkNotifications(phases map[types.UID]v1.PodPhase) {
	for _, pod := range c.takeSent() {
		assert.False(c.t, finished(pod) && c.runs(pod.UID), "%s is reported as finished while it runs", pod.UID)
		assert.NotEqual(c.t, provider.ReasonWorkloadLost, pod.Status.Reason, "%s was not lost", pod.UID)
		if before := phases[pod.UID]; before == v1.PodRunning && c.pod(pod.Name) != nil {
			assert.NotEqual(c.t, v1.PodPending, pod.Status.Phase, pod.UID)
		}
		phases[pod.UID] = pod.Status.Phase
	}
}

// checkEnd checks that the API server and the back end have come to agree.
func (c *chaos) checkEnd() {
	var wanted []types.UID
	for i := range 6 {
		pod := c.pod(fmt.Sprint("pod-", i))
		if pod == nil {
			continue
		}
		if pod.DeletionTimestamp == nil {
			wanted = append(wanted, pod.UID)
		}
		if !finished(pod) || c.runs(pod.UID) {
			assert.True(c.t, pod.Status.Phase == v1.PodRunning && c.runs(pod.UID), "%s is %s", pod.UID, pod.Status.Phase)
			assert.Nil(c.t, pod.Spec.ActiveDeadlineSeconds, pod.UID)
		}
	}
	assert.Subset(c.t, wanted, c.fake.held())
	for _, uid := range c.uids {
		assert.LessOrEqual(c.t, c.fake.timesRun(uid), 1, uid)
	}
}

func TestRandomLives(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			bubble(t, func(_ *testing.T, r *rig) {
				c := &chaos{rig: r, dice: &dice{rand: rand.New(rand.NewPCG(seed, 0))}}
				if seed%2 == 0 {
					r.withAbilities()
				}
				for _, op := range everyCall {
					r.fake.hookBefore(c.dice.unreliable, op)
					r.fake.hookAfter(c.dice.unreliable, op)
				}
				r.withLister()
				c.restart()
				phases := map[types.UID]v1.PodPhase{}
				for range 150 {
					c.act()
					pass(time.Duration(c.dice.roll(4000)) * time.Millisecond)
					c.checkNotifications(phases)
				}
				pass(10 * time.Minute)
				c.checkNotifications(phases)
				c.checkEnd()
			})
		})
	}
}
