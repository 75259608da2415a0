package engineclient_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/docker/dockertest"
	"github.com/podbridge/podbridge/hyper/hyperclient"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/test/rig/faultproxy"
	"github.com/podbridge/podbridge/test/rig/faultrun"
)

func lifecycle(r *rig) {
	conformance.Lifecycle(r.t, conformance.Harness{
		New: func(_ *testing.T, cluster, node string) backend.Backend {
			cfg := r.cfg
			cfg.Cluster, cfg.Node = cluster, node
			return r.connect(cfg)
		},
		Held:    r.held,
		Busybox: true,
		Prepare: func(pod *v1.Pod, opts *plan.Options) {
			pod.Spec.TerminationGracePeriodSeconds = ptr.To(int64(1))
			if r.cfg.Translate.Dialect == docker.HyperSh { // There is no way to a port, which the suite checks too.
				opts.Policy.Allow = append(opts.Policy.Allow, "spec.containers[*].startupProbe")
			}
		},
	})
}

func TestEngineLifecycle(t *testing.T) {
	t.Parallel()
	lifecycle(anyEngine(t))
}

func TestOldestEngineLifecycle(t *testing.T) {
	t.Parallel()
	lifecycle(standIn(t, dockertest.Options{APIVersion: "1.41"}, nil))
}

func TestHyperShLifecycle(t *testing.T) {
	t.Parallel()
	lifecycle(standIn(t, dockertest.Options{HyperSh: account()}, nil))
}

func TestFaultsOnDocker(t *testing.T) { faults(t, dockertest.Options{}) }

func TestFaultsOnHyperSh(t *testing.T) { faults(t, dockertest.Options{HyperSh: account()}) }

// faults gives each pod an init container and a volume, so that there are steps to be
// killed between, and things to leave behind.
func faults(t *testing.T, opts dockertest.Options) {
	opts.Run = func(p *dockertest.Process) int {
		if p.Container.Config.Labels[layout.Container] != "init" && p.Argv[0] != "true" {
			<-p.Context.Done()
			return 143
		}
		return 0
	}
	server := dockertest.New(opts)
	defer server.Close()
	var cfg hyperclient.Config
	probe := []string{"true"}
	if a := opts.HyperSh; a != nil {
		probe = nil // Such pods have a Secret volume.
		cfg = hyperclient.Config{Translate: docker.Config{Dialect: docker.HyperSh}, AccessKey: a.AccessKey, SecretKey: a.SecretKey, Region: a.Region}
	}
	faultrun.Run(t, faultrun.Options{
		Server: server, Secrets: []string{account().SecretKey}, Leftovers: server.Volumes, Probe: probe,
		// A lifetime takes some 50 requests, so hundreds hang, and each holds up a whole List.
		Network: faultproxy.Options{Hang: 30 * time.Millisecond},
		Connect: func(link faultrun.Link) (backend.Backend, error) {
			cfg := cfg
			cfg.Host, cfg.Cluster, cfg.Node, cfg.Retry = link.URL, link.Cluster, link.Node, link.Retry
			return hyperclient.New(cfg)
		},
		Pod: func(pod *v1.Pod) {
			main := &pod.Spec.Containers[0]
			main.VolumeMounts = append(main.VolumeMounts, v1.VolumeMount{Name: "work", MountPath: "/work"})
			pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: "work"})
			pod.Spec.InitContainers = []v1.Container{{Name: "init", Image: main.Image}}
		},
		Survey: func() ([]faultrun.Workload, error) { return survey(server) },
		Exit: func(w faultrun.Workload, code int) error {
			for _, c := range slices.Backward(server.Containers(map[string]string{layout.Workload: layout.Key(w.Identity), layout.Container: faultrun.Container})) {
				return server.Exit(c.ID, code)
			}
			return fmt.Errorf("%s is gone", w.Identity)
		},
	})
}

func survey(server *dockertest.Server) ([]faultrun.Workload, error) {
	var all []faultrun.Workload
	places := map[podbridge.Identity]int{}
	for _, c := range server.Containers(nil) {
		id, ok := podbridge.IdentityFromLabels(c.Config.Labels)
		if !ok { // It surveys the machine.
			continue
		}
		if c.Starts > 1 {
			return nil, fmt.Errorf("%s has run %d times", c.Name, c.Starts)
		}
		if _, ok := places[id]; !ok {
			places[id], all = len(all), append(all, faultrun.Workload{Identity: id})
		}
		if w := &all[places[id]]; c.Config.Labels[layout.Container] == faultrun.Container && c.Starts > 0 {
			w.ID, w.State = c.ID, faultrun.Finished
			if c.State.Status == container.StateRunning {
				w.State = faultrun.Running
			}
		}
	}
	return all, nil
}
