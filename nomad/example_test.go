package nomad_test

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/plan"
)

func ExampleTranslate() {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "report"},
		Spec: v1.PodSpec{
			RestartPolicy: v1.RestartPolicyNever,
			Containers:    []v1.Container{{Name: "app", Image: "example.com/report:1"}},
		},
	}
	request, _, err := plan.Translate(pod, plan.Options{}, nomad.Config{Datacenters: []string{"eu-1"}}, nomad.Translate)
	if err != nil {
		fmt.Println(err)
		return
	}
	task := request.Job.TaskGroups[0].Tasks[0]
	fmt.Println(*request.Job.Type, request.Job.Datacenters, task.Name, task.Config["image"])
	// Output: batch [eu-1] app example.com/report:1
}
