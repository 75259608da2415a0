package hyperclient_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/hyper/hyperclient"
	"github.com/podbridge/podbridge/hyper/hypertest"
	"github.com/podbridge/podbridge/hyper/internal/enginespec"
	"github.com/podbridge/podbridge/hyper/internal/layout"
	"github.com/podbridge/podbridge/manifest"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// realEngine is the only way in which a test reaches an engine that it did not start.
const realEngine = "PODBRIDGE_TEST_DOCKER_HOST"

func account() *hypertest.Account {
	return &hypertest.Account{AccessKey: "test-access-key", SecretKey: "test-secret-key", Region: "eu-central-1"}
}

// A rig is a client and its engine. Server is nil if the engine is real.
type rig struct {
	*hyperclient.Client
	t      *testing.T
	cfg    hyperclient.Config
	server *hypertest.Server
	node   plan.Node
}

// anyEngine is for tests that hold for a real engine too.
func anyEngine(t *testing.T) *rig {
	if host := os.Getenv(realEngine); host != "" {
		return newRig(t, hyperclient.Config{Host: host}, nil)
	}
	return standIn(t, hypertest.Options{}, nil)
}

// standIn serves a stand-in that plays shell scripts, behind a filter if one is given.
func standIn(t *testing.T, opts hypertest.Options, filter func(next http.Handler) http.Handler) *rig {
	var server *hypertest.Server
	opts.Run = func(p *hypertest.Process) int { return shell{server, p}.run() }
	server = hypertest.New(opts)
	var handler http.Handler = server
	cfg := hyperclient.Config{Retry: backend.RetryPolicy{MinDelay: time.Millisecond, MaxDelay: 5 * time.Millisecond}}
	if a := opts.HyperSh; a != nil {
		cfg.Translate.Dialect, cfg.AccessKey, cfg.SecretKey, cfg.Region = hyper.HyperSh, a.AccessKey, a.SecretKey, a.Region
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

func newRig(t *testing.T, cfg hyperclient.Config, server *hypertest.Server) *rig {
	cfg.Cluster, cfg.Node, cfg.RestartDelay = "podbridge-test", "node-"+strings.ToLower(rand.Text()), 20*time.Millisecond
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
	pod  *v1.Pod
	plan *plan.Plan
	id   podbridge.Identity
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
		pod.Spec.TerminationGracePeriodSeconds = new(int64(1))
	}
	p, err := plan.New(pod, plan.Options{Sources: pods[0].Sources, Node: r.node})
	require.NoError(r.t, err)
	if r.server == nil {
		r.t.Cleanup(func() {
			assert.NoError(r.t, r.Delete(context.WithoutCancel(r.t.Context()), p.Identity, backend.DeleteOptions{}))
		})
	}
	return &subject{r, pod, p, p.Identity}
}

func (s *subject) tryCreate() error {
	_, err := s.Create(s.t.Context(), s.plan)
	return err
}

func (s *subject) create() *subject {
	s.t.Helper()
	require.NoError(s.t, s.tryCreate())
	return s
}

// round does what a host does: it lists, advances the pod if asked to, and keeps its status.
func (s *subject) round() v1.PodStatus {
	s.t.Helper()
	all, err := s.List(s.t.Context())
	require.NoError(s.t, err)
	i := slices.IndexFunc(all, func(w backend.Workload) bool { return w.Identity == s.id })
	require.GreaterOrEqual(s.t, i, 0, "the pod is not listed")
	if all[i].NeedsAdvance {
		require.NoError(s.t, s.Advance(s.t.Context(), s.id))
	}
	s.pod.Status = status.Compute(s.pod, all[i].Observation, time.Now())
	return s.pod.Status
}

func (s *subject) until(what string, done func(v1.PodStatus) bool) v1.PodStatus {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(s.round()); time.Sleep(10 * time.Millisecond) {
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

// container returns one of the pod's containers on the stand-in; "" is the sandbox.
func (s *subject) container(name string) hypertest.Container {
	s.t.Helper()
	found := s.server.Containers(map[string]string{layout.Workload: layout.Key(s.id), layout.Container: name})
	require.Len(s.t, found, 1)
	return found[0]
}

// docker returns Docker's own client for the rig's engine, to do what an operator might.
func (r *rig) docker() *client.Client {
	api, err := client.NewClientWithOpts(client.WithHost(strings.Replace(r.cfg.Host, "http://", "tcp://", 1)), client.WithAPIVersionNegotiation())
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = api.Close() })
	return api
}

// held counts a pod's containers and volumes.
func (r *rig) held(id podbridge.Identity) int {
	key := layout.Key(id)
	if r.server != nil {
		volumes := slices.DeleteFunc(r.server.Volumes(), func(name string) bool { return !strings.Contains(name, key) })
		return len(r.server.Containers(map[string]string{layout.Workload: key})) + len(volumes)
	}
	api, filter := r.docker(), filters.NewArgs(filters.Arg("label", layout.Workload+"="+key))
	containers, err := api.ContainerList(r.t.Context(), container.ListOptions{All: true, Filters: filter})
	require.NoError(r.t, err)
	volumes, err := api.VolumeList(r.t.Context(), volume.ListOptions{Filters: filter})
	require.NoError(r.t, err)
	return len(containers) + len(volumes.Volumes)
}

// A shell plays, on the stand-in, the few busybox commands that these tests use.
type shell struct {
	server *hypertest.Server
	*hypertest.Process
}

func (s shell) run() (code int) {
	if len(s.Argv) != 3 || s.Argv[0] != "sh" {
		return s.command(s.Argv)
	}
	for step := range strings.SplitSeq(s.Argv[2], ";") {
		words := strings.Fields(strings.TrimPrefix(strings.TrimSpace(step), "exec "))
		if code = s.command(words); words[0] == "exit" || s.Context.Err() != nil {
			break
		}
	}
	return code
}

func (s shell) command(words []string) int {
	id, last := s.Container.ID, words[len(words)-1]
	var err error
	switch file := (hypertest.File{}); {
	case words[0] == "echo" && slices.Contains(words, ">>"):
		file, _ = s.server.ReadFile(id, last)
		err = s.server.WriteFile(id, last, append(file.Data, words[1]+"\n"...))
	case words[0] == "echo" && last == ">&2":
		fmt.Fprintln(s.Stderr, words[1])
	case words[0] == "echo":
		fmt.Fprintln(s.Stdout, strings.Join(words[1:], " "))
	case words[0] == "cat" && len(words) == 1:
		_, err = io.Copy(s.Stdout, s.Stdin)
	case words[0] == "cat":
		file, err = s.server.ReadFile(id, last)
		_, _ = s.Stdout.Write(file.Data)
	case words[0] == "stat": // always with -c %a:%u:%g
		file, err = s.server.ReadFile(id, last)
		mode := file.Mode.Perm()
		if file.Mode&os.ModeSetgid != 0 {
			mode |= 0o2000
		}
		fmt.Fprintf(s.Stdout, "%o:%d:%d\n", uint32(mode), file.UID, file.GID)
	case words[0] == "printenv":
		for _, env := range s.Container.Config.Env {
			if value, ok := strings.CutPrefix(env, last+"="); ok {
				fmt.Fprintln(s.Stdout, value)
			}
		}
	case words[0] == "sleep":
		<-s.Context.Done()
		return 143
	case words[0] == "linger": // not busybox's: a process that ignores the stop signal
		s.linger()
	case words[0] == "exit":
		code, _ := strconv.Atoi(last)
		return code
	default:
		return 1
	}
	if err != nil {
		return 1
	}
	return 0
}

func (s shell) linger() {
	for s.server.Log(s.Container.ID, "") == nil {
		time.Sleep(10 * time.Millisecond)
	}
}
