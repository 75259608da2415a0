package host_test

import (
	"context"
	"fmt"
	"log"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/record"

	"github.com/podbridge/podbridge/host"
	"github.com/podbridge/podbridge/provider"
)

// A kubelet with a provider.Provider of its own takes the source and the event sink. The
// folder examples has two whole kubelets.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	client := fake.NewSimpleClientset(&v1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "greeting"},
		Data:       map[string]string{"text": "hello"},
	})
	recorder := record.NewFakeRecorder(1)

	source, err := host.NewSource(client, "virtual-1", host.SourceConfig{})
	if err == nil {
		err = source.Start(ctx)
	}
	if err != nil {
		log.Panic(err)
	}
	cfg := provider.Config{Source: source, Pods: source.Pod, OnEvent: host.EventSink(recorder, "virtual-1")}

	// This is what the provider then does with them.
	greeting, err := cfg.Source.ConfigMap(ctx, "default", "greeting")
	if err != nil {
		log.Panic(err)
	}
	cfg.OnEvent(provider.Event{Type: v1.EventTypeNormal, Reason: "Greeted", Message: greeting.Data["text"]})
	fmt.Println(<-recorder.Events)
	// Output: Normal Greeted hello
}
