package nomadclient_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/internal/rig/servers"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/nomadclient"
	"github.com/podbridge/podbridge/plan"
)

// A dockerAgent is a real agent whose real docker driver talks to a stand-in.
type dockerAgent struct {
	agent
	engine *engine
}

func startDockerAgent(t *testing.T, dockerConfig string) dockerAgent {
	servers.Require(t)
	e := startEngine(t)
	return dockerAgent{agent{servers.StartNomad(t, servers.NomadOptions{DockerHost: e.host, DockerConfig: dockerConfig})}, e}
}

// host returns a client. Its network is never a bridge, which takes privileges.
func (d dockerAgent) host(t *testing.T, cfg nomad.Config) host {
	return newHost(t, nomadclient.Config{Address: d.Addr, Translate: cfg})
}

// created returns what the driver asked for, once a container runs.
func (d dockerAgent) created(t *testing.T, p *pod, name string) (c container) {
	t.Helper()
	p.await(t, "running "+name, func() bool { return p.container(name).State.Running != nil })
	d.engine.with(t, d.allocations(t, p)[0].ID, name, func(running *container) { c = *running })
	return c
}

func (d dockerAgent) end(t *testing.T, p *pod, name string, code int, oom bool) {
	t.Helper()
	d.engine.with(t, d.allocations(t, p)[0].ID, name, func(c *container) { c.exit(code, oom) })
}

// mounts returns a container's mounts of both forms by their targets.
func (c container) mounts() map[string]engineMount {
	all := map[string]engineMount{}
	for _, bind := range c.HostConfig.Binds {
		parts := strings.Split(bind, ":")
		all[parts[1]] = engineMount{Type: "bind", Source: parts[0], Target: parts[1], ReadOnly: slices.Contains(parts[2:], "ro")}
	}
	for _, m := range c.HostConfig.Mounts {
		all[m.Target] = m
	}
	return all
}

// files returns what a container would see under the pod's own mounts.
func (c container) files(t *testing.T, mounts []v1.VolumeMount) map[string]conformance.File {
	files := map[string]conformance.File{}
	for _, wanted := range mounts {
		m, ok := c.mounts()[path.Clean(wanted.MountPath)]
		require.True(t, ok, "nothing is mounted at %s", wanted.MountPath)
		if _, err := os.Stat(m.Source); err != nil {
			continue // Docker would make an empty directory.
		}
		require.NoError(t, filepath.WalkDir(m.Source, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			assert.True(t, m.ReadOnly, "%s is writable", m.Target)
			info, err := entry.Info()
			require.NoError(t, err)
			data, err := os.ReadFile(name)
			files[m.Target+strings.TrimPrefix(name, m.Source)] = conformance.File{Data: data, Mode: info.Mode().Perm()}
			return err
		}))
	}
	return files
}

func TestE2EDockerDriver(t *testing.T) {
	d := startDockerAgent(t, "")
	inParallel(t, map[string]func(*testing.T){
		"settings":    d.testSettings,
		"empty dirs":  d.testEmptyDirs,
		"file bytes":  d.testFileBytes,
		"pull":        d.testPull,
		"absent":      d.testAbsentImage,
		"OOM":         d.testOOM,
		"host volume": testMachineVolumes,
	})
	ran := 0
	for _, f := range conformance.Fixtures() {
		if _, _, err := plan.Translate(f.Pod, f.Options, nomad.Config{}, nomad.Translate); err == nil {
			ran++
			inParallel(t, map[string]func(*testing.T){f.Name: func(t *testing.T) { d.testFixture(t, f) }})
		}
	}
	assert.GreaterOrEqual(t, ran, 55)
}

// testFixture compares what the driver asks for with what a kubelet would run.
func (d dockerAgent) testFixture(t *testing.T, f conformance.Fixture) {
	cfg := nomadclient.Config{Address: d.Addr, Cluster: f.Options.Node.Cluster, Node: f.Options.Node.Name, Translate: nomad.Config{Network: "host"}}
	cfg.Mutate = func(_ podbridge.Identity, r *nomad.Request) error {
		// The agent has no right to give files away, and the fixtures would collide on ports.
		for _, task := range r.Job.TaskGroups[0].Tasks {
			for _, template := range task.Templates {
				template.Uid, template.Gid = nil, nil
			}
		}
		r.Job.TaskGroups[0].Networks[0].ReservedPorts = nil
		for _, service := range r.Job.TaskGroups[0].Services {
			service.Checks = nil // They would probe ports that are not the test's.
		}
		return nil
	}
	client, err := nomadclient.New(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	p := host{client, cfg}.start(t, f.Pod, f.Options)

	withIP := strings.NewReplacer(conformance.PodIP, "127.0.0.1")
	for i, spec := range slices.Concat(f.Pod.Spec.InitContainers, f.Pod.Spec.Containers) {
		got, want := d.created(t, p, spec.Name), f.Want.Containers[spec.Name]
		assert.Equal(t, withIP.Replace(fmt.Sprintf("%q %q", want.Command, want.Args)), fmt.Sprintf("%q %q", got.Entrypoint, got.Cmd))
		var env []string
		for name, value := range want.Env {
			env = append(env, name+"="+withIP.Replace(value))
		}
		assert.ElementsMatch(t, env, slices.DeleteFunc(got.Env, func(entry string) bool { return strings.HasPrefix(entry, "NOMAD_") }))
		assert.Equal(t, fmt.Sprint(want.Files), fmt.Sprint(got.files(t, spec.VolumeMounts)))
		if i < len(f.Pod.Spec.InitContainers) && spec.RestartPolicy == nil {
			d.end(t, p, spec.Name, 0, false)
		}
	}
}

func (d dockerAgent) testSettings(t *testing.T) {
	p := d.host(t, nomad.Config{AllowPrivileged: true}).run(t, `
hostname: box
hostPID: true
hostAliases: [{ip: "2001:db8::1", hostnames: [six.example]}]
dnsPolicy: None
dnsConfig: {nameservers: [192.0.2.53], searches: [example.com], options: [{name: ndots, value: "2"}]}
terminationGracePeriodSeconds: 17
securityContext: {fsGroup: 2000, supplementalGroups: [5], sysctls: [{name: net.core.somaxconn, value: "1024"}]}
containers:
- name: app
  image: example.com/app:1
  workingDir: /srv/${HOME}
  stdin: true
  tty: true
  ports: [{containerPort: 80, hostPort: 18080}, {containerPort: 81}]
  resources: {limits: {cpu: "100", memory: 128Mi}, requests: {memory: 64Mi}}
  securityContext:
    runAsUser: 1000
    runAsGroup: 3000
    privileged: true
    readOnlyRootFilesystem: true
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}
    seLinuxOptions: {level: "s0:c1,c2"}`)
	c := d.created(t, p, "app")
	h := c.HostConfig
	assert.Equal(t, []string{"1000:3000", "/srv/${HOME}", "box", "default", "host"}, []string{c.User, c.WorkingDir, c.Hostname, h.NetworkMode, h.PidMode})
	assert.Equal(t, "[2000 5] [net_bind_service] [all] [no-new-privileges label=level:s0:c1,c2] true true",
		fmt.Sprint(h.GroupAdd, h.CapAdd, h.CapDrop, h.SecurityOpt, h.ReadonlyRootfs, h.Privileged))
	assert.Equal(t, "[192.0.2.53] [example.com] [ndots:2] [six.example:2001:db8::1] map[net.core.somaxconn:1024]",
		fmt.Sprint(h.DNS, h.DNSSearch, h.DNSOptions, h.ExtraHosts, h.Sysctls))
	assert.Equal(t, "map[80/tcp:[{18080}] 80/udp:[{18080}]]", fmt.Sprint(h.PortBindings), "port 81 is not published")
	assert.EqualValues(t, 128<<20, h.Memory, "the container can use its limit")
	assert.EqualValues(t, 50_000*runtime.NumCPU(), h.CPUQuota, "100 cores are half of what the agent claims to have")
	p.await(t, "at the container's address", func() bool { return p.Status.PodIP == "192.0.2.7" })

	require.NoError(t, p.host.Stop(t.Context(), p.id, backend.DeleteOptions{}))
	d.engine.with(t, d.allocations(t, p)[0].ID, "app", func(c *container) { assert.Equal(t, "stop?t=17", c.stopped) })
}

func (d dockerAgent) testEmptyDirs(t *testing.T) {
	p := d.host(t, nomad.Config{Network: "host"}).run(t, `
volumes: [{name: work}, {name: cache}, {name: parts}, {name: ram, emptyDir: {medium: Memory, sizeLimit: 1Mi}}]
initContainers: [{name: init, image: "app:1", volumeMounts: [{name: work, mountPath: /out}]}]
containers:
- name: app
  image: app:1
  volumeMounts:
  - {name: work, mountPath: /in, readOnly: true}
  - {name: cache, mountPath: /local}
  - {name: parts, mountPath: /a, subPath: a}
  - {name: ram, mountPath: /ram}`)
	out := d.created(t, p, "init").mounts()["/out"]
	d.end(t, p, "init", 0, false)
	mounts := d.created(t, p, "app").mounts()
	assert.Equal(t, engineMount{Type: "bind", Source: out.Source, Target: "/in", ReadOnly: true}, mounts["/in"])
	assert.Equal(t, "tmpfs 1048576", fmt.Sprint(mounts["/ram"].Type, " ", mounts["/ram"].TmpfsOptions.SizeBytes))
	assert.Contains(t, mounts, "/.nomad/local", "Nomad's own mount has made way")
	sources := map[string]bool{}
	for _, target := range []string{"/in", "/local", "/a"} {
		source := mounts[target].Source
		sources[source] = true
		entries, err := os.ReadDir(source)
		require.NoError(t, err)
		assert.Empty(t, entries, target)
		info, err := os.Stat(source)
		require.NoError(t, err)
		assert.Equal(t, fs.FileMode(0o777), info.Mode().Perm(), target)
		assert.False(t, strings.HasPrefix(source, mounts["/alloc"].Source+"/"), "a container could swap %s for a link", target)
	}
	assert.Len(t, sources, 3)
}

func (d dockerAgent) testFileBytes(t *testing.T) {
	all := make([]byte, 256)
	for i := range all {
		all[i] = byte(i)
	}
	data := map[string][]byte{"binary": all, "twin": all, "empty": {}, "text": []byte(" {{ env \"HOME\" }} ${HOME} e\u0301\x00\r\n\n"), "large": bytes.Repeat(all, 150)}
	big := map[string][]byte{"big": bytes.Repeat(all, 3900)}
	maps.Copy(big, data)
	var opts plan.Options
	named := metav1.ObjectMeta{Name: "s"}
	opts.Sources.Secrets = []*v1.Secret{{ObjectMeta: named, Data: data}}
	opts.Sources.ConfigMaps = []*v1.ConfigMap{{ObjectMeta: named, BinaryData: big}}
	spec := parsePod(t, "files", `
volumes:
- {name: s, secret: {secretName: s, defaultMode: 0400}}
- {name: c, configMap: {name: s}}
- {name: odd, configMap: {name: s, items: [{key: text, path: "a b/${NOMAD_TASK_NAME}"}]}}
containers:
- name: app
  image: app:1
  volumeMounts: [{name: s, mountPath: /secrets}, {name: c, mountPath: /c}, {name: odd, mountPath: "/${odd}", subPath: "a b/${NOMAD_TASK_NAME}"}]`)
	p := d.host(t, nomad.Config{}).start(t, spec, opts)
	want := map[string]conformance.File{"/${odd}": {Data: data["text"], Mode: 0o644}}
	for name, content := range data {
		want["/secrets/"+name] = conformance.File{Data: content, Mode: 0o400}
	}
	for name, content := range big {
		want["/c/"+name] = conformance.File{Data: content, Mode: 0o644}
	}
	got := d.created(t, p, "app").files(t, spec.Spec.Containers[0].VolumeMounts)
	require.Equal(t, slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(got)))
	for name, file := range want {
		assert.True(t, bytes.Equal(file.Data, got[name].Data), "%s has other bytes", name)
		assert.Equal(t, file.Mode, got[name].Mode, name)
	}

	served := d.call(t, http.MethodGet, "/v1/client/fs/cat/"+d.allocations(t, p)[0].ID+"?path=app/private/files/s/text")
	assert.Contains(t, served, "prohibited", "Nomad's file API does not give the secret out")
}

func (d dockerAgent) testPull(t *testing.T) {
	opts := secret(map[string]string{v1.DockerConfigJsonKey: `{"auths": {"private.example.com": {"username": "me", "password": "p${w}:\"d"}}}`})
	opts.Sources.Secrets[0].Type = v1.SecretTypeDockerConfigJson
	p := d.host(t, nomad.Config{}).start(t, parsePod(t, "pull", "imagePullSecrets: [{name: s}]\ncontainers: [{name: app, image: private.example.com/app}]"), opts)
	d.created(t, p, "app")
	d.engine.mu.Lock()
	defer d.engine.mu.Unlock()
	assert.Equal(t, login{"me", `p${w}:"d`}, d.engine.logins["private.example.com/app"])
}

func (d dockerAgent) testAbsentImage(t *testing.T) {
	h := d.host(t, nomad.Config{})
	p := h.run(t, "containers: [{name: app, image: example.com/absent}]")
	p.await(t, "backing off", func() bool { return p.waitsFor("app", "ImagePullBackOff") })
	assert.Equal(t, v1.PodPending, p.Status.Phase)
	assert.Contains(t, p.container("app").State.Waiting.Message, "manifest unknown")
	assert.Zero(t, p.container("app").RestartCount)

	p = h.start(t, parsePod(t, "never", "restartPolicy: Never\ncontainers: [{name: app, image: example.com/absent}]"), plan.Options{})
	p.awaitPhase(t, v1.PodFailed)
	assert.Equal(t, "ErrImagePull", p.Status.Reason)
}

func (d dockerAgent) testOOM(t *testing.T) {
	p := d.host(t, nomad.Config{}).run(t, "restartPolicy: Never\ncontainers: [{name: app, image: 'app:1'}]")
	d.created(t, p, "app")
	d.end(t, p, "app", 137, true)
	p.awaitPhase(t, v1.PodFailed)
	assert.Equal(t, "OOMKilled 137", fmt.Sprint(p.exit(t, "app").Reason, " ", p.exit(t, "app").ExitCode))
}

// testMachineVolumes needs an agent that allows more.
func testMachineVolumes(t *testing.T) {
	e, claimed := startEngine(t), servers.Dir(t)
	d := dockerAgent{agent{servers.StartNomad(t, servers.NomadOptions{
		DockerHost: e.host, DockerConfig: "volumes { enabled = true }\nallow_caps = [\"all\"]",
		Config: fmt.Sprintf("client {\nhost_volume \"disk\" { path = %q }\n}", claimed),
	})}, e}
	p := d.host(t, nomad.Config{
		AllowVolumes: true, AllowCapabilities: []string{"NET_ADMIN"}, Claims: map[string]nomad.Volume{"default/data": {Type: "host", Source: "disk"}},
	}).run(t, `
volumes:
- {name: made, hostPath: {path: /srv/made}}
- {name: there, hostPath: {path: /srv/there, type: Directory}}
- {name: nfs, nfs: {server: 192.0.2.4, path: /export}}
- {name: data, persistentVolumeClaim: {claimName: data}}
containers:
- name: app
  image: app:1
  securityContext: {capabilities: {add: [NET_ADMIN]}}
  volumeMounts:
  - {name: made, mountPath: /made, readOnly: true}
  - {name: there, mountPath: /there, mountPropagation: HostToContainer}
  - {name: nfs, mountPath: /nfs}
  - {name: data, mountPath: "/${NOMAD_TASK_NAME}", readOnly: true}`)
	c := d.created(t, p, "app")
	mounts := c.mounts()
	assert.Equal(t, engineMount{Type: "bind", Source: "/srv/made", Target: "/made", ReadOnly: true}, mounts["/made"])
	assert.Equal(t, engineMount{Type: "bind", Source: "/srv/there", Target: "/there"}, mounts["/there"])
	assert.Equal(t, engineMount{Type: "bind", Source: claimed, Target: "/${NOMAD_TASK_NAME}", ReadOnly: true}, mounts["/${NOMAD_TASK_NAME}"])
	assert.Equal(t, map[string]string{"type": "nfs", "o": "addr=192.0.2.4", "device": ":/export"}, mounts["/nfs"].VolumeOptions.DriverConfig.Options)
	assert.Equal(t, []string{"net_admin"}, c.HostConfig.CapAdd)
}
