package nomad_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/plan"
)

func TestAProvisionedVolume(t *testing.T) {
	opts := plan.Options{Sources: plan.Sources{
		Claims: []*v1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: v1.PersistentVolumeClaimSpec{VolumeName: "pv"}}},
		Volumes: []*v1.PersistentVolume{{ObjectMeta: metav1.ObjectMeta{Name: "pv"}, Spec: v1.PersistentVolumeSpec{
			PersistentVolumeSource: v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{Driver: plan.Provisioner, VolumeHandle: "pvc-1"}},
		}}},
	}}
	const spec = `
securityContext: {fsGroup: 2000, fsGroupChangePolicy: OnRootMismatch}
volumes: [{name: v, persistentVolumeClaim: {claimName: data}}, {name: again, persistentVolumeClaim: {claimName: data}}]
initContainers: [{name: init, image: i, volumeMounts: [{name: v, mountPath: /v}]}]
containers:
- {name: part, image: i, volumeMounts: [{name: v, mountPath: /p, subPath: a}]}
- {name: whole, image: i, volumeMounts: [{name: again, mountPath: /v}]}`
	o := translateWith(t, nomad.Config{AllowVolumes: true}, opts, spec)
	require.NotNil(t, o.Request, o.findings)
	assert.Empty(t, o.on("fsGroup")+o.on("fsGroupChangePolicy")+o.on("subPath"))

	const dir = "/var/lib/podbridge/volumes/pvc-1"
	tasks := o.group().Tasks
	assert.Equal(t, []string{dir + "/data:/v"}, mounts(tasks[0]))
	assert.Equal(t, []string{dir + "/data/a:/p"}, mounts(tasks[1]))
	assert.Equal(t, []string{dir + "/data:/v", dir + "/data/a:/v/a"}, mounts(tasks[2]), "the other name of the claim is pinned too")
	assert.Equal(t, []string{"exists", "/volumes/pvc-1", "/data", "OnRootMismatch", "/volumes/pvc-1/data", "2000"}, tasks[3].Config["args"])
	assert.Equal(t, []string{"subpath", "/volumes/pvc-1/data", "a"}, tasks[4].Config["args"])
	assert.Equal(t, []string{dir + ":/volumes/pvc-1"}, tasks[4].Config["volumes"])

	assert.Nil(t, translateWith(t, nomad.Config{}, opts, spec).Request, "it needs allowVolumes")
}
