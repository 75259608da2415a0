package translate_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/translate"
)

func ExamplePodToContainerGroup() {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "greeter"},
		Spec: v1.PodSpec{Containers: []v1.Container{{
			Name: "app", Image: "busybox:1.37",
			Command: []string{"echo"}, Args: []string{"hello, $(WHO)"},
			Env: []v1.EnvVar{{Name: "WHO", Value: "world"}},
			Resources: v1.ResourceRequirements{Limits: v1.ResourceList{
				"cpu": resource.MustParse("300m"), "memory": resource.MustParse("128Mi"),
			}},
		}}},
	}
	req, findings, err := translate.PodToContainerGroup(pod, eci.Config{}, translate.Options{})
	if err != nil {
		fmt.Println(err)
		return
	}
	group := req.Spec()
	fmt.Println(group.Container[0].Command, group.Container[0].Arg[0])
	fmt.Println(group.CPU, group.Memory)
	for _, f := range findings {
		if f.Scope == podbridge.ScopePod {
			fmt.Println(f.Field, f.Severity, f.Code)
		}
	}
	// Output:
	// [echo] hello, world
	// 0.5 1
	// spec.containers[0].resources.limits[memory] approximated Rounded
}

func ExampleContainerGroupToPodStatus() {
	pod := &v1.Pod{Spec: v1.PodSpec{RestartPolicy: v1.RestartPolicyNever, Containers: []v1.Container{{Name: "app"}}}}
	// One of the ContainerGroups in an answer to DescribeContainerGroups.
	const group = `{"ContainerGroupId": "eci-1", "Status": "Failed", "IntranetIp": "192.0.2.10",
		"Containers": [{"Name": "app", "CurrentState": {"State": "Terminated", "ExitCode": 3}}]}`
	var state eci.State
	if err := json.Unmarshal([]byte(group), &state); err != nil {
		fmt.Println(err)
		return
	}
	st := translate.ContainerGroupToPodStatus(pod, state, time.Now())
	fmt.Println(st.Phase, st.PodIP, st.ContainerStatuses[0].State.Terminated.ExitCode)
	// Output: Failed 192.0.2.10 3
}

func BenchmarkContainerGroupToPodStatus(b *testing.B) {
	benchmarkToPodStatus(b, runningGroup, translate.ContainerGroupToPodStatus)
}

func runningGroup(pod *v1.Pod, opts translate.Options) (eci.State, bool) {
	const then = "2029-12-31T23:59:00Z"
	state := eci.State{ID: "eci-bp17ay9wz3k4mq2xv8ht", Status: "Running", CreationTime: then, IntranetIP: "192.0.2.10"}
	done := eci.ContainerState{State: "Terminated", ExitCode: ptr.To(int32(0)), Reason: "Completed", StartTime: then, FinishTime: then}
	for _, c := range pod.Spec.InitContainers {
		state.InitContainers = append(state.InitContainers, eci.Container{Name: c.Name, CurrentState: done})
	}
	for _, c := range pod.Spec.Containers {
		state.Containers = append(state.Containers, eci.Container{Name: c.Name, Ready: true, CurrentState: eci.ContainerState{State: "Running", StartTime: then}})
	}
	for _, reason := range []string{"Pulling", "Pulled", "Created", "Started"} {
		state.Events = append(state.Events, eci.Event{Type: "Normal", Reason: reason, LastTimestamp: then})
	}
	_, _, err := translate.PodToContainerGroup(pod, eci.Config{}, opts)
	return state, err == nil
}
