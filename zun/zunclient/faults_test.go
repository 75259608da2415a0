package zunclient_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/test/rig/faultproxy"
	"github.com/podbridge/podbridge/test/rig/faultrun"
	"github.com/podbridge/podbridge/zun"
	"github.com/podbridge/podbridge/zun/zunclient"
	"github.com/podbridge/podbridge/zun/zuntest"
)

// Pods must end for the run to go on, so this stand-in shows exits, which Zun's source does not.
func TestFaultsWithCapsules(t *testing.T) {
	server := zuntest.New(zuntest.Options{Docker: true, LiveStatus: true, PageSize: 20})
	opts := faultOptions(server, "/capsules", zun.Config{CapsulesOnly: true, Driver: zun.Docker})
	opts.Survey = func() ([]faultrun.Workload, error) { return survey(server), nil }
	opts.Exit = func(w faultrun.Workload, code int) error { return server.Exit(w.ID, 0, code) }
	opts.Policy = podbridge.Policy{Allow: []string{"spec.containers[*].command", "spec.restartPolicy", "SecretExposed"}}
	faultrun.Run(t, opts)
}

func TestFaultsWithPlainContainers(t *testing.T) {
	server := zuntest.New(zuntest.Options{PageSize: 20, HostDelay: time.Millisecond, Quota: map[string]int{"containers": -1, "cpu": -1, "memory": -1}})
	// The run's probes ask for a minute, and are left to the host only if Zun waits that long.
	opts := faultOptions(server, "/containers", zun.Config{ExecTimeoutSeconds: 60})
	opts.Survey = func() ([]faultrun.Workload, error) { return surveyPlain(server), nil }
	opts.Exit = func(w faultrun.Workload, code int) error {
		uuid, _, _ := strings.Cut(w.ID, " ")
		return server.ExitPlain(uuid, code)
	}
	opts.Policy = podbridge.Policy{Allow: []string{"SecretExposed"}}
	opts.Probe = []string{"true"}
	opts.Pod = func(pod *v1.Pod) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: "scratch"})
		app := &pod.Spec.Containers[0]
		app.VolumeMounts = append(app.VolumeMounts, v1.VolumeMount{Name: "scratch", MountPath: "/scratch"})
	}
	faultrun.Run(t, opts)
}

func faultOptions(server *zuntest.Server, collection string, settings zun.Config) faultrun.Options {
	return faultrun.Options{
		Server: server,
		Network: faultproxy.Options{
			// Zun has no throttling answer of its own.
			ExpiredToken: func(w http.ResponseWriter, r *http.Request) {
				server.ExpireTokens()
				server.ServeHTTP(w, r)
			},
			Cursor: func(r *http.Request, _ []byte) (string, bool) {
				return r.URL.Query().Get("marker"), endsIn(http.MethodGet, collection)(r)
			},
		},
		Connect: func(link faultrun.Link) (backend.Backend, error) {
			env := zuntest.Env(link.URL)
			cfg, err := zunclient.ConfigFromEnv(func(name string) string { return env[name] })
			if err != nil {
				return nil, err
			}
			cfg.Cluster, cfg.Node, cfg.Retry, cfg.Transport = link.Cluster, link.Node, link.Retry, link.HTTP.Transport
			cfg.Translate = settings
			return zunclient.New(cfg)
		},
		Secrets: []string{zuntest.Password},
	}
}

// surveyPlain puts the number of runs in the ID of a container that must run only once, so
// that a second start shows.
func surveyPlain(server *zuntest.Server) []faultrun.Workload {
	var all []faultrun.Workload
	for _, one := range server.PlainContainers() {
		w := faultrun.Workload{ID: one.UUID, State: faultrun.Finished}
		if one.Labels["podbridge.restart-policy"] == string(v1.RestartPolicyNever) {
			w.ID += fmt.Sprint(" run ", one.Runs)
		}
		w.Identity, _ = podbridge.IdentityFromLabels(one.Labels)
		if one.Runs == 0 {
			w.State = faultrun.Starting
		} else if one.State == "running" {
			w.State = faultrun.Running
		}
		all = append(all, w)
	}
	return all
}

func survey(server *zuntest.Server) []faultrun.Workload {
	var all []faultrun.Workload
	for _, capsule := range server.Capsules() {
		w := faultrun.Workload{ID: capsule.UUID, State: faultrun.Running}
		w.Identity, _ = podbridge.IdentityFromLabels(capsule.Labels)
		if capsule.Deleting || capsule.Containers[0].Status == "Stopped" {
			w.State = faultrun.Finished
		}
		all = append(all, w)
	}
	return all
}
