package dockerclient_test

import (
	"context"
	"fmt"
	"net/http/httptest"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/docker/dockerclient"
	"github.com/podbridge/podbridge/docker/dockertest"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// This starts a pod on the stand-in, as package provider would.
// For a real engine, take the settings from ConfigFromEnv.
func Example() {
	engine := httptest.NewServer(dockertest.New(dockertest.Options{}))
	defer engine.Close()
	client, err := dockerclient.New(dockerclient.Config{Host: engine.URL, Node: "virtual"})
	if err != nil {
		panic(err)
	}
	defer client.Close()

	p, err := plan.New(&v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       v1.PodSpec{NodeName: "virtual", Containers: []v1.Container{{Name: "app", Image: "nginx:1.29"}}},
	}, plan.Options{})
	if err != nil {
		panic(err)
	}
	if _, err := client.Create(context.Background(), p); err != nil {
		panic(err)
	}
	if err := client.RunContainer(context.Background(), p, backend.Run{Container: "app"}); err != nil {
		panic(err)
	}
	workload, err := client.Get(context.Background(), p.Identity)
	if err != nil {
		panic(err)
	}
	app := workload.Observation.Containers[0]
	fmt.Println(app.Name, "runs:", app.State == status.Running)
	// Output: app runs: true
}
