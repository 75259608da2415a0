package translate_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/manifest"
	"github.com/podbridge/podbridge/plan"
)

// workloads returns the pods of the manifests in $PODBRIDGE_CORPUS, or else the fixtures.
func workloads(b *testing.B) (all []input) {
	dir := os.Getenv("PODBRIDGE_CORPUS")
	if dir == "" {
		for _, f := range conformance.Fixtures() {
			all = append(all, input{f.Pod, f.Options})
		}
		return all
	}
	pods, err := manifest.Load(dir)
	require.NoError(b, err)
	for _, p := range pods {
		all = append(all, input{p.Pod, plan.Options{Sources: p.Sources}})
	}
	return all
}

// againstMarshal times a call for each pod, in turns with json.Marshal of the same pods,
// and reports the mean per pod and the ratio of the two.
func againstMarshal(b *testing.B, pods []*v1.Pod, call func(i int)) {
	require.NotEmpty(b, pods)
	var ours, marshal time.Duration
	for b.Loop() {
		start := time.Now()
		for i := range pods {
			call(i)
		}
		middle := time.Now()
		for _, pod := range pods {
			if _, err := json.Marshal(pod); err != nil {
				b.Fatal(err)
			}
		}
		ours, marshal = ours+middle.Sub(start), marshal+time.Since(middle)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(pods)), "pods")
	b.ReportMetric(float64(ours.Nanoseconds())/float64(b.N*len(pods)), "ns/pod")
	b.ReportMetric(float64(ours)/float64(marshal), "x-marshal")
}

func BenchmarkPodTo(b *testing.B) {
	for _, to := range append([]target{planOnly}, targets...) {
		b.Run(to.name, func(b *testing.B) {
			accepted := slices.DeleteFunc(workloads(b), func(in input) bool {
				_, err := to.translate(in.pod, in.opts)
				return err != nil
			})
			var pods []*v1.Pod
			for _, in := range accepted {
				pods = append(pods, in.pod)
			}
			againstMarshal(b, pods, func(i int) { _, _ = to.translate(pods[i], accepted[i].opts) })
		})
	}
}

// benchmarkToPodStatus times one step of a running pod: its status carried on from the
// one before. Running returns the state of such a pod, or false if the pod is refused.
// The pods that are marshalled have no status.
func benchmarkToPodStatus[State any](b *testing.B,
	running func(*v1.Pod, plan.Options) (State, bool), toStatus func(*v1.Pod, State, time.Time) v1.PodStatus,
) {
	var bare, pods []*v1.Pod
	var states []State
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, in := range workloads(b) {
		if state, ok := running(in.pod, in.opts); ok {
			pod := in.pod.DeepCopy()
			pod.Status = toStatus(pod, state, now)
			require.Equal(b, v1.PodRunning, pod.Status.Phase, pod.Name)
			bare, pods, states = append(bare, in.pod), append(pods, pod), append(states, state)
		}
	}
	againstMarshal(b, bare, func(i int) { toStatus(pods[i], states[i], now) })
}

// grown returns a pod with n times the env, files or containers of a small one. All that a
// back end refuses of it is waived.
func grown(what string, n int) input {
	times := map[string]int{"env": 1, "files": 1, "containers": 1}
	times[what] = n
	files := &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "files"}, Data: map[string]string{}}
	for i := range 5 * times["files"] {
		files.Data[fmt.Sprint("file-", i)] = "setting = {{ value }}\n"
	}
	c := v1.Container{Image: "app:1", Args: []string{"--first=$(V0)"}, VolumeMounts: []v1.VolumeMount{{Name: "files", MountPath: "/etc/app"}}}
	for i := range 5 * times["env"] {
		c.Env = append(c.Env, v1.EnvVar{Name: fmt.Sprint("V", i), Value: "after $(V0)"})
	}
	in := input{&v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "grown"}}, plan.Options{
		Sources: plan.Sources{ConfigMaps: []*v1.ConfigMap{files}},
		Policy:  podbridge.Policy{Allow: []string{"spec"}},
	}}
	in.pod.Spec.Volumes = []v1.Volume{{Name: "files", VolumeSource: v1.VolumeSource{
		ConfigMap: &v1.ConfigMapVolumeSource{LocalObjectReference: v1.LocalObjectReference{Name: files.Name}},
	}}}
	for i := range times["containers"] {
		c.Name = fmt.Sprint("c", i)
		in.pod.Spec.Containers = append(in.pod.Spec.Containers, c)
	}
	return in
}

var dimensions = []string{"env", "files", "containers"}

// A pod that passes a back end's own limit is refused only after all of it is translated,
// so it counts here too.
func BenchmarkGrowth(b *testing.B) {
	for _, to := range targets {
		for _, what := range dimensions {
			for _, n := range []int{1, 10, 100} {
				b.Run(fmt.Sprintf("%s/%s/%d", to.name, what, n), func(b *testing.B) {
					in := grown(what, n)
					b.ReportAllocs()
					for b.Loop() {
						_, _ = to.translate(in.pod, in.opts)
					}
				})
			}
		}
	}
}

func TestAllocationsGrowLinearly(t *testing.T) {
	for _, to := range targets {
		for _, what := range dimensions {
			allocations := func(n int) float64 {
				in := grown(what, n)
				return testing.AllocsPerRun(2, func() { _, _ = to.translate(in.pod, in.opts) })
			}
			assert.Less(t, allocations(100), 12*allocations(10), "%s, %s", to.name, what)
		}
	}
}
