package zun_test

import (
	"fmt"
	"log"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/zun"
)

// A plain container can replace its image's ENTRYPOINT, and a capsule can't.
func Example() {
	p, err := plan.New(&v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       v1.PodSpec{Containers: []v1.Container{{Name: "app", Image: "example.com/app:1", Command: []string{"/app", "--port=80"}}}},
	}, plan.Options{})
	if err != nil {
		log.Panic(err)
	}
	req, _, err := zun.TranslatePlain(p, zun.Config{})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("plain container:", req.Container.Entrypoint, req.Container.Command)

	_, findings, _ := zun.Translate(p, zun.Config{})
	for _, f := range findings {
		if f.Refuses() {
			fmt.Println("a capsule refuses", f.Field)
		}
	}
	// Output:
	// plain container: [/app] [--port=80]
	// a capsule refuses spec.containers[0].command
}
