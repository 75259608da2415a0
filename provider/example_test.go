package provider_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge/eci/eciclient"
	"github.com/podbridge/podbridge/eci/ecitest"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
)

// This host runs one pod on the stand-in for ECI, and deletes it. Under
// virtual-kubelet, the pod controller makes these calls.
func Example() {
	server := httptest.NewTLSServer(ecitest.New(ecitest.Options{AutoRun: true}))
	defer server.Close()
	client, err := eciclient.New(eciclient.Config{
		Node: "virtual-1", Region: ecitest.Region, Endpoint: server.URL, Transport: server.Client().Transport,
		Credentials: eciclient.Static(eciclient.Credentials{AccessKeyID: ecitest.AccessKeyID, AccessKeySecret: ecitest.AccessKeySecret}),
	})
	must(err)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	p, err := provider.New(client, provider.Config{Node: plan.Node{Name: "virtual-1"}})
	must(err)
	go func() { must(p.Run(ctx)) }()

	statuses := make(chan v1.PodStatus, 16)
	p.NotifyPods(ctx, func(pod *v1.Pod) { statuses <- pod.Status })

	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "5f0c2a"},
		Spec:       v1.PodSpec{Containers: []v1.Container{{Name: "main", Image: "web:1"}}},
	}
	must(p.CreatePod(ctx, pod))
	for st := range statuses {
		if st.Phase == v1.PodRunning {
			fmt.Println("running")
			must(p.DeletePod(ctx, pod))
		}
		if st.ContainerStatuses[0].State.Terminated != nil {
			fmt.Println("terminated")
			return
		}
	}
	// Output:
	// running
	// terminated
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
