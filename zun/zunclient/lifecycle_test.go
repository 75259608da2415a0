package zunclient_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/zun"
	"github.com/podbridge/podbridge/zun/zuntest"
)

func TestLifecycle(t *testing.T) {
	cannot := []conformance.Ability{conformance.Logs, conformance.Exec, conformance.Stop, conformance.InitContainers}
	t.Run("capsules as released", func(t *testing.T) {
		lifecycle(t, zuntest.Options{BrokenInitContainers: true}, zun.CRI, append(cannot, conformance.ExitCodes))
	})
	t.Run("capsules with a status that is refreshed", func(t *testing.T) {
		lifecycle(t, zuntest.Options{Docker: true, LiveStatus: true}, zun.Docker, cannot)
	})
	t.Run("plain containers", plainLifecycle)
}

// loopback is every pod's address, so that the suite can listen there.
const loopback = "127.0.0.1"

func listen(podbridge.Identity) (net.Listener, error) { return net.Listen("tcp", loopback+":0") }

func plainLifecycle(t *testing.T) {
	c := newCloud(t, zuntest.Options{PageSize: 3, HostDelay: 2 * time.Millisecond, Address: loopback, BrokenInitContainers: true})
	conformance.Lifecycle(t, conformance.Harness{
		New: func(t *testing.T, cluster, node string) backend.Backend {
			cfg := configFor(t, zuntest.Env(c.url))
			cfg.Cluster, cfg.Node, cfg.Translate = cluster, node, zun.Config{RouteToPods: true, ExecTimeoutSeconds: 60}
			return newClient(t, cfg)
		},
		Play: func(id podbridge.Identity, s conformance.Script) error {
			if err := c.WriteLog(zun.CapsuleName(id), s.Output); err != nil || !s.Exits {
				return err
			}
			return c.ExitPlain(zun.CapsuleName(id), s.ExitCode)
		},
		Held: func(id podbridge.Identity) int {
			return len(slices.DeleteFunc(c.PlainContainers(), func(one zuntest.PlainContainer) bool { return !strings.HasPrefix(one.Name, zun.CapsuleName(id)) }))
		},
		Listen: listen,
		ReadFile: func(id podbridge.Identity, _, path string) (string, error) {
			file, err := c.ReadFile(zun.CapsuleName(id), path)
			return file.Content, err
		},
		// Zun attaches only to a container that has stdin.
		Prepare:  func(pod *v1.Pod, _ *plan.Options) { pod.Spec.Containers[0].Stdin = true },
		PageSize: 3,
		Cannot:   []conformance.Ability{conformance.InitContainers},
	})
}

func lifecycle(t *testing.T, opts zuntest.Options, driver zun.Driver, cannot []conformance.Ability) {
	opts.Manual, opts.PageSize, opts.Address = true, 3, loopback
	c := newCloud(t, opts)
	held := func(id podbridge.Identity) []zuntest.Capsule {
		return slices.DeleteFunc(c.Capsules(), func(capsule zuntest.Capsule) bool { return capsule.Name != zun.CapsuleName(id) })
	}
	conformance.Lifecycle(t, conformance.Harness{
		New: func(t *testing.T, cluster, node string) backend.Backend {
			cfg := configFor(t, zuntest.Env(c.url))
			cfg.Cluster, cfg.Node, cfg.Translate = cluster, node, zun.Config{CapsulesOnly: true, Driver: driver, RouteToPods: true}
			return newClient(t, cfg)
		},
		Play: func(id podbridge.Identity, s conformance.Script) error {
			found := held(id)
			if len(found) != 1 {
				return fmt.Errorf("%s has %d capsules", id, len(found))
			}
			if err := c.Start(found[0].UUID); err != nil || !s.Exits {
				return err
			}
			i := slices.IndexFunc(found[0].Containers, func(c zuntest.Container) bool { return c.Name == s.Container })
			return c.Exit(found[0].UUID, i, s.ExitCode)
		},
		Held: func(id podbridge.Identity) int { return len(held(id)) },
		Prepare: func(_ *v1.Pod, opts *plan.Options) {
			opts.Policy.Allow = []string{"spec.containers[*].command", "spec.containers[*].startupProbe", "spec.restartPolicy"}
		},
		Listen:   listen,
		PageSize: opts.PageSize,
		Cannot:   cannot,
	})
}
