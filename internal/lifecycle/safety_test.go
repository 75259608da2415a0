package lifecycle_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/provider"
)

func TestNothingChangesWithoutTheLease(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		var lapsed atomic.Bool
		r.cfg.Lease = func() error {
			if lapsed.Load() {
				return errors.New("it has lapsed")
			}
			return nil
		}
		pod := podWithVolumes(map[string]v1.VolumeSource{"config": settingsVolume()})
		pod.Spec.Containers = append(pod.Spec.Containers, withPreStop(container("other"), "true"))
		r.source.put("settings", map[string]string{"a": "1"})
		r.start(pod)

		lapsed.Store(true)
		before := r.called("")
		r.exit("app", 1)
		r.source.put("settings", map[string]string{"a": "2"})
		r.pass(time.Minute)
		r.delete(30)
		r.pass(10 * time.Minute)
		assert.Equal(r.t, before, r.called(""))
		assert.Equal(r.t, v1.PodRunning, r.status().Phase)

		lapsed.Store(false)
		r.pass(time.Minute)
		assert.Len(r.t, r.called("exec other"), 1)
		assert.Len(r.t, r.called("signal other, kill in 30s"), 1, "the wait used up no grace period")
		assert.True(r.t, r.gone())
	})
}

func TestAWorkloadWithoutAStampIsAdoptedByItsPod(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.start(newPod(container("app")))
		r.cfg.Node.ClusterUID = "ours"
		r.boot()
		r.pass(time.Hour)
		assert.Len(r.t, r.called("start"), 1)
		assert.True(r.t, r.ready())

		r.shutDown()
		r.edit(func(pod *v1.Pod) { pod.DeletionTimestamp = ptr.To(metav1.Now()) })
		r.boot()
		assert.True(r.t, r.gone(), "also when its deletion comes before the first list")
	})
}

func TestAnotherClustersWorkloadIsLeftAlone(t *testing.T) {
	for name, stamp := range map[string]podbridge.Identity{"stamped": {ClusterUID: "theirs"}, "without a stamp": {}} {
		t.Run(name, func(t *testing.T) {
			withEngine(t, func(r *rig) {
				r.cfg.Node.ClusterUID = stamp.ClusterUID
				r.start(newPod(container("app")))
				r.shutDown()

				// This cluster has a pod of the same name, on a node of the same name.
				r.cfg.Node.ClusterUID = "ours"
				r.cfg.Pods = func(string, string) (*v1.Pod, error) { return r.edit(func(*v1.Pod) {}), nil }
				ours := newPod(container("app"))
				ours.UID = "5678"
				r.start(ours)
				pods, err := r.provider.GetPods(r.t.Context())
				require.NoError(r.t, err)
				require.Len(r.t, pods, 1)
				assert.EqualValues(r.t, "5678", pods[0].UID)
				r.pass(time.Hour)
				r.delete(0)
				r.locked(func() {
					require.Len(r.t, r.workloads, 1)
					for id := range r.workloads {
						assert.EqualValues(r.t, "1234", id.UID)
					}
				})
				assert.Len(r.t, r.told(provider.ReasonClusterMismatch), 1)
			})
		})
	}
}

func TestNoServiceIsSentToAnAddressThatTheClusterCannotReach(t *testing.T) {
	service := []*v1.Service{{ObjectMeta: metav1.ObjectMeta{Name: "front"}, Spec: v1.ServiceSpec{Selector: map[string]string{"app": "web"}}}}
	withEngine(t, func(r *rig) {
		r.unrouted = true
		r.source.putServices(service)
		pod := newPod(container("app"))
		pod.Labels = map[string]string{"app": "web"}
		r.start(pod)
		for _, st := range r.history() {
			assert.Empty(r.t, st.PodIP)
		}
		assert.True(r.t, r.ready())
		assert.Contains(r.t, r.told(provider.ReasonUnrouted)[0], "front")

		r.update(func(pod *v1.Pod) { pod.Labels = map[string]string{"app": "other"} })
		assert.Equal(r.t, "10.0.0.7", r.status().PodIP)
		r.source.putServices([]*v1.Service{{Spec: v1.ServiceSpec{Selector: map[string]string{"app": "other"}}}})
		r.pass(0)
		assert.Empty(r.t, r.status().PodIPs, "a Service that comes later")
	})
}

func TestAPodIsEvictedPastItsDiskLimits(t *testing.T) {
	const mebi = 1 << 20
	for name, c := range map[string]struct {
		usage backend.DiskUsage
		want  string
	}{
		"within them": {backend.DiskUsage{Volumes: map[string]int64{"scratch": mebi}, Containers: map[string]int64{"app": 2 * mebi}}, ""},
		"a volume":    {backend.DiskUsage{Volumes: map[string]int64{"scratch": mebi + 1}}, `Usage of EmptyDir volume "scratch" exceeds the limit "1Mi". `},
		"a container": {backend.DiskUsage{Containers: map[string]int64{"app": 2*mebi + 1}}, `Container app exceeded its local ephemeral storage limit "2Mi". `},
		"the pod": {
			backend.DiskUsage{Volumes: map[string]int64{"scratch": 1}, Containers: map[string]int64{"app": 2 * mebi, "other": 2 * mebi}},
			"Pod ephemeral local storage usage exceeds the total limit of containers 4Mi. ",
		},
	} {
		t.Run(name, func(t *testing.T) {
			withEngine(t, func(r *rig) {
				pod := podWithVolumes(map[string]v1.VolumeSource{"scratch": {EmptyDir: &v1.EmptyDirVolumeSource{SizeLimit: ptr.To(resource.MustParse("1Mi"))}}})
				pod.Spec.Containers = append(pod.Spec.Containers, container("other"))
				for i := range pod.Spec.Containers {
					pod.Spec.Containers[i].Resources.Limits = v1.ResourceList{v1.ResourceEphemeralStorage: resource.MustParse("2Mi")}
				}
				r.start(pod)
				r.change(func(w *workload) { w.disk = c.usage })
				r.pass(time.Minute)
				assert.Equal(r.t, c.want, r.status().Message)
				assert.Equal(r.t, c.want != "", r.status().Phase == v1.PodFailed && r.status().Reason == "Evicted")
				assert.Equal(r.t, c.want != "", r.gone(), "an evicted pod's data goes")
			})
		})
	}
}

func TestAFullDiskGivesPressureAndEvictsThePodThatFilledIt(t *testing.T) {
	withEngine(t, func(r *rig) {
		pressure := func() v1.ConditionStatus {
			conditions, err := r.provider.NodeConditions(r.t.Context())
			require.NoError(r.t, err)
			require.Equal(r.t, v1.NodeDiskPressure, conditions[2].Type)
			return conditions[2].Status
		}
		r.start(newPod(container("app")))
		r.change(func(w *workload) {
			r.space, w.disk.Containers = backend.DiskSpace{Capacity: 1000, Available: 99}, map[string]int64{"app": 5}
		})
		r.pass(time.Minute)
		assert.Equal(r.t, v1.ConditionTrue, pressure())
		assert.True(r.t, r.ready(), "something else has filled the disk")

		r.change(func(w *workload) { w.disk.Containers = map[string]int64{"app": 500} })
		r.pass(time.Minute)
		assert.Equal(r.t, "Evicted", r.status().Reason)
		r.locked(func() { r.space.Available = 599 })
		r.pass(6 * time.Minute)
		assert.Equal(r.t, v1.ConditionFalse, pressure())
	})
}

func TestTheHostsFindingsRefuseOnlyANewWorkload(t *testing.T) {
	withEngine(t, func(r *rig) {
		r.cfg.Admit = func(context.Context, *v1.Pod) ([]podbridge.Finding, error) {
			return []podbridge.Finding{{Field: "metadata.labels", Code: podbridge.CodeUnsupported, Severity: podbridge.Refused, Scope: podbridge.ScopePod, Message: "No."}}, nil
		}
		r.start(newPod(container("app")))
		assert.Equal(r.t, provider.ReasonRefused, r.status().Reason)
		r.cfg.Policy.Allow = []string{"metadata.labels"}
		r.boot()
		r.cfg.Policy.Allow = nil
		r.boot()
		r.exit("app", 1)
		assert.True(r.t, r.ready())
	})
}

// boastful claims a duty without its ability.
type boastful struct{ backend.Backend }

func (boastful) Duties() podbridge.Duties { return podbridge.DutyDeadline | podbridge.DutyFiles }

func TestADutyWithoutItsAbilityIsAnError(t *testing.T) {
	withRig(t, func(r *rig) {
		_, err := provider.New(boastful{r.machine}, r.cfg)
		require.ErrorIs(r.t, err, podbridge.ErrInvalid)
		assert.ErrorContains(r.t, err, `leaves "files" to the host, which takes package backend's FileReplacer`)

		p, err := provider.New(r.machine, r.cfg)
		require.NoError(r.t, err)
		assert.Equal(r.t, podbridge.DutyImages, p.Duties()&(podbridge.DutyImages|podbridge.DutyResize), "an Updater alone promises no resize")
	})
}
