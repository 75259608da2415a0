package eciclient_test

import (
	"context"
	"fmt"
	"net/http/httptest"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/eci/eciclient"
	"github.com/podbridge/podbridge/eci/ecitest"
	"github.com/podbridge/podbridge/plan"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func Example() {
	standIn := ecitest.New(ecitest.Options{AutoRun: true})
	server := httptest.NewTLSServer(standIn)
	defer server.Close()

	client := must(eciclient.New(eciclient.Config{
		Node:        "virtual",
		Region:      ecitest.Region,
		Endpoint:    server.URL,
		Transport:   server.Client().Transport,
		Credentials: eciclient.Static(eciclient.Credentials{AccessKeyID: ecitest.AccessKeyID, AccessKeySecret: ecitest.AccessKeySecret}),
		Mutate: func(_ podbridge.Identity, req *eci.Request) error {
			req.Set("CpuArchitecture", "ARM64")
			return nil
		},
	}))
	defer client.Close()

	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "1234"},
		Spec:       v1.PodSpec{Containers: []v1.Container{{Name: "app", Image: "nginx:1.29"}}},
	}
	p := must(plan.New(pod, plan.Options{Node: plan.Node{Name: "virtual"}}))
	must(client.Create(context.Background(), p))

	group := must(standIn.Group("1234"))
	fmt.Println(group.Status, group.Params["CpuArchitecture"])
	// Output: Running ARM64
}
