package translate_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge/translate"
	"github.com/podbridge/podbridge/zun"
)

func ExamplePodToCapsule() {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: v1.PodSpec{Containers: []v1.Container{{
			Name:      "app",
			Image:     "example.com/app:1",
			Command:   []string{"/app", "--port=80"},
			Resources: v1.ResourceRequirements{Limits: v1.ResourceList{v1.ResourceMemory: resource.MustParse("128Mi")}},
		}}},
	}
	// Zun can't replace an ENTRYPOINT, so a command is refused...
	_, findings, _ := translate.PodToCapsule(pod, zun.Config{}, translate.Options{})
	for _, f := range findings {
		if f.Refuses() {
			fmt.Println("refused:", f.Field)
		}
	}

	// ...unless it is known to begin with the image's.
	cfg := zun.Config{Entrypoints: map[string][]string{"example.com/app": {"/app"}}}
	req, _, err := translate.PodToCapsule(pod, cfg, translate.Options{})
	if err != nil {
		panic(err)
	}
	app := req.Template.Spec.Containers[0]
	fmt.Println(app.Image, app.Args, app.Resources.Requests.MemoryMiB)
	// Output:
	// refused: spec.containers[0].command
	// example.com/app:1 [--port=80] 128
}

func ExampleCapsuleToPodStatus() {
	pod := &v1.Pod{Spec: v1.PodSpec{RestartPolicy: v1.RestartPolicyNever, Containers: []v1.Container{{Name: "job"}}}}
	var state zun.State
	err := json.Unmarshal([]byte(`{
		"status": "Running",
		"containers": [{"name": "capsule-job-pi-9", "status": "Stopped", "status_detail": "Exited(3) 5 mins ago "}]
	}`), &state)
	if err != nil {
		panic(err)
	}
	st := translate.CapsuleToPodStatus(pod, state, time.Now())
	fmt.Println(st.Phase, st.ContainerStatuses[0].Name, st.ContainerStatuses[0].State.Terminated.ExitCode)
	// Output: Failed job 3
}

func ExamplePodToZunContainer() {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "report"},
		Spec: v1.PodSpec{RestartPolicy: v1.RestartPolicyNever, Containers: []v1.Container{{
			Name:    "job",
			Image:   "example.com/app:1",
			Command: []string{"/report", "--daily"},
		}}},
	}
	req, _, err := translate.PodToZunContainer(pod, zun.Config{}, translate.Options{})
	if err != nil {
		panic(err)
	}
	c := req.Container
	fmt.Println(c.Entrypoint, c.Command, c.Hostname, c.RestartPolicy.Name)
	// Output: [/report] [--daily] report no
}

func ExampleZunContainerToPodStatus() {
	pod := &v1.Pod{Spec: v1.PodSpec{RestartPolicy: v1.RestartPolicyNever, Containers: []v1.Container{{Name: "job"}}}}
	state := zun.PlainState{Status: "Stopped", StatusDetail: "Exited(0) 5 mins ago "}
	st := translate.ZunContainerToPodStatus(pod, state, time.Now())
	fmt.Println(st.Phase, st.ContainerStatuses[0].Name, st.ContainerStatuses[0].State.Terminated.Reason)
	// Output: Succeeded job Completed
}

func BenchmarkCapsuleToPodStatus(b *testing.B) {
	const when, uuid = "2029-12-31 23:59:00", "6df062d2-0000-4000-8000-22d27ce47887"
	benchmarkToPodStatus(b, func(pod *v1.Pod, opts translate.Options) (zun.State, bool) {
		req, _, err := translate.PodToCapsule(pod, zun.Config{}, opts)
		if err != nil {
			return zun.State{}, false
		}
		state := zun.State{
			UUID: uuid, Status: "Running", CreatedAt: when, Labels: req.Template.Metadata.Labels,
			Addresses: map[string][]zun.Address{uuid: {{Addr: "192.0.2.21", Version: 4}}},
		}
		for range req.Template.Spec.InitContainers {
			state.InitContainers = append(state.InitContainers, zun.ContainerState{UUID: uuid, Status: "Stopped", UpdatedAt: when})
		}
		for range req.Template.Spec.Containers {
			state.Containers = append(state.Containers, zun.ContainerState{UUID: uuid, Status: "Running", UpdatedAt: when})
		}
		return state, true
	}, translate.CapsuleToPodStatus)
}
