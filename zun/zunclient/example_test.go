package zunclient_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"os"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/zun/zunclient"
	"github.com/podbridge/podbridge/zun/zuntest"
)

func Example() {
	server := httptest.NewServer(zuntest.New(zuntest.Options{}))
	defer server.Close()
	env := zuntest.Env(server.URL)
	getenv := func(name string) string { return env[name] } // For a real cloud: os.Getenv.

	cfg, err := zunclient.ConfigFromEnv(getenv)
	if err != nil {
		log.Panic(err)
	}
	cfg.Node = "virtual-1"
	client, err := zunclient.New(cfg)
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()

	ctx := context.Background()
	p, err := plan.New(&v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "1"},
		Spec:       v1.PodSpec{NodeName: cfg.Node, Containers: []v1.Container{{Name: "app", Image: "example.com/app:1"}}},
	}, plan.Options{})
	if err != nil {
		log.Panic(err)
	}
	if _, err := client.Create(ctx, p); err != nil {
		log.Panic(err)
	}
	w, err := client.Get(ctx, p.Identity)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(w.Identity, w.Observation.Containers[0].Name, w.Observation.IPs[0])

	code, err := client.Exec(ctx, p.Identity, "app", []string{"echo", "hello"}, backend.Streams{Stdout: os.Stdout})
	fmt.Println(code, err)
	// Output:
	// default/web app 10.0.0.2
	// hello
	// 0 <nil>
}
