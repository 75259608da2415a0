package localexec_test

import (
	"net"
	"sync"
	"testing"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/conformance"
	localexec "github.com/podbridge/podbridge/examples/backend"
)

func TestTranslate(t *testing.T) {
	translator := conformance.Adapt(localexec.Translate, localexec.Config{Dir: "/"})
	conformance.Walk(t, translator)
	conformance.ReadBack(t, translator, readBack)
	conformance.GoldenManifests(t, "testdata", translator)
}

// readBack says what each process of a request would get.
func readBack(req *localexec.Request) (map[string]conformance.Container, error) {
	all := map[string]conformance.Container{}
	for name, process := range req.Processes {
		c := conformance.Container{WorkingDir: process.Dir, Env: map[string]string{}}
		for _, arg := range process.Argv {
			c.Command = append(c.Command, arg.Reveal())
		}
		for name, value := range process.Env {
			c.Env[name] = value.Reveal()
		}
		all[name] = c
	}
	return all, nil
}

func TestLifecycle(t *testing.T) {
	sandboxes := new(sync.Map)
	conformance.Lifecycle(t, conformance.Harness{
		New: func(_ *testing.T, cluster, node string) backend.Backend {
			return localexec.Runtime{Cluster: cluster, Node: node, Sandboxes: sandboxes}
		},
		Listen: func(podbridge.Identity) (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") },
		Cannot: []conformance.Ability{conformance.Logs, conformance.Stop},
	})
}
