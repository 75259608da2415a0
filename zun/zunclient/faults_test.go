package zunclient_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/rig/faultproxy"
	"github.com/podbridge/podbridge/internal/rig/faultrun"
	"github.com/podbridge/podbridge/zun"
	"github.com/podbridge/podbridge/zun/zunclient"
	"github.com/podbridge/podbridge/zun/zuntest"
)

// Pods must end for the run to go on, so this stand-in shows exits, which Zun's source does not.
func TestFaults(t *testing.T) {
	server := zuntest.New(zuntest.Options{Docker: true, LiveStatus: true, PageSize: 20})
	faultrun.Run(t, faultrun.Options{
		Server: server,
		Network: faultproxy.Options{
			// Zun has no throttling answer of its own.
			ExpiredToken: func(w http.ResponseWriter, r *http.Request) {
				server.ExpireTokens()
				server.ServeHTTP(w, r)
			},
			Cursor: func(r *http.Request, _ []byte) (string, bool) {
				return r.URL.Query().Get("marker"), r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/capsules")
			},
		},
		Connect: func(link faultrun.Link) (backend.Backend, error) {
			env := zuntest.Env(link.URL)
			cfg, err := zunclient.ConfigFromEnv(func(name string) string { return env[name] })
			if err != nil {
				return nil, err
			}
			cfg.Cluster, cfg.Node, cfg.Retry, cfg.Transport = link.Cluster, link.Node, link.Retry, link.HTTP.Transport
			cfg.Translate.Driver = zun.Docker
			return zunclient.New(cfg)
		},
		Survey:  func() ([]faultrun.Workload, error) { return survey(server), nil },
		Exit:    func(w faultrun.Workload, code int) error { return server.Exit(w.ID, 0, code) },
		Policy:  podbridge.Policy{Allow: []string{"spec.containers[*].command"}},
		Secrets: []string{zuntest.Password},
	})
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
