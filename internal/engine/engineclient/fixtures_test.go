package engineclient_test

import (
	"cmp"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/docker/dockertest"
	"github.com/podbridge/podbridge/hyper/hyperclient"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/test/rig/enginespec"
	"github.com/podbridge/podbridge/test/rig/outside"
)

// Each fixture says what a kubelet would give its containers. That must be what they
// have on the engine.
func TestContainersGetWhatAKubeletWouldGiveThem(t *testing.T) {
	for _, f := range conformance.Fixtures() {
		if f.Want.Containers == nil || f.Name == "pull-policy" { // That one has an image that may not be pulled.
			continue
		}
		t.Run(f.Name, func(t *testing.T) {
			server := dockertest.New(dockertest.Options{})
			web := httptest.NewServer(enginespec.Check(t, server))
			defer web.Close()
			p, err := plan.New(f.Pod, f.Options)
			require.NoError(t, err)
			c, err := hyperclient.New(hyperclient.Config{Host: web.URL, Cluster: p.Identity.Cluster, Node: p.Identity.Node})
			require.NoError(t, err)
			defer c.Close()
			_, err = c.Create(t.Context(), p)
			require.NoError(t, err)
			w, err := c.Get(t.Context(), p.Identity)
			require.NoError(t, err)
			for name, want := range f.Want.Containers {
				require.NoError(t, c.RunContainer(t.Context(), p, backend.Run{Container: name}))
				hasProcess(t, server, server.Containers(map[string]string{layout.Container: name})[0], want, w.Observation.IPs[0])
			}
		})
	}
}

func hasProcess(t *testing.T, server *dockertest.Server, c dockertest.Container, want conformance.Process, ip string) {
	plain := func(list []string) (out []string) {
		for _, text := range list {
			out = append(out, strings.ReplaceAll(text, conformance.PodIP, ip))
		}
		return out
	}
	if len(want.Command)+len(want.Args) == 0 {
		want.Args = []string{"sh"} // the image's
	}
	var env []string
	for name, value := range want.Env {
		env = append(env, name+"="+value)
	}
	assert.Equal(t, plain(want.Command), []string(c.Config.Entrypoint))
	assert.Equal(t, plain(want.Args), []string(c.Config.Cmd))
	assert.ElementsMatch(t, plain(env), c.Config.Env)
	for name, file := range want.Files {
		got, err := server.ReadFile(c.ID, name)
		require.NoError(t, err)
		assert.Equal(t, []any{string(file.Data), file.Mode}, []any{string(got.Data), got.Mode}, name)
		assert.Error(t, server.WriteFile(c.ID, name, nil), "%s is read-only", name)
	}
}

func TestTheStandInTakesEveryCorpusRequest(t *testing.T) {
	pods := outside.Corpus(t)
	for _, opts := range []dockertest.Options{{}, {APIVersion: "1.41"}, {HyperSh: account()}} {
		r, created := standIn(t, opts, nil), 0
		for _, pod := range pods {
			p, err := plan.New(pod.Pod, plan.Options{Sources: pod.Sources, Node: r.node})
			if err == nil {
				_, err = r.Create(t.Context(), p)
			}
			if err == nil {
				for _, c := range p.AllContainers() {
					err = cmp.Or(err, r.RunContainer(t.Context(), p, backend.Run{Container: c.Name}))
				}
				require.NoError(t, r.Delete(t.Context(), p.Identity, backend.DeleteOptions{}))
			}
			switch kind := podbridge.KindOf(err); {
			case err == nil:
				created++
			case kind != podbridge.ErrRefused && kind != podbridge.ErrMissingReference:
				// The stand-in's images all run as root, and one manifest has a placeholder for its image.
				assert.Contains(t, []string{"CreateContainerConfigError", "InvalidImageName"}, reason(t, err), "%s: %v", pod.Position, err)
			}
		}
		assert.GreaterOrEqual(t, created, 38)
		assert.Empty(t, r.server.Containers(nil))
		assert.Empty(t, r.server.Volumes())
	}
}
