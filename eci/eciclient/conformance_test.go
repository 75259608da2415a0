package eciclient_test

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/eci/eciclient"
	"github.com/podbridge/podbridge/eci/ecitest"
	"github.com/podbridge/podbridge/test/rig/faultproxy"
	"github.com/podbridge/podbridge/test/rig/faultrun"
)

func TestLifecycle(t *testing.T) {
	standIn := ecitest.New(ecitest.Options{CreateLag: 1, DeleteLag: 1, Stream: streamHere})
	server := serve(t, standIn)
	conformance.Lifecycle(t, conformance.Harness{
		New: func(t *testing.T, cluster, node string) backend.Backend {
			cfg := configFor(server.URL, server.Client())
			cfg.Cluster, cfg.Node = cluster, node
			dialling(func(ctx context.Context, address string) (net.Conn, error) {
				_, port, _ := net.SplitHostPort(address)
				return new(net.Dialer).DialContext(ctx, "tcp", "127.0.0.1:"+port)
			})(&cfg)
			client, err := eciclient.New(cfg)
			require.NoError(t, err)
			return client
		},
		Play: func(id podbridge.Identity, s conformance.Script) error {
			name := eci.GroupName(id)
			if err := standIn.Start(name); err != nil {
				return err
			}
			if err := standIn.RecordUsage(name, s.Container, ecitest.Usage{CPUTime: time.Second}); err != nil {
				return err
			}
			if err := standIn.WriteLog(name, s.Container, s.Output); err != nil || !s.Exits {
				return err
			}
			return standIn.Exit(name, s.Container, s.ExitCode)
		},
		Held:     func(id podbridge.Identity) int { return len(standIn.IDs(eci.GroupName(id))) },
		Listen:   func(podbridge.Identity) (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") },
		PageSize: 20,
		Cannot:   []conformance.Ability{conformance.Stop},
	})
}

func TestFaults(t *testing.T) {
	standIn := ecitest.New(ecitest.Options{CreateLag: 1, DeleteLag: 1})
	faultrun.Run(t, faultrun.Options{
		Server: standIn,
		Network: faultproxy.Options{
			TLS:          true,
			Throttled:    respond(http.StatusBadRequest, eciError("Throttling", "Too many requests.")),
			ExpiredToken: respond(http.StatusBadRequest, eciError("InvalidSecurityToken.Expired", "The token has expired.")),
			Cursor: func(_ *http.Request, body []byte) (string, bool) {
				form, _ := url.ParseQuery(string(body))
				return form.Get("NextToken"), form.Get("Action") == describe && form.Has("Tag.1.Key")
			},
		},
		Connect: func(link faultrun.Link) (backend.Backend, error) {
			cfg := configFor(link.URL, link.HTTP)
			cfg.Cluster, cfg.Node, cfg.Retry = link.Cluster, link.Node, link.Retry
			withToken(&cfg)
			return eciclient.New(cfg)
		},
		Survey:  func() ([]faultrun.Workload, error) { return survey(standIn), nil },
		Start:   func(w faultrun.Workload) error { return standIn.Run(w.ID) },
		Exit:    func(w faultrun.Workload, code int) error { return standIn.Exit(w.ID, faultrun.Container, code) },
		Secrets: []string{keys.AccessKeySecret, securityToken},
	})
}

func survey(server *ecitest.Server) []faultrun.Workload {
	var all []faultrun.Workload
	for _, groupID := range server.IDs("") {
		group, err := server.Group(groupID)
		if err != nil {
			continue // It was deleted just now.
		}
		w := faultrun.Workload{ID: groupID, State: faultrun.Finished}
		w.Identity, _ = podbridge.IdentityFromLabels(group.Tags)
		if group.Containers[faultrun.Container].State == "Waiting" {
			w.State = faultrun.Starting
		} else if group.Status == "Running" {
			w.State = faultrun.Running
		}
		all = append(all, w)
	}
	return all
}
