package zunclient_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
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

	// A provider says what capsules can't do.
	pods, err := provider.New(client, provider.Config{Node: plan.Node{Name: cfg.Node}})
	if err != nil {
		log.Panic(err)
	}
	_, err = pods.Logs(ctx, "default", "web", "app", backend.LogOptions{})
	fmt.Println("no logs:", errors.Is(err, podbridge.ErrUnsupported))
	_, err = pods.Exec(ctx, "default", "web", "app", []string{"ls"}, backend.Streams{})
	fmt.Println("no exec:", errors.Is(err, podbridge.ErrUnsupported))
	// Output:
	// default/web app 10.0.0.2
	// no logs: true
	// no exec: true
}
