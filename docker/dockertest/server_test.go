package dockertest_test

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/stdcopy"
	"github.com/docker/go-connections/nat"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/docker/dockertest"
	"github.com/podbridge/podbridge/test/rig/enginespec"
)

// engine drives the stand-in with Docker's own client, held to the API's specification.
type engine struct {
	*client.Client
	t      *testing.T
	server *dockertest.Server
}

func newEngine(t *testing.T, opts dockertest.Options) engine {
	s := dockertest.New(opts)
	web := httptest.NewServer(enginespec.Check(t, s))
	t.Cleanup(web.Close)
	t.Cleanup(s.Close)
	c, err := client.NewClientWithOpts(client.WithHost("tcp://"+web.Listener.Addr().String()), client.WithAPIVersionNegotiation())
	require.NoError(t, err)
	e := engine{c, t, s}
	s.SetImage("app", dockertest.Image{Entrypoint: []string{"/entry"}, Cmd: []string{"default"}, Volumes: []string{"/anonymous"}})
	require.NoError(t, e.pull("app", ""))
	return e
}

func (e engine) pull(name, auth string) error {
	body, err := e.ImagePull(e.t.Context(), name, image.PullOptions{RegistryAuth: auth})
	if err != nil {
		return err
	}
	return body.Close()
}

func (e engine) create(name string, cfg container.Config, host container.HostConfig) error {
	cfg.Image = "app"
	_, err := e.ContainerCreate(e.t.Context(), &cfg, &host, nil, nil, name)
	return err
}

func (e engine) start(name string) error {
	return e.ContainerStart(e.t.Context(), name, container.StartOptions{})
}

func (e engine) run(name string, cfg container.Config, host container.HostConfig) {
	e.t.Helper()
	require.NoError(e.t, e.create(name, cfg, host))
	require.NoError(e.t, e.start(name))
}

// inspect returns the container c1.
func (e engine) inspect() container.InspectResponse {
	e.t.Helper()
	got, err := e.ContainerInspect(e.t.Context(), "c1")
	require.NoError(e.t, err)
	return got
}

func (e engine) upload(name, dir, file string) error {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	require.NoError(e.t, w.WriteHeader(&tar.Header{Name: file, Mode: 0o640, Gid: 7}))
	require.NoError(e.t, w.Close())
	return e.CopyToContainer(e.t.Context(), name, dir, &archive, container.CopyToContainerOptions{})
}

func mounts(m ...mount.Mount) container.HostConfig { return container.HostConfig{Mounts: m} }

func TestCreateRefuses(t *testing.T) {
	e := newEngine(t, dockertest.Options{APIVersion: "1.44"})
	require.NoError(t, e.create("taken", container.Config{}, container.HostConfig{}))
	data := mount.Mount{Type: mount.TypeVolume, Source: "data", Target: "/data"}
	sub := data
	sub.VolumeOptions = &mount.VolumeOptions{Subpath: "a"}
	for _, tc := range []struct {
		want, name string
		cfg        container.Config
		host       container.HostConfig
	}{
		{want: "already in use", name: "taken"},
		{want: "invalid container name", name: "-x"},
		{want: "hostname and the network mode", cfg: container.Config{Hostname: "h"}, host: container.HostConfig{NetworkMode: "container:taken"}},
		{want: "dns and the network mode", host: container.HostConfig{NetworkMode: "container:taken", DNS: []string{"10.0.0.1"}}},
		{want: "port exposing", cfg: container.Config{ExposedPorts: nat.PortSet{"80/tcp": {}}}, host: container.HostConfig{NetworkMode: "container:taken"}},
		{want: "absolute path", cfg: container.Config{WorkingDir: "work"}},
		{want: "6MB", host: container.HostConfig{Resources: container.Resources{Memory: 1 << 20}}},
		{want: "cannot both be set", host: container.HostConfig{Resources: container.Resources{NanoCPUs: 1e9, CPUQuota: 1000}}},
		{want: "Duplicate mount point", host: mounts(data, data)},
		{want: "needs API v1.45", host: mounts(sub)},
		{want: "no command specified", cfg: container.Config{Entrypoint: []string{""}}},
	} {
		assert.ErrorContains(t, e.create(tc.name, tc.cfg, tc.host), tc.want)
	}
	assert.Len(t, e.server.Containers(nil), 1)
}

func TestCommandMergesWithTheImage(t *testing.T) {
	e := newEngine(t, dockertest.Options{})
	for want, cfg := range map[string]container.Config{
		"/entry default": {},
		"/entry arg":     {Cmd: []string{"arg"}},
		"/own":           {Entrypoint: []string{"/own"}},
		"arg":            {Entrypoint: []string{}, Cmd: []string{"arg"}},
	} {
		require.NoError(t, e.create("c1", cfg, container.HostConfig{}))
		got := e.inspect()
		assert.Equal(t, want, strings.Join(append([]string{got.Path}, got.Args...), " "))
		require.NoError(t, e.ContainerRemove(t.Context(), "c1", container.RemoveOptions{}))
	}
}

func TestStartRefuses(t *testing.T) {
	e := newEngine(t, dockertest.Options{})
	port := container.HostConfig{PortBindings: nat.PortMap{"80/tcp": {{HostPort: "8080"}}}}
	e.run("private", container.Config{}, port)
	require.NoError(t, e.create("idle", container.Config{}, container.HostConfig{}))
	for want, host := range map[string]container.HostConfig{
		"non running container":     {NetworkMode: "container:idle"},
		"non-shareable IPC":         {IpcMode: "container:private"},
		"port is already allocated": port,
		"cannot access path":        mounts(mount.Mount{Type: mount.TypeVolume, Source: "data", Target: "/d", VolumeOptions: &mount.VolumeOptions{Subpath: "absent"}}),
	} {
		require.NoError(t, e.create("c1", container.Config{}, host))
		require.ErrorContains(t, e.start("c1"), want)
		state := e.inspect().State
		assert.Equal(t, []any{container.StateCreated, 128}, []any{state.Status, state.ExitCode})
		assert.Contains(t, state.Error, want)
		require.NoError(t, e.ContainerRemove(t.Context(), "c1", container.RemoveOptions{}))
	}
}

func TestUpload(t *testing.T) {
	e := newEngine(t, dockertest.Options{})
	tmpfs := &mount.VolumeOptions{DriverConfig: &mount.Driver{Options: map[string]string{"type": "tmpfs", "device": "tmpfs"}}}
	require.NoError(t, e.create("writer", container.Config{}, mounts(
		mount.Mount{Type: mount.TypeVolume, Source: "data", Target: "/data"},
		mount.Mount{Type: mount.TypeVolume, Source: "memory", Target: "/memory", VolumeOptions: tmpfs})))
	reader := mounts(mount.Mount{Type: mount.TypeVolume, Source: "data", Target: "/ro", ReadOnly: true})
	reader.ReadonlyRootfs = true
	require.NoError(t, e.create("reader", container.Config{}, reader))

	require.ErrorContains(t, e.upload("reader", "/ro", "f"), "read-only")
	require.ErrorContains(t, e.upload("reader", "/", "f"), "read-only")
	require.ErrorContains(t, e.upload("writer", "/absent", "f"), "Could not find")
	require.NoError(t, e.upload("writer", "/data", "dir/f"))
	f, err := e.server.ReadFile("reader", "/ro/dir/f")
	require.NoError(t, err)
	assert.Equal(t, []any{fs.FileMode(0o640), 7}, []any{f.Mode, f.GID})

	require.NoError(t, e.upload("writer", "/memory", "early"))
	require.NoError(t, e.start("writer"))
	require.NoError(t, e.upload("writer", "/memory", "late"))
	_, err = e.ContainerStatPath(t.Context(), "writer", "/memory/early")
	require.Error(t, err, "a tmpfs keeps nothing from before it was mounted")
	_, err = e.ContainerStatPath(t.Context(), "writer", "/memory/late")
	require.NoError(t, err)
}

func TestRestartPolicyAndStop(t *testing.T) {
	e := newEngine(t, dockertest.Options{})
	e.run("c1", container.Config{}, container.HostConfig{RestartPolicy: container.RestartPolicy{Name: "on-failure"}})
	require.NoError(t, e.server.OOMKill("c1"))
	require.Eventually(t, func() bool { return e.server.Containers(nil)[0].Starts == 2 }, time.Minute, 10*time.Millisecond)
	assert.Equal(t, 1, e.inspect().RestartCount)

	require.NoError(t, e.ContainerStop(t.Context(), "c1", container.StopOptions{}))
	state := e.inspect().State
	assert.Equal(t, []any{container.StateExited, 143}, []any{state.Status, state.ExitCode})
	require.NoError(t, e.start("c1"))
	assert.Zero(t, e.inspect().RestartCount, "a start by hand resets the count")
	require.NoError(t, e.server.Exit("c1", 0))
	assert.Equal(t, container.StateExited, e.inspect().State.Status)
	assert.Error(t, e.server.Exit("c1", 0))
}

func TestListAndRemove(t *testing.T) {
	e, ctx := newEngine(t, dockertest.Options{}), t.Context()
	mine := map[string]string{"owner": "me"}
	e.run("c1", container.Config{Labels: mine}, mounts(mount.Mount{Type: mount.TypeVolume, Source: "data", Target: "/d", VolumeOptions: &mount.VolumeOptions{Labels: mine}}))
	require.NoError(t, e.create("c2", container.Config{Labels: mine}, container.HostConfig{}))
	require.NoError(t, e.create("c3", container.Config{}, container.HostConfig{}))
	filter := filters.NewArgs(filters.Arg("label", "owner=me"))
	for all, want := range map[bool]int{false: 1, true: 2} {
		list, err := e.ContainerList(ctx, container.ListOptions{All: all, Filters: filter})
		require.NoError(t, err)
		assert.Len(t, list, want)
	}
	volumes, err := e.VolumeList(ctx, volume.ListOptions{Filters: filter})
	require.NoError(t, err)
	assert.Len(t, volumes.Volumes, 1)

	require.ErrorContains(t, e.VolumeRemove(ctx, "data", true), "in use")
	require.ErrorContains(t, e.ContainerRemove(ctx, "c1", container.RemoveOptions{}), "is running")
	require.NoError(t, e.ContainerRemove(ctx, "c1", container.RemoveOptions{Force: true, RemoveVolumes: true}))
	require.NoError(t, e.ContainerRemove(ctx, "c2", container.RemoveOptions{RemoveVolumes: true}))
	require.NoError(t, e.ContainerRemove(ctx, "c3", container.RemoveOptions{}))
	assert.Len(t, e.server.Volumes(), 2, "the named volume and c3's anonymous one stay")
}

func TestPullCredentials(t *testing.T) {
	e := newEngine(t, dockertest.Options{})
	const name = "registry.example.com/team/private:1"
	e.server.SetImage(name, dockertest.Image{Username: "u", Password: "p"})
	auth := func(password string) string {
		header, err := registry.EncodeAuthConfig(registry.AuthConfig{Username: "u", Password: password})
		require.NoError(t, err)
		return header
	}
	require.ErrorContains(t, e.pull(name, ""), "access denied")
	require.ErrorContains(t, e.pull(name, auth("wrong")), "unauthorized")
	_, err := e.ImageInspect(t.Context(), name)
	require.ErrorContains(t, err, "No such image")
	require.NoError(t, e.pull(name, auth("p")))
	_, err = e.ImageInspect(t.Context(), name)
	require.NoError(t, err)
	assert.Equal(t, 3, e.server.Pulls(name))
}

func TestLogsAndExec(t *testing.T) {
	e, ctx := newEngine(t, dockertest.Options{Run: func(p *dockertest.Process) int {
		if p.Argv[0] == "cat" {
			_, _ = io.Copy(p.Stderr, p.Stdin)
			return 3
		}
		<-p.Context.Done()
		return 0
	}}), t.Context()
	e.run("c1", container.Config{}, container.HostConfig{})
	made, err := e.ContainerExecCreate(ctx, "c1", container.ExecOptions{Cmd: []string{"cat"}, AttachStdin: true, AttachStderr: true})
	require.NoError(t, err)
	conn, err := e.ContainerExecAttach(ctx, made.ID, container.ExecAttachOptions{})
	require.NoError(t, err)
	defer conn.Close()
	_, _ = conn.Conn.Write([]byte("in"))
	require.NoError(t, conn.CloseWrite())
	var out bytes.Buffer
	_, err = stdcopy.StdCopy(io.Discard, &out, conn.Reader)
	require.NoError(t, err)
	result, err := e.ContainerExecInspect(ctx, made.ID)
	require.NoError(t, err)
	assert.Equal(t, []any{"in", 3}, []any{out.String(), result.ExitCode})

	require.NoError(t, e.server.Log("c1", "one\ntwo\n"))
	logs, err := e.ContainerLogs(ctx, "c1", container.LogsOptions{ShowStdout: true, Follow: true, Tail: "1"})
	require.NoError(t, err)
	defer logs.Close()
	require.NoError(t, e.server.Log("c1", "three\n"))
	require.NoError(t, e.server.Exit("c1", 0))
	out.Reset()
	_, err = stdcopy.StdCopy(&out, io.Discard, logs)
	require.NoError(t, err)
	assert.Equal(t, "two\nthree\n", out.String())
}

func TestVersionWindow(t *testing.T) {
	s := dockertest.New(dockertest.Options{APIVersion: "1.52", MinAPIVersion: "1.44"})
	for version, want := range map[string]int{"1.43": 400, "1.44": 200, "1.52": 200, "1.53": 400} {
		w := httptest.NewRecorder()
		s.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/v"+version+"/containers/json", nil))
		assert.Equal(t, want, w.Code, version)
	}
}
