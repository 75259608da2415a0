package translate_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/translate"
)

func ExamplePodToJob() {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: v1.PodSpec{Containers: []v1.Container{{
			Name:      "app",
			Image:     "example.com/app:1",
			Command:   []string{"sh", "-c", "echo ${HOME}"},
			Resources: v1.ResourceRequirements{Limits: v1.ResourceList{"cpu": resource.MustParse("500m"), "memory": resource.MustParse("128Mi")}},
		}}},
	}
	req, _, err := translate.PodToJob(pod, nomad.Config{MHzPerCore: 3000}, translate.Options{})
	if err != nil {
		panic(err)
	}
	task := req.Job.TaskGroups[0].Tasks[0]
	fmt.Println(*req.Job.Type, task.Driver, *task.Resources.CPU, *task.Resources.MemoryMB)
	fmt.Printf("%q\n", task.Config["entrypoint"])
	// Output:
	// service docker 1500 128
	// ["sh" "-c" "echo $${HOME}"]
}

func ExampleJobToPodStatus() {
	pod := &v1.Pod{Spec: v1.PodSpec{RestartPolicy: v1.RestartPolicyNever, Containers: []v1.Container{{Name: "job"}}}}
	state := nomad.State{
		Job: &api.JobListStub{Status: "dead"},
		Allocations: []*api.AllocationListStub{{
			ClientStatus: "failed",
			TaskStates:   map[string]*api.TaskState{"job": {State: "dead", Events: []*api.TaskEvent{{Type: "Terminated", ExitCode: 3}}}},
		}},
	}
	st := translate.JobToPodStatus(pod, state, time.Now())
	fmt.Println(st.Phase, st.ContainerStatuses[0].State.Terminated.ExitCode)
	// Output: Failed 3
}

func BenchmarkJobToPodStatus(b *testing.B) {
	at := time.Date(2029, 1, 1, 0, 0, 0, 0, time.UTC)
	benchmarkToPodStatus(b, func(pod *v1.Pod, opts translate.Options) (nomad.State, bool) {
		req, _, err := translate.PodToJob(pod, nomad.Config{}, opts)
		if err != nil {
			return nomad.State{}, false
		}
		tasks := map[string]*api.TaskState{}
		for _, task := range req.Job.TaskGroups[0].Tasks {
			state := &api.TaskState{State: "running", StartedAt: at}
			for _, event := range []string{api.TaskReceived, api.TaskSetup, api.TaskDriverMessage, api.TaskStarted} {
				state.Events = append(state.Events, &api.TaskEvent{Type: event, Time: at.UnixNano()})
			}
			if task.Lifecycle != nil && !task.Lifecycle.Sidecar {
				state.State, state.Events = "dead", append(state.Events, &api.TaskEvent{Type: api.TaskTerminated, Time: at.UnixNano()})
			}
			tasks[task.Name] = state
		}
		return nomad.State{
			Job:         &api.JobListStub{Status: "running", Meta: req.Job.Meta, SubmitTime: at.UnixNano()},
			Allocations: []*api.AllocationListStub{{ID: "0a5073eb-da56-c4fd-2e05-861901b4e337", ClientStatus: "running", DesiredStatus: "run", TaskStates: tasks}},
			Address:     "192.0.2.7", Checks: api.AllocCheckStatuses{},
		}, true
	}, translate.JobToPodStatus)
}
