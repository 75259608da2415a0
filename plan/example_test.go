package plan_test

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

func ExampleNew() {
	pod := &v1.Pod{Spec: v1.PodSpec{Containers: []v1.Container{{
		Name:    "app",
		Image:   "app:1",
		EnvFrom: []v1.EnvFromSource{{SecretRef: &v1.SecretEnvSource{LocalObjectReference: v1.LocalObjectReference{Name: "db"}}}},
		Env:     []v1.EnvVar{{Name: "PORT", Value: "8080"}},
		Args:    []string{"--port=$(PORT)", "--password=$(PASSWORD)"},
	}}}}
	fmt.Println("fetch:", plan.Needs(pod).Secrets)

	db := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "db"}, StringData: map[string]string{"PASSWORD": "s3cret"}}
	p, err := plan.New(pod, plan.Options{Sources: plan.Sources{Secrets: []*v1.Secret{db}}})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println("args:", p.Containers[0].Args.Value)
	// Output:
	// fetch: [db]
	// args: [--port=8080 [redacted]]
}

// An adapter that knows nothing of users can't run a pod as root by mistake.
func ExampleTracker() {
	p, err := plan.New(&v1.Pod{Spec: v1.PodSpec{Containers: []v1.Container{{
		Name:            "app",
		Image:           "app:1",
		SecurityContext: &v1.SecurityContext{RunAsUser: ptr.To(int64(1000))},
	}}}}, plan.Options{})
	if err != nil {
		fmt.Println(err)
		return
	}

	t := p.Track()
	for _, c := range p.Containers {
		t.Done(c.Field)
		fmt.Println("run", c.Image.Take(t))
	}
	findings, err := t.Finish()

	fmt.Println(podbridge.KindOf(err))
	for _, f := range findings {
		if f.Refuses() {
			fmt.Println(f.Field)
		}
	}
	// Output:
	// run app:1
	// refused
	// spec.containers[0].securityContext.runAsUser
}
