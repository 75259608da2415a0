package zunclient_test

import (
	"fmt"
	"slices"
	"testing"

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
	t.Run("as released", func(t *testing.T) {
		lifecycle(t, zuntest.Options{}, zun.CRI, append(cannot, conformance.ExitCodes))
	})
	t.Run("with a status that is refreshed", func(t *testing.T) {
		lifecycle(t, zuntest.Options{Docker: true, LiveStatus: true}, zun.Docker, cannot)
	})
}

func lifecycle(t *testing.T, opts zuntest.Options, driver zun.Driver, cannot []conformance.Ability) {
	opts.Manual, opts.PageSize = true, 3
	c := newCloud(t, opts)
	held := func(id podbridge.Identity) []zuntest.Capsule {
		return slices.DeleteFunc(c.Capsules(), func(capsule zuntest.Capsule) bool { return capsule.Name != zun.CapsuleName(id) })
	}
	conformance.Lifecycle(t, conformance.Harness{
		New: func(t *testing.T, cluster, node string) backend.Backend {
			cfg := configFor(t, zuntest.Env(c.url))
			cfg.Cluster, cfg.Node, cfg.Translate.Driver = cluster, node, driver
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
		Held:     func(id podbridge.Identity) int { return len(held(id)) },
		Prepare:  func(_ *v1.Pod, opts *plan.Options) { opts.Policy.Allow = []string{"spec.containers[*].command"} },
		PageSize: opts.PageSize,
		Cannot:   cannot,
	})
}
