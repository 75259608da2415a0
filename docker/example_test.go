package docker_test

import (
	"fmt"
	"log"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/plan"
)

func ExampleTranslate() {
	p, err := plan.New(&v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       v1.PodSpec{Containers: []v1.Container{{Name: "app", Image: "nginx:1.29"}}},
	}, plan.Options{})
	if err != nil {
		log.Fatal(err)
	}
	request, _, err := docker.Translate(p, docker.Config{})
	if err != nil {
		log.Fatal(err)
	}
	sandbox, app := request.Containers[0], request.Containers[1]
	fmt.Println(sandbox.Create.Image, app.Create.Image)
	fmt.Println("the app joins the sandbox:", app.Create.HostConfig.NetworkMode.ConnectedContainer() == sandbox.Name)
	// Output:
	// busybox:1.37 nginx:1.29
	// the app joins the sandbox: true
}
