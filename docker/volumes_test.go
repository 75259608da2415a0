package docker_test

import (
	"fmt"
	"testing"

	"github.com/docker/docker/api/types/mount"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/plan"
)

func TestMountPointsInARenewedVolume(t *testing.T) {
	got := translate(t, docker.Config{}, `volumes: [{name: c, configMap: {name: c}}, {name: v}, {name: h, hostPath: {path: /s, type: Socket}}],
		containers: [{name: x, terminationMessagePath: /c/why, volumeMounts: [{name: c, mountPath: /c}, {name: v, mountPath: /c/run/tmp}, {name: h, mountPath: /c/socket},
			{name: c, mountPath: /part, subPath: dir}, {name: v, mountPath: /part/tmp}]}]`, "kind: ConfigMap, metadata: {name: c}, data: {a: text}")
	assert.JSONEq(t, `{"c": [{"path": "run/tmp", "dir": true}, {"path": "socket"}, {"path": "..data/dir/tmp", "dir": true}, {"path": "why"}]}`,
		got.Containers[0].Create.Labels["podbridge.renewed"])
	assert.Equal(t, "..data/dir", got.last().HostConfig.Mounts[3].VolumeOptions.Subpath)
}

func TestAContainersOwnMountsComeFirst(t *testing.T) {
	got := translate(t, docker.Config{}, `volumes: [{name: v}], containers: [{name: x, terminationMessagePath: /why,
		volumeMounts: [{name: v, mountPath: /etc/hosts, subPath: hosts}, {name: v, mountPath: /why, subPath: why}]}]`)
	assert.Len(t, got.last().HostConfig.Mounts, 2)
	assert.Equal(t, []string{"terminationMessagePath dropped Unsupported"}, got.findings)
}

func TestAnOlderEngineWritesTheHostsFileItself(t *testing.T) {
	got := translate(t, docker.Config{APIVersion: "1.44"}, "hostAliases: [{ip: 192.0.2.7, hostnames: [a, b]}], containers: [{name: x}]")
	assert.Equal(t, []string{"a:192.0.2.7", "b:192.0.2.7"}, got.Containers[0].Create.HostConfig.ExtraHosts)
	assert.Empty(t, got.last().HostConfig.Mounts)
}

func TestSysctls(t *testing.T) {
	const spec = "containers: [{name: x}], securityContext: {sysctls: [{name: %s, value: '80'}]}"
	got := translate(t, docker.Config{}, fmt.Sprintf(spec, "net/ipv4/ip_unprivileged_port_start"))
	assert.Equal(t, map[string]string{"net.ipv4.ip_unprivileged_port_start": "80"}, got.Containers[0].Create.HostConfig.Sysctls)
	_, findings, err := plan.Translate(parse(t, fmt.Sprintf(spec, "kernel.msgmax")).Pod, plan.Options{}, docker.Config{}, hyper.Translate)
	require.Equal(t, podbridge.ErrRefused, podbridge.KindOf(err))
	assert.Contains(t, fmt.Sprint(findings), "kernel.msgmax")
}

func TestStorageClasses(t *testing.T) {
	const spec = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}], containers: [{name: x, volumeMounts: [{name: v, mountPath: /v}]}]"
	const nfs = "kind: PersistentVolume, metadata: {name: pv}, spec: {nfs: {server: nfs.example.com, path: /x}, mountOptions: [nfsvers=3]}"
	cfg := docker.Config{StorageClasses: map[string]docker.StorageClass{"": {}, "fast": {Driver: "ssd", Options: map[string]string{"tier": "1"}}}}
	volume := func(uid, claim string) (mount.Mount, []string) {
		got := translate(t, cfg, spec, "kind: PersistentVolumeClaim, metadata: {name: data, uid: "+uid+"}, spec: {"+claim+"}", nfs)
		return got.Containers[0].Create.HostConfig.Mounts[0], got.findings
	}
	fast, findings := volume("a", "storageClassName: fast")
	assert.Empty(t, findings)
	assert.Equal(t, &mount.VolumeOptions{
		NoCopy: true, Labels: map[string]string{"podbridge.claim": "default/data"}, DriverConfig: &mount.Driver{Name: "ssd", Options: map[string]string{"tier": "1"}},
	}, fast.VolumeOptions)
	plain, _ := volume("b", "")
	assert.Regexp(t, "^claim-default-data-", plain.Source)
	assert.NotEqual(t, fast.Source, plain.Source, "a new claim of the same name gets none of the old data")

	static, _ := volume("a", "volumeName: pv")
	assert.Equal(t, "nfs", static.VolumeOptions.DriverConfig.Options["type"], "a claim without a class keeps the volume that it names")
	bound, _ := volume("a", "storageClassName: fast, volumeName: pv")
	assert.Equal(t, static, bound, "a bound claim gets its own volume, and not its class's")
	_, findings = volume("a", "dataSource: {kind: PersistentVolumeClaim, name: other}")
	assert.Equal(t, []string{"volumes[0].persistentVolumeClaim refused Unsupported"}, findings)
}

func TestSecretsAndTokensAreInMemory(t *testing.T) {
	for source, inMemory := range map[string]bool{
		"secret: {secretName: s}": true, "projected: {sources: [{secret: {name: s}}]}": true, "downwardAPI: {}": true, "configMap: {name: c, optional: true}": false,
	} {
		got := translate(t, docker.Config{}, "volumes: [{name: v, "+source+"}], containers: [{name: x, volumeMounts: [{name: v, mountPath: /v}]}]", "kind: Secret, metadata: {name: s}")
		driver := got.Containers[0].Create.HostConfig.Mounts[0].VolumeOptions.DriverConfig
		assert.Equal(t, inMemory, driver != nil && driver.Options["type"] == "tmpfs", source)
	}
}
