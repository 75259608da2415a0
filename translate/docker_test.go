package translate_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/translate"
)

func ExamplePodToContainers() {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: v1.PodSpec{Containers: []v1.Container{{
			Name:    "app",
			Image:   "example.com/app:1",
			Command: []string{"/app"},
			Args:    []string{"--port=80"},
			Resources: v1.ResourceRequirements{Limits: v1.ResourceList{
				v1.ResourceCPU: resource.MustParse("300m"), v1.ResourceMemory: resource.MustParse("200Mi"),
			}},
		}}},
	}
	req, _, err := translate.PodToContainers(pod, docker.Config{}, translate.Options{})
	if err != nil {
		panic(err)
	}
	sandbox, app := req.Containers[0].Create, req.Containers[1].Create
	fmt.Println(sandbox.Hostname, app.Entrypoint, app.Cmd, app.HostConfig.CPUQuota)

	req, _, err = translate.PodToContainers(pod, hyper.Config{Dialect: hyper.HyperSh}, translate.Options{})
	if err != nil {
		panic(err)
	}
	fmt.Println(req.Containers[0].Create.Labels["sh_hyper_instancetype"])
	// Output:
	// web [/app] [--port=80] 30000
	// s3
}

func ExampleContainersToPodStatus() {
	pod := &v1.Pod{Spec: v1.PodSpec{RestartPolicy: v1.RestartPolicyNever, Containers: []v1.Container{{Name: "job"}}}}
	var state docker.State
	// What docker inspect prints for the pod's containers, cut short.
	err := json.Unmarshal([]byte(`[
		{"State": {"Status": "running"}, "Config": {"Labels": {"podbridge.members": "app:::job"}}},
		{"State": {"Status": "exited", "ExitCode": 137, "OOMKilled": true}, "Config": {"Labels": {"podbridge.container": "job"}}}
	]`), &state.Containers)
	if err != nil {
		panic(err)
	}
	st := translate.ContainersToPodStatus(pod, state, time.Now())
	fmt.Println(st.Phase, st.ContainerStatuses[0].State.Terminated.Reason)
	// Output: Failed OOMKilled
}

func BenchmarkContainersToPodStatus(b *testing.B) {
	benchmarkToPodStatus(b, runningContainers, translate.ContainersToPodStatus)
}

func runningContainers(pod *v1.Pod, opts translate.Options) (state docker.State, ok bool) {
	req, _, err := translate.PodToContainers(pod, docker.Config{}, opts)
	if err != nil {
		return state, false
	}
	const at = "2029-12-31T23:59:58.123456789Z"
	for i, c := range req.Containers {
		base := &container.ContainerJSONBase{
			ID: fmt.Sprintf("%064x", i), Name: "/" + c.Name, Image: fmt.Sprintf("sha256:%064x", i), Created: at, HostConfig: c.Create.HostConfig,
			State: &container.State{Status: container.StateRunning, StartedAt: at, FinishedAt: "0001-01-01T00:00:00Z", Health: &container.Health{Status: container.Healthy}},
		}
		if i > 0 && i <= len(pod.Spec.InitContainers) && pod.Spec.InitContainers[i-1].RestartPolicy == nil {
			base.State.Status, base.State.FinishedAt = container.StateExited, at
		}
		state.Containers = append(state.Containers, container.InspectResponse{ContainerJSONBase: base, Config: c.Create.Config})
	}
	state.Containers[0].NetworkSettings = &container.NetworkSettings{Networks: map[string]*network.EndpointSettings{"bridge": {IPAddress: "172.17.0.2"}}}
	return state, true
}
