package golden_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/translate"
)

func TestOurWorkloads(t *testing.T) {
	conformance.GoldenManifests(t, "testdata", func(pod *v1.Pod, opts translate.Options) (*eci.Request, []podbridge.Finding, error) {
		opts.Node.Name = "eci-1"
		opts.Node.ClusterDNS = []string{"198.51.100.10"}
		return translate.PodToContainerGroup(pod, eci.Config{}, opts)
	})
}
