package conformance_test

import (
	"fmt"

	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/plan"
)

// Each fixture is a pod with the options to plan it, ready for an adapter of your own.
func ExampleFixtures() {
	for _, f := range conformance.Fixtures() {
		if f.Name != "minimal" {
			continue
		}
		p, err := plan.New(f.Pod, f.Options)
		if err != nil {
			fmt.Println(err)
			return
		}
		fmt.Println(len(p.Containers), p.RestartPolicy.Value, p.GracePeriod.Value)
	}
	// Output: 1 Always 30s
}
