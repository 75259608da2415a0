package docker_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/manifest"
	"github.com/podbridge/podbridge/plan"
)

// parse reads a pod's spec in YAML's flow style, and the objects that it refers to.
func parse(t *testing.T, spec string, objects ...string) manifest.Pod {
	t.Helper()
	text := "---\n{apiVersion: v1, kind: Pod, metadata: {name: p, uid: u}, spec: {" + spec + "}}"
	for _, object := range objects {
		text += "\n---\n{apiVersion: v1, " + object + "}"
	}
	pods, err := manifest.Parse("pod.yaml", []byte(text))
	require.NoError(t, err)
	for _, list := range [][]v1.Container{pods[0].Pod.Spec.InitContainers, pods[0].Pod.Spec.Containers} {
		for i := range list {
			list[i].Image = "app:1"
		}
	}
	return pods[0]
}

// A result is a translation with every refusal waived.
type result struct {
	*docker.Request
	// findings has "field severity code" for each of pod scope.
	findings []string
}

func (r result) last() container.CreateRequest { return r.Containers[len(r.Containers)-1].Create }

func translate(t *testing.T, cfg docker.Config, spec string, objects ...string) result {
	t.Helper()
	p := parse(t, spec, objects...)
	opts := plan.Options{Sources: p.Sources, Policy: podbridge.Policy{Allow: []string{"spec"}}}
	request, findings, err := plan.Translate(p.Pod, opts, cfg, hyper.Translate)
	require.NoError(t, err)
	r := result{Request: request}
	for _, f := range findings {
		if f.Scope == podbridge.ScopePod {
			r.findings = append(r.findings, fmt.Sprint(strings.TrimPrefix(strings.TrimPrefix(f.Field, "spec."), "containers[0]."), " ", f.Severity, " ", f.Code))
		}
	}
	return r
}

func TestAnOrdinaryPodHasNoFindingOfItsOwn(t *testing.T) {
	f := conformance.LoadFixture(t, "admitted")
	_, findings, err := plan.Translate(f.Pod, f.Options, docker.Config{}, hyper.Translate)
	require.NoError(t, err)
	for _, finding := range findings {
		assert.Equal(t, podbridge.ScopeNode, finding.Scope, finding)
	}
}

func TestResources(t *testing.T) {
	got := translate(t, docker.Config{}, "containers: [{name: x, resources: {limits: {cpu: 300m, memory: 128Mi}, requests: {cpu: 250m, memory: 1Mi}}}]")
	assert.Equal(t, container.Resources{
		CPUQuota: 30000, CPUPeriod: 100000, CPUShares: 256, Memory: 128 << 20, MemorySwap: 128 << 20, MemoryReservation: 6 << 20,
	}, got.last().HostConfig.Resources)
	assert.Equal(t, []string{"resources.requests[memory] approximated Rounded"}, got.findings)

	got = translate(t, docker.Config{}, "resources: {limits: {memory: 1Gi}}, containers: [{name: x}]")
	assert.EqualValues(t, 1<<30, got.last().HostConfig.Memory, "the pod's limit is its only container's")
}

func TestCapabilityThatIsAddedAndDropped(t *testing.T) {
	host := translate(t, docker.Config{}, "containers: [{name: x, securityContext: {capabilities: {add: [net_raw, NET_ADMIN], drop: [NET_RAW]}}}]").last().HostConfig
	assert.Equal(t, []string{"CAP_NET_ADMIN"}, []string(host.CapAdd))
	assert.Equal(t, []string{"CAP_NET_RAW"}, []string(host.CapDrop))
}

func TestSeccompProfileComesFromTheSettings(t *testing.T) {
	const spec = "containers: [{name: x, securityContext: {seccompProfile: {type: Localhost, localhostProfile: audit.json}}}]"
	assert.Equal(t, []string{"securityContext.seccompProfile refused NotConfigured"}, translate(t, docker.Config{}, spec).findings)
	got := translate(t, docker.Config{SeccompProfiles: map[string]string{"audit.json": `{"defaultAction":"SCMP_ACT_LOG"}`}}, spec)
	assert.Empty(t, got.findings)
	assert.Equal(t, []string{`seccomp={"defaultAction":"SCMP_ACT_LOG"}`}, got.last().HostConfig.SecurityOpt)
}

func TestWhatTheEngineWouldAlterIsRefused(t *testing.T) {
	const secret = "kind: Secret, metadata: {name: s}, data: {k: /w==}"
	for spec, want := range map[string]string{
		`command: [""], args: [rm]`: "command refused Altered",
		"workingDir: work":          "workingDir refused Unsupported",
		"env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]": "env[0] refused Altered",
		"volumeMounts: [{name: v, mountPath: /}]":                        "volumeMounts[0] refused Unsupported",
	} {
		for name, cfg := range dialects() {
			assert.Contains(t, translate(t, cfg, "volumes: [{name: v}], containers: [{name: x, "+spec+"}]", secret).findings, want, name)
		}
	}
}

func TestAnEmptySandboxCommandKeepsTheImagesEntrypoint(t *testing.T) {
	got := translate(t, docker.Config{SandboxImage: "pause:1", SandboxCommand: []string{}}, "containers: [{name: x}]")
	assert.Nil(t, got.Containers[0].Create.Entrypoint)
}

func TestRunAsGroupTellsOfTheImagesGroups(t *testing.T) {
	for policy, want := range map[string]int{"Merge": 1, "Strict": 0} {
		pod := parse(t, "securityContext: {runAsGroup: 7, supplementalGroupsPolicy: "+policy+"}, containers: [{name: x}, {name: w}]").Pod
		_, findings, err := plan.Translate(pod, plan.Options{}, docker.Config{}, hyper.Translate)
		require.NoError(t, err)
		assert.Equal(t, want, strings.Count(fmt.Sprint(findings), "spec.securityContext.runAsGroup"), policy)
	}
}

func TestSubPathNeedsAPI145(t *testing.T) {
	const spec = "volumes: [{name: v}], containers: [{name: x, volumeMounts: [{name: v, mountPath: /v, subPath: a}]}]"
	assert.Equal(t, []string{"volumeMounts[0].subPath refused Unsupported"}, translate(t, docker.Config{APIVersion: "1.44"}, spec).findings)
	assert.Equal(t, "a", translate(t, docker.Config{APIVersion: "1.45"}, spec).last().HostConfig.Mounts[0].VolumeOptions.Subpath)
}

func TestSubPathOfAHostPathIsResolvedByTheEngine(t *testing.T) {
	got := translate(t, docker.Config{}, "volumes: [{name: v, hostPath: {path: /srv, type: Directory}}], containers: [{name: x, volumeMounts: [{name: v, mountPath: /v, subPath: a}]}]")
	assert.Contains(t, got.findings, "volumeMounts[0].subPath approximated Differs")
	held, mounted := got.Containers[0].Create.HostConfig.Mounts[0], got.last().HostConfig.Mounts[0]
	assert.Equal(t, map[string]string{"type": "none", "o": "bind", "device": "/srv"}, held.VolumeOptions.DriverConfig.Options)
	assert.Equal(t, mount.Mount{Type: mount.TypeVolume, Source: held.Source, Target: "/v", VolumeOptions: &mount.VolumeOptions{NoCopy: true, Subpath: "a"}}, mounted)
}

func TestMountPointsInsideReadOnlyFiles(t *testing.T) {
	got := translate(t, docker.Config{SandboxImage: "pause:1"}, `volumes: [{name: c, configMap: {name: c}}, {name: v}], containers: [{name: x, volumeMounts: [
		{name: c, mountPath: /etc/app}, {name: v, mountPath: /etc/app/run/tmp}, {name: v, mountPath: /etc/app/run/tmp/deeper},
		{name: c, mountPath: /etc/app/copy, subPath: a}, {name: c, mountPath: /etc/app/a, subPath: a}, {name: v, mountPath: /etc/apple}]}]`,
		"kind: ConfigMap, metadata: {name: c}, data: {a: text}")
	assert.Equal(t, []docker.File{
		{Path: "c/a", Mode: 0o644, Content: plan.PlainText("text")}, {Path: "v", Dir: true, Mode: 0o777},
		{Path: "c/run/tmp", Dir: true, Mode: 0o755}, {Path: "c/copy", Mode: 0o644},
	}, got.Files)
}

func TestClaims(t *testing.T) {
	const spec = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}], containers: [{name: x, volumeMounts: [{name: v, mountPath: /v}]}]"
	const claim = "kind: PersistentVolumeClaim, metadata: {name: data}, spec: {volumeName: pv}"
	bound := func(source string) string {
		return "kind: PersistentVolume, metadata: {name: pv}, spec: {" + source + "}"
	}
	csi, claims := bound("csi: {driver: disk.example.com, volumeHandle: h, fsType: ext4}"), map[string]string{"default/data": "kept"}

	for name, cfg := range dialects() {
		assert.Contains(t, translate(t, cfg, spec, claim, csi).findings, "volumes[0].persistentVolumeClaim refused NotConfigured", name)
	}
	_, _, err := plan.Translate(parse(t, spec).Pod, plan.Options{}, docker.Config{Claims: map[string]string{"other/data": "theirs"}}, hyper.Translate)
	require.ErrorIs(t, err, podbridge.ErrMissingReference, "another namespace's claim is not this one")
	assert.ErrorContains(t, err, `map "default/data" to a volume in the setting claims`)

	got := translate(t, docker.Config{Claims: claims}, spec, claim, csi)
	assert.Empty(t, got.findings)
	assert.Equal(t, "kept", got.last().HostConfig.Mounts[0].Source)
	assert.Empty(t, got.Containers[0].Create.HostConfig.Mounts[0].VolumeOptions.Labels, "a label would have it deleted with the pod")
	assert.Equal(t, []string{"kept:/v:ro"}, translate(t, docker.Config{Dialect: docker.HyperSh, Claims: claims}, strings.Replace(spec, "data}", "data, readOnly: true}", 1)).last().HostConfig.Binds)

	got = translate(t, docker.Config{}, spec, claim, bound("local: {path: /mnt/disk}"))
	assert.Equal(t, mount.Mount{Type: mount.TypeBind, Source: "/mnt/disk", Target: "/v", BindOptions: &mount.BindOptions{}}, got.last().HostConfig.Mounts[0])
	got = translate(t, docker.Config{}, spec, claim, bound("nfs: {server: nfs.example.com, path: /x}, mountOptions: [nfsvers=3, nolock]"))
	assert.Empty(t, got.findings)
	assert.Equal(t, "addr=nfs.example.com,nfsvers=3,nolock", got.Containers[0].Create.HostConfig.Mounts[0].VolumeOptions.DriverConfig.Options["o"])
}

func TestSecretsShowOnlyWhenRevealed(t *testing.T) {
	got := translate(t, docker.Config{}, `volumes: [{name: s, secret: {secretName: s}}], containers: [{name: x, command: [a$(A)], args: [plain, b$(A)],
		env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}], volumeMounts: [{name: s, mountPath: /s}]}]`,
		"kind: Secret, metadata: {name: s}, stringData: {k: hunter2}")
	for _, value := range []any{got.Request, *got.Request, got.Reveal(), got.Containers, got.Files[0], &got.Reveal().Containers[1]} {
		assert.NotContains(t, fmt.Sprintf("%v %+[1]v %#[1]v %[1]s %[1]q", value), "hunter2")
	}
	hidden, err := json.Marshal(got.Request)
	require.NoError(t, err)
	assert.NotContains(t, string(hidden), "hunter2")
	shown, err := json.Marshal(got.Reveal())
	require.NoError(t, err)
	assert.Equal(t, 4, strings.Count(string(shown), "hunter2"))
}

// The JSON leaves out zero values, which must not change what an engine reads.
func TestJSONIsTheCreateBody(t *testing.T) {
	for _, f := range conformance.Fixtures() {
		f.Options.Policy.Allow = []string{"spec"}
		for name, cfg := range dialects() {
			request, _, err := plan.Translate(f.Pod, f.Options, cfg, hyper.Translate)
			if err != nil || strings.HasPrefix(f.Name, "downward-pod-ip") {
				continue
			}
			text, err := json.Marshal(request.Reveal())
			require.NoError(t, err)
			var read struct {
				Containers []struct{ Create container.CreateRequest }
			}
			require.NoError(t, json.Unmarshal(text, &read))
			for i, c := range request.Containers {
				for j, m := range c.Create.HostConfig.Mounts {
					if m.BindOptions != nil && *m.BindOptions == (mount.BindOptions{}) {
						c.Create.HostConfig.Mounts[j].BindOptions = nil
					}
				}
				assert.Equal(t, c.Create, read.Containers[i].Create, "%s on %s", f.Name, name)
			}
		}
	}
}

func TestMalformedSettings(t *testing.T) {
	for setting, cfg := range map[string]docker.Config{
		"dialect: ":           {Dialect: "podman"},
		`apiVersion: "1.40"`:  {APIVersion: "1.40"},
		`apiVersion: "new"`:   {APIVersion: "new"},
		`network: "host"`:     {Network: "host"},
		`network: "contai`:    {Network: "container:other"},
		"defaultSize: ":       {DefaultSize: "xl"},
		`claims: "data`:       {Claims: map[string]string{"data": "kept"}},
		`claims: "a/b`:        {Claims: map[string]string{"a/b": "/etc"}},
		`storageClasses: "a"`: {StorageClasses: map[string]docker.StorageClass{"a": {Options: map[string]string{"device": "/srv"}}}},
		"storageClasses: Hyp": {Dialect: docker.HyperSh, StorageClasses: map[string]docker.StorageClass{"a": {}}},
		"seccompProfiles: ":   {SeccompProfiles: map[string]string{"p": "/path/to/file"}},
	} {
		_, _, err := plan.Translate(parse(t, "containers: [{name: x}]").Pod, plan.Options{}, cfg, hyper.Translate)
		require.ErrorIs(t, err, podbridge.ErrInvalid, setting)
		assert.ErrorContains(t, err, setting)
	}
}

func TestRecursiveReadOnly(t *testing.T) {
	for mode, want := range map[string]mount.BindOptions{
		"Disabled": {ReadOnlyNonRecursive: true}, "IfPossible": {}, "Enabled": {ReadOnlyForceRecursive: true},
	} {
		got := translate(t, docker.Config{}, "volumes: [{name: v, hostPath: {path: /srv, type: Directory}}], "+
			"containers: [{name: x, volumeMounts: [{name: v, mountPath: /v, readOnly: true, recursiveReadOnly: "+mode+"}]}]")
		assert.Equal(t, &want, got.last().HostConfig.Mounts[0].BindOptions, mode)
	}
}

func TestWhatGoesToTheHost(t *testing.T) {
	const spec = `volumes: [{name: c, configMap: {name: c}}], containers: [{name: x, volumeMounts: [{name: c, mountPath: /c}],
		livenessProbe: {exec: {command: [live]}}, readinessProbe: {tcpSocket: {port: 1}}, lifecycle: {postStart: {exec: {command: [hook]}}}}]`
	const all = "liveness,readiness,hooks,restarts,files,images,resize,ephemeral,order,env,eviction"
	for _, tc := range []struct {
		cfg    docker.Config
		duties string
	}{
		{docker.Config{}, all},
		{docker.Config{SandboxImage: "mirror/busybox:1", SandboxBusyBox: true}, all},
		{docker.Config{SandboxImage: "pause:1", Routed: true}, "liveness,readiness,hooks,restarts,images,resize,ephemeral,order,env"},
		{docker.Config{SandboxImage: "pause:1"}, "hooks,restarts,images,resize,ephemeral,order,env"},
		{docker.Config{Dialect: docker.HyperSh}, "hooks,restarts,order,env"},
		{docker.Config{Dialect: docker.HyperSh, Routed: true}, "liveness,readiness,hooks,restarts,order,env"},
	} {
		got := translate(t, tc.cfg, spec, "kind: ConfigMap, metadata: {name: c}")
		assert.Equal(t, tc.duties, got.Containers[0].Create.Labels["podbridge.duties"], "%+v", tc.cfg)
		assert.Equal(t, container.RestartPolicyDisabled, got.last().HostConfig.RestartPolicy.Name)
		refused := slices.ContainsFunc(got.findings, func(f string) bool { return strings.HasPrefix(f, "readinessProbe refused") })
		assert.Equal(t, !strings.Contains(tc.duties, "readiness"), refused, "a readiness probe runs, or refuses the pod: %v", got.findings)
	}
}

func TestLogsAreRotatedAndNoHealthCheckRuns(t *testing.T) {
	got := translate(t, docker.Config{}, "containers: [{name: x, livenessProbe: {exec: {command: [live]}}}]").last()
	assert.Equal(t, map[string]string{"max-size": fmt.Sprint(10 << 20), "max-file": "5"}, got.HostConfig.LogConfig.Config)
	assert.Equal(t, []string{"NONE"}, got.Healthcheck.Test)
}

func TestHyperShNeedsItsOwnPackage(t *testing.T) {
	_, _, err := plan.Translate(parse(t, "containers: [{name: x}]").Pod, plan.Options{}, docker.Config{Dialect: docker.HyperSh}, docker.Translate)
	assert.ErrorContains(t, err, "package hyper")
}
