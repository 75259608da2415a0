package lifecycle_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/status"
)

func newImage(image string) func(*v1.Pod) {
	return func(pod *v1.Pod) { pod.Spec.Containers[0].Image = image }
}

func newMemory(amount string) func(*v1.Pod) {
	return func(pod *v1.Pod) {
		pod.Spec.Containers[0].Resources.Limits = v1.ResourceList{v1.ResourceMemory: resource.MustParse(amount)}
	}
}

func addDebugger(pod *v1.Pod) {
	pod.Spec.EphemeralContainers = []v1.EphemeralContainer{{EphemeralContainerCommon: v1.EphemeralContainerCommon(container("debugger"))}}
}

func (r *rig) resize() string {
	st := r.status()
	for _, kind := range []v1.PodConditionType{v1.PodResizePending, v1.PodResizeInProgress} {
		if c := podspec.Condition(&st, kind); c != nil && c.Status == v1.ConditionTrue {
			return string(kind) + " " + c.Reason
		}
	}
	return ""
}

func TestANewImageRestartsItsContainer(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start(newPod(withPreStop(container("app"), "sleep 4"), container("other")))
		r.update(newImage("app:2"))
		r.pass(time.Minute)
		assert.Equal(r.t, []string{"0s exec app: sleep 4", "4s update", "4s start app"}, r.called("")[2:])
		assert.Equal(r.t, "app:2", r.container("app").Image)
		assert.Equal(r.t, []string{"Container app definition changed, will be restarted"}, r.told("Killing", "UpdateNotApplied"))
	})
}

func TestANewImageEndsTheBackOff(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.start(newPod(container("app")))
		r.exit("app", 1)
		r.exit("app", 1)
		r.update(newImage("app:2"))
		r.exit("app", 1)
		assert.EqualValues(r.t, 3, r.container("app").RestartCount)
		assert.NotNil(r.t, r.container("app").State.Running)
	})
}

func TestAnImageThatCannotBePulledShowsAndCanBeCorrected(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start(newPod(withPreStop(container("app"), "true")))
		r.fail("Update", &podbridge.Error{Kind: podbridge.ErrTransient, Reason: "ErrImagePull", Message: "no such tag"})
		r.update(newImage("app:typo"))
		r.pass(time.Hour)
		assert.Equal(r.t, []string{"0s exec app: true", "30s signal app, kill in 2s"}, r.called("")[1:])
		assert.Equal(r.t, &v1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "no such tag"}, r.container("app").State.Waiting)
		r.fail("Update", nil)
		r.update(newImage("app:2"))
		assert.True(r.t, r.ready())
	})
}

func TestResizeShowsItsProgress(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		pod := podWithVolumes(map[string]v1.VolumeSource{"limits": {DownwardAPI: &v1.DownwardAPIVolumeSource{Items: []v1.DownwardAPIVolumeFile{{
			Path: "memory", ResourceFieldRef: &v1.ResourceFieldSelector{ContainerName: "app", Resource: "limits.memory", Divisor: resource.MustParse("1Mi")},
		}}}}})
		newMemory("64Mi")(pod)
		r.start(pod)
		r.fail("Update", podbridge.Errorf(podbridge.ErrNoCapacity, "full"))
		r.update(newMemory("128Mi"))
		assert.Equal(r.t, "PodResizePending Deferred", r.resize())
		r.fail("Update", errAway)
		r.pass(time.Minute)
		assert.Equal(r.t, "PodResizeInProgress Error", r.resize())
		assert.Equal(r.t, "memory=64", r.files("limits"))
		r.fail("Update", nil)
		r.pass(time.Minute)
		assert.Empty(r.t, r.resize())
		assert.Equal(r.t, "128Mi", r.container("app").Resources.Limits.Memory().String())
		assert.Equal(r.t, "memory=128", r.files("limits"))
		assert.Zero(r.t, r.container("app").RestartCount)
	})
}

// smallEngine is a runtime on a machine with 1000Mi of memory.
type smallEngine struct{ engine }

func (smallEngine) Capacity(context.Context) (v1.ResourceList, error) {
	return v1.ResourceList{v1.ResourceMemory: resource.MustParse("1000Mi")}, nil
}

func (b smallEngine) MachineCapacities(ctx context.Context) ([]backend.MachineCapacity, error) {
	capacity, err := b.Capacity(ctx)
	return []backend.MachineCapacity{{Capacity: capacity, Reserved: []v1.ResourceName{v1.ResourceMemory}}}, err
}

func TestAResizeWaitsForRoomOnTheNode(t *testing.T) {
	for _, policy := range []v1.ResourceResizeRestartPolicy{v1.NotRequired, v1.RestartContainer} {
		withRig(t, func(r *rig) {
			r.backend = smallEngine{engine{r.machine}}
			pod, neighbour := newPod(container("app")), newPod(container("neighbour"))
			pod.Spec.Containers[0].ResizePolicy = []v1.ContainerResizePolicy{{ResourceName: v1.ResourceMemory, RestartPolicy: policy}}
			neighbour.Name, neighbour.UID = "neighbour", "5678"
			newMemory("200Mi")(pod)
			newMemory("600Mi")(neighbour)
			r.start(pod)
			_, err := r.provider.Capacity(r.t.Context())
			require.NoError(r.t, err)
			require.NoError(r.t, r.provider.CreatePod(r.t.Context(), neighbour))
			granted := func() string {
				r.pass(time.Minute)
				return r.container("app").Resources.Limits.Memory().String()
			}
			require.Equal(r.t, "200Mi", granted())

			r.update(newMemory("1001Mi"))
			assert.Equal(r.t, "200Mi", granted())
			assert.Equal(r.t, "PodResizePending Infeasible", r.resize())
			r.update(newMemory("401Mi"))
			assert.Equal(r.t, "200Mi", granted())
			assert.Equal(r.t, "PodResizePending Deferred", r.resize())
			assert.Zero(r.t, r.container("app").RestartCount)

			require.NoError(r.t, r.provider.DeletePod(r.t.Context(), neighbour))
			assert.Equal(r.t, "401Mi", granted())
			assert.Empty(r.t, r.resize())
		})
	}
}

func TestAnEphemeralContainerStarts(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start(newPod(container("app")))
		r.update(addDebugger)
		assert.NotNil(r.t, r.container("debugger").State.Running)
		for _, st := range r.history() {
			if waiting := statusOf(st, "debugger").State.Waiting; waiting != nil {
				assert.Equal(r.t, "ContainerCreating", waiting.Reason)
			}
		}
		r.boot()
		assert.Len(r.t, r.called("update"), 1)
	})
}

func TestChangesMadeWhileNoProviderRanAreApplied(t *testing.T) {
	for name, change := range map[string]func(*v1.Pod){"image": newImage("app:2"), "resize": newMemory("1Gi"), "ephemeral": addDebugger} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				pod := newPod(container("app"))
				newMemory("64Mi")(pod)
				r.start(pod)
				r.shutDown()
				r.edit(change)
				r.edit(func(pod *v1.Pod) { pod.Generation++ })
				r.boot()
				r.boot()
				assert.Len(r.t, r.called("update"), 1)
			})
		})
	}
}

func TestWhatCannotBeChangedIsToldOnceAndBlocksNothing(t *testing.T) {
	for name, prepare := range map[string]func(*rig){
		"not delegated": func(r *rig) { r.can &^= podbridge.DutyResize },
		"refused":       func(r *rig) { r.fail("Update", podbridge.Errorf(podbridge.ErrUnsupported, "too large")) },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				prepare(r)
				pod := newPod(container("app"))
				newMemory("64Mi")(pod)
				r.start(pod)
				r.update(newMemory("1Gi"))
				assert.Equal(r.t, "PodResizePending Infeasible", r.resize())

				r.fail("Update", nil)
				r.update(addDebugger)
				assert.NotNil(r.t, r.container("debugger").State.Running)
				assert.Equal(r.t, "64Mi", r.container("app").Resources.Limits.Memory().String())
				r.update(newMemory("64Mi"))
				assert.Empty(r.t, r.resize())
				require.Len(r.t, r.told("UpdateNotApplied"), 1)
				assert.Contains(r.t, r.told("UpdateNotApplied")[0], "Can't change spec.containers[0].resources")
			})
		})
	}
}

func TestAResizeThatRestartsRunsPreStop(t *testing.T) {
	withRig(t, func(r *rig) {
		pod := newPod(withPreStop(container("app"), "true"))
		pod.Spec.Containers[0].ResizePolicy = []v1.ContainerResizePolicy{{ResourceName: v1.ResourceMemory, RestartPolicy: v1.RestartContainer}}
		newMemory("64Mi")(pod)
		r.start(pod)
		r.update(newMemory("67108864"))
		assert.Empty(r.t, r.called("exec", "update"), "the amount is the same")
		r.update(newMemory("1Gi"))
		assert.Equal(r.t, []string{"0s exec app: true", "0s update"}, r.called("exec", "update"))
		assert.Equal(r.t, []string{"Container app resize requires restart"}, r.told("Killing"))
	})
}

func TestGoingBackFromAnImageThatNeverStartedTakesAnUpdate(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start(newPod(container("app")))
		r.fail("Update", errAway)
		r.update(newImage("app:typo"))
		// The call took effect, and its answer was lost.
		r.locked(func() {
			for _, w := range r.workloads {
				w.find("app").Image, w.find("app").State = "app:typo", status.Waiting
			}
		})
		r.pass(2 * time.Minute)
		r.fail("Update", nil)
		r.update(newImage("app:1"))
		assert.Equal(r.t, "app:1", r.container("app").Image)
	})
}
