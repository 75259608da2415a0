package eci_test

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/plan"
)

func Example() {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: v1.PodSpec{Containers: []v1.Container{{
			Name: "app", Image: "nginx:1.29", Args: []string{"-g", "daemon off;"},
			SecurityContext: &v1.SecurityContext{RunAsUser: ptr.To(int64(101))},
		}}},
	}
	req, _, err := plan.Translate(pod, plan.Options{}, eci.Config{}, eci.Translate)
	if err != nil {
		fmt.Println(err)
		return
	}
	app := req.Spec().Container[0]
	fmt.Println(app.Arg[1], *app.SecurityContext.RunAsUser)
	fmt.Println(req.Params()["Container.1.Arg.2"])
	fmt.Println(req.OmittedBySDK())
	// Output:
	// daemon off; 101
	// daemon off;
	// [Container.1.SecurityContext.RunAsUser Container.1.TerminationMessagePath HostName]
}
