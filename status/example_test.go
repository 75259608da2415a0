package status_test

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/status"
)

func ExampleCompute() {
	pod := &v1.Pod{Spec: v1.PodSpec{Containers: []v1.Container{{Name: "app"}}}}
	st := status.Compute(pod, status.Observation{Containers: []status.Container{{
		Name:     "app",
		State:    status.Waiting,
		Last:     &status.Exit{Code: ptr.To(int32(1))},
		Restarts: 4,
	}}}, time.Now())

	app := st.ContainerStatuses[0]
	fmt.Println(st.Phase, app.State.Waiting.Reason, app.RestartCount)
	// Output: Running CrashLoopBackOff 4
}
