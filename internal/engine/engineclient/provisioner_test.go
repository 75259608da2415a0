package engineclient_test

import (
	"context"
	"crypto/rand"
	"io/fs"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/mount"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/docker/dockertest"
)

const claimant = `volumes: [{name: v, persistentVolumeClaim: {claimName: data}}],
	containers: [{name: x, command: [sleep, "600"], volumeMounts: [{name: v, mountPath: /v}, {name: v, mountPath: /part, subPath: a/b}]}]`

// provision returns the name of a new volume, and the claim "data" with its PersistentVolume.
func (r *rig) provision() (name string, objects []string) {
	name = "pvc-" + strings.ToLower(rand.Text())
	require.NoError(r.t, r.CreateVolume(r.t.Context(), name, types.NamespacedName{Namespace: "default", Name: "data"}))
	r.t.Cleanup(func() { _ = r.DeleteVolume(context.WithoutCancel(r.t.Context()), name) })
	return name, []string{
		"kind: PersistentVolumeClaim, metadata: {name: data, uid: a}, spec: {storageClassName: standard, volumeName: pv}",
		"kind: PersistentVolume, metadata: {name: pv}, spec: {csi: {driver: volumes.podbridge.dev, volumeHandle: " + name + "}}",
	}
}

func TestEngineNeverMakesAProvisionedVolumeAgain(t *testing.T) {
	r := anyEngine(t)
	name, objects := r.provision()
	first := r.pod(claimant, objects...)
	require.NoError(t, first.makeSandbox())
	require.NoError(t, r.Delete(t.Context(), first.id, backend.DeleteOptions{}))
	_, err := r.api().VolumeInspect(t.Context(), name)
	require.NoError(t, err, "it outlives the pod")
	require.NoError(t, r.DeleteVolume(t.Context(), name))
	require.NoError(t, r.DeleteVolume(t.Context(), name), "it is gone already")

	second := r.pod(claimant, objects...)
	var waits *podbridge.Error
	require.ErrorAs(t, second.makeSandbox(), &waits)
	assert.Equal(t, podbridge.ErrTransient, waits.Kind)
	assert.Equal(t, "FailedMount", waits.Reason)
	assert.Contains(t, waits.Error(), name)

	request, _, err := docker.Translate(second.plan, docker.Config{})
	require.NoError(t, err)
	sandbox := request.Containers[0].Create
	sandbox.HostConfig.Mounts = []mount.Mount{sandbox.HostConfig.Mounts[0]}
	_, err = r.api().ContainerCreate(t.Context(), sandbox.Config, sandbox.HostConfig, nil, nil, "")
	assert.ErrorContains(t, err, "invalid option", "a volume that goes after the client has looked")
	_, err = r.api().VolumeInspect(t.Context(), name)
	assert.ErrorContains(t, err, "no such volume")
}

func TestAProvisionedVolumeGoesToEachPodsGroup(t *testing.T) {
	r := standIn(t, dockertest.Options{}, nil)
	name, objects := r.provision()
	groupOfPart := func(security string) int {
		s := r.pod("securityContext: {"+security+"}, "+claimant, objects...).create()
		require.Error(t, r.DeleteVolume(t.Context(), name), "it is in use")
		dir, err := r.server.ReadFile(s.container("x").ID, "/v/a/b")
		require.NoError(t, err)
		assert.Equal(t, fs.ModeDir|fs.ModeSetgid|0o775, dir.Mode)
		require.NoError(t, r.Delete(t.Context(), s.id, backend.DeleteOptions{}))
		return dir.GID
	}
	assert.Equal(t, 2000, groupOfPart("fsGroup: 2000"))
	assert.Equal(t, 3000, groupOfPart("fsGroup: 3000, fsGroupChangePolicy: OnRootMismatch"))
	assert.Equal(t, 3000, groupOfPart(""))
}

func TestAClaimKeepsItsClassVolumeOnceItIsProvisioned(t *testing.T) {
	r := standIn(t, dockertest.Options{}, nil)
	r.cfg.Translate.StorageClasses = map[string]docker.StorageClass{"standard": {}}
	r.restartHost()
	name, objects := r.provision()
	source := func(objects ...string) string {
		return r.pod(claimant, objects...).create().container("x").HostConfig.Mounts[0].Source
	}
	assert.Equal(t, name, source(objects...))
	earlier := source("kind: PersistentVolumeClaim, metadata: {name: data, uid: a}, spec: {storageClassName: standard}")
	assert.NotEqual(t, name, earlier)
	assert.Equal(t, earlier, source(objects...))
	assert.ErrorIs(t, r.DeleteVolume(t.Context(), earlier), podbridge.ErrInvalid, "it is no volume of the provisioner's")
}
