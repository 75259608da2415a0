package provider_test

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
)

func TestBadSettingsAreNamed(t *testing.T) {
	node := plan.Node{Name: "node"}
	for want, cfg := range map[string]provider.Config{
		"Node.Name":    {},
		"node.ip":      {Node: plan.Node{Name: "node", IP: "localhost"}},
		"PollInterval": {Node: node, PollInterval: -1},
		"BackOff":      {Node: node, BackOff: -1},
		"SettleTime":   {Node: node, SettleTime: -1},
		"Workers":      {Node: node, Workers: -1},
		"spec.nothing": {Node: node, Policy: podbridge.Policy{Allow: []string{"spec.nothing"}}},
	} {
		_, err := provider.New(newFake(), cfg)
		assert.ErrorIs(t, err, podbridge.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
	_, err := provider.New(nil, provider.Config{Node: node})
	assert.ErrorIs(t, err, podbridge.ErrInvalid)
}

func TestBadPodsAreNamed(t *testing.T) {
	p, err := provider.New(newFake(), provider.Config{Node: plan.Node{Name: "node"}})
	require.NoError(t, err)
	for want, pod := range map[string]*v1.Pod{
		"metadata.name": nil,
		"metadata.uid":  newPod("a", withUID("")),
		"spec.nodeName": newPod("a", func(pod *v1.Pod) { pod.Spec.NodeName = "other" }),
	} {
		err := p.CreatePod(t.Context(), pod)
		assert.ErrorIs(t, err, podbridge.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
	assert.ErrorIs(t, p.DeletePod(t.Context(), nil), podbridge.ErrInvalid)
}

func TestNodeIsReadyWhileTheBackEndAnswers(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		ready := func() v1.NodeCondition {
			conditions, err := r.NodeConditions(t.Context())
			require.NoError(t, err)
			require.Equal(t, v1.NodeReady, conditions[0].Type)
			return conditions[0]
		}
		r.fake.hookBefore(failWith(podbridge.ErrDenied), "List")
		r.start()
		assert.Equal(t, v1.ConditionFalse, ready().Status)
		assert.Equal(t, "the back end says: denied", ready().Message)

		r.fake.hookBefore(nil, "List")
		pass(poll)
		up := ready()
		assert.Equal(t, v1.ConditionTrue, up.Status)

		r.fake.hookBefore(failWith(podbridge.ErrTransient), "List")
		pass(settle - time.Second)
		assert.Equal(t, v1.ConditionTrue, ready().Status, "a short outage is no reason to evict")
		assert.Equal(t, up.LastTransitionTime, ready().LastTransitionTime)
		pass(2 * poll)
		down := ready()
		assert.Equal(t, v1.ConditionFalse, down.Status)

		r.fake.hookBefore(nil, "List")
		pass(longestDelay)
		assert.Equal(t, v1.ConditionTrue, ready().Status)
		assert.True(t, ready().LastTransitionTime.After(down.LastTransitionTime.Time))
	})
}

func TestCapacityAndAddresses(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		capacity, err := r.Capacity(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "8 110", capacity.Cpu().String()+" "+capacity.Pods().String())
		r.fake.hookBefore(failWith(podbridge.ErrTransient), "Capacity")
		_, err = r.Capacity(t.Context())
		assert.ErrorIs(t, err, podbridge.ErrTransient)

		addresses, err := r.NodeAddresses(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "192.0.2.1"}}, addresses)
	})
}

func TestLogsAndExec(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		var out strings.Builder
		logs := func(pod, container string) (io.ReadCloser, error) {
			return r.Logs(t.Context(), "team", pod, container, backend.LogOptions{})
		}
		exec := func(argv ...string) (int, error) {
			return r.Exec(t.Context(), "team", "a", "main", argv, backend.Streams{Stdout: &out})
		}
		r.start()
		r.create(newPod("a", withUID("uid")))
		_, err := logs("a", "main")
		assert.ErrorIs(t, err, podbridge.ErrUnsupported)
		_, err = exec("true")
		assert.ErrorIs(t, err, podbridge.ErrUnsupported)

		r.withAbilities().start()
		log, err := logs("a", "main")
		require.NoError(t, err, "an unclaimed workload has logs too")
		text, _ := io.ReadAll(log)
		assert.Equal(t, "log of uid/main", string(text))
		code, err := exec("echo", "hi")
		require.NoError(t, err)
		assert.Equal(t, 7, code)
		assert.Equal(t, "uid/main: echo hi", out.String())

		r.create(r.pod("a"))
		r.create(newPod("waiting", withSecret))
		_, err = logs("a", "other")
		assert.ErrorIs(t, err, podbridge.ErrNotFound)
		_, err = logs("b", "main")
		assert.ErrorIs(t, err, podbridge.ErrNotFound)
		_, err = logs("waiting", "main")
		assert.ErrorContains(t, err, "is waiting to start: MissingReference")
		_, err = exec()
		assert.ErrorIs(t, err, podbridge.ErrInvalid)
	})
}

// reachable is a fake that can be attached to, dialled and measured.
type reachable struct{ *fake }

func (reachable) Attach(_ context.Context, id podbridge.Identity, container string, streams backend.Streams) error {
	_, err := io.WriteString(streams.Stdout, string(id.UID)+"/"+container)
	return err
}

func (reachable) Dial(_ context.Context, id podbridge.Identity, opts backend.DialOptions) (net.Conn, error) {
	return nil, podbridge.Errorf(podbridge.ErrUnreachable, "%s: %s:%d", id.UID, opts.Host, opts.Port)
}

func (reachable) Stats(_ context.Context, id podbridge.Identity) ([]backend.ContainerStats, error) {
	return []backend.ContainerStats{{Container: string(id.UID)}}, nil
}

func TestAttachDialAndStats(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		var out strings.Builder
		all := func(pod, container string, port int32) ([]backend.ContainerStats, []podbridge.Kind) {
			attachErr := r.Attach(t.Context(), "team", pod, container, backend.Streams{Stdout: &out})
			_, dialErr := r.Dial(t.Context(), "team", pod, port)
			stats, statsErr := r.Stats(t.Context(), "team", pod)
			if podbridge.KindOf(dialErr) == podbridge.ErrUnreachable {
				assert.EqualError(t, dialErr, "uid: localhost:80")
			}
			return stats, []podbridge.Kind{podbridge.KindOf(attachErr), podbridge.KindOf(dialErr), podbridge.KindOf(statsErr)}
		}
		r.start()
		_, kinds := all("unknown", "main", 80)
		assert.Equal(t, []podbridge.Kind{podbridge.ErrUnsupported, podbridge.ErrUnsupported, podbridge.ErrUnsupported}, kinds)

		r.backend = reachable{r.fake}
		r.start()
		r.create(newPod("a", withUID("uid")))
		r.update("a", func(pod *v1.Pod) {
			pod.Spec.EphemeralContainers = []v1.EphemeralContainer{{EphemeralContainerCommon: v1.EphemeralContainerCommon{Name: "debug"}}}
		})
		stats, kinds := all("a", "debug", 80)
		assert.Equal(t, []podbridge.Kind{"", podbridge.ErrUnreachable, ""}, kinds)
		assert.Equal(t, "uid/debug", out.String())
		assert.Equal(t, []backend.ContainerStats{{Container: "uid"}}, stats)
		_, kinds = all("a", "other", 65536)
		assert.Equal(t, []podbridge.Kind{podbridge.ErrNotFound, podbridge.ErrInvalid, ""}, kinds)
	})
}

func TestTheCapacityStandsInForAMissingLimit(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		_, err := r.Capacity(t.Context())
		require.NoError(t, err)
		r.create(newPod("unlimited", func(pod *v1.Pod) {
			pod.Spec.Containers[0].Env = []v1.EnvVar{{Name: "CORES", ValueFrom: &v1.EnvVarSource{ResourceFieldRef: &v1.ResourceFieldSelector{Resource: "limits.cpu"}}}}
		}))
		assert.Equal(t, "8", r.fake.plan("unlimited").Containers[0].Env[0].Value.Reveal())
	})
}
