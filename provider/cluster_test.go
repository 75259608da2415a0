package provider_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
)

const conditionCreated = "podbridge/WorkloadCreated"

// startIn starts a provider for the cluster, and hands it the pods.
func (r *rig) startIn(cluster string, pods ...string) {
	r.backend = owned{r.fake, cluster}
	r.start()
	for _, name := range pods {
		r.create(r.pod(name))
	}
}

// withoutCluster makes a status as the first release wrote it.
func withoutCluster(pod *v1.Pod) { podspec.Condition(&pod.Status, conditionCreated).Message = "" }

func TestIdentityIsGivenOnce(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.cfg.Node = plan.Node{}
		r.startIn("prod")
		r.create(newPod("a"))
		assert.Equal(t, podbridge.IdentityOf("prod", "node", newPod("a")), r.fake.workload("a").Identity)
	})
	for _, node := range []plan.Node{{Cluster: "test"}, {Name: "other"}} {
		_, err := provider.New(owned{newFake(), "prod"}, provider.Config{Node: node})
		assert.ErrorIs(t, err, podbridge.ErrInvalid)
		assert.ErrorContains(t, err, `the back end serves the cluster "prod" and the node "node"`)
	}
}

func TestChangedClusterDestroysNothing(t *testing.T) {
	for name, age := range map[string]func(*v1.Pod){"recorded": func(*v1.Pod) {}, "not recorded": withoutCluster} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.withLister().startIn("old")
				r.create(newPod("a", withDeadline(600)))
				r.create(newPod("b"))
				r.stop()
				r.edit("a", age)
				r.edit("b", age)

				r.startIn("new", "a", "b")
				r.create(newPod("c"))
				pass(time.Hour)
				r.is("a", v1.PodRunning, provider.ReasonClusterMismatch)
				r.is("b", v1.PodRunning, provider.ReasonClusterMismatch)
				assert.Contains(t, r.status("a").Message, `"new"`)
				assert.True(t, r.nodeReady(), "pods would be evicted from a node that is not")
				var about []string
				for _, e := range r.takeEvents() {
					if e.Reason == provider.ReasonClusterMismatch && e.Pod == nil {
						about = append(about, "node")
					} else if e.Reason == provider.ReasonClusterMismatch {
						about = append(about, e.Pod.Name)
					}
				}
				assert.ElementsMatch(t, []string{"node", "a", "b"}, about)
				assert.Equal(t, []types.UID{"a", "b", "c"}, r.fake.held())

				r.startIn("old", "a", "b")
				r.is("a", v1.PodFailed, provider.ReasonDeadlineExceeded)
				r.is("b", v1.PodRunning, "")
				assert.Equal(t, 1, r.fake.timesRun("b"))
			})
		})
	}
}

func TestOneWorkloadFromBeforeTheUpgradeProvesTheCluster(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.startIn("prod")
		for _, name := range []string{"lost", "found"} {
			r.create(newPod(name))
			r.edit(name, withoutCluster)
		}
		r.fake.forget("lost")
		r.startIn("prod", "lost", "found")
		pass(settle)
		r.is("lost", v1.PodFailed, provider.ReasonWorkloadLost)
		assert.Equal(t, "cluster=prod", podspec.Condition(ptr.To(r.status("found")), conditionCreated).Message)
	})
}

func TestDeletionThatCannotReachTheWorkloadSaysSo(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.startIn("old")
		r.create(newPod("a"))
		r.startIn("new", "a")
		r.takeEvents()
		r.delete("a", 0)
		events := r.takeEvents()
		require.Len(t, events, 1)
		assert.Contains(t, events[0].Message, `node.cluster "old", and is left behind`)
	})
}
