// This program translates a pod for Alibaba ECI, and then a state of ECI's into the pod's status.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/translate"
)

func main() {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "greeter"},
		Spec: v1.PodSpec{
			RestartPolicy: v1.RestartPolicyNever,
			Containers: []v1.Container{{
				Name: "app", Image: "busybox:1.37",
				Command: []string{"echo"}, Args: []string{"hello, $(WHO)"},
				EnvFrom: []v1.EnvFromSource{{ConfigMapRef: &v1.ConfigMapEnvSource{
					LocalObjectReference: v1.LocalObjectReference{Name: "settings"},
				}}},
				Ports: []v1.ContainerPort{{ContainerPort: 80, HostPort: 8080}},
			}},
		},
	}
	var opts translate.Options
	opts.Sources.ConfigMaps = []*v1.ConfigMap{{
		ObjectMeta: metav1.ObjectMeta{Name: "settings"},
		Data:       map[string]string{"WHO": "world"},
	}}

	request, findings, err := translate.PodToContainerGroup(pod, eci.Config{}, opts)
	if err != nil {
		log.Fatal(err)
	}
	container := request.Spec().Container[0]
	fmt.Println("ECI runs:", container.Command[0], container.Arg[0])
	for _, f := range findings {
		if f.Scope == podbridge.ScopePod {
			fmt.Println("Finding:", f.Field, f.Severity, f.Code)
		}
	}

	// This is one of the ContainerGroups in an answer to DescribeContainerGroups.
	const answer = `{"ContainerGroupId": "eci-1", "Status": "Failed", "Containers": [
		{"Name": "app", "CurrentState": {"State": "Terminated", "ExitCode": 3}}]}`
	var state eci.State
	if err := json.Unmarshal([]byte(answer), &state); err != nil {
		log.Fatal(err)
	}
	pod.Status = translate.ContainerGroupToPodStatus(pod, state, time.Now())
	fmt.Println("Status:", pod.Status.Phase, pod.Status.ContainerStatuses[0].State.Terminated.ExitCode)
}
