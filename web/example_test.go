package web_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/podbridge/podbridge/web"
)

func Example() {
	ctx, p, pod := context.Background(), newMemory(), newPod("web")

	// In the process that holds the back end:
	handler, err := web.Handler(p, web.HandlerOptions{Token: token})
	if err != nil {
		log.Fatal(err)
	}
	server := httptest.NewServer(handler)

	// In the kubelet:
	client, err := web.New(web.Config{URL: server.URL, Token: token})
	if err != nil {
		log.Fatal(err)
	}
	if err := client.CreatePod(ctx, pod); err != nil {
		log.Fatal(err)
	}
	status, err := client.GetPodStatus(ctx, pod.Namespace, pod.Name)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(status.Phase)
	server.Close()
	// Output: Running
}
