package engineclient_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/docker/dockertest"
	"github.com/podbridge/podbridge/test/rig/lab"
)

func TestEngineKeepsSecretsInMemory(t *testing.T) {
	s := anyEngine(t).pod("volumes: [{name: s, secret: {secretName: s}}], containers: [{name: x, "+sleeps+", volumeMounts: [{name: s, mountPath: /s}]}]",
		"kind: Secret, metadata: {name: s}, stringData: {key: hunter2}").create()
	if s.server == nil {
		got, _ := s.sh("stat -f -c %T /s")
		assert.Equal(t, "tmpfs\n", got)
	}
	for restarts, restartSandbox := range []func() error{
		s.makeSandbox,
		func() error {
			return s.api().ContainerStart(t.Context(), s.id.WorkloadName(63), container.StartOptions{})
		},
	} {
		s.loseSandbox()
		_, err := s.api().ContainerStatPath(t.Context(), s.id.WorkloadName(63), "/volumes/s/..data")
		require.Error(t, err, "nothing is left once the sandbox has stopped")
		require.NoError(t, errors.Join(restartSandbox(), s.run("x", int32(restarts)+1)))
		got, _ := s.sh("cat /s/key")
		assert.Equal(t, "hunter2", got)
	}
}

func TestEngineLeavesATerminationMessageUnchanged(t *testing.T) {
	s := anyEngine(t).pod("restartPolicy: Never, containers: [{name: x, envFrom: [{secretRef: {name: s}}], "+script("echo done=true,rows=1 >> /dev/termination-log")+"}]",
		"kind: Secret, metadata: {name: s}, stringData: {SHARD: '1', USE_TLS: 'true'}").create()
	assert.Equal(t, "done=true,rows=1\n", s.untilPhase(v1.PodSucceeded).ContainerStatuses[0].State.Terminated.Message)
}

func loginSecret(name, registry, password string) string {
	return "kind: Secret, type: kubernetes.io/dockerconfigjson, metadata: {name: " + name + `}, stringData: {.dockerconfigjson: '` +
		`{"auths": {"` + registry + `": {"username": "robot", "password": "` + password + `"}}}'}`
}

func TestAPrivateImageIsOnlyForThoseWhoCanPullIt(t *testing.T) {
	const image = "images.example.com/private:1"
	for _, opts := range []dockertest.Options{{}, {HyperSh: account()}} {
		r := standIn(t, opts, nil)
		try := func(policy, password string) error {
			r.restartHost()
			spec := "containers: [{name: x, image: '" + image + "', imagePullPolicy: " + policy + "}]"
			if password != "" {
				spec += ", imagePullSecrets: [{name: login}]"
			}
			return r.pod(spec, loginSecret("login", "images.example.com", password)).tryCreate()
		}
		r.server.SetImage(image, dockertest.Image{Cmd: []string{"false"}, Username: "robot", Password: "right"})
		require.NoError(t, try("IfNotPresent", "right"))
		assert.Equal(t, "ErrImagePull", reason(t, try("IfNotPresent", "")))
		assert.Equal(t, "ErrImagePull", reason(t, try("IfNotPresent", "wrong")))
		assert.Equal(t, "ErrImageNeverPull", reason(t, try("Never", "")))
		if opts.HyperSh == nil {
			assert.NoError(t, try("Never", "right"), "the same login needs no pull")
			r.server.SetImage(image, dockertest.Image{Cmd: []string{"false"}})
			assert.NoError(t, errors.Join(try("IfNotPresent", ""), try("Never", "")), "an image that anyone can pull is for all")
		}
	}
}

func TestEngineFollowsNoLinkOutOfAHostPath(t *testing.T) {
	r := onlyReal(t)
	dir := "/tmp/" + r.cfg.Node
	r.pod("restartPolicy: Never, volumes: [{name: work, hostPath: {path: " + dir + "}}], containers: [{name: x, " + work + ", " +
		script("cd /work; mkdir -p volume/inner outside; ln -s ../outside volume/relative; ln -s "+dir+"/outside volume/absolute; ln -s inner volume/fine") + "}]").create().untilPhase(v1.PodSucceeded)
	mounts := func(name, subPath string) string {
		return "{name: " + name + ", " + sleeps + ", volumeMounts: [{name: v, mountPath: /v, subPath: " + subPath + "}]}, "
	}
	s := r.pod("volumes: [{name: v, hostPath: {path: " + dir + "/volume}}], containers: [" +
		mounts("a", "relative") + mounts("b", "absolute") + mounts("c", "relative/below") + mounts("x", "fine") + "]")
	require.NoError(t, errors.Join(s.makeSandbox(), s.run("x", 0)))
	for _, name := range []string{"a", "b", "c"} {
		assert.Equal(t, "CreateContainerError", reason(t, s.run(name, 0)), name)
		assert.Zero(t, s.seen(name), name)
	}
}

func TestAProfileThatTheEngineCannotApplyRefusesThePod(t *testing.T) {
	pod := func(r *rig, profile string) *subject {
		return r.pod("securityContext: {appArmorProfile: {type: " + profile + "}}, " + oneSleeper)
	}
	without := standIn(t, dockertest.Options{NoAppArmor: true}, nil)
	err := pod(without, "RuntimeDefault").tryCreate()
	assert.Equal(t, []any{podbridge.ErrRefused, "AppArmor"}, []any{podbridge.KindOf(err), reason(t, err)})
	assert.Empty(t, without.server.Containers(nil))
	pod(without, "Unconfined").create()
	pod(onDocker(t), "RuntimeDefault").create()
}

func TestNoTwoPodsGetTheSameGPU(t *testing.T) {
	r := onDocker(t)
	r.cfg.Capacity = v1.ResourceList{"nvidia.com/gpu": resource.MustParse("4")}
	gpus := func(name, command, count string) string {
		return "{name: " + name + ", " + command + ", resources: {limits: {nvidia.com/gpu: " + count + "}}}"
	}
	pod := func(spec string) *subject {
		r.restartHost()
		return r.pod(spec)
	}
	got := func(s *subject, name string) []string {
		return s.container(name).HostConfig.DeviceRequests[0].DeviceIDs
	}
	old := r.pod(oneSleeper)
	old.makeAsReleased(released{members: "app:always::x", host: container.HostConfig{Resources: container.Resources{DeviceRequests: []container.DeviceRequest{{Count: 1}}}}})

	first := pod("initContainers: [" + gpus("init", "command: ['true']", "2") + "], containers: [" + gpus("x", sleeps, "1") + ", " + gpus("w", sleeps, "1") + "]").create()
	assert.Equal(t, [][]string{{"1", "2"}, {"1"}, {"2"}}, [][]string{got(first, "init"), got(first, "x"), got(first, "w")})
	first.stop(0)
	assert.Equal(t, []string{"3"}, got(pod("containers: ["+gpus("x", sleeps, "1")+"]").create(), "x"), "a container that will restart keeps its GPU")

	late := pod("containers: [" + gpus("x", sleeps, "2") + "]")
	assert.Equal(t, podbridge.ErrNoCapacity, podbridge.KindOf(late.tryCreate()))
	require.NoError(t, first.Stop(t.Context(), first.id, backend.DeleteOptions{}))
	assert.Equal(t, []string{"1", "2"}, got(late.create(), "x"))
}

const claimed = "volumes: [{name: work, persistentVolumeClaim: {claimName: data}}], containers: [{name: x, " + sleeps + ", " + work + "}]"

func TestEngineKeepsAnOperatorsVolumeForItsClaim(t *testing.T) {
	r := anyEngine(t)
	volume := "kept-" + r.cfg.Node
	r.cfg.Translate.Claims = map[string]string{"default/data": volume}
	r.restartHost()
	try := func(uid string) error {
		s := r.pod(claimed, "kind: PersistentVolumeClaim, metadata: {name: data, uid: "+uid+"}")
		return errors.Join(s.makeSandbox(), s.Delete(t.Context(), s.id, backend.DeleteOptions{}))
	}
	require.NoError(t, errors.Join(try("first"), try("first")))
	binding := volume + ".claim.default_data"
	require.ErrorContains(t, try("second"), "docker volume rm "+binding)
	require.NoError(t, r.api().VolumeRemove(t.Context(), binding, false))
	assert.NoError(t, errors.Join(try("second"), r.api().VolumeRemove(t.Context(), binding, false), r.api().VolumeRemove(t.Context(), volume, false)))
}

func TestABoundClaimKeepsTheVolumeThatItsClassGaveIt(t *testing.T) {
	r := onDocker(t)
	r.cfg.Translate.StorageClasses = map[string]docker.StorageClass{"standard": {}}
	r.restartHost()
	const disk = "kind: PersistentVolume, metadata: {name: pv}, spec: {hostPath: {path: /srv/data}}"
	source := func(uid, spec string) string {
		s := r.pod(claimed, "kind: PersistentVolumeClaim, metadata: {name: data, uid: "+uid+"}, spec: {storageClassName: standard"+spec+"}", disk).create()
		return s.container("x").HostConfig.Mounts[0].Source
	}
	classVolume := source("old", "")
	assert.Equal(t, classVolume, source("old", ", volumeName: pv"))
	assert.Equal(t, "/srv/data", source("new", ", volumeName: pv"))
}

func TestEngineMeasuresItsDisk(t *testing.T) {
	r := anyEngine(t)
	capacity, err := r.Capacity(t.Context())
	require.NoError(t, err)
	s := r.pod("securityContext: {runAsUser: 1000}, volumes: [{name: work}, {name: memory, emptyDir: {medium: Memory}}], containers: [{name: x, " + sleeps +
		", volumeMounts: [{name: work, mountPath: /work}, {name: memory, mountPath: /memory}]}]").create()
	if s.server == nil {
		s.sh("mkdir -m 700 /work/own; head -c 1048576 /dev/zero | tee /work/own/f > /tmp/f")
	} else {
		require.NoError(t, errors.Join(s.server.WriteFile(s.container("x").ID, "/work/f", make([]byte, 1<<20)), s.server.WriteFile(s.container("x").ID, "/f", make([]byte, 1<<20))))
	}
	usage, err := s.DiskUsage(t.Context(), s.id)
	require.NoError(t, err)
	assert.Len(t, usage.Volumes, 1)
	assert.InDelta(t, 1<<20, usage.Volumes["work"], 64<<10)
	assert.InDelta(t, 1<<20, usage.Containers["x"], 64<<10)

	s.workload()
	space, err := s.DiskSpace(t.Context())
	require.NoError(t, err)
	assert.Equal(t, capacity.StorageEphemeral().Value(), space.Capacity)
	assert.True(t, 0 < space.Available && space.Available < space.Capacity, space)
}

func TestEngineTellsItsMachinesAddress(t *testing.T) {
	r := anyEngine(t)
	s := r.pod("containers: [{name: x, " + sleeps + ", env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}]}]").create()
	onHost := r.pod("hostNetwork: true, " + oneSleeper).create()
	r.restartHost()
	seen := s.workload().Observation
	got, _ := s.sh("printenv IP")
	assert.Equal(t, []any{seen.HostIP + "\n", true}, []any{got, seen.Unrouted})
	assert.Equal(t, []any{[]string{seen.HostIP}, false}, []any{onHost.workload().Observation.IPs, onHost.workload().Observation.Unrouted})
	if s.server == nil {
		got, _ = onHost.sh("ip -o addr show scope global")
		assert.Contains(t, got, " "+seen.HostIP+"/")
	} else {
		assert.Equal(t, dockertest.HostIP, seen.HostIP)
	}
	r.cfg.Translate.Routed = true
	r.restartHost()
	assert.False(t, s.workload().Observation.Unrouted)
}

func TestNothingIsWrittenWithoutTheLease(t *testing.T) {
	var late atomic.Int64
	r := standIn(t, dockertest.Options{}, intercept(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			late.Add(1)
		}
		return false
	}))
	ctx := backend.WithLease(t.Context(), func() error { return podbridge.Errorf(podbridge.ErrDenied, "the lease has ended") })
	s := r.pod(oneSleeper).create()
	late.Store(0)
	_, createErr := r.Create(ctx, r.pod(oneSleeper).plan)
	_, execErr := s.Exec(ctx, s.id, "x", []string{"echo"}, backend.Streams{})
	for _, err := range []error{createErr, execErr, s.Delete(ctx, s.id, backend.DeleteOptions{}), s.StopContainer(ctx, s.id, backend.Run{Container: "x"}, backend.StopOptions{})} {
		assert.ErrorContains(t, err, "the lease has ended")
	}
	assert.Zero(t, late.Load())
}

func TestAnotherClustersVolumesAreLeftAlone(t *testing.T) {
	r := onDocker(t)
	r.node.ClusterUID = "theirs"
	s := r.pod(oneSleeper)
	require.NoError(t, s.makeSandbox())
	require.NoError(t, r.api().ContainerRemove(t.Context(), s.container("").ID, container.RemoveOptions{Force: true}))
	r.node.ClusterUID = "ours"
	ours := s.replan().Identity
	assert.ErrorContains(t, s.makeSandbox(), "another cluster")
	require.NoError(t, s.Delete(t.Context(), ours, backend.DeleteOptions{}))
	assert.Equal(t, 1, s.held(s.id))
}

func TestFollowedLogsLeaveRoomForProbes(t *testing.T) {
	s := onDocker(t).pod(oneSleeper).create()
	for range 100 {
		log, err := s.Logs(t.Context(), s.id, "x", backend.LogOptions{Follow: true})
		require.NoError(t, err)
		defer log.Close()
	}
	got, _ := s.sh("echo alive")
	assert.Equal(t, "alive\n", got)
}

// The lab's registry asks for no login, so this shows that a real engine keeps the record. The
// image is the test's own, since the record would make other tests pull theirs again.
func TestEngineRecordsAPullWithCredentials(t *testing.T) {
	r := onlyReal(t)
	api, name := r.api(), lab.Registry+"/private:"+r.cfg.Node
	require.NoError(t, api.ImageTag(t.Context(), r.imageWithUser("1000"), name))
	pushed, err := api.ImagePush(t.Context(), name, image.PushOptions{RegistryAuth: "e30="})
	require.NoError(t, err)
	_, err = io.Copy(io.Discard, pushed)
	require.NoError(t, errors.Join(err, pushed.Close()))
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		inspected, err := api.ImageInspect(ctx, name)
		assert.NoError(t, err)
		for _, tag := range inspected.RepoTags {
			if !strings.HasPrefix(tag, "podbridge-test:") {
				_, err := api.ImageRemove(ctx, tag, image.RemoveOptions{})
				assert.NoError(t, err)
			}
		}
	})
	try := func(policy, secrets string) error {
		r.restartHost()
		return r.pod("imagePullSecrets: ["+secrets+"], containers: [{name: x, image: '"+name+"', imagePullPolicy: "+policy+", "+sleeps+"}]",
			loginSecret("login", lab.Registry, "right")).tryCreate()
	}
	require.NoError(t, try("Always", "{name: login}"))
	assert.Equal(t, "ErrImageNeverPull", reason(t, try("Never", "")))
	assert.NoError(t, try("Never", "{name: login}"))
}

func TestASlowSurveyHoldsUpNoHeartbeat(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	resume := make(chan struct{})
	r := standIn(t, dockertest.Options{}, intercept(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if strings.HasSuffix(r.URL.Path, "/logs") {
			giveUp()
			<-resume
		}
		return false
	}))
	capacity, err := r.Capacity(ctx)
	close(resume)
	require.NoError(t, err)
	assert.Equal(t, "8 0", fmt.Sprint(capacity.Cpu(), capacity.StorageEphemeral()))
	capacity, err = r.Capacity(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, dockertest.DiskSize, capacity.StorageEphemeral().Value())
	assert.Empty(t, r.server.Containers(nil))
}

func TestCloseEndsASurvey(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	r := standIn(t, dockertest.Options{}, intercept(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		hangs := strings.HasSuffix(r.URL.Path, "/logs")
		if hangs {
			giveUp()
			<-r.Context().Done()
		}
		return hangs
	}))
	_, err := r.Capacity(ctx)
	require.NoError(t, errors.Join(err, r.Close()))
	assert.Empty(t, r.server.Containers(nil))
}
