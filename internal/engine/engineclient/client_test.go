package engineclient_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/docker/dockertest"
	"github.com/podbridge/podbridge/status"
)

const oneSleeper = "containers: [{name: x, " + sleeps + "}]"

func onDocker(t *testing.T) *rig { return standIn(t, dockertest.Options{}, nil) }

func reason(t *testing.T, err error) string {
	var e *podbridge.Error
	require.ErrorAs(t, err, &e)
	return e.Reason
}

// intercept lets answer take the requests that it wants.
func intercept(answer func(w http.ResponseWriter, r *http.Request, next http.Handler) bool) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !answer(w, r, next) {
				next.ServeHTTP(w, r)
			}
		})
	}
}

// The network dies for good at each request in turn, before and after the engine acts.
func TestEveryStepCanBeCutShort(t *testing.T) {
	t.Parallel()
	var left atomic.Int64
	r := standIn(t, dockertest.Options{}, intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) bool {
		n := left.Add(-2)
		if n == -1 {
			next.ServeHTTP(httptest.NewRecorder(), r)
		}
		if n < 0 {
			w.WriteHeader(http.StatusBadGateway)
		}
		return n < 0
	}))
	r.cfg.Retry.Attempts = 1
	cutShort := func(budget int64, act func()) bool {
		r.restartHost()
		left.Store(budget)
		act()
		defer r.restartHost()
		return left.Swap(1<<40) < 0
	}
	for budget, cut := int64(0), true; cut; budget++ {
		s := r.pod(`restartPolicy: Never, volumes: [{name: work}, {name: c, configMap: {name: c}}],
			initContainers: [{name: init, `+script("echo once >> /work/runs")+", "+work+`}],
			containers: [{name: x, `+sleeps+`, volumeMounts: [{name: work, mountPath: /work}, {name: c, mountPath: /c}]}]`,
			"kind: ConfigMap, metadata: {name: c}, data: {file: text}")
		cut = cutShort(budget, func() { _ = errors.Join(s.makeSandbox(), s.run("init", 0)) })
		s.create().untilPhase(v1.PodRunning)
		got, _ := s.sh("cat /work/runs; cat /c/file")
		require.Equal(t, "once\ntext", got, budget)

		cut = cutShort(budget, func() { _ = s.Delete(t.Context(), s.id, backend.DeleteOptions{}) }) || cut
		all, err := s.List(t.Context())
		require.NoError(t, err)
		require.Equal(t, min(1, s.held(s.id)), len(all), "budget %d: what is left must be listed", budget)
		require.NoError(t, s.Delete(t.Context(), s.id, backend.DeleteOptions{}))
		require.Zero(t, s.held(s.id), budget)
	}
}

func TestACancelledCreateLeavesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := standIn(t, dockertest.Options{}, intercept(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if r.Method == http.MethodPut {
			cancel()
		}
		return r.Method == http.MethodPut
	})).pod("volumes: [{name: work}], containers: [{name: x, " + work + "}]")
	_, err := s.Create(ctx, s.plan)
	require.ErrorIs(t, err, context.Canceled)
	assert.Zero(t, s.held(s.id))
}

func TestATakenHostPortIsNoCapacity(t *testing.T) {
	const spec = "containers: [{name: x, " + sleeps + ", ports: [{containerPort: 80, hostPort: 8080}]}]"
	r := onDocker(t)
	first, second := r.pod(spec).create(), r.pod(spec)
	require.ErrorIs(t, second.tryCreate(), podbridge.ErrNoCapacity)
	assert.Zero(t, r.held(second.id))
	require.NoError(t, r.Delete(t.Context(), first.id, backend.DeleteOptions{}))
	second.create()
}

func TestDeleteKeepsClaimsAndRemovesAnImagesVolumes(t *testing.T) {
	r := onDocker(t)
	r.server.SetImage("db:1", dockertest.Image{Volumes: []string{"/var/lib/db"}})
	r.cfg.Translate.Claims = map[string]string{"default/data": "kept"}
	r.restartHost()
	s := r.pod("volumes: [{name: work, persistentVolumeClaim: {claimName: data}}], containers: [{name: x, image: 'db:1', " + sleeps + ", " + work + "}]").create()
	require.Len(t, r.server.Volumes(), 3)
	require.NoError(t, r.Delete(t.Context(), s.id, backend.DeleteOptions{}))
	assert.Equal(t, []string{"kept"}, r.server.Volumes())
}

func TestDeleteUsesForceOnWhatWillNotStop(t *testing.T) {
	for path, status := range map[string]int{"/rename": http.StatusConflict, "/stop": http.StatusInternalServerError} {
		s := standIn(t, dockertest.Options{}, intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			if strings.HasSuffix(r.URL.Path, path) {
				w.WriteHeader(status)
			}
			return strings.HasSuffix(r.URL.Path, path)
		})).pod(oneSleeper).create()
		require.Error(t, s.Stop(t.Context(), s.id, backend.DeleteOptions{}), status)
		require.NoError(t, s.Delete(t.Context(), s.id, backend.DeleteOptions{}), status)
		assert.Zero(t, s.held(s.id), status)
	}
}

func TestPullPolicies(t *testing.T) {
	r := onDocker(t)
	pod := func(policy string) *subject {
		return r.pod("containers: [{name: x, image: 'app:1', imagePullPolicy: " + policy + "}, {name: w, image: 'app:1', imagePullPolicy: " + policy + "}]")
	}
	err := pod("Never").tryCreate()
	require.ErrorIs(t, err, podbridge.ErrTransient)
	require.Equal(t, "ErrImageNeverPull", reason(t, err))
	for _, step := range []struct {
		policy string
		pulls  int
	}{{"IfNotPresent", 1}, {"IfNotPresent", 1}, {"Never", 1}, {"Always", 3}} {
		pod(step.policy).create()
		assert.Equal(t, step.pulls, r.server.Pulls("app:1"), step.policy)
	}
}

func TestPullCredentialsAreTriedInTurn(t *testing.T) {
	const image = "images.example.com/private:1"
	r := onDocker(t)
	r.server.SetImage(image, dockertest.Image{Cmd: []string{"false"}, Username: "robot", Password: "right"})
	pod := func(secrets string) *subject {
		return r.pod("imagePullSecrets: ["+secrets+"], containers: [{name: x, image: '"+image+"'}]", loginSecret("wrong", "images.example.com", "wrong"), loginSecret("right", "images.example.com", "right"))
	}
	assert.ErrorContains(t, pod("{name: wrong}").tryCreate(), "incorrect username or password")
	pod("{name: wrong}, {name: right}").create()
}

func TestAFailedPullIsTriedAgainLater(t *testing.T) {
	r := onDocker(t)
	r.server.SetImage("absent:1", dockertest.Image{Missing: true})
	r.server.SetImage("broken:1", dockertest.Image{PullError: "layer: connection refused"})
	for image, want := range map[string]string{"absent:1": "access denied", "broken:1": "layer: connection refused"} {
		s := r.pod("containers: [{name: x, image: '" + image + "'}, {name: w, " + sleeps + "}]")
		err := s.tryCreate()
		assert.Equal(t, podbridge.ErrTransient, podbridge.KindOf(err))
		assert.NotErrorIs(t, err, podbridge.ErrNotFound)
		assert.Equal(t, "ErrImagePull", reason(t, err))
		assert.ErrorContains(t, err, want)
		require.NoError(t, s.run("w", 0))
		assert.Equal(t, []status.State{status.Unknown, status.Running}, []status.State{s.seen("x").State, s.seen("w").State}, "it holds up only its own container")
	}
	assert.Equal(t, 1, r.server.Pulls("absent:1"))
	assert.ErrorIs(t, r.pod("containers: [{name: x, image: UPPER}]").tryCreate(), podbridge.ErrInvalid)
}

func TestTheImagesUser(t *testing.T) {
	r := onDocker(t)
	for user, nonRoot := range map[string]bool{"1000:1000": true, "0": false, "app": false} {
		image := "user-" + user[:1] + ":1"
		r.server.SetImage(image, dockertest.Image{User: user, Cmd: []string{"false"}})
		s := r.pod("securityContext: {runAsGroup: 7}, containers: [{name: x, image: '" + image + "'}]").create()
		assert.Equal(t, strings.TrimSuffix(user, ":1000")+":7", s.container("x").Config.User)
		err := r.pod("securityContext: {runAsNonRoot: true}, containers: [{name: x, image: '" + image + "'}]").tryCreate()
		assert.Equal(t, nonRoot, err == nil, "%s: %v", user, err)
	}
}

func TestAnOlderEngineRefusesByField(t *testing.T) {
	r := standIn(t, dockertest.Options{APIVersion: "1.43"}, nil)
	s := r.pod("volumes: [{name: v}], containers: [{name: x, volumeMounts: [{name: v, mountPath: /v, subPath: a}]}]")
	err := s.tryCreate()
	require.ErrorIs(t, err, podbridge.ErrRefused)
	assert.ErrorContains(t, err, "spec.containers[0].volumeMounts[0].subPath")
	assert.Zero(t, r.held(s.id))
	r.pod("containers: [{name: x, " + sleeps + ", livenessProbe: {exec: {command: [ok]}, initialDelaySeconds: 5}}]").create()

	_, err = standIn(t, dockertest.Options{APIVersion: "1.40"}, nil).List(t.Context())
	assert.ErrorIs(t, err, podbridge.ErrUnsupported)
}

func TestTheVersionIsNegotiatedAgainAfterAnUpgrade(t *testing.T) {
	var upgraded atomic.Bool
	newer := dockertest.New(dockertest.Options{APIVersion: "1.52", MinAPIVersion: "1.44"})
	r := standIn(t, dockertest.Options{APIVersion: "1.43"}, intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if upgraded.Load() {
			newer.ServeHTTP(w, r)
		}
		return upgraded.Load()
	}))
	for _, now := range []bool{false, true} {
		upgraded.Store(now)
		_, err := r.List(t.Context())
		require.NoError(t, err)
	}
}

func TestPodmanIsRefused(t *testing.T) {
	for _, version := range []string{"", "1.41"} {
		r := standIn(t, dockertest.Options{}, intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) bool {
			w.Header().Set("Libpod-API-Version", "5.8.2")
			return false
		}))
		r.cfg.Translate.APIVersion = version
		r.restartHost()
		s := r.pod(oneSleeper)
		_, capacityErr := r.Capacity(t.Context())
		for _, err := range []error{s.tryCreate(), capacityErr} {
			assert.Equal(t, podbridge.ErrUnsupported, podbridge.KindOf(err))
			assert.ErrorContains(t, err, "Podman")
		}
		assert.Zero(t, r.held(s.id))
		assert.NoError(t, r.Delete(t.Context(), s.id, backend.DeleteOptions{}), "what an earlier release put there can be removed")
	}
}

func TestMutateMayAddButNotReplaceLabels(t *testing.T) {
	r := onDocker(t)
	mutated := func(mutate func(*docker.Request)) *subject {
		r.cfg.Mutate = func(_ podbridge.Identity, request *docker.Request) error {
			mutate(request)
			return nil
		}
		r.restartHost()
		return r.pod(oneSleeper)
	}
	for _, mutate := range []func(*docker.Request){
		func(r *docker.Request) { r.Containers[1].Create.Labels = map[string]string{"team": "a"} },
		func(r *docker.Request) { r.Containers[0].Create.HostConfig.Mounts[0].VolumeOptions.Labels = nil },
		func(r *docker.Request) { r.Containers[1].Create.Config = nil },
		func(r *docker.Request) { r.Containers = r.Containers[:1] },
	} {
		assert.Equal(t, podbridge.ErrInvalid, podbridge.KindOf(mutated(mutate).tryCreate()))
		assert.Empty(t, r.server.Containers(nil))
	}
	s := mutated(func(r *docker.Request) {
		r.Containers[1].Create.Labels["team"], r.Containers[1].Create.Image = "a", "mirror.example.com/busybox:1.37"
		r.Containers[0].Create.HostConfig.ExtraHosts = []string{"db:192.0.2.9"}
	}).create()
	hosts, _ := s.sh("cat /etc/hosts")
	assert.Contains(t, hosts, "192.0.2.9\tdb\n")
	assert.Equal(t, []string{"a", "busybox:1.37"}, []string{s.container("x").Config.Labels["team"], s.round().ContainerStatuses[0].Image})
}

func TestPullsAreTraced(t *testing.T) {
	r := onDocker(t)
	r.server.SetImage("absent:1", dockertest.Image{Missing: true})
	s := r.pod("containers: [{name: a, image: 'app:1'}, {name: b, image: 'app:1'}, {name: c}, {name: d, image: 'absent:1'}]")
	var steps []string
	ctx := backend.WithTrace(t.Context(), backend.Trace{OnPull: func(p backend.Pull) {
		steps = append(steps, p.Container+" "+p.Image+" "+string(p.Stage))
	}})
	_, err := s.Create(ctx, s.plan)
	for _, c := range s.plan.Containers {
		require.NoError(t, err)
		err = s.RunContainer(ctx, s.plan, backend.Run{Container: c.Name})
	}
	assert.Equal(t, "ErrImagePull", reason(t, err))
	assert.Equal(t, []string{"a app:1 Started", "a app:1 Done", "b app:1 Skipped", "c busybox:1.37 Skipped", "d absent:1 Started", "d absent:1 Failed"}, steps)
}

func TestWhatAJobCosts(t *testing.T) {
	const job = "restartPolicy: Never, containers: [{name: x, image: 'app:1', " + sleeps + "}]"
	r := onDocker(t)
	r.pod(job).create() // This pulls the image, and measures the machine.
	s := r.pod(job)
	count := func(act func()) int {
		before := r.server.Calls()
		act()
		return r.server.Calls() - before
	}
	assert.Equal(t, 11, count(func() { s.create() }))
	s.workload()
	assert.Equal(t, 3, count(func() { s.sh("echo") }), "a probe needs no look at the pod")
	require.NoError(t, r.server.Exit(s.container("x").ID, 0))
	assert.Equal(t, 4, count(func() { s.workload() }))
	assert.Equal(t, 7, count(func() { require.NoError(t, r.Delete(t.Context(), s.id, backend.DeleteOptions{})) }))
}

func TestAnEndIsNotToldWithoutItsMessage(t *testing.T) {
	var away atomic.Bool
	s := standIn(t, dockertest.Options{}, intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		failing := away.Load() && strings.HasSuffix(r.URL.Path, "/archive")
		if failing {
			w.WriteHeader(http.StatusBadGateway)
		}
		return failing
	})).pod("restartPolicy: Never, containers: [{name: x, "+sleeps+", env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]}]",
		"kind: Secret, metadata: {name: s}, stringData: {k: hunter2}").create()
	require.NoError(t, s.server.WriteFile(s.container("x").ID, "/dev/termination-log", []byte(strings.Repeat("x", 5000)+" hunter2")))
	require.NoError(t, s.server.Exit(s.container("x").ID, 1))
	away.Store(true)
	_, err := s.Get(t.Context(), s.id)
	require.Equal(t, podbridge.ErrTransient, podbridge.KindOf(err))
	away.Store(false)
	assert.Equal(t, strings.Repeat("x", 4096-len(" hunter2"))+" hunter2", s.seen("x").Exit.TerminationMessage, "its last 4096 bytes arrive unchanged")
}

func TestARoutedPodIsDialledDirectly(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	opts := backend.DialOptions{Port: int32(listener.Addr().(*net.TCPAddr).Port)}
	r := onDocker(t)
	r.cfg.Translate.SandboxImage, r.cfg.Translate.SandboxCommand, r.node.IP = "pause:1", []string{"sleep", "3600"}, "127.0.0.1"
	r.restartHost()
	s := r.pod("hostNetwork: true, " + oneSleeper).create()
	_, err = s.Dial(t.Context(), s.id, opts)
	require.Equal(t, podbridge.ErrUnsupported, podbridge.KindOf(err))

	r.cfg.Translate.Routed = true
	r.restartHost()
	conn, err := s.Dial(t.Context(), s.id, opts)
	require.NoError(t, err)
	require.NoError(t, errors.Join(conn.Close(), listener.Close()))
	_, err = s.Dial(t.Context(), s.id, opts)
	assert.Equal(t, podbridge.ErrUnreachable, podbridge.KindOf(err))
}

func TestOOMKill(t *testing.T) {
	s := onDocker(t).pod("restartPolicy: Never, " + oneSleeper).create()
	require.NoError(t, s.server.OOMKill(s.container("x").ID))
	ended := s.untilPhase(v1.PodFailed).ContainerStatuses[0].State.Terminated
	assert.Equal(t, []any{"OOMKilled", int32(137)}, []any{ended.Reason, ended.ExitCode})
}

func TestStopUsesTheGracePeriod(t *testing.T) {
	for want, opts := range map[string]backend.DeleteOptions{"600": {}, "0": {GracePeriod: ptr.To(time.Duration(0))}, "45": {GracePeriod: ptr.To(45 * time.Second)}} {
		stops := make(chan string, 9)
		s := standIn(t, dockertest.Options{}, intercept(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			if strings.HasSuffix(r.URL.Path, "/stop") {
				stops <- r.URL.Query().Get("t")
			}
			return false
		})).pod("terminationGracePeriodSeconds: 600, " + oneSleeper).create()
		require.NoError(t, s.Stop(t.Context(), s.id, opts))
		assert.Equal(t, []string{want, "0"}, []string{<-stops, <-stops})
	}
}

func TestHyperShRejectsAWrongKey(t *testing.T) {
	r := standIn(t, dockertest.Options{HyperSh: account()}, nil)
	r.cfg.SecretKey = "another"
	r.restartHost()
	_, err := r.List(t.Context())
	assert.ErrorIs(t, err, podbridge.ErrDenied)
}

func TestListCostsNothingPerUnchangedPod(t *testing.T) {
	var inspections atomic.Int64
	r := standIn(t, dockertest.Options{}, intercept(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if strings.HasSuffix(r.URL.Path, "/json") && !strings.HasSuffix(r.URL.Path, "/containers/json") {
			inspections.Add(1)
		}
		return false
	}))
	var s *subject
	for range 10 {
		s = r.pod("restartPolicy: Never, " + oneSleeper).create()
	}
	inspections.Store(0)
	for range 20 {
		s.round()
	}
	assert.EqualValues(t, 2*10, inspections.Load(), "each container is inspected once")
	require.NoError(t, r.server.Exit(s.container("x").ID, 0))
	assert.Equal(t, v1.PodSucceeded, s.round().Phase)
}

func TestBadAnswersAreNeverAnEmptyList(t *testing.T) {
	for body, status := range map[string]int{"null": 200, "": 200, "[{": 200, "page not found": 404, "moved": 302} {
		r := standIn(t, dockertest.Options{}, intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			if r.URL.Path != "/_ping" {
				w.Header().Set("Location", "/_ping")
				w.WriteHeader(status)
				_, _ = io.WriteString(w, body)
			}
			return r.URL.Path != "/_ping"
		}))
		_, err := r.List(t.Context())
		require.Error(t, err, body)
		_, err = r.Get(t.Context(), r.pod(oneSleeper).id)
		require.Error(t, err, body)
		assert.NotErrorIs(t, err, podbridge.ErrNotFound, body)
	}
}

func TestALogThatIsCutIsAnError(t *testing.T) {
	s := standIn(t, dockertest.Options{}, intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if strings.HasSuffix(r.URL.Path, "/logs") {
			_, _ = io.WriteString(w, "\x01\x00\x00\x00\x00\x00\x00\x09half")
		}
		return strings.HasSuffix(r.URL.Path, "/logs")
	})).pod(oneSleeper).create()
	body, err := s.Logs(t.Context(), s.id, "x", backend.LogOptions{})
	require.NoError(t, err)
	defer body.Close()
	text, err := io.ReadAll(body)
	assert.Equal(t, "half", string(text))
	assert.True(t, errors.Is(err, io.ErrUnexpectedEOF), err)
}

func TestExecEndsWithItsContext(t *testing.T) {
	s := onDocker(t).pod(oneSleeper).create()
	ctx, cancel := context.WithCancel(t.Context())
	output, input := io.Pipe()
	go func() {
		_, _ = output.Read(make([]byte, 64))
		cancel()
	}()
	_, err := s.Exec(ctx, s.id, "x", []string{"sh", "-c", "echo started; sleep 3600"}, backend.Streams{Stdout: input})
	assert.ErrorIs(t, err, context.Canceled)
}

func TestHyperShKeepsAVolumeOverARestart(t *testing.T) {
	r := standIn(t, dockertest.Options{HyperSh: account()}, nil)
	s := r.pod("volumes: [{name: work}], containers: [{name: x, " + work + ", " + script("echo run >> /work/runs; cat /work/runs") + "}]").create()
	s.restart(0)
	s.untilExit("x", 1)
	assert.Equal(t, "run\nrun\n", s.log("x", backend.LogOptions{}))
	require.NoError(t, s.Delete(t.Context(), s.id, backend.DeleteOptions{}))
	assert.Empty(t, r.server.Volumes())

	got, err := r.Capacity(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "20 100Gi 20", fmt.Sprint(got.Cpu(), got.Memory(), got.Pods()))
}

func TestARestartedSandboxIsNotServedFromMemory(t *testing.T) {
	s := onDocker(t).pod("hostNetwork: true, " + oneSleeper).create()
	started := func() time.Time {
		all, err := s.List(t.Context())
		require.NoError(t, err)
		return all[0].Sandbox.StartedAt
	}
	before, sandbox := started(), s.container("").ID
	require.NoError(t, errors.Join(s.server.Exit(sandbox, 0), s.api().ContainerStart(t.Context(), sandbox, container.StartOptions{})))
	_, err := s.Changes(t.Context(), "1/1")
	require.NoError(t, err)
	assert.True(t, started().After(before))
}
