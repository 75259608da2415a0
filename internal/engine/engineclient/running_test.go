package engineclient_test

// The TestEngine tests run on the stand-in, or on the engine that PODBRIDGE_TEST_DOCKER_HOST names.

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/docker/dockertest"
)

func TestEngineGivesEachRunANewContainer(t *testing.T) {
	s := anyEngine(t).pod(`securityContext: {runAsUser: 1000, runAsGroup: 7, fsGroup: 9}, volumes: [{name: work}],
		containers: [{name: x, terminationMessagePath: /dev/why, ` + work + ", " +
		script("echo run >> /work/runs; cat /work/runs; echo once >> /tmp/own; cat /tmp/own; echo broke >> /dev/why; exit 3") + "}]").create()
	s.restart(0)
	s.restart(1)
	x := s.untilExit("x", 2)
	assert.Equal(t, "run\nrun\nrun\nonce\n", s.log("x", backend.LogOptions{}), "volumes stay, and the root is fresh")
	assert.Equal(t, "run\nrun\nonce\n", s.log("x", backend.LogOptions{Previous: true}))
	assert.Equal(t, []any{int32(3), "broke\n", "broke\n"}, []any{*x.Exit.Code, x.Exit.TerminationMessage, x.Last.TerminationMessage})
	assert.Regexp(t, `^docker.io/library/busybox@sha256:[0-9a-f]{64}$`, x.ImageID)
	assert.Equal(t, &v1.LinuxContainerUser{UID: 1000, GID: 7, SupplementalGroups: []int64{7, 9}}, x.User)
	assert.Equal(t, 5, s.held(s.id), "the sandbox, two runs and two volumes")
}

func TestEngineStopsOneRun(t *testing.T) {
	s := anyEngine(t).pod("restartPolicy: OnFailure, volumes: [{name: work}], containers: [{name: x, " + work + ", " +
		script("echo run >> /work/runs; cat /work/runs; exec sleep 3600") + "}, {name: w, " + sleeps + "}]").create()
	s.until("it has written", func(v1.PodStatus) bool { return s.log("x", backend.LogOptions{}) == "run\n" })
	s.stop(0)
	s.restart(0)
	s.stop(0)
	s.until("it has written again", func(v1.PodStatus) bool { return s.log("x", backend.LogOptions{}) == "run\nrun\n" })
	st := s.round()
	assert.True(t, st.ContainerStatuses[0].Ready && st.ContainerStatuses[1].Ready, "a stop that comes late stops nothing")
	assert.Equal(t, "run\n", s.log("x", backend.LogOptions{Previous: true, Tail: 5}))
	assert.Empty(t, s.log("x", backend.LogOptions{NoHistory: true}))
}

func TestEngineReplacesFiles(t *testing.T) {
	s := anyEngine(t).pod(`securityContext: {runAsUser: 1000, fsGroup: 9},
		volumes: [{name: work}, {name: c, configMap: {name: c, optional: true, items: [{key: a, path: a}, {key: b, path: dir/b}, {key: c, path: c}, {key: d, path: sub/d}]}}],
		containers: [{name: x, `+sleeps+`, volumeMounts: [{name: c, mountPath: /c}, {name: work, mountPath: /c/dir/work},
			{name: c, mountPath: /one, subPath: a}, {name: c, mountPath: /sub, subPath: sub}, {name: c, mountPath: /absent, subPath: absent}]}]`,
		"kind: ConfigMap, metadata: {name: c}, data: {a: a1, b: b1, d: d1}").create()
	const read = "cat /c/a; cat /c/dir/b; cat /c/c; cat /c/sub/d; cat /one; cat /sub/d; cat /c/dir/work/f"
	s.sh("echo w >> /c/dir/work/f")
	for _, step := range []struct {
		data map[string]string
		want string
	}{
		{map[string]string{"a": "a1", "b": "b1", "d": "d1"}, "a1b1d1a1d1w\n"},
		{map[string]string{"b": "b2", "c": "c2", "d": "d2"}, "b2c2d2a1d1w\n"},
		{map[string]string{"a": "a3"}, "a3a1d1w\n"},
	} {
		s.sources.ConfigMaps[0].Data = step.data
		require.NoError(t, s.ReplaceFiles(t.Context(), s.id, s.replan().Volumes[1:2]))
		got, _ := s.sh(read)
		assert.Equal(t, step.want, got)
	}
	got, _ := s.sh("stat -L -c %a:%u:%g /c/a; stat -L -c %a:%u:%g /c; stat -L -c %a:%u:%g /c/dir")
	assert.Equal(t, "644:0:9\n2777:0:9\n2755:0:9\n", got)
	if s.server == nil {
		got, _ = s.sh("ls /c /c/dir")
		assert.Equal(t, "/c:\na\ndir\n\n/c/dir:\nwork\n", got, "no link is left dangling")
	}
}

func TestEngineShowsAReaderWholeGenerations(t *testing.T) {
	s := anyEngine(t).pod("volumes: [{name: s, secret: {secretName: s}}], containers: [{name: x, "+sleeps+
		", volumeMounts: [{name: s, mountPath: /s}, {name: s, mountPath: /key, subPath: key}]}]",
		"kind: Secret, metadata: {name: s}, data: {key: MQ==, cert: MQ==}").create()
	s.sources.Secrets[0].Data = map[string][]byte{"key": []byte("2"), "cert": []byte("2")}
	require.NoError(t, s.ReplaceFiles(t.Context(), s.id, s.replan().Volumes))
	got, _ := s.sh("cat /s/..data/key; cat /s/..data/cert; cat /s/key; cat /key")
	assert.Equal(t, "2221", got)
	if s.server == nil {
		got, _ = s.sh("ls -d /s/..* | wc -l")
		assert.Contains(t, []string{"2\n", "3\n"}, got, "the old generation is gone; some shells match .. too")
		return
	}
	before := s.server.Calls()
	require.NoError(t, s.ReplaceFiles(t.Context(), s.id, s.replan().Volumes))
	assert.Equal(t, 4, s.server.Calls()-before, "the same files cost a look at the pod and at ..data, and no write")
}

func TestEngineDials(t *testing.T) {
	s := anyEngine(t).pod("containers: [{name: x, command: [nc, -ll, -p, '8080', -e, cat]}]").create()
	for _, host := range []string{"", "localhost"} {
		s.until("the port echoes", func(v1.PodStatus) bool {
			conn, err := s.Dial(t.Context(), s.id, backend.DialOptions{Host: host, Port: 8080, Timeout: time.Second})
			if podbridge.KindOf(err) == podbridge.ErrUnreachable {
				return false
			}
			require.NoError(t, err)
			defer conn.Close()
			sent := strings.Repeat("\x00\xff+.\r\n", 20_000)
			go func() { _, _ = io.WriteString(conn, sent) }()
			got, err := io.ReadAll(io.LimitReader(conn, int64(len(sent))))
			require.NoError(t, err)
			return assert.True(t, string(got) == sent)
		})
	}
	_, err := s.Dial(t.Context(), s.id, backend.DialOptions{Port: 8081, Timeout: time.Second})
	assert.Equal(t, podbridge.ErrUnreachable, podbridge.KindOf(err), err)
	_, err = s.Dial(t.Context(), s.id, backend.DialOptions{Host: "-l", Port: 8081})
	assert.Equal(t, podbridge.ErrInvalid, podbridge.KindOf(err), err)
	if s.server == nil {
		s.until("the sandbox has only its own process", func(v1.PodStatus) bool {
			top, err := s.api().ContainerTop(t.Context(), s.id.WorkloadName(63), nil)
			return err == nil && len(top.Processes) == 1
		})
	}
}

func TestAnEngineThatIsAwayIsNoRefusedPort(t *testing.T) {
	for _, path := range []string{"/containers/json", "/exec", "/start"} {
		var away atomic.Bool
		s := standIn(t, dockertest.Options{}, intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			failing := away.Load() && strings.HasSuffix(r.URL.Path, path)
			if failing {
				w.WriteHeader(http.StatusBadGateway)
			}
			return failing
		})).pod(oneSleeper).create()
		away.Store(true)
		_, err := s.Dial(t.Context(), s.id, backend.DialOptions{Port: 80})
		assert.Equal(t, podbridge.ErrTransient, podbridge.KindOf(err), path)
	}
}

func TestEngineWritesAKubeletsHostsFile(t *testing.T) {
	const aliases = "hostAliases: [{ip: 192.0.2.7, hostnames: [a, b]}], "
	const added = "\n# Entries added by HostAliases.\n192.0.2.7\ta\tb\n"
	r := anyEngine(t)
	s := r.pod(aliases + "hostname: web, " + oneSleeper).create()
	for restarts := range int32(2) {
		if restarts > 0 {
			s.loseSandbox()
			require.NoError(t, errors.Join(s.makeSandbox(), s.run("x", 1)))
		}
		st := s.until("it runs", func(st v1.PodStatus) bool {
			return st.ContainerStatuses[0].Ready && st.ContainerStatuses[0].RestartCount == restarts
		})
		got, _ := s.sh("cat /etc/hosts")
		assert.Regexp(t, "^# Kubernetes-managed hosts file.\n127.0.0.1\tlocalhost\n(?s:.*)\n"+st.PodIP+"\tweb\n"+added+"$", got)
	}
	got, _ := r.pod(aliases + "hostNetwork: true, " + oneSleeper).create().sh("cat /etc/hosts")
	assert.Regexp(t, `^# Kubernetes-managed hosts file \(host network\).\n(?s:.*)127.0.0.1\slocalhost(?s:.*)`+added+"$", got)
}

// This is the shape of most third-party charts. The rig's policy waives nothing.
func TestEngineRunsAHardenedPod(t *testing.T) {
	const confined = "securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}"
	r := anyEngine(t)
	image := "image: '" + r.imageWithUser("1000") + "', "
	s := r.pod(`securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}, volumes: [{name: work}],
		initContainers: [{name: prepare, ` + image + script("echo ready >> /work/tmp-is") + ", " + confined + ", " + work + `}],
		containers: [{name: x, ` + image + "command: [httpd, -f, -p, '8080'], " + confined + `,
			volumeMounts: [{name: work, mountPath: /tmp, subPath: tmp}, {name: work, mountPath: /var/log/app, subPath: log}],
			livenessProbe: {httpGet: {path: /healthz, port: 8080}}, readinessProbe: {grpc: {port: 9090}}, lifecycle: {preStop: {sleep: {seconds: 5}}}}]`)
	findings, err := s.Create(t.Context(), s.plan)
	require.NoError(t, err)
	for _, f := range findings {
		assert.Equal(t, podbridge.ScopeNode, f.Scope, f)
	}
	s.create().untilPhase(v1.PodRunning)
	got, _ := s.sh("echo a >> /tmp/f; echo b >> /var/log/app/f; echo c >> /f; cat /tmp/f; cat /var/log/app/f; cat /f")
	assert.Equal(t, "a\nb\n", got)
	assert.Equal(t, "liveness,readiness,hooks,restarts,images,resize,ephemeral,order,env,eviction", s.workload().Duties.String())
}

func TestEngineKeepsAClaimOfAStorageClass(t *testing.T) {
	r := anyEngine(t)
	r.cfg.Translate.StorageClasses = map[string]docker.StorageClass{"fast": {}}
	r.restartHost()
	claim := "kind: PersistentVolumeClaim, metadata: {name: data, uid: " + r.cfg.Node + "}, spec: {storageClassName: fast}"
	var volume string
	for _, want := range []string{"run\n", "run\nrun\n"} {
		s := r.pod("restartPolicy: Never, securityContext: {runAsUser: 1000, fsGroup: 9}, volumes: [{name: work, persistentVolumeClaim: {claimName: data}}], "+
			"containers: [{name: x, "+script("echo run >> /work/runs; cat /work/runs")+", "+work+"}]", claim).create()
		s.untilPhase(v1.PodSucceeded)
		assert.Equal(t, want, s.log("x", backend.LogOptions{}))
		request, _, err := docker.Translate(s.plan, r.cfg.Translate)
		require.NoError(t, err)
		volume = request.Containers[1].Create.HostConfig.Mounts[0].Source
		require.NoError(t, r.Delete(t.Context(), s.id, backend.DeleteOptions{}))
	}
	require.NoError(t, r.api().VolumeRemove(t.Context(), volume, false))
}

func TestEngineMeasuresAndAttaches(t *testing.T) {
	s := anyEngine(t).pod("restartPolicy: Never, containers: [{name: x, command: [cat], stdin: true, stdinOnce: true}]").create()
	stats, err := s.Stats(t.Context(), s.id)
	require.NoError(t, err)
	require.Len(t, stats, 1)
	x := stats[0]
	assert.True(t, x.Container == "x" && x.CPUTime > 0 && x.Time.After(x.StartedAt) && 0 < x.WorkingSetBytes && x.WorkingSetBytes <= x.MemoryBytes, "%+v", x)

	started := make(chan struct{})
	_, err = s.Exec(t.Context(), s.id, "x", []string{"echo"}, backend.Streams{Started: started})
	require.NoError(t, err)
	<-started

	var out strings.Builder
	require.NoError(t, s.Attach(t.Context(), s.id, "x", backend.Streams{Stdin: strings.NewReader("hello\n"), Stdout: &out}))
	assert.Equal(t, "hello\n", out.String())
	s.untilPhase(v1.PodSucceeded)
}

func TestEngineTellsOfChangesButNotOfExecs(t *testing.T) {
	r := anyEngine(t)
	s := r.pod(oneSleeper).create()
	var changes backend.Changes
	// Events come in order, so a new pod marks the point up to which all have been told.
	told := func() (pods []podbridge.Identity) {
		for marker := r.pod(oneSleeper).create().id; !slices.Contains(pods, marker); pods = append(pods, changes.Pods...) {
			var err error
			changes, err = r.Changes(t.Context(), changes.Mark)
			require.NoError(t, err)
		}
		return pods
	}
	assert.Contains(t, told(), s.id)

	ctx, cancel := context.WithCancel(t.Context())
	started := make(chan struct{})
	go func() {
		<-started // It is closed while the command still runs.
		cancel()
	}()
	_, err := s.Exec(ctx, s.id, "x", []string{"sleep", "3600"}, backend.Streams{Started: started})
	require.ErrorIs(t, err, context.Canceled)
	s.sh("echo")
	assert.NotContains(t, told(), s.id)

	stale, err := s.Changes(t.Context(), "1/1")
	require.NoError(t, err)
	assert.True(t, stale.Missed)
}

// loseSandbox stops the sandbox and the container x, as a reboot does.
func (s *subject) loseSandbox() {
	s.t.Helper()
	s.stop(s.seen("x").Restarts)
	require.NoError(s.t, s.api().ContainerStop(s.t.Context(), s.id.WorkloadName(63), container.StopOptions{}))
	require.True(s.t, s.workload().Sandbox.Stopped)
}

func TestEngineResizesInPlace(t *testing.T) {
	s := anyEngine(t).pod("containers: [{name: x, " + sleeps + `, resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}],
		resources: {requests: {cpu: 101m, memory: 32Mi}, limits: {cpu: 1500m, memory: 64Mi}}}]`).create()
	resources := &s.pod.Spec.Containers[0].Resources
	inForce := func() bool { return equality.Semantic.DeepEqual(resources, s.round().ContainerStatuses[0].Resources) }
	assert.True(t, inForce())
	resources.Limits[v1.ResourceCPU] = resource.MustParse("700m")
	require.NoError(t, s.Update(t.Context(), s.replan()))
	assert.True(t, inForce())
	resources.Limits[v1.ResourceMemory] = resource.MustParse("96Mi")
	require.NoError(t, s.Update(t.Context(), s.replan()))
	assert.False(t, inForce(), "this one takes a restart, which is the host's to make")
	s.stop(0)
	s.restart(0)
	assert.True(t, inForce())
}

func TestAMemoryLimitBelowWhatIsInUseWaits(t *testing.T) {
	s := onDocker(t).pod("containers: [{name: x, " + sleeps + ", resources: {limits: {memory: 64Mi}}}]").create()
	s.pod.Spec.Containers[0].Resources = v1.ResourceRequirements{Limits: v1.ResourceList{v1.ResourceMemory: resource.MustParse("7Mi")}}
	assert.Equal(t, podbridge.ErrNoCapacity, podbridge.KindOf(s.Update(t.Context(), s.replan())))
	assert.EqualValues(t, 64<<20, s.container("x").HostConfig.Memory)
}

func TestEngineRunsAnEphemeralContainer(t *testing.T) {
	s := anyEngine(t).pod("volumes: [{name: unused}], " + oneSleeper).create()
	s.pod.Spec.EphemeralContainers = []v1.EphemeralContainer{
		{TargetContainerName: "x", EphemeralContainerCommon: v1.EphemeralContainerCommon{
			Name: "debug", Image: "busybox:1.37", Command: []string{"sh", "-c", "cat /proc/1/cmdline; echo done >> /dev/termination-log; exit 5"},
		}},
		{EphemeralContainerCommon: v1.EphemeralContainerCommon{Name: "late", Image: "busybox:1.37", VolumeMounts: []v1.VolumeMount{{Name: "unused", MountPath: "/v"}}}},
	}
	s.replan()
	require.NoError(t, s.run("debug", 0))
	ended := s.untilExit("debug", 0).Exit
	assert.Equal(t, []any{int32(5), "done\n"}, []any{*ended.Code, ended.TerminationMessage})
	if s.server == nil {
		assert.Equal(t, "sleep\x003600\x00", s.log("debug", backend.LogOptions{}), "it sees its target's processes")
	} else {
		assert.Equal(t, s.container("x").ID, s.container("debug").HostConfig.PidMode.Container())
	}
	assert.Equal(t, podbridge.ErrUnsupported, podbridge.KindOf(s.run("late", 0)), "nothing would delete a volume that the sandbox lacks")
	assert.Equal(t, 4, s.held(s.id))
}

func TestEngineReadsEnvAndImageAtEachStart(t *testing.T) {
	s := anyEngine(t).pod("containers: [{name: x, "+sleeps+", envFrom: [{configMapRef: {name: c}}]}]", "kind: ConfigMap, metadata: {name: c}, data: {STAGE: early}").create()
	s.sources.ConfigMaps[0].Data["STAGE"], s.pod.Spec.Containers[0].Image = "late", "busybox:1"
	s.replan()
	s.stop(0)
	s.restart(0)
	got, _ := s.sh("printenv STAGE")
	assert.Equal(t, []string{"late\n", "busybox:1"}, []string{got, s.seen("x").Image})
}
