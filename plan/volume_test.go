package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

func TestVolumeKinds(t *testing.T) {
	volume := func(source string) *plan.Volume { return mustPlan(t, mounting(t, source, ""), objects()).Volumes[0] }

	assert.Equal(t, &plan.EmptyDir{}, volume("").EmptyDir, "a volume without a source")
	memory := volume(`emptyDir: {medium: Memory, sizeLimit: 1Mi}`).EmptyDir
	assert.True(t, memory.Memory.Value)
	assert.EqualValues(t, 1<<20, memory.SizeLimit.Value)

	nfs := volume(`nfs: {server: files.example.com, path: /x, readOnly: true}`)
	assert.Equal(t, &plan.NFS{Server: "files.example.com", Path: "/x"}, nfs.NFS)
	assert.True(t, nfs.ReadOnly)
	assert.Equal(t, v1.HostPathSocket, volume(`hostPath: {path: /s, type: Socket}`).HostPath.Type.Value)
	assert.Equal(t, &plan.Driver{Name: "cinder.csi.openstack.org", Handle: "id"}, volume(`cinder: {volumeID: id}`).Driver)

	other := volume(`gcePersistentDisk: {pdName: d}`)
	assert.Equal(t, "gcePersistentDisk", other.Kind)
	assert.Equal(t, "spec.volumes[0].gcePersistentDisk", other.Field.String())
}

func TestAnUnusedVolumeAsksForNothing(t *testing.T) {
	pod := podWith(t, "", `volumes: [{name: v, secret: {secretName: none}}]`)
	assert.Empty(t, mustPlan(t, pod, objects()).Volumes)
	assert.Empty(t, plan.Needs(pod).Secrets)
}

func TestClaims(t *testing.T) {
	opts := objects()
	opts.Sources.Claims = *parse[[]*v1.PersistentVolumeClaim](t, `[{metadata: {name: bound}, spec: {volumeName: share}},
		{metadata: {name: web-v}}, {metadata: {name: unbound}}, {metadata: {name: thief}, spec: {volumeName: disk}}]`)
	opts.Sources.Volumes = *parse[[]*v1.PersistentVolume](t, `[
		{metadata: {name: share}, spec: {nfs: {server: s, path: /p}, mountOptions: [vers=3]}},
		{metadata: {name: disk}, spec: {claimRef: {namespace: team, name: web-v}, csi: {driver: d.example.com, volumeHandle: h}}}]`)

	p := mustPlan(t, mounting(t, `persistentVolumeClaim: {claimName: bound, readOnly: true}`, ""), opts)
	v := p.Volumes[0]
	assert.Equal(t, "nfs", v.Kind)
	assert.Equal(t, &plan.NFS{Server: "s", Path: "/p"}, v.NFS)
	assert.Equal(t, []string{"vers=3"}, v.Claim.MountOptions.Value)
	assert.True(t, p.Containers[0].Mounts[0].ReadOnly.Value)
	assert.NotSame(t, opts.Sources.Volumes[0], v.Claim.Volume)

	v = mustPlan(t, mounting(t, `ephemeral: {volumeClaimTemplate: {spec: {}}}`, ""), opts).Volumes[0]
	require.True(t, v.Claim.Ephemeral)
	assert.Equal(t, &plan.Driver{Name: "d.example.com", Handle: "h"}, v.Driver)

	const missing = "spec.volumes[0].persistentVolumeClaim refused MissingReference"
	for _, name := range []string{"absent", "unbound", "thief"} {
		p := mustPlan(t, mounting(t, "persistentVolumeClaim: {claimName: "+name+"}", ""), opts)
		assert.Contains(t, brief(leftOver(p, nil), podbridge.ScopePod), missing, name)
		mapped := leftOver(p, func(t *plan.Tracker) { t.Done(p.Volumes[0].Field) })
		assert.NotContains(t, brief(mapped, podbridge.ScopePod), missing, name)
	}
}

func TestWhatLosingFSGroupMeans(t *testing.T) {
	const group, field = `securityContext: {fsGroup: 7}`, "spec.securityContext.fsGroup "
	assert.Empty(t, brief(leftOver(mustPlan(t, podWith(t, "", group), objects()), nil), podbridge.ScopePod))
	for source, want := range map[string]string{
		`emptyDir: {}`:                                  "dropped",
		`secret: {secretName: keys}`:                    "dropped",
		`secret: {secretName: keys, defaultMode: 0400}`: "refused",
		`nfs: {server: s, path: /p}`:                    "refused",
		`cinder: {volumeID: id}`:                        "refused",
	} {
		p := mustPlan(t, mounting(t, source, "", group), objects())
		assert.Contains(t, brief(leftOver(p, nil), podbridge.ScopePod), field+want+" Unsupported", source)
	}
}

func TestNeeds(t *testing.T) {
	pod := podOf(t, `{imagePullSecrets: [{name: pull}], enableServiceLinks: false,
		initContainers: [{name: i, envFrom: [{configMapRef: {name: c2}}, {secretRef: {name: s1}}], volumeDevices: [{name: e}]}],
		containers: [{name: c, volumeMounts: [{name: a}, {name: b}, {name: c}, {name: d}], env: [
			{name: A, valueFrom: {configMapKeyRef: {name: c1}}}, {name: B, valueFrom: {secretKeyRef: {name: s1, optional: true}}}]}],
		volumes: [{name: a, configMap: {name: c1}}, {name: b, secret: {secretName: s2}}, {name: c, persistentVolumeClaim: {claimName: data}},
			{name: e, ephemeral: {}}, {name: d, projected: {sources: [{configMap: {name: c3}}, {secret: {name: s3}},
			{serviceAccountToken: {path: a}}, {serviceAccountToken: {path: b, audience: x, expirationSeconds: 600}},
			{serviceAccountToken: {path: c, audience: x, expirationSeconds: 7200}}]}}]}`)
	assert.Equal(t, plan.References{
		ConfigMaps: []string{"c1", "c2", "c3"},
		Secrets:    []string{"pull", "s1", "s2", "s3"},
		Claims:     []string{"data", "web-e"},
		Tokens:     []plan.Token{{Audience: "", ExpirationSeconds: 3600}, {Audience: "x", ExpirationSeconds: 600}, {Audience: "x", ExpirationSeconds: 7200}},
	}, plan.Needs(pod))
	assert.True(t, plan.Needs(podWith(t, "")).ServiceLinks)
}
