package wholepod_test

import (
	"sync"
	"testing"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/examples/wholepod"
)

func TestTranslate(t *testing.T) {
	translator := conformance.Adapt(wholepod.Translate, wholepod.Config{Dir: "/"})
	conformance.Walk(t, translator)
	conformance.GoldenManifests(t, "testdata", translator)
}

func TestLifecycle(t *testing.T) {
	processes := new(sync.Map)
	conformance.Lifecycle(t, conformance.Harness{
		New: func(_ *testing.T, cluster, node string) backend.Backend {
			return wholepod.Backend{Cluster: cluster, Node: node, Processes: processes}
		},
		Cannot: []conformance.Ability{conformance.Logs, conformance.Exec, conformance.Stop, conformance.InitContainers},
	})
}
