package podbridge_test

import (
	"fmt"

	"github.com/podbridge/podbridge"
)

func ExamplePolicy() {
	policy := podbridge.Policy{
		Allow:  []string{"spec.containers[*].securityContext"},
		Refuse: []string{"spec.containers[*].readinessProbe"},
	}
	findings, err := policy.Apply([]podbridge.Finding{
		{Field: "spec.initContainers[0].securityContext.runAsUser", Code: podbridge.CodeUnsupported, Severity: podbridge.Refused},
		{Field: "spec.containers[1].readinessProbe", Code: podbridge.CodeUnsupported, Severity: podbridge.Dropped},
	})
	for _, f := range findings {
		fmt.Println(f.Field, "refuses:", f.Refuses())
	}
	fmt.Println(podbridge.KindOf(err))
	// Output:
	// spec.initContainers[0].securityContext.runAsUser refuses: false
	// spec.containers[1].readinessProbe refuses: true
	// refused
}
