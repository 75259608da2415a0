package engineclient_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/docker/dockertest"
	"github.com/podbridge/podbridge/hyper/hyperclient"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/manifest"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
	"github.com/podbridge/podbridge/test/rig/enginespec"
)

// realEngine is the only way in which a test reaches an engine that it did not start.
const realEngine = "PODBRIDGE_TEST_DOCKER_HOST"

func account() *dockertest.Account {
	return &dockertest.Account{AccessKey: "test-access-key", SecretKey: "test-secret-key", Region: "eu-central-1"}
}

// A rig is a client and its engine. Server is nil if the engine is real.
type rig struct {
	*hyperclient.Client
	t      *testing.T
	cfg    hyperclient.Config
	server *dockertest.Server
	node   plan.Node
}

// anyEngine is for tests that hold for a real engine too.
func anyEngine(t *testing.T) *rig {
	if host := os.Getenv(realEngine); host != "" {
		return newRig(t, hyperclient.Config{Host: host}, nil)
	}
	return standIn(t, dockertest.Options{}, nil)
}

// standIn serves a stand-in that plays shell scripts, behind a filter if one is given.
func standIn(t *testing.T, opts dockertest.Options, filter func(next http.Handler) http.Handler) *rig {
	var server *dockertest.Server
	ports := &ports{}
	opts.Run, opts.Dial = func(p *dockertest.Process) int { return shell{server, ports, p}.run() }, ports.dial
	server = dockertest.New(opts)
	var handler http.Handler = server
	cfg := hyperclient.Config{Retry: backend.RetryPolicy{MinDelay: time.Millisecond, MaxDelay: 5 * time.Millisecond}}
	if a := opts.HyperSh; a != nil {
		cfg.Translate.Dialect, cfg.AccessKey, cfg.SecretKey, cfg.Region = docker.HyperSh, a.AccessKey, a.SecretKey, a.Region
	} else {
		handler = enginespec.Check(t, handler)
	}
	if filter != nil {
		handler = filter(handler)
	}
	web := httptest.NewServer(handler)
	t.Cleanup(web.Close)
	t.Cleanup(server.Close)
	cfg.Host = web.URL
	return newRig(t, cfg, server)
}

func newRig(t *testing.T, cfg hyperclient.Config, server *dockertest.Server) *rig {
	cfg.Cluster, cfg.Node = "podbridge-test", "node-"+strings.ToLower(rand.Text())
	r := &rig{t: t, cfg: cfg, server: server, node: plan.Node{Cluster: cfg.Cluster, Name: cfg.Node}}
	r.restartHost()
	return r
}

// restartHost replaces the client with one that remembers nothing.
func (r *rig) restartHost() { r.Client = r.connect(r.cfg) }

func (r *rig) connect(cfg hyperclient.Config) *hyperclient.Client {
	c, err := hyperclient.New(cfg)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = c.Close() })
	return c
}

// A subject is one pod on a rig.
type subject struct {
	*rig
	pod     *v1.Pod
	sources plan.Sources
	plan    *plan.Plan
	id      podbridge.Identity
}

// pod plans a pod from its spec in YAML's flow style and the objects that it refers to.
// Containers run busybox, and have a second to stop.
func (r *rig) pod(spec string, objects ...string) *subject {
	r.t.Helper()
	name := "p" + strings.ToLower(rand.Text()[:8])
	text := fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: %s, uid: %[1]s}, spec: {%s}}", name, spec)
	for _, object := range objects {
		text += "\n---\n{apiVersion: v1, " + object + "}"
	}
	pods, err := manifest.Parse("pod.yaml", []byte(text))
	require.NoError(r.t, err)
	pod := pods[0].Pod
	for _, list := range [][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range list {
			if list[i].Image == "" {
				list[i].Image = "busybox:1.37"
			}
		}
	}
	if pod.Spec.TerminationGracePeriodSeconds == nil {
		pod.Spec.TerminationGracePeriodSeconds = ptr.To(int64(1))
	}
	s := &subject{rig: r, pod: pod, sources: pods[0].Sources}
	s.id = s.replan().Identity
	if r.server == nil {
		r.t.Cleanup(func() {
			assert.NoError(r.t, r.Delete(context.WithoutCancel(r.t.Context()), s.id, backend.DeleteOptions{}))
		})
	}
	return s
}

// replan plans the pod as it and its sources are now.
func (s *subject) replan() *plan.Plan {
	s.t.Helper()
	var err error
	s.plan, err = plan.New(s.pod, plan.Options{Sources: s.sources, Node: s.node})
	require.NoError(s.t, err)
	return s.plan
}

func (s *subject) makeSandbox() error {
	_, err := s.Create(s.t.Context(), s.plan)
	return err
}

func (s *subject) run(name string, restarts int32) error {
	return s.RunContainer(s.t.Context(), s.plan, backend.Run{Container: name, Restarts: restarts})
}

// tryCreate does what a host does for a new pod whose init containers succeed.
func (s *subject) tryCreate() error {
	err := s.makeSandbox()
	for _, c := range s.plan.AllContainers() {
		if err == nil {
			err = s.run(c.Name, 0)
		}
		if err == nil && c.Init && !c.Sidecar.Value {
			s.untilExit(c.Name, 0)
		}
	}
	return err
}

func (s *subject) create() *subject {
	s.t.Helper()
	require.NoError(s.t, s.tryCreate())
	return s
}

// round lists, and keeps the pod's status.
func (s *subject) round() v1.PodStatus {
	s.t.Helper()
	all, err := s.List(s.t.Context())
	require.NoError(s.t, err)
	i := slices.IndexFunc(all, func(w backend.Workload) bool { return w.Identity == s.id })
	require.GreaterOrEqual(s.t, i, 0, "the pod is not listed")
	s.pod.Status = status.Compute(s.pod, all[i].Observation, time.Now())
	return s.pod.Status
}

func (s *subject) workload() backend.Workload {
	s.t.Helper()
	w, err := s.Get(s.t.Context(), s.id)
	require.NoError(s.t, err)
	return w
}

// seen returns what the client says of a container, or the zero value.
func (s *subject) seen(name string) status.Container {
	s.t.Helper()
	for _, c := range s.workload().Observation.Containers {
		if c.Name == name {
			return c
		}
	}
	return status.Container{}
}

func (s *subject) untilExit(name string, restarts int32) (c status.Container) {
	s.t.Helper()
	s.until(name+" has exited", func(v1.PodStatus) bool {
		c = s.seen(name)
		return c.State == status.Exited && c.Restarts == restarts
	})
	return c
}

// restart waits for a run of the container x to end, and starts the next. It asks twice, as a host may.
func (s *subject) restart(ended int32) {
	s.t.Helper()
	s.untilExit("x", ended)
	for range 2 {
		require.NoError(s.t, s.run("x", ended+1))
	}
}

func (s *subject) stop(restarts int32) {
	s.t.Helper()
	require.NoError(s.t, s.StopContainer(s.t.Context(), s.id, backend.Run{Container: "x", Restarts: restarts}, backend.StopOptions{}))
}

func (s *subject) until(what string, done func(v1.PodStatus) bool) v1.PodStatus {
	s.t.Helper()
	patience, pause := time.Minute, 10*time.Millisecond
	if s.server == nil { // A real engine may be emulated, and each look takes time from it.
		patience, pause = 5*time.Minute, 250*time.Millisecond
	}
	for deadline := time.Now().Add(patience); !done(s.round()); time.Sleep(pause) {
		require.True(s.t, time.Now().Before(deadline), "waiting until %s: %+v", what, s.pod.Status)
	}
	return s.pod.Status
}

func (s *subject) untilPhase(phase v1.PodPhase) v1.PodStatus {
	s.t.Helper()
	return s.until(string(phase), func(st v1.PodStatus) bool { return st.Phase == phase })
}

func (s *subject) log(name string, opts backend.LogOptions) string {
	s.t.Helper()
	body, err := s.Logs(s.t.Context(), s.id, name, opts)
	require.NoError(s.t, err)
	defer body.Close()
	text, err := io.ReadAll(body)
	require.NoError(s.t, err)
	return string(text)
}

// sh runs a script in the container x, and returns its output and exit code.
func (s *subject) sh(script string) (string, int) {
	s.t.Helper()
	var out strings.Builder
	code, err := s.Exec(s.t.Context(), s.id, "x", []string{"sh", "-c", script}, backend.Streams{Stdout: &out})
	require.NoError(s.t, err)
	return out.String(), code
}

// container returns the latest of the pod's containers of that name on the stand-in; "" is the sandbox.
func (s *subject) container(name string) dockertest.Container {
	s.t.Helper()
	found := s.server.Containers(map[string]string{layout.Workload: layout.Key(s.id), layout.Container: name})
	require.NotEmpty(s.t, found)
	return found[len(found)-1]
}

// api returns Docker's own client for the rig's engine, to do what an operator might.
func (r *rig) api() *client.Client {
	api, err := client.NewClientWithOpts(client.WithHost(strings.Replace(r.cfg.Host, "http://", "tcp://", 1)), client.WithAPIVersionNegotiation())
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = api.Close() })
	return api
}

// imageWithUser returns the name of a busybox image that has a USER.
func (r *rig) imageWithUser(user string) string {
	name := "podbridge-test:" + r.cfg.Node
	if r.server != nil {
		r.server.SetImage(name, dockertest.Image{User: user})
		return name
	}
	base := r.pod("restartPolicy: Never, containers: [{name: x, command: ['true']}]").create()
	id := strings.TrimPrefix(base.untilPhase(v1.PodSucceeded).ContainerStatuses[0].ContainerID, "docker://")
	api := r.api()
	_, err := api.ContainerCommit(r.t.Context(), id, container.CommitOptions{Reference: name, Changes: []string{"USER " + user}})
	require.NoError(r.t, err)
	r.t.Cleanup(func() {
		_, err := api.ImageRemove(context.WithoutCancel(r.t.Context()), name, image.RemoveOptions{})
		assert.NoError(r.t, err)
	})
	return name
}

// held counts a pod's containers and volumes.
func (r *rig) held(id podbridge.Identity) int {
	key := layout.Key(id)
	if r.server != nil {
		volumes := slices.DeleteFunc(r.server.Volumes(), func(name string) bool { return !strings.Contains(name, key) })
		return len(r.server.Containers(map[string]string{layout.Workload: key})) + len(volumes)
	}
	api, filter := r.api(), filters.NewArgs(filters.Arg("label", layout.Workload+"="+key))
	containers, err := api.ContainerList(r.t.Context(), container.ListOptions{All: true, Filters: filter})
	require.NoError(r.t, err)
	volumes, err := api.VolumeList(r.t.Context(), volume.ListOptions{Filters: filter})
	require.NoError(r.t, err)
	return len(containers) + len(volumes.Volumes)
}
