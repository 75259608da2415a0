package nomadclient_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/manifest"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/nomad/nomadclient"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/test/rig/faultproxy"
	"github.com/podbridge/podbridge/test/rig/faultrun"
	"github.com/podbridge/podbridge/test/rig/outside"
	"github.com/podbridge/podbridge/test/rig/servers"
)

func TestE2EConformance(t *testing.T) {
	a := agent{servers.StartNomad(t, servers.NomadOptions{})}
	conformance.Lifecycle(t, conformance.Harness{
		New: func(t *testing.T, cluster, node string) backend.Backend {
			cfg := a.config()
			cfg.Cluster, cfg.Node, cfg.Translate.RouteToPods = cluster, node, true
			client, err := nomadclient.New(cfg)
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, client.Close()) })
			return client
		},
		Held:    func(id podbridge.Identity) int { return len(a.held(t, podjob.JobID(id))) },
		Listen:  func(podbridge.Identity) (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") },
		Timeout: patience,
	})
}

// TestE2ECollected has an agent of its own, since a collection takes every finished job.
func TestE2ECollected(t *testing.T) {
	a := agent{servers.StartNomad(t, servers.NomadOptions{})}
	p := a.host(t).run(t, "restartPolicy: Never\ncontainers: ["+sh("app", "echo ran >>"+a.file(t, "runs"))+"]")
	eventually(t, "the job to be collected unseen", func() bool {
		a.call(t, http.MethodPut, "/v1/system/gc")
		return len(a.held(t, podjob.JobID(p.id))) == 1
	})
	p.awaitPhase(t, v1.PodFailed)
	assert.Equal(t, "JobForgotten", p.Status.Reason, "no success is invented")
	a.neverAgain(t, p)
}

// TestE2ERegister shows that Nomad takes every job. The agent has no docker driver, so
// none of them is placed.
func TestE2ERegister(t *testing.T) {
	a := agent{servers.StartNomad(t, servers.NomadOptions{})}
	t.Run("fixtures", func(t *testing.T) {
		var pods []manifest.Pod
		for _, f := range conformance.Fixtures() {
			pods = append(pods, manifest.Pod{Pod: f.Pod, Sources: f.Options.Sources})
		}
		a.register(t, pods, 60)
	})
	t.Run("corpus", func(t *testing.T) {
		pods := outside.Corpus(t)
		a.register(t, pods, 130)
	})
}

// register waives what it can, so that as many pods as possible reach Nomad.
func (a agent) register(t *testing.T, pods []manifest.Pod, atLeast int) {
	cfg := nomad.Config{
		Datacenters: []string{"nowhere"}, AllowPrivileged: true, AllowVolumes: true, AllowCapabilities: []string{"all"},
		Devices: map[v1.ResourceName]string{"nvidia.com/gpu": "nvidia/gpu"}, Claims: map[string]nomad.Volume{},
	}
	for _, p := range pods {
		for _, claim := range plan.Needs(p.Pod).Claims {
			cfg.Claims[podbridge.IdentityOf("", "", p.Pod).Namespace+"/"+claim] = nomad.Volume{Type: "csi", Source: claim}
		}
	}
	h, registered := newHost(t, nomadclient.Config{Address: a.Addr, Translate: cfg}), 0
	for i, p := range pods {
		p.Pod.UID = types.UID(strconv.Itoa(i))
		planned, err := plan.New(p.Pod, plan.Options{
			Sources: p.Sources, Policy: podbridge.Policy{Allow: []string{"spec"}},
			Node: plan.Node{Cluster: h.cfg.Cluster, Name: h.cfg.Node, ClusterDNS: []string{"192.0.2.53"}},
		})
		if err == nil {
			_, err = h.Create(t.Context(), planned)
		}
		if !errors.Is(err, podbridge.ErrRefused) && !errors.Is(err, podbridge.ErrMissingReference) && assert.NoError(t, err, p.Pod.Name) {
			registered++
		}
	}
	t.Logf("registered %d of %d", registered, len(pods))
	assert.GreaterOrEqual(t, registered, atLeast)
	all, err := h.List(t.Context())
	require.NoError(t, err)
	assert.Len(t, all, registered)
}

func TestE2EFaults(t *testing.T) {
	a := agent{servers.StartNomad(t, servers.NomadOptions{})}
	const token = "made-up-acl-token"
	target, err := url.Parse(a.Addr)
	require.NoError(t, err)
	exitFile := func(id podbridge.Identity) string { return filepath.Join(a.Dir, "exit-"+string(id.UID)) }
	faultrun.Run(t, faultrun.Options{
		Server: faultproxy.Forward(target), Lifetimes: 200, Width: 15, Patience: 5 * time.Minute, Secrets: []string{token},
		Network: faultproxy.Options{
			Seed: 1,
			Throttled: func(w http.ResponseWriter, _ *http.Request) {
				http.Error(w, "Your IP is issuing too many concurrent connections, please rate limit your calls", http.StatusTooManyRequests)
			},
			ExpiredToken: func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "ACL token expired", http.StatusForbidden) },
		},
		Connect: func(link faultrun.Link) (backend.Backend, error) {
			cfg := a.config()
			cfg.Address, cfg.Cluster, cfg.Node, cfg.Retry, cfg.Token = link.URL, link.Cluster, link.Node, link.Retry, token
			return nomadclient.New(cfg)
		},
		Pod: func(p *v1.Pod) {
			c, file := &p.Spec.Containers[0], exitFile(podbridge.Identity{UID: p.UID})
			c.Command, c.Args = []string{"/bin/sh", "-c", `until [ -s "$0" ]; do sleep 0.3; done; read code <"$0"; exit $code`}, []string{file}
		},
		Survey: a.survey,
		Exit: func(w faultrun.Workload, code int) error {
			return os.WriteFile(exitFile(w.Identity), fmt.Appendln(nil, code), 0o644)
		},
		Leftovers: func() []string { return a.held(t, "") },
	})
}

// survey returns a workload for each allocation of a job, or for the job if it has none.
func (a agent) survey() ([]faultrun.Workload, error) {
	var jobs []api.JobListStub
	var allocations []api.AllocationListStub
	if err := errors.Join(a.Get("/v1/jobs?meta=true", &jobs), a.Get("/v1/allocations", &allocations)); err != nil {
		return nil, err
	}
	var all []faultrun.Workload
	for _, job := range jobs {
		id, _ := podbridge.IdentityFromLabels(job.Meta)
		w, seen := faultrun.Workload{Identity: id, ID: fmt.Sprint(job.ID, "@", job.CreateIndex)}, 0
		for _, alloc := range allocations {
			task := alloc.TaskStates[faultrun.Container]
			if alloc.JobID != job.ID || task == nil || task.StartedAt.IsZero() {
				continue
			}
			if seen++; seen > 1 || task.Restarts > 0 {
				all, w.ID = append(all, w), alloc.ID // It ran again.
			}
			if w.State = faultrun.Finished; task.State == "running" && !job.Stop && task.Events[len(task.Events)-1].Type != api.TaskTerminated {
				w.State = faultrun.Running
			}
		}
		all = append(all, w)
	}
	return all, nil
}
